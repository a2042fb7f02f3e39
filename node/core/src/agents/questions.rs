//! Question cards: a Bedo asks the people of its thread, and gets their answers as a report.

use bedo_api::{Code, Error, Result, rights::AskQuestions};
use bedo_proto::{
    MachineId, TaskId, ThreadId,
    card::Question,
    mask,
    presence::Selector,
    task::{Manage, Work},
};

use crate::{
    access::{Caller, cards::Held},
    engine::Tx,
    fleet::Fleet,
    node::{
        Node,
        operation::{Transact, register},
    },
    tasks::origin,
};

const MAX_QUESTIONS: usize = 8;
const MAX_CHOICES: usize = 12;
/// Bytes of one question with its choices.
const MAX_QUESTION: usize = 2 << 10;

register!(Transact for AskQuestions);
impl Transact for AskQuestions {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        if !(1..=MAX_QUESTIONS).contains(&self.questions.len()) {
            return Err(Error::invalid(
                format!("a card has 1 to {MAX_QUESTIONS} questions"),
                "nothing was asked",
            ));
        }
        let questions = self.questions.into_iter().map(checked).collect::<Result<_>>()?;
        ask(node, tx, caller, |thread| Manage::Ask(thread, questions))
    }
}

/// Raises the card that `request` makes for the calling Bedo's thread, unless the same one waits already.
pub fn ask(
    node: &Node,
    tx: &mut Tx,
    caller: &Caller,
    request: impl FnOnce(ThreadId) -> Manage,
) -> Result<TaskId> {
    let thread = caller.own_thread(node, tx)?.ok_or_else(|| {
        Error::new(
            Code::Usage,
            "such a card comes from a Bedo",
            "register as one first, or ask with `bedo say`",
        )
    })?;
    let work = Work::Manage(request(thread.id));
    if let Some(open) = origin::open_with(tx.db, &work)? {
        return Ok(open);
    }
    let task = origin::create(tx, &node.fleet, caller.order(work, Selector::only(node.fleet.me)))?;
    caller.expect_report(node, tx, task).map(|()| task)
}

fn checked(question: Question) -> Result<Question> {
    let masked = |text: &String| mask::text(text.trim()).0.into_owned();
    let (text, choices) =
        (masked(&question.text), Vec::from_iter(question.choices.iter().map(masked)));
    if text.is_empty() || choices.iter().any(String::is_empty) {
        return Err(Error::invalid("a question or a choice is empty", "nothing was asked"));
    }
    if choices.len() > MAX_CHOICES || text.len() + choices.concat().len() > MAX_QUESTION {
        let message =
            format!("a question has at most {MAX_CHOICES} choices and {MAX_QUESTION} bytes");
        return Err(Error::new(Code::TooLarge, message, "nothing was asked; shorten it"));
    }
    Ok(Question { text, choices, ..question })
}

/// Each question of the card, with the answer that was given from the machine `by`.
pub fn answers(fleet: &Fleet, by: MachineId, held: &Held) -> String {
    if let Some(name) = &held.shown.about.secret {
        return format!("The secret {name} is set on {}.", fleet.names().machine(by));
    }
    let pairs = held.shown.about.questions.iter().zip(&held.card.remarks.answers);
    let lines: String =
        pairs.map(|(question, answer)| format!("\n{} → {answer}", question.text)).collect();
    format!("{} answered:{lines}", fleet.names().person(fleet.person_of(by)))
}

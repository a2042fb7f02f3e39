//! A task that an agent takes from its inbox, and ends by hand.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, inbox::InboxTask, tasks::TaskKind};
use bedo_proto::{
    BedoRef, Name, TaskId,
    letter::LetterState,
    task::{Cause, News, State, Turn, Work},
};

use super::{Item, Kind, registry::Agent};
use crate::{
    agents::speech::{self, Prompting},
    engine::{FollowUp, Tx},
    fleet::Fleet,
    node::Node,
    store::Db,
    tasks::{self, RUNS, Run, view::Either},
    threads::{Thread, Threads, messages},
};

pub const SWEEP: FollowUp<Node> = FollowUp {
    name: "clearing inboxes",
    after: &[RUNS],
    run: |_, tx, changes| sweep(tx.db, changes.keys(RUNS)),
};

/// The display name of the Bedo or person who requested `run`.
pub fn sender(fleet: &Fleet, run: &Run) -> String {
    let names = fleet.names();
    match run.cause.bedo.clone() {
        Some(id) => names.handle(&BedoRef { machine: run.asker, id }),
        None => names.person(fleet.person_of(run.asker)),
    }
}

pub(super) fn view(tx: &Tx, fleet: &Fleet, item: &Item) -> Result<Option<InboxTask>> {
    let Some(run) = Run::load(tx.db, item.task)?.filter(is_open) else {
        return Ok(None);
    };
    let mut task = run.view(tx, fleet)?;
    // The request holds only the message's id, and the message's text makes a better summary.
    let message = messages::get(tx.db, item.message)?.map(|message| message.view(fleet.names()));
    task.summary = message.map_or(task.summary, |message| tasks::shorten(&message.text, 200));
    let received = item.state != LetterState::Unread;
    Ok(Some(InboxTask { task, from: sender(fleet, &run), received }))
}

pub fn turn(db: &Db, task: TaskId) -> Result<Turn> {
    match tasks::load_work(db, task)? {
        Work::Turn(turn) => Ok(turn),
        _ => Err(Error::internal("only a turn can be in an inbox")),
    }
}

/// The text that the node wrote for a report or a routine's turn. Empty for any other turn.
pub(super) fn news(db: &Db, task: TaskId) -> Result<String> {
    Ok(turn(db, task)?.news.map(|news| news.text().to_owned()).unwrap_or_default())
}

/// The full text of the request: the turn's message, or else its report or routine text.
pub fn text(db: &Db, task: TaskId, turn: &Turn) -> Result<String> {
    let message = messages::get(db, turn.message)?;
    match message.as_ref().and_then(|message| message.text()) {
        Some(text) => Ok(text.to_owned()),
        None => news(db, task),
    }
}

/// A run that was sent to `bedo`, in any state.
pub fn find(db: &Db, bedo: &Name, id: &str) -> Result<Run> {
    let task = match Either::find(db, id)? {
        Either::Asked(task) => task.id,
        Either::Executed(run) => run.id,
    };
    Run::load(db, task)?.filter(|run| run.bedo.as_ref() == Some(bedo)).ok_or_else(|| {
        let message = format!("task {} was not sent to @{bedo}", task.short());
        Error::new(Code::NotFound, message, "`bedo inbox` lists those that were")
    })
}

/// Notes that the agent has read the task, or says why it cannot work on it.
pub fn receive(tx: &mut Tx, run: &Run) -> Result<()> {
    let item = Item::load(tx.db, run.id)?.filter(|item| item.kind == Kind::Work);
    match item.filter(|_| is_open(run)) {
        Some(item) if item.state != LetterState::Unread => Ok(()),
        Some(item) => Item { state: LetterState::Read, ..item }.save(tx),
        None => Err(not_open(run)),
    }
}

/// Records that the agent asked the sender of `run` a question. Only a person's answer is awaited
/// here: a Bedo gets the question as a task of its own.
pub fn note_question(tx: &mut Tx, run: &Run) -> Result<()> {
    match Item::load(tx.db, run.id)?.filter(|_| run.cause.bedo.is_none()) {
        Some(item) => Item { awaits_answer: true, ..item }.save(tx),
        None => Ok(()),
    }
}

/// If `turn` is a plain message from a person who has an open question in the same thread, closes
/// that question and returns its task.
pub(super) fn take_as_answer(
    tx: &mut Tx,
    fleet: &Fleet,
    run: &Run,
    turn: &Turn,
) -> Result<Option<TaskId>> {
    if run.kind != TaskKind::Turn || run.cause.bedo.is_some() {
        return Ok(None);
    }
    let sql = "SELECT item FROM inbox WHERE bedo = ? AND is_work ORDER BY number";
    for item in tx.db.values::<Item>(sql, &[&turn.bedo])? {
        let is_from_sender =
            |work: Run| is_open(&work) && fleet.person_of(work.asker) == fleet.person_of(run.asker);
        if item.awaits_answer
            && item.thread == turn.thread
            && Run::load(tx.db, item.task)?.is_some_and(is_from_sender)
        {
            let task = item.task;
            return Item { awaits_answer: false, ..item }.save(tx).map(|()| Some(task));
        }
    }
    Ok(None)
}

/// Whether the agent may still work on `run`.
pub fn is_open(run: &Run) -> bool {
    !run.state().has_ended() && run.phase.stopping().is_none()
}

/// The open tasks whose request `bedo` has read.
pub fn received(db: &Db, bedo: &Name) -> Result<Vec<Run>> {
    let sql = "SELECT task FROM inbox WHERE bedo = ? AND is_work AND NOT is_unread";
    let runs = db.all(sql, &[bedo])?.into_iter().filter_map(|id| Run::load(db, id).transpose());
    runs.filter(|run| !run.as_ref().is_ok_and(|run| run.state().has_ended())).collect()
}

pub fn not_open(run: &Run) -> Error {
    let (state, why) = match run.phase.stopping() {
        Some((state, why)) => (*state, Some(why)),
        None => (run.state(), run.progress.fault.as_ref()),
    };
    let hint = match state {
        state if state.has_ended() => "stop working on it; `bedo send` can still tell its sender",
        State::Running => {
            "the node runs this turn itself, and the turn's last words are its answer"
        }
        _ => "it comes to the inbox once it may start; see `bedo inbox --wait`",
    };
    let why = why.map(|why| format!(" ({})", why.message)).unwrap_or_default();
    Error::new(Code::WrongState, format!("task {} is {state}{why}", run.id.short()), hint)
}

/// Tells an agent to stop working on `run`, which was ended for the reason `why`.
pub fn tell_of_end(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &Run,
    why: &str,
) -> Result<()> {
    let Some((bedo, thread)) = run.bedo.clone().zip(run.thread) else { return Ok(()) };
    let Some((_, mut thread)) = Agent::load(tx.db, &bedo)?.zip(Thread::load(tx.db, thread)?) else {
        return Ok(());
    };
    let id = run.id.short();
    let prompting = Prompting {
        notice: format!("@{bedo} is told that task {id} is over"),
        news: News::Report(format!("Task {id} is over: {why}. Stop working on it.")),
        cause: Cause::default(),
        bedo,
    };
    speech::try_prompt(tx, fleet, threads, &mut thread, prompting)
}

pub fn has_folder(db: &Db, task: TaskId) -> Result<bool> {
    Ok(Item::load(db, task)?.is_some_and(|item| item.has_folder))
}

pub fn note_folder(tx: &mut Tx, task: TaskId) -> Result<()> {
    Item::load(tx.db, task)?.map_or(Ok(()), |item| Item { has_folder: true, ..item }.save(tx))
}

/// Removes from the inboxes the tasks that have ended. With no `changed`, checks every task.
fn sweep(db: &Db, changed: Option<BTreeSet<TaskId>>) -> Result<()> {
    let tasks = match changed {
        Some(changed) => Vec::from_iter(changed),
        None => db.all("SELECT task FROM inbox WHERE is_work", &[])?,
    };
    for task in tasks {
        if let Some(item) = Item::load(db, task)?.filter(|item| item.kind == Kind::Work)
            && Run::load(db, task)?.is_none_or(|run| run.state().has_ended())
        {
            item.delete(db)?;
        }
    }
    Ok(())
}

//! Slash commands. This machine's command line answers them, so they need no agent and wake none.

use bedo_api::{
    Code, Error, Period, Result,
    bedos::{Bedo, Bedos, FindBedo, ListBedos},
    describe,
    fleet::{GetBoard, Where},
    node::GetStatus,
    rights::{AnswerCard, Card, ListCards},
    tasks::ListTasks,
    text,
    threads::*,
};
use bedo_proto::task::{Manage, Recruit};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    follow,
    input::{self, Text},
    remote::{self, Outcome},
    rights,
    session::{Session, Status},
    threads,
};

/// Each command as `/help` shows it.
const COMMANDS: &[(&str, &str)] = &[
    ("/help", "this list"),
    ("/bedos", "the fleet's Bedos"),
    ("/fleet", "the board"),
    ("/status", "this thread's Bedos, and its tasks that have not ended"),
    ("/health", "this node, and the machines of this thread"),
    ("/routines", "the fleet's routines"),
    ("/fork [TITLE]", "start a group from this thread"),
    ("/invite WHO...", "add people or Bedos"),
    ("/remove WHO...", "take them out"),
    ("/lead [@BEDO]", "who gets the messages that mention nobody"),
    ("/title TITLE", "rename the group"),
    ("/loadout [@BEDO] [NAME]", "show or change what a Bedo runs on"),
    ("/new [@BEDO]", "start its next turn here with no memory"),
    ("/stop [@BEDO]", "end the turns here"),
    ("/now TEXT", "say it, and interrupt the turn"),
    ("/approvals", "the cards that wait"),
    ("/approve [CARD] [DURATION]", "allow a card; with none named, the one in this thread"),
    ("/deny [CARD]", "refuse it"),
    ("/logs [MACHINE]", "the end of a node's log; needs `logs` there"),
    ("/restart [MACHINE]", "restart a node; needs `maintain` there"),
];
/// These show only what every machine knows, so a direct thread keeps their answers.
const KEPT: &[&str] = &["/help", "/bedos", "/fleet", "/status", "/health", "/routines"];
/// How long a command waits for another machine.
const PATIENCE: Period = Period(std::time::Duration::from_secs(10));

fn split(line: &str) -> (String, &str) {
    let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    (word.to_lowercase(), rest.trim())
}

fn is_command(line: &str) -> bool {
    let (word, _) = split(line);
    COMMANDS.iter().any(|(usage, _)| split(usage).0 == word)
}

/// The command that was typed as an argument. Text from a file is never one.
pub fn in_text(text: &Text) -> Option<String> {
    text.text.clone().filter(|line| is_command(line))
}

/// A second slash makes a command a message.
fn unescape(line: &str) -> &str {
    line.strip_prefix('/').filter(|rest| is_command(rest)).unwrap_or(line)
}

pub fn unescaped(text: Text) -> Result<String> {
    text.text.as_deref().map(unescape).map(String::from).map_or_else(|| text.required(), Ok)
}

/// A whole `say` or `ask` whose text is a command.
pub fn answer(session: &mut Session, thread: &str, line: &str) -> Result<Status> {
    let (answer, tasks, status) = {
        let mut slash = Slash::new(session, thread)?;
        let answer = slash.run(line)?;
        if slash.thread.kind == ThreadKind::Direct && KEPT.contains(&split(line).0.as_str()) {
            slash
                .session
                .call(&PostNotice {
                    thread: thread.to_owned(),
                    text: format!("{}\n{answer}", line.trim()),
                })
                .ok();
        }
        (answer, slash.tasks, slash.status)
    };
    let state = if status == Status::DONE { "completed" } else { "waiting" };
    session
        .show(json!({ "text": line, "state": state, "answer": answer, "tasks": tasks }), |_| {
            answer.clone()
        })
        .map(|_| status)
}

pub struct Slash<'a> {
    session: &'a mut Session,
    /// The thread as it was named, since one that nobody has written to is not known by its id.
    name: String,
    thread: Thread,
    /// The tasks that it has left under way.
    pub tasks: Vec<bedo_proto::TaskId>,
    status: Status,
}

impl<'a> Slash<'a> {
    pub fn new(session: &'a mut Session, name: &str) -> Result<Self> {
        let thread = session.call(&ShowThread(name.to_owned()))?;
        Ok(Self { session, name: name.to_owned(), thread, tasks: Vec::new(), status: Status::DONE })
    }

    pub fn run(&mut self, line: &str) -> Result<String> {
        let (command, rest) = split(line);
        let words: Vec<String> = rest.split_whitespace().map(String::from).collect();
        let (bedo, others) = match words.split_first() {
            Some((first, others)) if first.starts_with('@') => (Some(first.as_str()), others),
            _ => (None, &words[..]),
        };
        let (id, thread) = (self.thread.id, self.name.clone());
        match (command.as_str(), &words[..]) {
            ("/help", _) => {
                Ok(COMMANDS.iter().map(|(usage, does)| format!("{usage:28}{does}\n")).collect())
            }
            ("/bedos", []) => Ok(describe::bedos(&self.session.call(&ListBedos)?)),
            ("/fleet", []) => Ok(describe::board(&self.session.call(&GetBoard(Where::default()))?)),
            ("/routines", []) => Ok(describe::routines(&self.session.call(&ListBedos)?.routines())),
            ("/status", []) => self.status(),
            ("/health", []) => self.health(),
            ("/fork", _) => {
                let title = Some(rest.to_owned()).filter(|title| !title.is_empty());
                let fork = self.session.change(&ForkThread { thread, title })?;
                Ok(format!(
                    "{}Go on there with `bedo chat {}`.",
                    describe::thread(&fork),
                    fork.id.short()
                ))
            }
            ("/invite", [_, ..]) => self.edit(Edit::Invite(words)),
            ("/remove", [_, ..]) => self.edit(Edit::Remove(words)),
            ("/title", [_, ..]) => self.edit(Edit::Title(rest.to_owned())),
            ("/lead", []) => Ok(describe::thread(&self.thread)),
            ("/lead", [lead]) => self.edit(Edit::Lead(Some(lead.clone()))),
            ("/loadout", _) if others.len() <= 1 => self.loadout(bedo, others.first()),
            ("/new", _) if others.is_empty() => {
                let bedo = self.bedo(bedo)?;
                self.manage(bedo.machine.as_str(), Manage::NewSession(bedo.id, id), |_: Value| {
                    format!("{} starts afresh with its next turn here.", bedo.handle)
                })
            }
            ("/stop", _) if others.is_empty() => {
                let bedos = match bedo {
                    Some(_) => vec![self.bedo(bedo)?],
                    None => self.bedos()?,
                };
                let stop = |bedo: Bedo| {
                    let said = self.manage(
                        bedo.machine.as_str(),
                        Manage::StopTurns(bedo.id, id),
                        |count: u32| match count {
                            0 => format!("{} has no turn here.", bedo.handle),
                            _ => format!("{} is stopping.", bedo.handle),
                        },
                    )?;
                    Ok(if self.status == Status::TIMED_OUT && !bedo.online {
                        format!("{said}\nThe stop waits for {} to come back.", bedo.machine)
                    } else {
                        said
                    })
                };
                let said = bedos.into_iter().map(stop).collect::<Result<Vec<_>>>()?;
                Ok(if said.is_empty() {
                    "This thread has no Bedo.".to_owned()
                } else {
                    said.join("\n")
                })
            }
            ("/now", [_, ..]) => {
                self.tasks.extend(
                    threads::say(
                        self.session,
                        &Say {
                            thread,
                            texts: vec![rest.to_owned()],
                            when: When::Now,
                            start_within: None,
                        },
                    )?
                    .tasks,
                );
                Ok("Posted.".to_owned())
            }
            ("/approvals", []) => {
                let cards = self.session.call(&ListCards { all: false })?.cards;
                Ok(if cards.is_empty() {
                    "No card waits.".to_owned()
                } else {
                    cards.iter().map(describe::card).collect()
                })
            }
            ("/approve", [] | [_] | [_, _]) => self.settle(true, words),
            ("/deny", [] | [_]) => self.settle(false, words),
            ("/logs", [] | [_]) => {
                let machine = self.machine(words.first())?;
                self.manage(&machine, Manage::ShowLog, |lines: Vec<String>| lines.join("\n"))
            }
            ("/restart", [] | [_]) => {
                let machine = self.machine(words.first())?;
                self.manage(&machine, Manage::Restart, |_: Value| {
                    format!("The node of {machine} is restarting.")
                })
            }
            _ => Err(match COMMANDS.iter().find(|(usage, _)| split(usage).0 == command) {
                Some((usage, _)) => Error::new(
                    Code::Usage,
                    format!("{command} does not take that"),
                    format!("write it as {usage}"),
                ),
                None => Error::new(
                    Code::Usage,
                    format!("there is no command {command}"),
                    "/help lists them; start with // to say it as text",
                ),
            }),
        }
    }

    fn edit(&mut self, edit: Edit) -> Result<String> {
        Ok(describe::thread(&self.session.change(&EditThread { thread: self.name.clone(), edit })?))
    }

    fn manage<T: DeserializeOwned>(
        &mut self,
        machine: &str,
        action: Manage,
        render: impl FnOnce(T) -> String,
    ) -> Result<String> {
        let restarts = action == Manage::Restart;
        match remote::manage(self.session, machine.to_owned(), action, Some(PATIENCE)) {
            Ok(Outcome::Done(result)) => Ok(render(result)),
            Ok(Outcome::Pending(task)) => {
                self.status = follow::status(std::slice::from_ref(&task));
                self.tasks.push(task.id);
                Ok(describe::task(&task))
            }
            Err(error) if restarts && error.code == Code::NodeStopped => {
                Ok("This machine's node has stopped, and should be back in a moment.".to_owned())
            }
            Err(error) => Err(error),
        }
    }

    fn bedos(&mut self) -> Result<Vec<Bedo>> {
        let all = self.session.call(&ListBedos)?.bedos;
        Ok(all.into_iter().filter(|bedo| self.thread.participants.contains(&bedo.handle)).collect())
    }

    /// The Bedo that is named, else the lead, else the only one here.
    fn bedo(&mut self, named: Option<&str>) -> Result<Bedo> {
        let named = named.map(str::to_lowercase).or(self.thread.lead.clone());
        let mut here = self.bedos()?;
        here.retain(|bedo| {
            named
                .as_ref()
                .is_none_or(|name| *name == bedo.handle || *name == format!("@{}", bedo.id))
        });
        match named {
            Some(name) if here.is_empty() => self.session.call(&FindBedo(name)),
            _ => bedo_api::only(
                "this thread",
                here,
                |bedo| bedo.handle.clone(),
                || {
                    Error::new(
                        Code::UnknownRecipient,
                        "this thread has no Bedo",
                        "name one, or add one with /invite",
                    )
                },
            ),
        }
    }

    /// The machine that is named, else that of the thread's Bedo.
    fn machine(&mut self, named: Option<&String>) -> Result<String> {
        match named {
            Some(name) if !name.starts_with('@') => Ok(name.clone()),
            _ => Ok(self.bedo(named.map(String::as_str))?.machine.to_string()),
        }
    }

    fn loadout(&mut self, bedo: Option<&str>, name: Option<&String>) -> Result<String> {
        let bedo = self.bedo(bedo)?;
        let runs_on = |bedo: Bedo| {
            format!(
                "{} runs on {}.",
                bedo.handle,
                bedo.loadout
                    .as_deref()
                    .unwrap_or("nothing yet: see `bedo loadouts` on its machine")
            )
        };
        let Some(name) = name else { return Ok(runs_on(bedo)) };
        if bedo.loadout.as_deref() == Some("program") {
            return Err(Error::new(
                Code::WrongState,
                format!("{} is a program, which a loadout would replace", bedo.handle),
                "if that is meant, use `bedo recruit ID --loadout NAME`",
            ));
        }
        let recruit = Recruit { loadout: Some(input::name(name)?), ..Recruit::new(bedo.id) };
        self.manage(bedo.machine.as_str(), Manage::Recruit(recruit), runs_on)
    }

    fn status(&mut self) -> Result<String> {
        let tasks = self.session.call(&ListTasks { last: 0, state: None })?.tasks;
        let open = tasks
            .iter()
            .filter(|task| task.thread == Some(self.thread.id) && task.joined.is_none());
        let open: Vec<String> = open.map(describe::task).collect();
        Ok(format!(
            "{}\n{}",
            describe::bedos(&Bedos { bedos: self.bedos()? }).trim_end(),
            open.join("\n")
        ))
    }

    fn health(&mut self) -> Result<String> {
        let mut board = self.session.call(&GetBoard(Where::default()))?;
        board.machines.retain(|machine| {
            self.thread.machines.iter().any(|name| name == machine.name.as_str())
        });
        let bare = self.bedos()?.into_iter().filter(|bedo| bedo.loadout.is_none());
        let advice = bare.map(|bedo| {
            format!(
                "{} has no harness: `bedo loadouts` on {} says what to install.\n",
                bedo.handle, bedo.machine
            )
        });
        Ok(format!(
            "{}\n{}{}",
            describe::node(&self.session.call(&GetStatus)?),
            describe::board(&board),
            text::harmless(&advice.collect::<String>())
        ))
    }

    fn settle(&mut self, allow: bool, mut words: Vec<String>) -> Result<String> {
        // A card's id has at least four hex digits, so a short word like 7d is a duration.
        let is_duration = |word: &mut String| {
            allow
                && word.parse::<Period>().is_ok()
                && (word.len() < 4 || !word.chars().all(|c| c.is_ascii_hexdigit()))
        };
        let repeat_for = words.pop_if(is_duration).and_then(|word| word.parse().ok());
        let id = match &words[..] {
            [id] => id.clone(),
            [] => {
                let shown = self
                    .session
                    .call(&Read {
                        thread: self.name.clone(),
                        last: None,
                        all: false,
                        unread: false,
                    })?
                    .messages;
                let is_here = |card: &Card| {
                    card.thread == Some(self.thread.id)
                        || shown.iter().any(|message| message.card == Some(card.id))
                };
                let cards =
                    self.session.call(&ListCards { all: false })?.cards.into_iter().filter(is_here);
                bedo_api::only(
                    "this thread",
                    cards,
                    |card| card.id.short(),
                    || {
                        Error::new(
                            Code::NotFound,
                            "no card waits in this thread",
                            "/approvals lists the others; name one",
                        )
                    },
                )?
                .id
                .to_string()
            }
            [_, other, ..] => {
                return Err(Error::new(
                    Code::Usage,
                    format!("`{other}` is not a duration"),
                    "write it like 15m or 2h",
                ));
            }
        };
        Ok(rights::give(self.session, &AnswerCard { id, allow, repeat_for })?.1)
    }
}

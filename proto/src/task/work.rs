//! The exact work that a request asks for.
//!
//! Every type here refuses fields it does not know: a machine that ignored part of the work would
//! run something other than what was asked and approved.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    MessageId, Name, TaskId, ThreadId,
    code::{Luggage, Proposal},
    rights::Right,
    skill,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Command(Command),
    Turn(Turn),
    Manage(Manage),
    Git(Proposal),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub argv: Vec<String>,
    pub project: Option<Name>,
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Option<ByteBuf>,
    /// Its stdout is the task's answer.
    pub answers: bool,
    #[serde(default, skip_serializing_if = "Luggage::is_empty")]
    pub luggage: Luggage,
}

/// A Bedo answers one message. The text travels in the thread, so only its machines hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub bedo: Name,
    pub thread: ThreadId,
    pub message: MessageId,
    pub project: Option<Name>,
    /// End the turn that the Bedo is taking in this thread.
    pub interrupt: bool,
    /// What the Bedo is told in place of the message. Only its own machine may say this.
    pub news: Option<News>,
    #[serde(default, skip_serializing_if = "Luggage::is_empty")]
    pub luggage: Luggage,
}

impl Turn {
    pub fn new(bedo: Name, thread: ThreadId, message: MessageId) -> Self {
        Self {
            bedo,
            thread,
            message,
            project: None,
            interrupt: false,
            news: None,
            luggage: Luggage::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// What became of work that the Bedo started.
    Report(String),
    /// A routine's goal, and what its probe found.
    Routine(String),
    /// The agent has gone on by itself after this turn. It is told nothing, and only followed.
    Unprompted(TaskId),
}

impl News {
    pub fn text(&self) -> &str {
        match self {
            News::Report(text) | News::Routine(text) => text,
            News::Unprompted(_) => "",
        }
    }
}

/// Something done to the executing node itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Manage {
    ShowConfig,
    /// With no value, the setting goes back to its default.
    SetConfig {
        key: String,
        value: Option<String>,
    },
    Recruit(Recruit),
    Retire(Name),
    AddRoutine(Name, Routine),
    /// By its Bedo and its label.
    RunRoutine(Name, String),
    RemoveRoutine(Name, String),
    /// The Bedo's next turn in the thread starts with no memory of it.
    NewSession(Name, ThreadId),
    /// Cancels the Bedo's turns in the thread, whoever asked for them.
    StopTurns(Name, ThreadId),
    ShowLog,
    /// The last `lines` of at least `level` that are at most `within_ms` old.
    ReadLog {
        level: Option<String>,
        within_ms: Option<u64>,
        lines: u32,
    },
    Restart,
    Skill(skill::Action),
    /// A workflow's question. It does nothing, once a person has allowed it.
    Gate(String),
}

/// Makes a Bedo, or changes the given fields of one that exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recruit {
    pub id: Name,
    pub name: Option<String>,
    pub job: Option<String>,
    pub charter: Option<String>,
    pub project: Option<Name>,
    /// With a harness too, this is the command that speaks ACP.
    pub program: Option<Vec<String>>,
    pub harness: Option<Name>,
    pub loadout: Option<Name>,
}

impl Recruit {
    /// Changes nothing about `id`.
    pub fn new(id: Name) -> Self {
        Self {
            id,
            name: None,
            job: None,
            charter: None,
            project: None,
            program: None,
            harness: None,
            loadout: None,
        }
    }
}

/// A turn that a Bedo takes by the clock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Routine {
    pub label: String,
    pub goal: String,
    pub clock: Clock,
    /// It also runs when the node starts.
    pub at_start: bool,
    /// The id or title of the group in which it runs; without one, the Bedo's desk.
    pub thread: Option<String>,
    /// A shell command that prints items. With one, the Bedo wakes only for new items.
    pub probe: Option<String>,
}

/// A clock as a person wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clock {
    pub every: Option<String>,
    pub at: Option<String>,
    pub cron: Option<String>,
    pub tz: Option<String>,
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            ("every", &self.every),
            ("at", &self.at),
            ("cron", &self.cron),
            ("in", if self.at.is_some() || self.cron.is_some() { &self.tz } else { &None }),
        ];
        let words =
            parts.iter().filter_map(|(word, value)| Some(format!("{word} {}", value.as_ref()?)));
        f.write_str(&words.collect::<Vec<_>>().join(" "))
    }
}

impl Manage {
    /// The settings that decide what others may do. No task changes them.
    pub const LOCAL_SETTINGS: [&str; 2] = ["rights", "unattended"];

    /// Whoever does this chooses what the machine will run.
    pub fn names_a_program(&self) -> bool {
        match self {
            Manage::Recruit(recruit) => recruit.program.is_some(),
            Manage::AddRoutine(_, routine) => routine.probe.is_some(),
            _ => self.sets(&["harnesses", "kits", "roster"]),
        }
    }

    /// Whether this changes a setting in one of `groups`.
    pub fn sets(&self, groups: &[&str]) -> bool {
        matches!(self, Manage::SetConfig { key, .. } if groups.iter().any(|group| key.to_lowercase().starts_with(group)))
    }
}

impl Work {
    pub fn needs(&self) -> Right {
        match self {
            Work::Command(_) => Right::Exec,
            Work::Manage(action) if action.names_a_program() => Right::Exec,
            Work::Turn(_) | Work::Manage(Manage::NewSession(..) | Manage::StopTurns(..)) => {
                Right::Talk
            }
            Work::Manage(Manage::ShowLog | Manage::ReadLog { .. }) => Right::Logs,
            Work::Manage(Manage::Restart) => Right::Maintain,
            Work::Manage(_) | Work::Git(_) => Right::Configure,
        }
    }

    /// The Bedo that does it, and the thread in which it shows.
    pub fn place(&self) -> (Option<Name>, Option<ThreadId>) {
        match self {
            Work::Turn(turn) => (Some(turn.bedo.clone()), Some(turn.thread)),
            Work::Git(proposal) => (None, proposal.thread),
            _ => (None, None),
        }
    }

    pub fn luggage(&self) -> Option<&Luggage> {
        match self {
            Work::Command(Command { luggage, .. }) | Work::Turn(Turn { luggage, .. }) => {
                Some(luggage)
            }
            _ => None,
        }
    }

    /// Every right that it needs, the strongest first. Artifacts of a turn are files that `talk`
    /// alone could not read.
    pub fn rights(&self) -> Vec<Right> {
        match self {
            Work::Command(command) if command.luggage.repo.is_some() => {
                vec![Right::Exec, Right::Code]
            }
            Work::Turn(turn) if !turn.luggage.is_empty() => vec![Right::Code, Right::Talk],
            _ => vec![self.needs()],
        }
    }

    /// All of the work in words, as a card shows it.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        let mut detail = |label: &str, value: Option<&str>| {
            parts.extend(value.map(|value| format!("{label} {}", quote(value))));
        };
        if let Some(Luggage { repo, artifacts }) = self.luggage() {
            detail(
                "the asker's code",
                repo.as_ref()
                    .map(|repo| format!("{}@{}", repo.name, repo.commit.short()))
                    .as_deref(),
            );
            artifacts.iter().for_each(|glob| detail("artifact", Some(glob.as_str())));
        }
        let main = match self {
            Work::Git(Proposal {
                checkout, branch, head, commit, files, remote, commits, ..
            }) => {
                detail("branch", Some(branch));
                detail("checkout", Some(checkout));
                detail(
                    "pushed to",
                    remote.as_ref().map(|remote| format!("{remote} at {}", remote.url)).as_deref(),
                );
                commits.iter().for_each(|line| detail("with commit", Some(line)));
                files
                    .iter()
                    .for_each(|(change, path)| detail(&format!("file {change}"), Some(path)));
                match commit {
                    Some((message, _)) => format!("commit {}", quote(message)),
                    None => format!("push {}", head.as_ref().map_or("", |head| head.short())),
                }
            }
            Work::Manage(Manage::Skill(action)) => action.to_string(),
            Work::Command(command) => {
                detail("project", command.project.as_ref().map(Name::as_str));
                detail("folder", command.cwd.as_deref());
                for (key, value) in &command.env {
                    detail("env", Some(&format!("{key}={value}")));
                }
                let stdin = command.stdin.as_ref().map(|bytes| String::from_utf8_lossy(bytes));
                detail("stdin", stdin.as_deref());
                command_line(&command.argv)
            }
            Work::Turn(turn) => {
                detail("project", turn.project.as_ref().map(Name::as_str));
                format!("@{} answers a message in thread {}", turn.bedo, turn.thread.short())
            }
            Work::Manage(Manage::ShowConfig) => "show the settings".to_owned(),
            Work::Manage(Manage::SetConfig { key, value: Some(value) }) => {
                format!("set {} to {}", quote(key), quote(value))
            }
            Work::Manage(Manage::SetConfig { key, value: None }) => format!("unset {}", quote(key)),
            Work::Manage(Manage::Recruit(recruit)) => {
                detail("name", recruit.name.as_deref());
                detail("job", recruit.job.as_deref());
                detail("charter", recruit.charter.as_deref());
                detail("project", recruit.project.as_ref().map(Name::as_str));
                detail("harness", recruit.harness.as_ref().map(Name::as_str));
                detail("loadout", recruit.loadout.as_ref().map(Name::as_str));
                detail("program", recruit.program.as_deref().map(command_line).as_deref());
                format!("recruit @{}", recruit.id)
            }
            Work::Manage(Manage::Retire(id)) => format!("retire @{id}"),
            Work::Manage(Manage::AddRoutine(id, routine)) => {
                detail("clock", Some(&routine.clock.to_string()));
                detail("also", routine.at_start.then_some("at start"));
                detail("goal", Some(&routine.goal));
                detail("thread", routine.thread.as_deref());
                detail("probe", routine.probe.as_deref());
                format!("give @{id} the routine {}", quote(&routine.label))
            }
            Work::Manage(Manage::RunRoutine(id, label)) => {
                format!("run the routine {} of @{id}", quote(label))
            }
            Work::Manage(Manage::RemoveRoutine(id, label)) => {
                format!("remove the routine {} of @{id}", quote(label))
            }
            Work::Manage(Manage::NewSession(id, thread)) => {
                format!("start @{id} afresh in thread {}", thread.short())
            }
            Work::Manage(Manage::StopTurns(id, thread)) => {
                format!("stop @{id} in thread {}", thread.short())
            }
            Work::Manage(Manage::Gate(question)) => question.clone(),
            Work::Manage(Manage::ShowLog | Manage::ReadLog { .. }) => {
                "show the node's log".to_owned()
            }
            Work::Manage(Manage::Restart) => "restart the node".to_owned(),
        };
        if parts.is_empty() { main } else { format!("{main} ({})", parts.join(", ")) }
    }
}

/// Arguments on one line, quoted so that a reader sees where each one ends.
pub fn command_line(argv: &[String]) -> String {
    argv.iter().map(|arg| quote(arg)).collect::<Vec<_>>().join(" ")
}

fn quote(word: &str) -> Cow<'_, str> {
    let bare = |c: char| c.is_alphanumeric() || "-_./=:,+@%*?".contains(c);
    if !word.is_empty() && word.chars().all(bare) {
        word.into()
    } else if word.chars().all(|c| c == ' ' || (c.is_ascii_graphic() && c != '\'')) {
        format!("'{word}'").into()
    } else {
        format!("{word:?}").into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_hides_nothing() {
        let work = Work::Command(Command {
            argv: ["sh", "-c", "ls; rm x", "", "a\rb\u{202e}"].map(String::from).into(),
            project: None,
            cwd: Some("/srv".into()),
            env: vec![("LD_PRELOAD".into(), "x.so".into())],
            stdin: Some(ByteBuf::from("yes\n")),
            ..Command::default()
        });
        assert_eq!(
            work.describe(),
            r#"sh -c 'ls; rm x' '' "a\rb\u{202e}" (folder /srv, env LD_PRELOAD=x.so, stdin "yes\n")"#
        );
    }
}

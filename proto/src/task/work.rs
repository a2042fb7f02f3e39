//! The exact work that a request asks for.
//!
//! Every type here refuses fields it does not know: a machine that ignored part of the work would
//! run something other than what was asked and approved.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{MessageId, Name, ThreadId, rights::Right};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Command(Command),
    Turn(Turn),
    Manage(Manage),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub argv: Vec<String>,
    pub project: Option<Name>,
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Option<ByteBuf>,
}

/// A Bedo answers one message. The text travels in the thread, so only its machines hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub bedo: Name,
    pub thread: ThreadId,
    pub message: MessageId,
    pub project: Option<Name>,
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
    pub program: Option<Vec<String>>,
}

impl Work {
    pub fn needs(&self) -> Right {
        match self {
            // Whoever chooses a Bedo's program chooses what runs.
            Work::Command(_) | Work::Manage(Manage::Recruit(Recruit { program: Some(_), .. })) => {
                Right::Exec
            }
            Work::Turn(_) => Right::Talk,
            Work::Manage(_) => Right::Configure,
        }
    }

    /// All of the work in words, as a card shows it.
    pub fn describe(&self) -> String {
        let mut parts = Vec::new();
        let mut detail = |label: &str, value: Option<&str>| {
            parts.extend(value.map(|value| format!("{label} {}", quote(value))));
        };
        let main = match self {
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
                detail("program", recruit.program.as_deref().map(command_line).as_deref());
                format!("recruit @{}", recruit.id)
            }
            Work::Manage(Manage::Retire(id)) => format!("retire @{id}"),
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
        });
        assert_eq!(
            work.describe(),
            r#"sh -c 'ls; rm x' '' "a\rb\u{202e}" (folder /srv, env LD_PRELOAD=x.so, stdin "yes\n")"#
        );
    }
}

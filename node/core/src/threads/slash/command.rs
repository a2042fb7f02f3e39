//! Reading a typed line as a command.

use std::str::FromStr;

use bedo_api::{
    Code, Error, Period, Result, config::log::Level, rights::AnswerCard, slash, threads::Edit,
};
use bedo_proto::Name;

/// Where a Bedo or a machine is left out, the thread's lead or its only Bedo is meant.
pub enum Command {
    Help,
    Bedos,
    Fleet,
    Status,
    Health,
    Routines,
    Fork {
        title: Option<String>,
    },
    ShowLead,
    Edit(Edit),
    Loadout {
        bedo: Option<String>,
        name: Option<Name>,
    },
    New {
        bedo: Option<String>,
    },
    /// With no Bedo named, this stops every Bedo in the thread.
    Stop {
        bedo: Option<String>,
    },
    Now {
        text: String,
    },
    Approvals,
    /// With an empty id, the card that waits in the thread is meant.
    Answer(AnswerCard),
    Allowances,
    Revoke {
        id: String,
    },
    Steps {
        task: Option<String>,
    },
    Usage,
    Workspaces,
    Workspace {
        verb: WorkspaceVerb,
        bedo: Option<String>,
    },
    Logs {
        machine: Option<String>,
        level: Option<String>,
        since: Option<Period>,
    },
    Digest,
    Phone,
    /// No command of the node's, so perhaps one of the agent's own. It is posted as it was typed.
    ForAgent(String),
    Restart {
        machine: Option<String>,
    },
}

#[derive(Debug)]
pub enum WorkspaceVerb {
    Diff,
    Apply,
    Close,
}

impl Command {
    /// Whether its answer holds only what every machine knows, and so may be posted in a thread.
    pub fn is_public(&self) -> bool {
        use Command::*;
        matches!(self, Help | Bedos | Fleet | Status | Health | Routines)
    }
}

impl FromStr for Command {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let (name, rest) = slash::split(line);
        let words: Vec<String> = rest.split_whitespace().map(String::from).collect();
        let mut others = words.clone();
        let bedo = others.iter().position(|word| word.starts_with('@')).map(|at| others.remove(at));
        Ok(match (name.as_str(), &words[..]) {
            ("/help", _) => Self::Help,
            ("/bedos", []) => Self::Bedos,
            ("/fleet", []) => Self::Fleet,
            ("/status", []) => Self::Status,
            ("/health", []) => Self::Health,
            ("/digest", []) => Self::Digest,
            ("/phone", []) => Self::Phone,
            ("/routines", []) => Self::Routines,
            ("/fork", []) => Self::Fork { title: None },
            ("/fork", _) => Self::Fork { title: Some(rest.to_owned()) },
            ("/invite", [_, ..]) => Self::Edit(Edit::Invite(words)),
            ("/remove", [_, ..]) => Self::Edit(Edit::Remove(words)),
            ("/title", [_, ..]) => Self::Edit(Edit::Title(rest.to_owned())),
            ("/lead", []) => Self::ShowLead,
            ("/lead", [lead]) => Self::Edit(Edit::Lead(Some(lead.clone()))),
            ("/loadout", _) if others.len() <= 1 => {
                let name = others.first().map(|name| name.parse::<Name>()).transpose();
                let name = name.map_err(|bad| usage(bad.to_string(), "check the spelling"))?;
                Self::Loadout { bedo, name }
            }
            ("/new", _) if others.is_empty() => Self::New { bedo },
            ("/stop", _) if others.is_empty() => Self::Stop { bedo },
            ("/now", [_, ..]) => Self::Now { text: rest.to_owned() },
            ("/approvals", []) => Self::Approvals,
            ("/allowances", []) => Self::Allowances,
            ("/allowances", [verb, id]) if verb == "revoke" => Self::Revoke { id: id.clone() },
            ("/steps", [] | [_]) => Self::Steps { task: words.first().cloned() },
            ("/usage", []) => Self::Usage,
            ("/workspace", _) => match &Vec::from_iter(others.iter().map(String::as_str))[..] {
                [] => Self::Workspaces,
                ["diff"] => Self::Workspace { verb: WorkspaceVerb::Diff, bedo },
                ["apply"] => Self::Workspace { verb: WorkspaceVerb::Apply, bedo },
                ["close"] => Self::Workspace { verb: WorkspaceVerb::Close, bedo },
                _ => return Err(misuse(&name, rest)),
            },
            ("/approve", _) => Self::Answer(approval(rest)?),
            ("/deny", _) => {
                let (id, reason) = card_and_rest(rest);
                let reason = reason.strip_prefix("--reason ").map_or(reason.to_owned(), unquoted);
                Self::Answer(AnswerCard {
                    id,
                    reason: Some(reason).filter(|it| !it.is_empty()),
                    ..AnswerCard::default()
                })
            }
            ("/answer", [_, ..]) => {
                // A lone word is the answer, even if it could be a card's id.
                let (id, values) = Some(card_and_rest(rest))
                    .filter(|_| words.len() > 1)
                    .unwrap_or((String::new(), rest));
                let answers = shlex::split(values).unwrap_or_else(|| vec![values.to_owned()]);
                Self::Answer(AnswerCard { id, allow: true, answers, ..AnswerCard::default() })
            }
            ("/logs", _) => logs(words).ok_or_else(|| misuse(&name, rest))?,
            ("/restart", [] | [_]) => Self::Restart { machine: words.first().cloned() },
            _ if name.starts_with('/')
                && !slash::is_command(line)
                && slash::nearest(&name).is_none() =>
            {
                Self::ForAgent(line.trim().to_owned())
            }
            _ => return Err(misuse(&name, rest)),
        })
    }
}

/// Reads a machine, a level and a duration, in any order. `None` if one of them is there twice.
fn logs(words: Vec<String>) -> Option<Command> {
    let (mut machine, mut level, mut since) = (None, None, None);
    for word in words {
        let is_new = match word.parse::<Period>() {
            Ok(period) if word.starts_with(|c: char| c.is_ascii_digit()) && since.is_none() => {
                since.replace(period).is_none()
            }
            _ if word.parse::<Level>().is_ok() => level.replace(word).is_none(),
            _ => machine.replace(word).is_none(),
        };
        is_new.then_some(())?;
    }
    Some(Command::Logs { machine, level, since })
}

/// A card's id has at least four hex digits, so `7d` is a duration and `100d` is a card.
fn could_be_id(word: &str) -> bool {
    word.len() >= 4 && word.chars().all(|c| c.is_ascii_hexdigit())
}

/// The card's id at the start of `text`, which is empty if there is none, and the other words.
fn card_and_rest(text: &str) -> (String, &str) {
    let (first, rest) = slash::split(text);
    if could_be_id(&first) { (first, rest) } else { (String::new(), text) }
}

/// `text` without the quotes around it that a shell would have needed.
fn unquoted(text: &str) -> String {
    match shlex::split(text).as_deref() {
        Some([whole]) => whole.clone(),
        _ => text.trim().to_owned(),
    }
}

/// Reads `[CARD] [DURATION] [--always PATTERN]`.
fn approval(text: &str) -> Result<AnswerCard> {
    let (text, always) = text
        .split_once("--always")
        .map_or((text, None), |(text, pattern)| (text, Some(unquoted(pattern))));
    let mut words = Vec::from_iter(text.split_whitespace());
    let repeat_for: Option<Period> =
        words.last().filter(|word| !could_be_id(word)).and_then(|word| word.parse().ok());
    if repeat_for.is_some() {
        words.pop();
    }
    if let [_, other, ..] = &words[..] {
        return Err(usage(format!("`{other}` is not a duration"), "write it like 15m or 2h"));
    }
    let id = words.pop().unwrap_or_default().to_owned();
    Ok(AnswerCard { id, allow: true, repeat_for, always, ..AnswerCard::default() })
}

fn misuse(name: &str, rest: &str) -> Error {
    match slash::commands().find(|command| command.name == name) {
        Some(known) => {
            let fault = if rest.is_empty() { "needs more words" } else { "does not take that" };
            usage(format!("{name} {fault}"), &format!("write it as {}", known.usage))
        }
        None => {
            let guess = slash::nearest(name)
                .map(|known| format!("; did you mean {known}?"))
                .unwrap_or_default();
            usage(
                format!("there is no command {name}{guess}"),
                "/help lists them; start with // to say it as text",
            )
        }
    }
}

fn usage(message: String, hint: &str) -> Error {
    Error::new(Code::Usage, message, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_command_can_be_typed() {
        for listed in slash::commands() {
            let lines = [listed.name.to_uppercase(), format!("{} word", listed.name)];
            assert!(lines.iter().any(|line| line.parse::<Command>().is_ok()), "{}", listed.name);
        }
    }

    #[test]
    fn an_approval_tells_a_card_from_a_duration() {
        let read = |line: &str| match line.parse() {
            Ok(Command::Answer(AnswerCard { id, repeat_for, .. })) => Ok((
                Some(id).filter(|id| !id.is_empty()),
                repeat_for.map(|period| period.to_string()),
            )),
            Ok(_) => panic!("{line} is no answer"),
            Err(error) => Err(error.code),
        };
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(read("/approve"), Ok((None, None)));
        assert_eq!(read("/approve 7d"), Ok((None, some("7d"))));
        assert_eq!(read("/approve 100d"), Ok((some("100d"), None)));
        assert_eq!(read("/approve 100d 2h"), Ok((some("100d"), some("2h"))));
        assert_eq!(read("/approve 100d soon"), Err(Code::Usage));
        assert_eq!(read("/deny 100d not yet"), Ok((some("100d"), None)));
    }
}

//! Slash commands, such as `/stop`. The node answers them, so they need no agent and wake none.

use bedo_proto::{TaskId, ThreadId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{devices::Pairing, operations, tasks::Task};

operations! {
    RunSlash: "slash", Anyone => SlashAnswer, streams SlashProgress;
    ListSlashCommands: "slash.list", Anyone => Vec<SlashCommand>;
}

/// Each command's name, its arguments and what it does, in the order of `/help`.
const COMMANDS: &[(&str, &str, &str)] = &[
    ("/help", "", "this list"),
    ("/bedos", "", "the fleet's Bedos"),
    ("/fleet", "", "the board"),
    ("/status", "", "this thread's Bedos, and its tasks that have not ended"),
    ("/health", "", "the machines of this thread, with their disks"),
    ("/digest", "", "what needs you, and what has happened"),
    ("/routines", "", "the fleet's routines"),
    ("/fork", "[TITLE]", "start a group from this thread"),
    ("/invite", "WHO...", "add people or Bedos"),
    ("/remove", "WHO...", "take them out"),
    ("/lead", "[@BEDO]", "who gets the messages that mention nobody"),
    ("/title", "TITLE", "rename the group"),
    ("/loadout", "[NAME] [@BEDO]", "show or change what a Bedo runs on"),
    ("/new", "[@BEDO]", "start its next turn here with no memory"),
    ("/stop", "[@BEDO]", "end the turns here"),
    ("/now", "TEXT", "say it, and interrupt the turn or deny its card"),
    ("/steps", "[TASK]", "what the agent did; with no task, in the latest turn here"),
    ("/workspace", "[diff|apply|close] [@BEDO]", "this thread's workspace"),
    ("/usage", "", "each Bedo's turns, tokens and cost in the last day"),
    ("/approvals", "", "the cards that wait"),
    (
        "/approve",
        "[CARD] [DURATION] [--always PATTERN]",
        "allow a card; with none named, the one in this thread",
    ),
    ("/deny", "[CARD] [REASON]", "refuse it, and tell the agent why"),
    ("/answer", "[CARD] VALUE...", "answer a question card, with one value for each question"),
    ("/allowances", "[revoke ID]", "list the approvals that also cover later requests, or end one"),
    ("/phone", "", "pair a phone; only in a direct thread, which does not keep the code"),
    ("/logs", "[MACHINE] [LEVEL] [SINCE]", "the end of a node's log; needs `logs` there"),
    ("/restart", "[MACHINE]", "restart a node; needs `maintain` there"),
];

pub fn commands() -> impl Iterator<Item = SlashCommand> {
    COMMANDS.iter().map(|(name, takes, does)| SlashCommand {
        name: (*name).to_owned(),
        usage: format!("{name} {takes}").trim_end().to_owned(),
        does: (*does).to_owned(),
    })
}

/// A line's first word in lower case, and the rest of it.
pub fn split(line: &str) -> (String, &str) {
    let line = line.trim();
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word.to_lowercase(), rest.trim())
}

/// Whether the line's first word is a command that exists.
pub fn is_command(line: &str) -> bool {
    let (word, _) = split(line);
    COMMANDS.iter().any(|(name, ..)| *name == word)
}

/// The command that the unknown `name` is probably a misspelling of. The distances are small, since the
/// agents have commands of their own, such as `/init` and `/login`.
pub fn nearest(name: &str) -> Option<&'static str> {
    let allowed = if name.len() >= 8 { 2 } else { 1 };
    let distances =
        COMMANDS.iter().map(|(known, ..)| (strsim::damerau_levenshtein(name, known), *known));
    let misspelt =
        distances.min().filter(|(distance, _)| *distance <= allowed).map(|(_, known)| known);
    misspelt.or_else(|| {
        COMMANDS
            .iter()
            .map(|(known, ..)| *known)
            .find(|known| name.len() >= 4 && known.starts_with(name))
    })
}

/// Runs a slash command in a thread. The command calls other operations as the same caller, and
/// each of them checks that caller as if it had been called directly.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunSlash {
    pub thread: String,
    /// The command as it was typed, such as `/stop @scout`.
    pub line: String,
    /// In a direct thread, also post the answer as a notice, unless it holds something that not
    /// every machine may know.
    #[serde(default)]
    pub keep: bool,
    /// If the command's task needs approval, keep waiting for up to the usual ten seconds instead
    /// of answering `needs_person` at once.
    #[serde(default)]
    pub wait_for_card: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SlashAnswer {
    /// The answer, to show to a person. Its tables need a fixed-width font.
    pub text: String,
    pub state: SlashState,
    /// The tasks that the command started and that are still under way.
    pub tasks: Vec<TaskId>,
    /// What the text is about. A client with a view of that may open the view instead.
    pub subject: Option<SlashSubject>,
    /// For `/phone`: what `text` shows, for a client that can draw the QR code itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Box<Pairing>>,
}

impl SlashAnswer {
    pub fn done(text: String) -> Self {
        Self { text, state: SlashState::Done, tasks: Vec::new(), subject: None, pairing: None }
    }

    pub fn about(self, subject: SlashSubject) -> Self {
        Self { subject: Some(subject), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SlashState {
    Done,
    /// The command's task waits for a person to answer a card.
    NeedsPerson,
    /// Another machine did not finish the command in time. Its task goes on.
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SlashSubject {
    Board,
    Cards,
    Thread(ThreadId),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SlashProgress {
    /// A task that the command waits for has changed.
    Task(Box<Task>),
    /// The command may stop this node. If the node stops before it answers, this is the answer.
    IfStopped(String),
}

/// Lists the slash commands, for a menu or for completion.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListSlashCommands;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SlashCommand {
    /// Such as `/stop`.
    pub name: String,
    /// Such as `/stop [@BEDO]`.
    pub usage: String,
    pub does: String,
}

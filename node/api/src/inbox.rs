//! Agents that run in a terminal: their place on the board, their inbox, and letters.

use std::path::PathBuf;

use bedo_proto::{
    MessageId, Name, TaskId, ThreadId,
    letter::{Category, LetterState},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, Stamp, bedos::Bedo, operations, tasks::Task, threads::Said};

operations! {
    Register: "register", Holds(Configure) => Bedo;
    Unregister: "unregister", Anyone => Bedo;
    FindRegistered: "registered.find", Anyone => Option<Name>;
    AwaitNews: "inbox.news", Anyone => Option<String>;
    ReadInbox: "inbox", Anyone => Inbox;
    ReceiveTask: "task.receive", Anyone => Request;
    StartTask: "task.start", Anyone => Request;
    EndTask: "task.end", Anyone => Task;
    AskSender: "task.ask", Anyone => Said;
    SendLetter: "send", Anyone => Letter;
    Acknowledge: "ack", Anyone => Letter;
    Spawn: "spawn", Holds(Exec) => Name;
    OpenPane: "spawn.open", Anyone => Bedo;
    AwaitReady: "spawn.wait", Anyone => Bedo;
    Ready: "ready", Anyone => Bedo;
    AskToWrapUp: "evict", Anyone => TaskId;
    DespawnAfter: "despawn.later", Anyone => ();
    Despawn: "despawn", Anyone => Despawned;
}

/// The caller's tmux server, and a pane there in any form that tmux takes.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Tmux {
    pub socket: PathBuf,
    pub target: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Register {
    pub id: Name,
    pub job: Option<String>,
    pub pane: Option<Tmux>,
    /// The agent's own process, by which its hooks and tools find their Bedo.
    pub process: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unregister(pub Name);

/// Finds the id of the Bedo that an agent's process registered as; null if there is none.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FindRegistered {
    pub process: String,
    /// Match only an agent that registered through the MCP tools. This is kept for the commands of
    /// earlier releases; pass false.
    pub surely_agent: bool,
}

/// Returns a line with which to wake the calling Bedo if its inbox has news, and null if not. Each
/// arrival is announced once. A newer call for the same Bedo ends a waiting one with null.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AwaitNews {
    /// Block until there is news.
    pub wait: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct ReadInbox {
    /// Only messages that are unread, read or acked [default: all but the acked]
    #[arg(long)]
    pub state: Option<LetterState>,
    /// Block until a message is unread, or a task has not been received
    #[arg(long, conflicts_with = "sent")]
    pub wait: bool,
    /// Stop waiting after this long, with exit status 124
    #[arg(long, value_name = "DURATION", conflicts_with = "sent")]
    pub timeout: Option<Period>,
    /// Leave unread messages unread
    #[arg(long)]
    pub peek: bool,
    /// List the mail that you sent instead; without --as, also your Bedos'
    #[arg(long)]
    pub sent: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Inbox {
    /// Oldest first. Each has the state that it had before this call marked it as read.
    pub messages: Vec<Letter>,
    pub tasks: Vec<InboxTask>,
    /// The caller's own letters that have yet to be acknowledged.
    pub pending: Vec<Letter>,
    /// How many unread messages did not fit. The next call returns them.
    pub more: usize,
}

/// A letter, or a report from the node.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Letter {
    pub id: MessageId,
    pub thread: ThreadId,
    pub from: String,
    pub at: Stamp,
    #[serde(flatten)]
    pub mail: Mail,
    pub text: String,
    pub masked: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Mail {
    pub to: String,
    pub category: Category,
    pub subject: String,
    pub work: Option<String>,
    pub state: LetterState,
    pub pending: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InboxTask {
    #[serde(flatten)]
    pub task: Task,
    pub from: String,
    pub received: bool,
}

/// A task from the inbox, with the full text of its request.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    #[serde(flatten)]
    pub task: Task,
    pub from: String,
    pub text: String,
    /// The folder to work in. A checkout that came with the task is there after `task.start`.
    pub folder: Option<PathBuf>,
    pub has_code: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReceiveTask(pub String);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StartTask(pub String);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct EndTask {
    pub id: String,
    pub text: String,
    pub failed: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AskSender {
    pub id: String,
    pub text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SendLetter {
    pub to: String,
    pub category: Category,
    pub subject: String,
    pub work: Option<String>,
    pub text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Acknowledge(pub String);

/// Puts a new worker on the board, and returns its id. Call `spawn.open` next to start it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Spawn {
    pub id: Name,
    pub job: Option<String>,
    pub harness: Option<Name>,
    pub model: Option<String>,
    /// One of the profiles in Codex's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// Split the caller's own tmux window, and open no new one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub here: bool,
    /// What runs in place of a harness's own command.
    pub program: Vec<String>,
    pub tmux: Tmux,
    pub cwd: PathBuf,
    /// The caller's PATH, which may have programs that the node's lacks.
    pub path: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OpenPane(pub Name);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AwaitReady {
    pub id: Name,
    pub timeout: Option<Period>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Ready;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AskToWrapUp(pub Name);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Despawn(pub Name);

/// Has the node despawn a worker that is still there after `timeout`, so that nobody has to wait.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DespawnAfter {
    pub id: Name,
    pub timeout: Period,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Despawned {
    #[serde(flatten)]
    pub bedo: Bedo,
    /// Whether a pane was closed. False if the worker had already ended.
    pub closed: bool,
}

/// The answer of the task that shows a worker's screen.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Screen {
    pub bedo: String,
    /// What its pane shows, with credentials masked.
    pub text: String,
}

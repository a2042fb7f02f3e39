//! Threads and their messages.

use bedo_proto::{CardId, Digest, MessageId, Name, TaskId, ThreadId, task::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Base64, Period, Stamp, attachments::Attachment, inbox::Mail, operations, steps::FoldedTurn,
};

operations! {
    SayMany: "say.many", Anyone => Posted;
    NewThread: "thread.new", Anyone => Thread;
    EditThread: "thread.edit", Anyone => Thread;
    ForkThread: "thread.fork", Anyone => Thread;
    ShowThread: "thread.show", Anyone => Thread;
    SaveThread: "thread.save", Anyone => Base64;
    ListThreads: "threads", Anyone => Threads;
    PostNotice: "notice", Operator => Message;
    ShareLink: "link", Anyone => Message;
    Say: "say", Anyone => Vec<Said>;
    Read: "read", Anyone => Messages;
    Search: "search", Anyone => Matches;
}

/// The longest message, in bytes.
pub const MAX_TEXT: usize = bedo_crdt::MAX_TEXT;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ThreadKind {
    Group,
    Direct,
    Desk,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Thread {
    pub id: ThreadId,
    pub kind: ThreadKind,
    pub title: String,
    pub lead: Option<String>,
    pub participants: Vec<String>,
    /// The machines that hold its text.
    pub machines: Vec<String>,
    pub unread: u64,
    pub archived: bool,
    /// For a direct thread: the person who talks to the Bedo.
    #[serde(default)]
    pub person: Option<String>,
    /// Everybody who can read it: its people, and those whose machines keep its Bedos. Every member can read a desk.
    #[serde(default)]
    pub readers: Vec<String>,
    /// Its last message; null if it has none.
    #[serde(default)]
    pub last: Option<Preview>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub at: Stamp,
    /// Null for a notice.
    pub author: Option<String>,
    /// The start of its text, on one line.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    Text,
    Notice,
    Task,
    Card,
    Link,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub id: MessageId,
    pub thread: ThreadId,
    pub author: String,
    pub machine: String,
    pub at: Stamp,
    pub kind: MessageKind,
    pub text: String,
    pub masked: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "TaskId")]
    pub task: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "CardId")]
    pub card: Option<CardId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Mail")]
    pub mail: Option<Mail>,
    /// For the last words of a turn: what the turn did.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "FoldedTurn")]
    pub turn: Option<FoldedTurn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(flatten)]
    pub task_card: Option<TaskCard>,
}

/// The current state of the task that a message refers to.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskCard {
    pub title: String,
    pub project: Option<Name>,
    pub loadout: Option<String>,
    pub state: State,
    pub last_line: Option<String>,
}

/// The next piece of an answer that a Bedo is still writing. Append it to the earlier pieces.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reply {
    pub thread: ThreadId,
    pub task: TaskId,
    pub author: String,
    pub text: String,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct NewThread {
    pub title: String,
    /// A person, or a Bedo's @handle, to bring in
    #[arg(long, value_name = "PERSON|@HANDLE")]
    pub with: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EditThread {
    pub thread: String,
    pub edit: Edit,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Invite(Vec<String>),
    Remove(Vec<String>),
    Title(String),
    Lead(Option<String>),
    Archived(bool),
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ForkThread {
    pub thread: String,
    /// [default: the old title, and "(fork)"]
    pub title: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShowThread(pub String);

/// Exports a thread as an Automerge file.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SaveThread(pub String);

/// Posts a notice in a thread. A notice wakes no Bedo.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PostNotice {
    pub thread: String,
    pub text: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShareLink {
    pub thread: String,
    pub url: String,
    pub title: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct ListThreads {
    /// Also those that are archived
    #[arg(long)]
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Threads {
    pub threads: Vec<Thread>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// A busy Bedo gets the message when its turn has ended
    #[default]
    Idle,
    /// End the turn that it is taking in this thread, unless that waits for a person
    Now,
}

/// Posts each text as a message, all in one commit.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Say {
    pub thread: String,
    pub texts: Vec<String>,
    #[serde(default)]
    pub when: When,
    /// How long the turns that the messages start may wait for their machines.
    pub start_within: Option<Period>,
    /// The uploads to attach to the last text, from `attachment.upload`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Digest>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Said {
    #[serde(flatten)]
    pub message: Message,
    pub tasks: Vec<TaskId>,
    /// The Bedos that the message brought into the thread.
    pub invited: Vec<String>,
    /// Which Bedos the message was meant for but did not wake, and why. The same notice is posted
    /// in the thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub notice: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Read {
    pub thread: String,
    /// The last N messages [default: 50]
    #[arg(long, value_name = "N", conflicts_with_all = ["all", "unread"])]
    pub last: Option<u32>,
    /// Every message
    #[arg(long, conflicts_with = "unread")]
    pub all: bool,
    /// What has arrived since you last read it
    #[arg(long)]
    pub unread: bool,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Search {
    /// Found anywhere in a message, whatever its letter case
    pub text: String,
    /// Only in this thread
    #[arg(long)]
    pub thread: Option<String>,
    /// The newest N that match
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub last: u32,
    /// Only matches older than this message; each page ends with the id to use
    #[arg(long, value_name = "MESSAGE")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
}

/// One page of a search.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Matches {
    /// In the order in which they arrived on this machine.
    pub messages: Vec<Message>,
    /// Whether earlier messages match too.
    #[serde(default)]
    pub more: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Messages {
    pub messages: Vec<Message>,
}

/// As `say`, but the answer leaves out the messages' text, which suits bulk posting.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SayMany {
    #[serde(flatten)]
    pub say: Say,
    /// For each text, how many credentials the caller has already masked in it. The caller does
    /// this for a key that spans several lines, since the node cannot tell that a line continues a
    /// key from an earlier call.
    #[serde(default)]
    pub masked: Vec<u32>,
}

impl SayMany {
    pub fn of(say: Say) -> Self {
        Self { say, masked: Vec::new() }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Posted {
    pub thread: ThreadId,
    /// For each message: its id, how many credentials were masked in it, and the turns it started.
    pub messages: Vec<(MessageId, u32, Vec<TaskId>)>,
}

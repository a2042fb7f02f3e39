//! The page in the browser: signing in, and the operations that only the page uses.

use bedo_proto::{MachineId, MessageId, Name, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Result, Stamp, bedos::Loadout, operations, tasks::Output, threads::Message};

operations! {
    OpenPage: "web.open", Operator => Link;
    ClosePage: "web.close", Operator => ();
    ReadWindow: "thread.window", Operator => Window;
    GetReach: "thread.reach", Operator => Vec<Reached>;
    ListWriting: "thread.writing", Operator => Vec<Writing>;
    ListFarBehind: "fleet.behind", Operator => Vec<MachineId>;
    ReadTail: "task.tail", Operator => Tail;
    ReadDiff: "task.diff", Operator => Diff;
    ReadSheet: "bedo.sheet", Operator => Sheet;
}

/// The server of the page. The node cannot import it, so the program hands it to the node.
pub trait WebServer: Send + Sync {
    /// Listens again, if a browser was let in before the node stopped.
    fn resume(&self);
    fn open(&self, port: Option<u16>) -> Result<Link>;
    fn close(&self) -> Result<()>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OpenPage {
    pub port: Option<u16>,
}

/// Stops listening, and ends what every browser was given.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ClosePage;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub url: String,
    pub expires: Stamp,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    Start,
    End,
    Message(MessageId),
}

/// The messages around one place in a thread. Its cost does not grow with the thread.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadWindow {
    pub thread: String,
    pub anchor: Anchor,
    /// How many messages on each side of the anchor. With none, its message is never clipped.
    pub radius: u16,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub messages: Vec<Placed>,
    /// Whether the thread goes on before these, and after them.
    pub earlier: bool,
    pub later: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Placed {
    #[serde(flatten)]
    pub message: Message,
    /// When it arrived here, as in `watch`.
    pub cursor: i64,
    /// Its text is only the start of what was said.
    pub clipped: bool,
}

/// How far a thread is known to have reached on each of its other machines.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetReach(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reached {
    pub machine: Name,
    /// It holds every message up to this cursor.
    pub through: i64,
}

/// The replies in a thread as far as this node has heard them, which `watch` gives piece by piece.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListWriting(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Writing {
    pub task: TaskId,
    pub author: String,
    pub text: String,
    /// When its first words came.
    pub since: Stamp,
    /// The message that has taken its place.
    pub message: Option<MessageId>,
}

/// The machines that lack many messages of the threads that they share with this one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListFarBehind;

/// The next of a task's stored output, without waiting for more.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadTail {
    pub id: TaskId,
    /// How much of stdout and of stderr the reader has.
    pub at: [u64; 2],
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tail {
    pub pieces: Vec<Output>,
    pub at: [u64; 2],
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadDiff(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    pub patch: String,
    pub clipped: bool,
}

/// What the board does not show. Another machine tells it only to a holder of `configure`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadSheet {
    pub machine: String,
    pub bedo: Option<Name>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sheet {
    pub bedo: Option<Particulars>,
    pub loadouts: Vec<Loadout>,
    /// What is wrong in the machine's roster file.
    pub roster_warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Particulars {
    pub charter: String,
    pub project: Option<Name>,
    pub folder: Option<String>,
    /// As a command line.
    pub program: Option<String>,
    pub loadout: Option<Name>,
    /// The roster file declares it, so only that file changes it.
    pub declared: bool,
}

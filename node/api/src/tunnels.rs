//! Reaching into another machine: its terminals, its files and its ports.

use std::{num::NonZeroU16, str::FromStr};

use bedo_proto::{MachineId, Name, TaskId, channel::Channel, copy::End, task::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Stamp, operations, sandbox::SandboxTerms, tasks::Task, threads::Message,
    workspaces::WhichWorkspace,
};

operations! {
    Connect: "task.connect", Anyone => ();
    HoldInput: "task.hold_input", Anyone => ();
    ReleaseInput: "task.release_input", Anyone => ();
    ListTerminals: "terminals", Operator => Terminals;
    StartCopy: "copy", Anyone => Task, streams Task;
    Forward: "forward", Anyone => (), streams ForwardEvent;
    SharePort: "workspace.share", Anyone => Message;
    OpenSharedPort: "workspace.open", Operator => SharedPort;
}

/// Opens a channel to a task that runs. After the answer, the connection carries the channel's bytes in both
/// directions: pieces with a four-byte length before each, and a length of zero at a clean end.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Connect {
    pub task: TaskId,
    /// The task's executor. It is needed only for a terminal that another machine has asked for.
    pub machine: Option<MachineId>,
    pub channel: Channel,
}

/// Says that the caller streams this task's input. If it disconnects before `task.release_input`, or this node stops,
/// the task is cancelled, since its program would wait for ever. It answers once the task has ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HoldInput(pub TaskId);

/// Says that the task's program has all of its input.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReleaseInput(pub TaskId);

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ListTerminals {
    /// Also those that have ended lately
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Terminals {
    pub terminals: Vec<Terminal>,
    /// The machines that could not be asked, and may have more.
    pub out_of_reach: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Terminal {
    /// The id of its task.
    pub id: TaskId,
    pub state: State,
    /// False for a kept job with no terminal, whose log is shown.
    pub has_terminal: bool,
    pub name: Option<Name>,
    pub machine: String,
    pub machine_id: MachineId,
    /// The machine that asked for it.
    pub origin: String,
    pub summary: String,
    pub started: Stamp,
    /// It outlives the node of its machine.
    pub kept: bool,
}

/// Makes the task for one machine's end of a copy, and streams its states until it ends. The files go through
/// `task.connect`. The task is cancelled if the caller disconnects.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct StartCopy {
    /// It may be left out for a workspace.
    pub machine: Option<String>,
    pub end: End,
    pub project: Option<Name>,
    pub workspace: Option<WhichWorkspace>,
    #[serde(flatten)]
    pub isolation: SandboxTerms,
}

/// Connects loopback ports here to loopback ports there, until the caller disconnects or its right ends.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Forward {
    pub machine: String,
    pub ports: Vec<PortPair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PortPair {
    /// With 0, the system picks a port. With null, nothing listens, and the caller uses `task.connect`.
    pub local: Option<u16>,
    pub remote: NonZeroU16,
}

impl FromStr for PortPair {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (local, remote) = text.split_once(':').unwrap_or((text, text));
        let pair = local.parse().ok().zip(remote.parse().ok());
        pair.map(|(local, remote)| Self { local: Some(local), remote })
            .ok_or("write it as PORT or LOCAL:PORT, with numbers up to 65535; both ends are always on loopback")
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum ForwardEvent {
    /// The task that allows the connections has changed. After a restart of either node there is a new one.
    Task {
        task: Box<Task>,
    },
    /// Connections now go through. A `port` follows for each port on which the node listens.
    Ready,
    Port {
        local: u16,
        remote: u16,
    },
    /// One connection has failed. The others go on.
    Failed {
        error: Error,
    },
}

/// Lets the people of a thread connect to the port of its workspace on this machine, and tells them so.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SharePort {
    /// With an empty `thread`, it is the thread of the caller's turn.
    #[serde(flatten)]
    pub workspace: WhichWorkspace,
    /// What the people will see there.
    pub title: Option<String>,
    /// Ends the sharing instead, and closes the connections.
    #[serde(default)]
    pub stop: bool,
}

/// Has this machine's node forward a workspace's shared port, for as long as that stays shared and the node runs.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OpenSharedPort(pub WhichWorkspace);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct SharedPort {
    pub url: String,
    /// The port on this machine's loopback.
    pub port: u16,
}

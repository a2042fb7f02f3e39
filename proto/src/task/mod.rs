//! Tasks: the records that an asking machine and an executing one exchange.

mod describe;
mod recruit;
mod remote;
mod state;
mod work;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use describe::{MAX_DESCRIPTION, command_line};
pub use recruit::{Colour, Recruit};
pub use remote::{Files, Forward, Terminal};
pub use state::{BadStep, Fault, Progress, State};
pub use work::{Clock, Command, Manage, News, Routine, TagChange, Turn, View, Work, Workflow};

use crate::{
    Body, Kind, MachineId, Name, Nonce, Record, TaskId, ThreadId, Time, cbor::Nested,
    sandbox::Isolation,
};

/// How many agents in a row may ask for work before a person must.
pub const MAX_HOPS: u8 = 6;

/// Who caused a request besides the machine that signed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The Bedo that asks, if it is not a person.
    pub bedo: Option<Name>,
    /// The machines whose requests led to this one. Each must hold the right that it needs.
    pub behalf: BTreeSet<MachineId>,
    pub hops: u8,
    /// The ACP agent's turn that led to this request, with no person or other Bedo in between.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelTurn>,
    /// The sandbox of the task that asks, which the new work inherits.
    #[serde(default, skip_serializing_if = "Isolation::is_none")]
    pub sandbox: Isolation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelTurn {
    pub machine: MachineId,
    pub thread: ThreadId,
    pub task: TaskId,
}

impl Cause {
    /// Whether an agent, rather than a person at this machine, caused the request.
    pub fn is_agent(&self) -> bool {
        self.bedo.is_some() || self.hops > 0
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub task: TaskId,
    pub executor: MachineId,
    /// The nonce of the executor's current run, since an executor that has restarted cannot be sure
    /// what it did before. A request that goes through a keeper holds the `life` of the executor's
    /// mailbox instead.
    pub start: Nonce,
    pub work: Nested<Work>,
    /// Whether the asker means this as a new piece of work, and not as a line in a conversation.
    pub handoff: bool,
    /// The latest time to start, by the executor's clock.
    pub deadline: Time,
    /// When the asker made the task, by the executor's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<Time>,
    /// How far the executor's clock was ahead of the asker's, in milliseconds.
    pub clock_offset: i64,
    pub max_runtime_ms: u64,
    /// The asker reads the output as it comes, and wants none of it dropped.
    pub live: bool,
    pub cause: Cause,
    /// The chain of grants that the asker relies on, the root first.
    pub grants: Vec<Record>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub task: TaskId,
    pub progress: Progress,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cancel {
    pub task: TaskId,
    pub executor: MachineId,
    pub start: Nonce,
}

/// Asks for the state of a task whose request the executor has acknowledged. Either machine may
/// have been restored from a backup since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    pub task: TaskId,
    pub executor: MachineId,
    /// The last step that the asker has heard of.
    pub heard: Option<(State, Time)>,
}

impl Body for Inquiry {
    const KIND: Kind = Kind::INQUIRY;
}

impl Body for Request {
    const KIND: Kind = Kind::REQUEST;
}

impl Body for Receipt {
    const KIND: Kind = Kind::RECEIPT;
}

impl Body for Cancel {
    const KIND: Kind = Kind::CANCEL;
}

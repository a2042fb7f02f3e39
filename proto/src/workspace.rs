//! Workspaces: the worktree that one Bedo keeps for one thread, on its own machine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MachineId, Name, TaskId, ThreadId, Time, code::Oid};

/// A workspace has the id of the task that opened it.
pub type WorkspaceId = TaskId;

/// Whether a turn in a project gets a workspace, or works in the project's own folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Worktree {
    Always,
    /// If the project is a git checkout, and its machine's release has workspaces.
    Prefer,
    Never,
}

/// Asks the executor to keep a sent checkout as the thread's workspace, or to merge it into that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keep {
    /// The results that the asker has applied to its checkout, the latest first.
    pub applied: Vec<Oid>,
}

/// Places changes among those of their workspace. They hold every round since the last sending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub workspace: WorkspaceId,
    /// The task that sent the snapshot on which the changes build.
    pub sending: TaskId,
    /// Higher for later changes.
    pub number: u64,
    /// The commit at which this task found the workspace.
    pub from: Oid,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "WorkspaceAction")]
pub enum Action {
    /// Brings the changes to a sent checkout back to the machine that sent it.
    Collect,
    /// Merges the changes into the files of the project's own folder.
    Apply,
    Close,
}

/// What the machines of a workspace's thread are told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub id: WorkspaceId,
    pub thread: ThreadId,
    pub bedo: Name,
    /// Set for a worktree of a project.
    pub project: Option<Name>,
    pub branch: Option<String>,
    /// Set for a sent checkout: the machine that its changes go back to.
    pub sender: Option<MachineId>,
    pub path: String,
    pub port: u16,
    /// The people of the thread may connect to that port.
    #[serde(default)]
    pub is_shared: bool,
    pub used: Time,
    /// Its files are gone, and it is listed because its last changes have yet to go back.
    pub is_closed: bool,
}

//! The worktrees that threads keep.

use bedo_proto::{Name, TaskId, ThreadId, workspace::WorkspaceId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Stamp, code::Applied, operations, web::Diff};

operations! {
    ListWorkspaces: "workspaces", Anyone => Workspaces;
    DiffWorkspace: "workspace.diff", Holds(Code) => Diff;
    ApplyWorkspace: "workspace.apply", Holds(Code) => WorkspaceApplied;
    CloseWorkspace: "workspace.close", Anyone => Closed;
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub machine: String,
    pub thread: ThreadId,
    pub bedo: String,
    /// Set for a worktree of a project.
    pub project: Option<Name>,
    /// In the project's clone, or else in the checkout on this machine that was sent.
    pub branch: Option<String>,
    /// Set for a sent checkout: the machine that its changes go back to.
    pub sent_from: Option<String>,
    /// Its folder on `machine`. This and the next two are null while that is out of reach.
    pub path: Option<String>,
    /// The value of `BEDO_PORT` there.
    pub port: Option<u16>,
    /// The people of the thread may connect to that port.
    #[serde(default)]
    pub shared: bool,
    pub used: Option<Stamp>,
    /// Its files are gone. Without `all`, it is listed only until its last changes have come back.
    pub closed: bool,
    /// The task that has brought its latest changes to this machine.
    pub task: Option<TaskId>,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ListWorkspaces {
    /// Only those of this thread
    pub thread: Option<String>,
    /// Also the closed ones whose changes came back to this machine
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Workspaces {
    pub workspaces: Vec<Workspace>,
    /// The machines that could not be asked, and may have more.
    pub out_of_reach: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct WhichWorkspace {
    pub thread: String,
    /// Whose workspace, if the thread has several
    #[arg(long, value_name = "@BEDO")]
    pub bedo: Option<String>,
}

/// All that differs in a workspace from the checkout or the commit that it was made of.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DiffWorkspace(pub WhichWorkspace);

/// Merges what has not been applied yet into the checkout that was sent, or the project's folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ApplyWorkspace(pub WhichWorkspace);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceApplied {
    #[serde(flatten)]
    pub applied: Applied,
    /// The machine whose files were changed.
    pub machine: String,
    /// Why the workspace may hold later changes.
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CloseWorkspace(pub WhichWorkspace);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Closed {
    pub id: WorkspaceId,
    /// Where its changes are now, in words.
    pub note: String,
}

//! The worktrees that threads keep.

use bedo_api::{Result, describe, workspaces::*};

use crate::{
    session::{Session, Status},
    transfer,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the worktrees that your threads keep
    Workspaces(ListWorkspaces),
    /// Show, take in or end a thread's workspace
    #[command(subcommand)]
    Workspace(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show all of its changes as a patch
    Diff(WhichWorkspace),
    /// Merge what has not been applied yet into the checkout that it came from
    Apply(WhichWorkspace),
    /// Save its changes to a branch, and delete its files
    Close(WhichWorkspace),
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Workspaces(workspaces) => session.ask(&workspaces, describe::workspaces),
            Command::Workspace(Action::Diff(which)) => {
                let diff = session.call(&DiffWorkspace(which))?;
                transfer::show_diff(session, diff)
            }
            Command::Workspace(Action::Apply(which)) => {
                session.order(&ApplyWorkspace(which), describe::workspace_applied)
            }
            Command::Workspace(Action::Close(which)) => {
                session.order(&CloseWorkspace(which), |closed| closed.note.clone())
            }
        }
    }
}

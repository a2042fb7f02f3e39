//! The worktrees that threads keep.

use bedo_api::{
    Result, describe,
    tunnels::{OpenSharedPort, SharePort},
    workspaces::*,
};

use crate::{
    session::{Session, Status},
    transfer, web,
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
    /// Let the thread's people connect to its port, which is `BEDO_PORT` there
    Share {
        #[command(flatten)]
        workspace: WhichWorkspace,
        /// What they will see there
        #[arg(long)]
        title: Option<String>,
    },
    /// Stop sharing its port, and close the connections
    Unshare(WhichWorkspace),
    /// Open its shared port in the browser
    Open {
        #[command(flatten)]
        workspace: WhichWorkspace,
        /// Only print the address
        #[arg(long)]
        no_open: bool,
    },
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
            Command::Workspace(Action::Share { workspace, title }) => session
                .order(&SharePort { workspace, title, stop: false }, |said| said.text.clone()),
            Command::Workspace(Action::Unshare(workspace)) => session
                .order(&SharePort { workspace, title: None, stop: true }, |said| said.text.clone()),
            Command::Workspace(Action::Open { workspace, no_open }) => {
                let shared = session.call(&OpenSharedPort(workspace))?;
                if !no_open {
                    web::open(&shared.url);
                }
                session.show(shared, |shared| shared.url.clone())
            }
        }
    }
}

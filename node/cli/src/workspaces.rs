//! The worktrees that threads keep.

use bedo_api::{
    Result, listing,
    text::{self, Table},
    workspaces::*,
};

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
            Command::Workspaces(workspaces) => session.ask(&workspaces, list),
            Command::Workspace(Action::Diff(which)) => {
                let diff = session.call(&DiffWorkspace(which))?;
                transfer::show_diff(session, diff)
            }
            Command::Workspace(Action::Apply(which)) => session.order(
                &ApplyWorkspace(which),
                |WorkspaceApplied { applied, machine, note }| {
                    let note = note.as_ref().map(|note| format!("Note: {note}.\n"));
                    format!(
                        "{}On {machine}: {}",
                        note.unwrap_or_default(),
                        transfer::applied(applied)
                    )
                },
            ),
            Command::Workspace(Action::Close(which)) => {
                session.order(&CloseWorkspace(which), |closed| closed.note.clone())
            }
        }
    }
}

fn list(Workspaces { workspaces, out_of_reach }: &Workspaces) -> String {
    let mut table = Table::new(["THREAD", "BEDO", "FROM", "BRANCH", "PORT", "USED"]);
    for workspace in workspaces {
        let from = workspace
            .project
            .as_ref()
            .map(|name| format!("project {name}"))
            .or(workspace.sent_from.clone());
        table.row([
            &workspace.thread.short(),
            &workspace.bedo,
            &from.unwrap_or_default(),
            &text::joined(&workspace.branch),
            &text::joined(workspace.port),
            &text::joined(workspace.used.map(text::relative)),
        ]);
        match &workspace.path {
            _ if workspace.closed => {
                table.under("closed; `bedo workspace apply` fetches its last changes")
            }
            Some(path) => table.under(path),
            None => table.under("its machine is out of reach"),
        }
    }
    let away = (!out_of_reach.is_empty())
        .then(|| format!("\nNot asked, as out of reach: {}.", listing(out_of_reach)));
    table.or("No workspaces. A handoff with --repo or --worktree opens one.").trim_end().to_owned()
        + &away.unwrap_or_default()
}

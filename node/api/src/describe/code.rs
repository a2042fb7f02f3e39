//! Workspaces and their changes, in words.

use crate::{
    code::Applied,
    listing,
    text::{self, Table},
    web::Diff,
    workspaces::{WorkspaceApplied, Workspaces},
};

pub fn workspaces(Workspaces { workspaces, out_of_reach }: &Workspaces) -> String {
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
            &(text::joined(workspace.port) + if workspace.shared { ", shared" } else { "" }),
            &text::joined(workspace.used.map(text::relative)),
        ]);
        match &workspace.path {
            Some(_) if workspace.closed => {
                table.under("closed, and its last changes have yet to come back")
            }
            None if workspace.closed => table.under("closed"),
            Some(path) => table.under(path),
            None => table.under("its machine is out of reach"),
        }
    }
    let away = (!out_of_reach.is_empty())
        .then(|| format!("\nNot asked, as out of reach: {}.", listing(out_of_reach)));
    table.or("No workspaces. A handoff with --repo or --worktree opens one.").trim_end().to_owned()
        + &away.unwrap_or_default()
}

pub fn applied<Id>(Applied { checkout, files, .. }: &Applied<Id>) -> String {
    match &files[..] {
        [] => {
            "Nothing is new: the checkout has these changes, or had them applied before.".to_owned()
        }
        _ => format!(
            "Changed in {}, and not staged:\n{}",
            checkout.display(),
            files.iter().map(|file| text::indented(&text::line(file))).collect::<String>()
        ),
    }
}

pub fn workspace_applied(
    WorkspaceApplied { applied: changes, machine, note }: &WorkspaceApplied,
) -> String {
    let note = note.as_ref().map(|note| format!("Note: {note}.\n"));
    format!("{}On {machine}: {}", note.unwrap_or_default(), applied(changes))
}

pub fn diff(Diff { patch, clipped }: &Diff) -> String {
    match (patch.is_empty(), clipped) {
        (true, _) => "No file was changed.".to_owned(),
        (false, true) => format!("{patch}\n[The diff is over 1 MiB, so parts of it are left out.]"),
        (false, false) => patch.clone(),
    }
}

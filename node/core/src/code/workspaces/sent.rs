//! What the sender of a checkout remembers of its workspace, so that it can list and apply the
//! changes that have come back while the workspace's machine is away.

use bedo_api::Result;
use bedo_proto::{BedoRef, TaskId, ThreadId, workspace::WorkspaceId};
use serde::{Deserialize, Serialize};

use crate::{
    store::{Cbor, Db},
    tasks::Task,
};

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub id: WorkspaceId,
    pub thread: ThreadId,
    pub bedo: BedoRef,
    /// The task that has brought the latest round, and that round's number and branch.
    pub task: TaskId,
    number: u64,
    pub branch: Option<String>,
}

pub fn all(db: &Db) -> Result<Vec<Sent>> {
    db.values("SELECT value FROM sent_workspaces ORDER BY rowid", &[])
}

/// Notes the changes that `task` has brought, if they are the latest of a workspace.
pub fn note(db: &Db, task: &Task) -> Result<()> {
    let Some(round) = task.files.round.as_ref().filter(|_| task.files.brought.changes.is_some())
    else {
        return Ok(());
    };
    let first = Task::load(db, round.workspace)?.filter(|first| first.machine() == task.machine());
    let Some((machine, (thread, id))) =
        task.machine().zip(first.and_then(|it| it.thread.zip(it.bedo)))
    else {
        return Ok(());
    };
    let earlier =
        db.value::<Sent>("SELECT value FROM sent_workspaces WHERE id = ?", &[&round.workspace])?;
    if earlier.is_some_and(|earlier| earlier.number > round.number) {
        return Ok(());
    }
    let sent = Sent {
        id: round.workspace,
        thread,
        bedo: BedoRef { machine, id },
        task: task.id,
        number: round.number,
        branch: task.branch(),
    };
    db.run("REPLACE INTO sent_workspaces VALUES (?, ?)", &[&sent.id, &Cbor(&sent)]).map(drop)
}

pub fn forget(db: &Db, id: WorkspaceId) -> Result<()> {
    db.run("DELETE FROM sent_workspaces WHERE id = ?", &[&id]).map(drop)
}

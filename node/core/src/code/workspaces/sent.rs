//! What the sender of a checkout remembers of its workspace, so that it can list and apply the
//! changes that have come back while the workspace's machine is away.

use bedo_api::{Error, Result};
use bedo_proto::{
    BedoRef, MachineId, TaskId, ThreadId,
    presence::Selector,
    task::{Cause, Manage, Work},
    workspace::{Action, WorkspaceId},
};
use serde::{Deserialize, Serialize};

use crate::{
    engine::Tx,
    fleet::Fleet,
    store::{Cbor, Db},
    tasks::{
        Task,
        origin::{self, Order},
    },
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    pub id: WorkspaceId,
    pub thread: ThreadId,
    pub bedo: BedoRef,
    /// The task that has brought the latest round, and that round's number and branch.
    pub task: TaskId,
    number: u64,
    pub branch: Option<String>,
    /// Its machine no longer has it.
    pub is_closed: bool,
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
        is_closed: false,
    };
    sent.save(db)
}

impl Sent {
    pub fn save(&self, db: &Db) -> Result<()> {
        db.run("REPLACE INTO sent_workspaces VALUES (?, ?)", &[&self.id, &Cbor(self)]).map(drop)
    }
}

/// Asks `machine` for the changes of the workspace `id`, if this machine sent it there.
pub fn collect(tx: &mut Tx, fleet: &Fleet, machine: MachineId, id: WorkspaceId) -> Result<()> {
    let opened = Task::load(tx.db, id)?
        .filter(|it| it.machine() == Some(machine) && it.files.source.is_some());
    let work = Work::Manage(Manage::Workspace(id, Action::Collect));
    // One task may be past packing, and a second then gets the rest. A third would add nothing.
    if opened.is_none() || origin::all_open_with(tx.db, &work)?.len() >= 2 {
        return Ok(());
    }
    let order = Order::new(work, Selector::only(machine), Cause::default());
    let created = origin::create(
        tx,
        fleet,
        Order { start_within: Some(tx.config.tasks.turn_within), ..order },
    );
    created.err().filter(Error::is_failure).map_or(Ok(()), Err)
}

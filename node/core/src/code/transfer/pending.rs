//! Who holds a task's work now, and which of its blobs must be left with a keeper.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_proto::{
    MachineId, TaskId,
    code::Blob,
    sealed::OfflineFrame,
    task::State,
    wire::{Frame, KeeperFrame},
};
use serde::{Deserialize, Serialize};

use super::via_keeper;
use crate::{
    delivery::{self, OUTBOX, keeper},
    engine::{Tx, events},
    fleet::Fleet,
    store::{Cbor, Db},
    tasks::{Errand, RUNS, Run, TASKS, Task, view},
    threads::attachments::ATTACHMENTS,
};

/// The most pickups stored for one sender. It exceeds the number of tasks that a sender can have
/// here.
const MAX_PICKUPS: i64 = 4096;

/// A sender's notice that a keeper holds a task's blobs for this machine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pickup {
    pub keeper: MachineId,
    pub pack: Option<Blob>,
}

/// Notes that `recipient` has blobs of the task to fetch.
pub fn hold_for(tx: &mut Tx, fleet: &Fleet, task: TaskId, recipient: MachineId) -> Result<()> {
    if recipient != fleet.me {
        fetched(tx, fleet, task)?;
        tx.db.run("INSERT INTO consignments VALUES (?, ?, ?)", &[&task, &recipient, &tx.now])?;
        tx.touch(OUTBOX);
    }
    Ok(())
}

pub fn recipient(db: &Db, task: TaskId) -> Result<Option<MachineId>> {
    db.one("SELECT recipient FROM consignments WHERE task = ?", &[&task])
}

fn release(tx: &mut Tx, fleet: &Fleet, keeper: MachineId, from: MachineId, task: TaskId) {
    fleet.send(tx, keeper, Frame::Keeper(KeeperFrame::Release { from, task }));
}

/// Records the outcome of an upload to `keeper`. On success, tells the recipient where the blobs
/// are.
pub fn uploaded(
    tx: &mut Tx,
    fleet: &Fleet,
    task: TaskId,
    keeper: MachineId,
    pack: Result<Option<Blob>, String>,
) -> Result<()> {
    let Some(to) = recipient(tx.db, task)? else {
        release(tx, fleet, keeper, fleet.me, task);
        return Ok(());
    };
    match pack {
        Ok(pack) => {
            let notice = fleet.sign(&OfflineFrame::Blobs { task, keeper, pack })?;
            let until = tx.now + tx.config.mail.keep.0;
            delivery::post(tx, fleet, to, &notice_slot(task, keeper), &notice, Some(until))?;
        }
        Err(_) => release(tx, fleet, keeper, fleet.me, task),
    }
    tx.db.run("REPLACE INTO consigned VALUES (?, ?, 1, ?)", &[&task, &keeper, &pack.err()])?;
    announce(tx, fleet, task)
}

/// Forgets the task's blobs and lets the keepers drop them, since the recipient no longer needs
/// them.
pub fn fetched(tx: &mut Tx, fleet: &Fleet, task: TaskId) -> Result<()> {
    for keeper in tx.db.all("DELETE FROM consigned WHERE task = ? RETURNING keeper", &[&task])? {
        release(tx, fleet, keeper, fleet.me, task);
    }
    tx.db.run("DELETE FROM consignments WHERE task = ?", &[&task]).map(drop)
}

/// The tasks whose blobs have yet to go to one of `keepers`, each with the next keeper to try.
pub fn pending(tx: &Tx, fleet: &Fleet, keepers: &[MachineId]) -> Result<Vec<(TaskId, MachineId)>> {
    let mut pending = BTreeMap::new();
    let recipients = tx.db.all("SELECT DISTINCT recipient FROM consignments", &[])?;
    for recipient in recipients {
        if !keeper::client::is_away(fleet, recipient, tx.now) {
            continue;
        }
        let sql = "SELECT task FROM consignments WHERE recipient = ? AND NOT EXISTS
            (SELECT 1 FROM consigned WHERE task = consignments.task AND keeper = ? AND checked)";
        for keeper in keepers {
            for task in tx.db.all(sql, &[&recipient, keeper])? {
                if is_awaited(tx.db, task, recipient)? {
                    pending.entry(task).or_insert(*keeper);
                }
            }
        }
    }
    Ok(Vec::from_iter(pending))
}

/// Whether `recipient` still needs the blobs. An executor needs a task's code only until it starts.
fn is_awaited(db: &Db, id: TaskId, recipient: MachineId) -> Result<bool> {
    Ok(Task::load(db, id)?.is_none_or(|task| {
        let is_over = task.progress.has_run() || task.cancelling || task.state().has_ended();
        task.machine() == Some(recipient) && !is_over
    }))
}

/// Forgets the blobs that nobody awaits any more: those of the `changed` tasks, or of all.
pub fn forget_needless(
    tx: &mut Tx,
    fleet: &Fleet,
    changed: Option<BTreeSet<TaskId>>,
) -> Result<()> {
    let tasks = match changed {
        Some(changed) => Vec::from_iter(changed),
        None => tx.db.all("SELECT task FROM consignments", &[])?,
    };
    for task in tasks {
        if let Some(recipient) = recipient(tx.db, task)?
            && !is_awaited(tx.db, task, recipient)?
        {
            fetched(tx, fleet, task)?;
        }
    }
    Ok(())
}

pub fn advance(tx: &mut Tx, fleet: &Fleet, keepers: &[MachineId]) -> Result<()> {
    for (task, keeper) in pending(tx, fleet, keepers)? {
        tx.effect(Errand::new(task, move |runtime| async move {
            via_keeper::upload(&runtime, task, keeper).await
        }));
    }
    Ok(())
}

/// Handles a keeper's list of the tasks for which it holds blobs. Every upload is checked again,
/// since the keeper may have lost chunks, and blobs that nobody awaits are released.
pub fn review(
    tx: &mut Tx,
    fleet: &Fleet,
    keeper: MachineId,
    bundles: &BTreeSet<TaskId>,
) -> Result<()> {
    tx.db.run("UPDATE consigned SET checked = 0 WHERE keeper = ?", &[&keeper])?;
    for &task in bundles {
        if recipient(tx.db, task)?.is_none() {
            release(tx, fleet, keeper, fleet.me, task);
        }
    }
    Ok(())
}

pub fn expect(tx: &mut Tx, sender: MachineId, task: TaskId, pickup: Pickup) -> Result<()> {
    if tx.db.number("SELECT count(*) FROM pickups WHERE sender = ?", &[&sender])? < MAX_PICKUPS {
        let sql = "REPLACE INTO pickups VALUES (?, ?, ?, ?, ?)";
        tx.db.run(sql, &[&sender, &task, &pickup.keeper, &tx.now, &Cbor(pickup)])?;
        tx.notify(RUNS, task);
        tx.touch(ATTACHMENTS);
        tx.notify(TASKS, task);
    }
    Ok(())
}

/// A notice of `sender`'s blobs for the task, if one names a keeper that is within reach.
pub fn pickup(db: &Db, fleet: &Fleet, sender: MachineId, task: TaskId) -> Result<Option<Pickup>> {
    let all = db.values::<Pickup>(
        "SELECT value FROM pickups WHERE sender = ? AND task = ?",
        &[&sender, &task],
    )?;
    Ok(all.into_iter().find(|pickup| fleet.reaches(pickup.keeper)))
}

/// Forgets a pickup whose keeper has lost the blobs. The sender sends a new notice once it has
/// uploaded them again.
pub fn forget_pickup(db: &Db, sender: MachineId, task: TaskId, keeper: MachineId) -> Result<()> {
    db.run(
        "DELETE FROM pickups WHERE (sender, task, keeper) = (?, ?, ?)",
        &[&sender, &task, &keeper],
    )
    .map(drop)
}

/// Lets the keepers drop `sender`'s blobs, and the sender too unless it `is_told` already.
pub fn picked_up(
    tx: &mut Tx,
    fleet: &Fleet,
    sender: MachineId,
    task: TaskId,
    is_told: bool,
) -> Result<()> {
    let sql = "DELETE FROM pickups WHERE sender = ? AND task = ? RETURNING keeper";
    for keeper in tx.db.all(sql, &[&sender, &task])? {
        release(tx, fleet, keeper, sender, task);
    }
    if is_told {
        return Ok(());
    }
    let notice = fleet.sign(&OfflineFrame::Fetched(task))?;
    delivery::post(tx, fleet, sender, &format!("fetched {task}"), &notice, None)
}

/// Whether the task's blobs can be fetched now, from `sender` or from a keeper.
pub fn can_fetch(db: &Db, fleet: &Fleet, sender: MachineId, task: TaskId) -> Result<bool> {
    Ok(fleet.reaches(sender) || pickup(db, fleet, sender, task)?.is_some())
}

/// Deletes the rows for blobs that are too old to be kept any longer.
pub fn sweep(tx: &Tx) -> Result<()> {
    let oldest = tx.now - tx.config.code.keep.0.max(tx.config.mail.keep.0);
    tx.db.run("DELETE FROM consignments WHERE at < ?", &[&oldest])?;
    tx.db.run("DELETE FROM consigned WHERE task NOT IN (SELECT task FROM consignments)", &[])?;
    tx.db.run("DELETE FROM pickups WHERE at < ?", &[&oldest]).map(drop)
}

/// Tells watchers of a task whose holder has changed.
pub fn announce(tx: &mut Tx, fleet: &Fleet, id: TaskId) -> Result<()> {
    let view = match (Task::load(tx.db, id)?, Run::load(tx.db, id)?) {
        (Some(task), _) => task.view(tx, fleet)?,
        (None, Some(run)) => run.view(tx, fleet)?,
        (None, None) => return Ok(()),
    };
    tx.notify(TASKS, id);
    events::announce(tx.db, view::EVENT, &id.0, view.thread, &view)
}

/// Why a keeper did not take the task's blobs.
pub fn trouble(db: &Db, task: TaskId) -> Result<Option<String>> {
    db.one("SELECT trouble FROM consigned WHERE task = ? AND trouble IS NOT NULL", &[&task])
}

/// The machine that holds both the outbox record for `to` in `slot` and the task's blobs: a keeper
/// that has them all, or else this machine. `None` once everything has arrived.
fn on_the_way(
    tx: &Tx,
    fleet: &Fleet,
    task: TaskId,
    to: MachineId,
    slot: &str,
) -> Result<Option<MachineId>> {
    let (db, has_blobs) = (tx.db, recipient(tx.db, task)?.is_some());
    if !has_blobs && !delivery::holds(db, to, slot)? {
        return Ok(None);
    }
    let whole: Vec<MachineId> =
        db.all("SELECT keeper FROM consigned WHERE task = ? AND trouble IS NULL", &[&task])?;
    for keeper in
        fleet.active(tx.now).map(|member| member.id).filter(|id| fleet.is_keeper(*id, tx.now))
    {
        if (!has_blobs || whole.contains(&keeper))
            && !keeper::client::lacks(db, keeper, to, slot)?
            && !keeper::client::lacks(db, keeper, to, &notice_slot(task, keeper))?
        {
            return Ok(Some(keeper));
        }
    }
    Ok(Some(fleet.me))
}

fn notice_slot(task: TaskId, keeper: MachineId) -> String {
    format!("parcels {task} {keeper}")
}

/// The task that a slot of the outbox is about.
pub fn task_in(slot: &str) -> Option<TaskId> {
    let mut words = slot.split(' ');
    words.next().filter(|kind| ["task", "receipt", "parcels"].contains(kind))?;
    words.next()?.parse().ok()
}

impl Task {
    pub fn holder(&self, tx: &Tx, fleet: &Fleet) -> Result<Option<MachineId>> {
        Ok(match self.machine() {
            _ if self.state().has_ended() => None,
            None => Some(fleet.me),
            Some(executor) if self.files.held.is_some() => Some(
                pickup(tx.db, fleet, executor, self.id)?.map_or(executor, |pickup| pickup.keeper),
            ),
            Some(executor)
                if !fleet.reaches(executor)
                    && matches!(self.state(), State::Sent | State::Delivered) =>
            {
                on_the_way(tx, fleet, self.id, executor, &self.slot())?.or(Some(executor))
            }
            executor => executor,
        })
    }
}

impl Run {
    /// This machine while the run is open. Afterwards, the holder of any result that an unreachable
    /// asker has yet to get.
    pub fn holder(&self, tx: &Tx, fleet: &Fleet) -> Result<Option<MachineId>> {
        if !self.state().has_ended() {
            Ok(Some(fleet.me))
        } else if fleet.reaches(self.asker) {
            Ok(None)
        } else {
            on_the_way(tx, fleet, self.id, self.asker, &self.slot())
        }
    }

    /// A note for the task's view, if the run waits for code that is out of reach.
    pub fn code_note(&self, db: &Db, fleet: &Fleet) -> Result<Option<String>> {
        let waits = self.state() == State::Delivered && self.lacks_code();
        Ok((waits && !can_fetch(db, fleet, self.asker, self.id)?).then(|| {
            format!(
                "its code is on {}, which is out of reach, and no keeper here has it",
                fleet.names().machine(self.asker)
            )
        }))
    }
}

//! Who holds a task's work now, and which of its parcels must be left with a keeper.

use std::collections::BTreeSet;

use bedo_proto::{
    MachineId, TaskId,
    code::Parcel,
    task::State,
    wire::{Frame, KeeperFrame},
};
use serde::{Deserialize, Serialize};

use super::{Run, Task};
use crate::{
    api::Result,
    engine::{Effect, Errand, Topic, Tx, events},
    fleet::Fleet,
    mail::{self, depots},
    store::{Cbor, Db},
};

/// Of one machine's word that parcels wait: more than it can have tasks here.
const MAX_PICKUPS: i64 = 4096;

/// Parcels that wait for this machine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pickup {
    pub keeper: MachineId,
    pub pack: Option<Parcel>,
}

/// Notes that `recipient` has parcels of the task to fetch.
pub(super) fn consign(
    tx: &mut Tx,
    fleet: &Fleet,
    task: TaskId,
    recipient: MachineId,
) -> Result<()> {
    if recipient != fleet.me {
        let sql = "REPLACE INTO consignments (task, recipient, at) VALUES (?, ?, ?)";
        tx.db.run(sql, &[&task, &recipient, &tx.now])?;
        tx.touch(Topic::Mail);
    }
    Ok(())
}

pub fn recipient(db: &Db, task: TaskId) -> Result<Option<MachineId>> {
    db.one("SELECT recipient FROM consignments WHERE task = ?", &[&task])
}

/// Notes how it went: whether `keeper` has the parcels, or why not.
pub fn consigned(
    tx: &mut Tx,
    fleet: &Fleet,
    task: TaskId,
    outcome: Result<MachineId, String>,
) -> Result<()> {
    let sql = "UPDATE consignments SET checked = 1, keeper = ?, trouble = ? WHERE task = ?";
    tx.db.run(sql, &[&outcome.clone().ok(), &outcome.err(), &task])?;
    announce(tx, fleet, task)
}

/// The task's other machine needs its parcels no more.
pub fn fetched(tx: &mut Tx, fleet: &Fleet, task: TaskId) -> Result<()> {
    let sql = "DELETE FROM consignments WHERE task = ? RETURNING keeper";
    for keeper in tx.db.all::<Option<MachineId>>(sql, &[&task])?.into_iter().flatten() {
        fleet.send(tx, keeper, Frame::Keeper(KeeperFrame::Release { from: fleet.me, task }));
    }
    Ok(())
}

/// The tasks whose parcels should go to a keeper, and have not.
pub fn pending(tx: &mut Tx, fleet: &Fleet) -> Result<Vec<TaskId>> {
    let mut pending = Vec::new();
    let sql = "SELECT task, recipient, checked FROM consignments";
    for (id, recipient, checked) in tx.db.all::<(TaskId, MachineId, bool)>(sql, &[])? {
        let is_over = |task: Task| {
            task.machine() != Some(recipient) || task.progress.has_run() || task.state().has_ended()
        };
        if Task::load(tx.db, id)?.is_some_and(is_over) {
            fetched(tx, fleet, id)?;
        } else if !checked && depots::is_away(fleet, recipient, tx.now) {
            pending.push(id);
        }
    }
    Ok(pending)
}

pub fn advance(tx: &mut Tx, fleet: &Fleet, keeper: MachineId) -> Result<()> {
    for task in pending(tx, fleet)? {
        tx.effect(Effect::Errand(task, Errand::Consign(keeper)));
    }
    Ok(())
}

/// A keeper has said for which tasks it holds parcels. It may have lost part of any of them.
pub fn review(
    tx: &mut Tx,
    fleet: &Fleet,
    keeper: MachineId,
    bundles: &BTreeSet<TaskId>,
) -> Result<()> {
    tx.db.run(
        "UPDATE consignments SET checked = 0 WHERE keeper = ? OR keeper IS NULL",
        &[&keeper],
    )?;
    for &task in bundles {
        if recipient(tx.db, task)?.is_none() {
            fleet.send(tx, keeper, Frame::Keeper(KeeperFrame::Release { from: fleet.me, task }));
        }
    }
    Ok(())
}

pub fn expect(tx: &mut Tx, sender: MachineId, task: TaskId, pickup: Pickup) -> Result<()> {
    if tx.db.number("SELECT count(*) FROM pickups WHERE sender = ?", &[&sender])? < MAX_PICKUPS {
        tx.db.run(
            "REPLACE INTO pickups VALUES (?, ?, ?, ?)",
            &[&sender, &task, &tx.now, &Cbor(pickup)],
        )?;
        [Topic::Runs, Topic::Tasks].into_iter().for_each(|topic| tx.touch(topic));
    }
    Ok(())
}

pub fn pickup(db: &Db, sender: MachineId, task: TaskId) -> Result<Option<Pickup>> {
    db.value("SELECT value FROM pickups WHERE sender = ? AND task = ?", &[&sender, &task])
}

pub fn forget_pickup(db: &Db, sender: MachineId, task: TaskId) -> Result<()> {
    db.run("DELETE FROM pickups WHERE sender = ? AND task = ?", &[&sender, &task]).map(drop)
}

/// Whether `sender`'s parcels of the task are within reach, there or with a keeper.
pub fn can_fetch(db: &Db, fleet: &Fleet, sender: MachineId, task: TaskId) -> Result<bool> {
    Ok(fleet.reaches(sender)
        || pickup(db, sender, task)?.is_some_and(|pickup| fleet.reaches(pickup.keeper)))
}

/// The parcels themselves are tidied away at that age.
pub fn sweep(tx: &Tx) -> Result<()> {
    let oldest = tx.now - tx.config.code.keep.0.max(tx.config.mail.keep.0);
    tx.db.run("DELETE FROM consignments WHERE at < ?", &[&oldest])?;
    tx.db.run("DELETE FROM pickups WHERE at < ?", &[&oldest]).map(drop)
}

/// Tells watchers of a task whose holder has changed.
pub fn announce(tx: &mut Tx, fleet: &Fleet, id: TaskId) -> Result<()> {
    let view = match (Task::load(tx.db, id)?, Run::load(tx.db, id)?) {
        (Some(task), _) => task.view(tx, fleet)?,
        (None, Some(run)) => run.view(tx, fleet)?,
        (None, None) => return Ok(()),
    };
    events::announce(tx.db, events::TASK, &id.0, view.thread, &view)
}

pub(super) fn trouble(db: &Db, task: TaskId) -> Result<Option<String>> {
    Ok(db
        .one::<Option<String>>("SELECT trouble FROM consignments WHERE task = ?", &[&task])?
        .flatten())
}

/// Who holds what is on its way to `to` in `slot`, with the task's parcels. `None` once all of it
/// has arrived.
fn on_the_way(
    db: &Db,
    fleet: &Fleet,
    task: TaskId,
    to: MachineId,
    slot: &str,
) -> Result<Option<MachineId>> {
    let parcels =
        db.one::<Option<MachineId>>("SELECT keeper FROM consignments WHERE task = ?", &[&task])?;
    let record = mail::holds(db, to, slot)?.then(|| depots::holder(db, to, slot)).transpose()?;
    let notice = parcels_slot(task);
    let notice =
        mail::holds(db, to, &notice)?.then(|| depots::holder(db, to, &notice)).transpose()?;
    let holders: Vec<Option<MachineId>> = [record, parcels, notice].into_iter().flatten().collect();
    Ok(holders.first().map(|first| first.filter(|_| !holders.contains(&None)).unwrap_or(fleet.me)))
}

pub fn parcels_slot(task: TaskId) -> String {
    format!("parcels {task}")
}

/// The task that a slot of the outbox is about.
pub fn task_in(slot: &str) -> Option<TaskId> {
    let (kind, id) = slot.split_once(' ')?;
    id.parse().ok().filter(|_| ["task", "receipt", "parcels"].contains(&kind))
}

impl Task {
    pub(super) fn holder(&self, db: &Db, fleet: &Fleet) -> Result<Option<MachineId>> {
        Ok(match self.machine() {
            _ if self.state().has_ended() => None,
            None => Some(fleet.me),
            Some(executor) if self.cargo.held.is_some() => {
                Some(pickup(db, executor, self.id)?.map_or(executor, |pickup| pickup.keeper))
            }
            Some(executor) if self.state() == State::Sent => {
                on_the_way(db, fleet, self.id, executor, &self.slot())?.or(Some(executor))
            }
            executor => executor,
        })
    }
}

impl Run {
    /// After its end, who holds the result that the asker has yet to get.
    pub(super) fn holder(&self, db: &Db, fleet: &Fleet) -> Result<Option<MachineId>> {
        match self.state().has_ended() {
            true if fleet.reaches(self.asker) => Ok(None),
            true => on_the_way(db, fleet, self.id, self.asker, &self.slot()),
            false => Ok(Some(fleet.me)),
        }
    }
}

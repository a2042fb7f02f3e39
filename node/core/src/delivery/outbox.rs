//! The outbox: records for one machine, kept on disk and repeated until it acknowledges them.

use std::{ops::ControlFlow, time::Duration};

use bedo_api::Result;
use bedo_proto::{MachineId, Record, RecordId, Time, wire::Frame};

use crate::{
    engine::{Topic, Tx},
    fleet::Fleet,
    store::Db,
};

/// The outbox has changed for a machine that is away, or a keeper has answered for a record in it.
pub const OUTBOX: Topic = Topic("outbox");

/// A link is reliable while it lasts, so a record this young is still on its way.
pub(super) const IN_FLIGHT: Duration = Duration::from_secs(3);
/// The most that one round repeats to one machine.
pub(super) const ROUND_BYTES: usize = 16 << 20;
pub(super) const ROUND_RECORDS: i64 = 4096;

/// Sends `record`, in place of whatever in the same `slot` was never acknowledged.
pub fn post(
    tx: &mut Tx,
    fleet: &Fleet,
    to: MachineId,
    slot: &str,
    record: &Record,
    expires: Option<Time>,
) -> Result<()> {
    let sql = "REPLACE INTO outbox (recipient, slot, id, posted, expires, record)
        VALUES (?, ?, ?, ?, ?, ?)";
    tx.db.run(sql, &[&to, &slot, &record.id(), &tx.now, &expires, record])?;
    fleet.send(tx, to, Frame::Mail(record.clone()));
    if !fleet.reaches(to) {
        tx.touch(OUTBOX);
    }
    Ok(())
}

pub fn acknowledged(db: &Db, by: MachineId, record: RecordId) -> Result<()> {
    db.run("DELETE FROM deposits WHERE recipient = ? AND letter = ?", &[&by, &record])?;
    db.run("DELETE FROM outbox WHERE recipient = ? AND id = ?", &[&by, &record]).map(drop)
}

/// Drops the records whose slots begin with `prefix`.
pub fn withdraw(db: &Db, to: MachineId, prefix: &str) -> Result<()> {
    db.run("DELETE FROM outbox WHERE recipient = ? AND instr(slot, ?) = 1", &[&to, &prefix])
        .map(drop)
}

pub fn count(db: &Db, to: MachineId) -> Result<i64> {
    db.number("SELECT count(*) FROM outbox WHERE recipient = ?", &[&to])
}

pub fn recipients(db: &Db) -> Result<Vec<MachineId>> {
    db.all("SELECT DISTINCT recipient FROM outbox", &[])
}

pub fn holds(db: &Db, to: MachineId, slot: &str) -> Result<bool> {
    Ok(db.number("SELECT count(*) FROM outbox WHERE recipient = ? AND slot = ?", &[&to, &slot])?
        > 0)
}

pub fn unacknowledged(db: &Db, to: MachineId, slot: &str) -> Result<Option<Record>> {
    db.one("SELECT record FROM outbox WHERE recipient = ? AND slot = ?", &[&to, &slot])
}

/// Repeats what `to` has not acknowledged: all of it on a new link, else what is overdue.
pub fn repeat(tx: &mut Tx, fleet: &Fleet, to: MachineId, new_link: bool) -> Result<()> {
    let sql = "SELECT record FROM outbox WHERE recipient = ? AND (? OR posted NOT BETWEEN ? AND ?)
        ORDER BY number LIMIT ?";
    let (db, now, mut size) = (tx.db, tx.now, 0);
    db.each(sql, &[&to, &new_link, &(now - IN_FLIGHT), &now, &ROUND_RECORDS], |record: Record| {
        size += record.bytes().len();
        fleet.send(tx, to, Frame::Mail(record));
        if size < ROUND_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })
}

/// Drops what has expired, and what is for machines that have left the fleet.
pub fn sweep(tx: &mut Tx, fleet: &Fleet) -> Result<()> {
    if tx.trusts_date() {
        tx.db.run("DELETE FROM outbox WHERE expires < ?", &[&tx.now])?;
    }
    for recipient in recipients(tx.db)? {
        if has_left(tx, fleet, recipient) {
            tx.db.run("DELETE FROM outbox WHERE recipient = ?", &[&recipient])?;
        }
    }
    Ok(())
}

/// Whether `machine` has left the fleet. A removal is final, but an expired membership counts only
/// if the date can be trusted.
pub(super) fn has_left(tx: &mut Tx, fleet: &Fleet, machine: MachineId) -> bool {
    let is_removed = fleet.members().get(machine).is_none_or(|member| member.removed.is_some());
    is_removed || (!fleet.is_active(machine, tx.now) && tx.trusts_date())
}

pub fn forget_all(db: &Db) -> Result<()> {
    db.run("DELETE FROM outbox", &[]).map(drop)
}

pub fn waiting(db: &Db) -> Result<u64> {
    db.number("SELECT count(*) FROM outbox", &[]).map(i64::unsigned_abs)
}

//! Holding sealed records for other machines, within a quota for each sender and until an expiry.

use std::{collections::BTreeSet, ops::ControlFlow};

use bedo_api::Result;
use bedo_proto::{
    Digest, MachineId, Record, RecordId, TaskId,
    rights::Role,
    sealed::{Envelope, Sealed},
    wire::{Frame, KeeperFrame},
};

use crate::{
    delivery::outbox::{IN_FLIGHT, ROUND_BYTES, ROUND_RECORDS, has_left},
    engine::Tx,
    fleet::Fleet,
    store::Db,
};

/// The most records held for one sender. The list of them must fit one frame.
const MAX_RECORDS: i64 = 32_768;
/// The share of one recipient, so that a machine which never collects cannot use up a sender's
/// quota.
const MAX_FOR_ONE: i64 = MAX_RECORDS / 4;
/// Room for a guest's messages and small checkouts.
const GUEST_MB: u32 = 16;

fn hand_over(tx: &mut Tx, fleet: &Fleet, to: MachineId, record: Record) {
    fleet.send(
        tx,
        to,
        Frame::Keeper(KeeperFrame::Deliver { record, ledger: fleet.ledger().digest() }),
    );
}

/// Stores a sealed record that `from` signed. Returns its envelope and whether it was accepted, or
/// `None` if the record is invalid.
pub fn take(
    tx: &mut Tx,
    fleet: &Fleet,
    from: MachineId,
    record: &Record,
) -> Result<Option<(Envelope, bool)>> {
    let is_theirs = (record.author(), record.fleet()) == (from, fleet.id());
    let Some(Sealed { envelope, .. }) = record.open().ok().filter(|_| is_theirs) else {
        return Ok(None);
    };
    let (Envelope { to, slot, record_id, bundle }, size) = (envelope, record.bytes().len() as i64);
    let sql = "SELECT count(*), coalesce(sum(recipient = ?), 0), coalesce(sum(size), 0)
        FROM kept INDEXED BY kept_by_size WHERE sender = ?";
    let (all, for_one, used) =
        tx.db.one::<(i64, i64, i64)>(sql, &[&to, &from])?.unwrap_or_default();
    let quota_mb = match fleet.members().active(from, tx.now).map(|sender| sender.role) {
        None => 0,
        Some(Role::Guest) => tx.config.mail.max_mb.min(GUEST_MB),
        Some(_) => tx.config.mail.max_mb,
    };
    let is_welcome =
        fleet.is_keeper(fleet.me, tx.now) && to != fleet.me && fleet.is_active(to, tx.now);
    let taken = is_welcome
        && all < MAX_RECORDS
        && for_one < MAX_FOR_ONE
        && used + size <= i64::from(quota_mb) << 20;
    if taken {
        let sql = "REPLACE INTO kept (sender, recipient, slot, letter, bundle, size, at, record)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        tx.db.run(sql, &[&from, &to, &slot, &record_id, &bundle, &size, &tx.now, record])?;
        if bundle.is_none() {
            hand_over(tx, fleet, to, record.clone());
        }
    }
    Ok(Some((envelope, taken)))
}

pub fn holding(db: &Db, from: MachineId) -> Result<KeeperFrame> {
    let record_ids =
        db.all("SELECT recipient, letter FROM kept WHERE sender = ? AND bundle IS NULL", &[&from])?;
    let bundles = db.all(
        "SELECT DISTINCT bundle FROM kept WHERE sender = ? AND bundle IS NOT NULL",
        &[&from],
    )?;
    Ok(KeeperFrame::Holding {
        record_ids: BTreeSet::from_iter(record_ids),
        bundles: BTreeSet::from_iter(bundles),
    })
}

/// Hands over what `to` has not collected: `all` of it, or else what is overdue.
pub fn deliver(tx: &mut Tx, fleet: &Fleet, to: MachineId, all: bool) -> Result<()> {
    let sql = "SELECT record FROM kept WHERE recipient = ? AND bundle IS NULL
        AND (? OR at NOT BETWEEN ? AND ?) ORDER BY number LIMIT ?";
    let (db, now, mut size) = (tx.db, tx.now, 0);
    db.each(sql, &[&to, &all, &(now - IN_FLIGHT), &now, &ROUND_RECORDS], |record: Record| {
        size += record.bytes().len();
        hand_over(tx, fleet, to, record);
        if size < ROUND_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })
}

pub fn collected(db: &Db, by: MachineId, from: MachineId, record_id: RecordId) -> Result<()> {
    db.run(
        "DELETE FROM kept WHERE recipient = ? AND letter = ? AND sender = ?",
        &[&by, &record_id, &from],
    )
    .map(drop)
}

pub fn slots(db: &Db, from: MachineId, task: TaskId) -> Result<BTreeSet<Digest>> {
    Ok(BTreeSet::from_iter(
        db.all("SELECT slot FROM kept WHERE sender = ? AND bundle = ?", &[&from, &task])?,
    ))
}

pub fn chunk(db: &Db, from: MachineId, to: MachineId, slot: Digest) -> Result<Option<Record>> {
    db.one(
        "SELECT record FROM kept WHERE sender = ? AND recipient = ? AND slot = ?",
        &[&from, &to, &slot],
    )
}

/// Deletes the chunks that `from` left for a task, if `by` is their sender or their recipient.
pub fn release(db: &Db, by: MachineId, from: MachineId, task: TaskId) -> Result<()> {
    db.run(
        "DELETE FROM kept WHERE sender = ? AND bundle = ? AND ? IN (sender, recipient)",
        &[&from, &task, &by],
    )
    .map(drop)
}

/// How many sealed records this machine holds for others, and their bytes.
pub fn load(db: &Db) -> Result<(i64, i64)> {
    Ok(db.one("SELECT count(*), coalesce(sum(size), 0) FROM kept", &[])?.unwrap_or_default())
}

/// Drops expired records, and those from or to machines that have left the fleet.
pub fn sweep(tx: &mut Tx, fleet: &Fleet) -> Result<()> {
    if tx.trusts_date() {
        tx.db.run("DELETE FROM kept WHERE at < ?", &[&(tx.now - tx.config.mail.keep.0)])?;
    }
    let sql = "SELECT sender FROM kept UNION SELECT recipient FROM kept";
    for machine in tx.db.all::<MachineId>(sql, &[])? {
        if has_left(tx, fleet, machine) {
            tx.db.run("DELETE FROM kept WHERE ? IN (sender, recipient)", &[&machine])?;
        }
    }
    Ok(())
}

//! Leaving the outbox's records with keepers, while their recipient is away.
//!
//! A record stays in the outbox until the recipient itself acknowledges it. So whatever a keeper
//! says that it no longer holds is simply left with it again.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_proto::{
    Digest, MachineId, Record, RecordId, Time,
    sealed::{Envelope, Payload, Sealed},
    wire::{Frame, KeeperFrame},
};

use crate::{
    delivery::{
        OUTBOX,
        outbox::{self, IN_FLIGHT, ROUND_BYTES},
    },
    engine::Tx,
    fleet::{Fleet, PRESENCE},
    store::Db,
};

/// How many sealed records may await one keeper's answer.
const WINDOW: i64 = 256;

#[derive(Default)]
pub struct KeeperClient {
    /// The keepers that were asked what they hold, and whether each has answered.
    answered: BTreeMap<MachineId, bool>,
}

/// Whether records for `machine` should go by keeper. Not if it is online in a large fleet, where
/// this machine dials it first.
pub fn is_away(fleet: &Fleet, machine: MachineId, now: Time) -> bool {
    !fleet.reaches(machine)
        && !fleet.is_on_call(machine)
        && fleet.is_active(machine, now)
        && fleet.profile(machine).is_some_and(|profile| profile.mailbox.is_some())
}

/// Encrypts `payload` for its recipient, and signs it. `None` if the recipient has no usable
/// mailbox.
pub fn seal(
    tx: &mut Tx,
    fleet: &Fleet,
    envelope: Envelope,
    payload: &Payload,
) -> Result<Option<Record>> {
    let mailbox = fleet.profile(envelope.to).and_then(|profile| profile.mailbox);
    let sealed = mailbox.and_then(|mailbox| mailbox.seal(fleet.me, envelope, payload, tx.random()));
    sealed.map(|sealed| fleet.sign(&sealed)).transpose()
}

/// The envelope of a sealed record, and its payload if this machine can decrypt it.
pub fn open(fleet: &Fleet, record: &Record) -> Option<(Envelope, Option<Payload>)> {
    let sealed: Sealed = record.open().ok().filter(|_| record.fleet() == fleet.id())?;
    Some((sealed.envelope, fleet.mail_key.open(record.author(), &sealed)))
}

pub fn acknowledgement(tx: &mut Tx, fleet: &Fleet, record: &Record) -> Result<Option<Record>> {
    let (to, record_id) = (record.author(), record.id());
    let envelope =
        Envelope { to, slot: Digest::derive("ack", &[&record_id.0]), record_id, bundle: None };
    seal(tx, fleet, envelope, &Payload::Ack(record_id))
}

/// Whether that slot of the outbox holds a record which `keeper` has not confirmed.
pub fn lacks(db: &Db, keeper: MachineId, to: MachineId, slot: &str) -> Result<bool> {
    let sql = "SELECT count(*) FROM outbox WHERE recipient = ?1 AND slot = ?2 AND NOT EXISTS
        (SELECT 1 FROM deposits WHERE (recipient, letter, keeper) = (?1, outbox.id, ?3) AND taken)";
    Ok(db.number(sql, &[&to, &slot, &keeper])? > 0)
}

/// The keepers that had no room for something.
pub fn full(db: &Db) -> Result<Vec<MachineId>> {
    db.all("SELECT DISTINCT keeper FROM deposits WHERE NOT taken", &[])
}

/// Notes whether a keeper took a record, and returns that record's slot in the outbox.
pub fn left(
    tx: &mut Tx,
    keeper: MachineId,
    to: MachineId,
    record_id: RecordId,
    taken: bool,
) -> Result<Option<String>> {
    let sql = "UPDATE deposits SET taken = ? WHERE recipient = ? AND letter = ? AND keeper = ?";
    tx.db.run(sql, &[&taken, &to, &record_id, &keeper])?;
    tx.touch(OUTBOX);
    tx.db.one("SELECT slot FROM outbox WHERE recipient = ? AND id = ?", &[&to, &record_id])
}

impl KeeperClient {
    /// The keepers that can take records now. Each has answered, and so has already reported which
    /// other machines it sees.
    pub fn keepers(&self, fleet: &Fleet, now: Time) -> Vec<MachineId> {
        let ready =
            self.answered.iter().filter(|(_, answered)| **answered).map(|(keeper, _)| *keeper);
        ready.filter(|keeper| fleet.reaches(*keeper) && fleet.is_keeper(*keeper, now)).collect()
    }

    /// Forgets `peer`'s answer, so that the next [`KeeperClient::greet`] asks again what it holds.
    pub fn doubt(&mut self, tx: &mut Tx, peer: MachineId) {
        if self.answered.remove(&peer).is_some() {
            tx.touch(OUTBOX);
        }
    }

    /// Asks a keeper again what it holds. It may lose records, or find room, while its link stays
    /// up.
    pub fn ask_again(&self, tx: &mut Tx, fleet: &Fleet, peer: MachineId) {
        if self.answered.contains_key(&peer) {
            fleet.send(tx, peer, Frame::Keeper(KeeperFrame::Ask));
        }
    }

    pub fn greet(&mut self, tx: &mut Tx, fleet: &Fleet) {
        for keeper in fleet.linked() {
            if fleet.is_keeper(keeper, tx.now) && !self.answered.contains_key(&keeper) {
                self.answered.insert(keeper, false);
                fleet.send(tx, keeper, Frame::Keeper(KeeperFrame::Ask));
            }
        }
    }

    /// Takes in a keeper's list of what it holds, so that missing records are left with it again.
    /// Returns whether this machine had asked for the list.
    pub fn hear(
        &mut self,
        tx: &mut Tx,
        keeper: MachineId,
        held: &BTreeSet<(MachineId, RecordId)>,
    ) -> Result<bool> {
        let Some(answered) = self.answered.get_mut(&keeper) else { return Ok(false) };
        *answered = true;
        let sql = "SELECT recipient, letter FROM deposits WHERE keeper = ?";
        for (to, record_id) in
            tx.db.all(sql, &[&keeper])?.into_iter().filter(|left| !held.contains(left))
        {
            let sql = "DELETE FROM deposits WHERE recipient = ? AND letter = ? AND keeper = ?";
            tx.db.run(sql, &[&to, &record_id, &keeper])?;
        }
        tx.touch(PRESENCE);
        Ok(true)
    }

    /// Treats unanswered questions and overdue deposits as lost, so that they are sent again.
    pub fn tick(&mut self, tx: &Tx) -> Result<()> {
        self.answered.retain(|_, answered| *answered);
        let sql = "DELETE FROM deposits WHERE taken IS NULL AND at NOT BETWEEN ? AND ?
            OR NOT EXISTS (SELECT 1 FROM outbox
                WHERE (recipient, id) = (deposits.recipient, letter))";
        tx.db.run(sql, &[&(tx.now - IN_FLIGHT), &tx.now]).map(drop)
    }
}

/// Sends `keeper` the outbox records that it has not been offered, for recipients that are away.
pub fn leave(tx: &mut Tx, fleet: &Fleet, keeper: MachineId) -> Result<()> {
    let sql = "SELECT count(*) FROM deposits WHERE keeper = ? AND taken IS NULL";
    let (mut places, mut size) = (WINDOW - tx.db.number(sql, &[&keeper])?, 0);
    for to in outbox::recipients(tx.db)? {
        let sql =
            "SELECT number FROM outbox WHERE recipient = ?1 AND NOT EXISTS (SELECT 1 FROM deposits
            WHERE (recipient, letter, keeper) = (?1, outbox.id, ?2)) ORDER BY number LIMIT ?3";
        let wanted = if is_away(fleet, to, tx.now) { places.max(0) } else { continue };
        for number in tx.db.all::<i64>(sql, &[&to, &keeper, &wanted])? {
            let sql = "SELECT slot, record FROM outbox WHERE number = ?";
            let found = tx.db.one::<(String, Record)>(sql, &[&number])?;
            let Some((slot, record)) = found.filter(|_| size < ROUND_BYTES) else { return Ok(()) };
            places -= 1;
            size += record.bytes().len();
            let (slot, record_id) = (Digest::derive("slot", &[slot.as_bytes()]), record.id());
            let sealed = seal(
                tx,
                fleet,
                Envelope { to, slot, record_id, bundle: None },
                &Payload::Mail(record),
            )?;
            let taken = sealed.is_none().then_some(false);
            tx.db.run(
                "REPLACE INTO deposits VALUES (?, ?, ?, ?, ?)",
                &[&to, &record_id, &keeper, &tx.now, &taken],
            )?;
            if let Some(sealed) = sealed {
                fleet.send(tx, keeper, Frame::Keeper(KeeperFrame::Leave(sealed)));
            }
        }
    }
    Ok(())
}

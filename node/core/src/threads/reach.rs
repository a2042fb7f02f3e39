//! How far each thread is known to have reached on each other machine.
//!
//! A machine confirms the changes that it is sent, and an equal digest confirms all. Confirmations
//! wait in memory for the next round of repair, so that none costs a flush. One that is lost only
//! makes this machine less sure than it could be, until the next digest.

use std::{collections::BTreeMap, time::Duration};

use bedo_api::{Result, Stamp, web::Reached};
use bedo_proto::{Digest, MachineId, RecordId, ThreadId};

use super::{Thread, Threads, log, messages::Indexed};
use crate::{engine::Tx, fleet::Fleet, store::Db};

/// A machine that lacks this many messages is far behind.
const FAR: usize = 100;
/// A linked machine has had this long, several digests, to confirm a message.
const OVERDUE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Confirmations {
    /// The number here of the last change that the machine holds with all before it.
    unsaved: BTreeMap<(ThreadId, MachineId), i64>,
    /// The last digest in which each peer agreed, which says nothing new when it comes again.
    agreed: BTreeMap<MachineId, Digest>,
}

impl Confirmations {
    fn note(&mut self, thread: ThreadId, peer: MachineId, number: i64) {
        let known = self.unsaved.entry((thread, peer)).or_default();
        *known = number.max(*known);
    }

    pub(super) fn held(
        &mut self,
        db: &Db,
        peer: MachineId,
        thread: ThreadId,
        change: RecordId,
    ) -> Result<()> {
        if let Some(change) = log::node(db, thread, change)? {
            self.note(thread, peer, change.number);
        }
        Ok(())
    }

    pub(super) fn has_agreed(&self, peer: MachineId, digest: Digest) -> bool {
        self.agreed.get(&peer) == Some(&digest)
    }

    pub(super) fn agreed(
        &mut self,
        db: &Db,
        peer: MachineId,
        digest: Digest,
        threads: impl Iterator<Item = ThreadId>,
    ) -> Result<()> {
        self.agreed.insert(peer, digest);
        for thread in threads {
            let sql = "SELECT max(number) FROM changes WHERE thread = ?";
            self.note(thread, peer, db.number(sql, &[&thread])?);
        }
        Ok(())
    }
}

/// The cursor of the last message in the changes up to `number`. A few in a row may hold none.
fn last_cursor(db: &Db, thread: ThreadId, number: i64) -> Result<Option<i64>> {
    let sql = "SELECT depth, id FROM changes WHERE thread = ? AND number <= ?
        ORDER BY number DESC LIMIT 32";
    for (depth, change) in db.all::<(i64, RecordId)>(sql, &[&thread, &number])? {
        let place = |index: u16| super::messages::place(depth, change, index);
        let sql = "SELECT cursor FROM messages WHERE thread = ? AND place BETWEEN ? AND ?
            ORDER BY place DESC";
        if let Some(cursor) = db.one(sql, &[&thread, &place(0), &place(u16::MAX)])? {
            return Ok(Some(cursor));
        }
    }
    Ok(None)
}

impl Threads {
    pub fn save_confirmations(&mut self, db: &Db) -> Result<()> {
        let sql = "INSERT INTO reach VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET through = ?3 WHERE through < ?3";
        for ((thread, machine), number) in std::mem::take(&mut self.confirmations.unsaved) {
            super::offline_sync::advance(db, thread, machine, number)?;
            if let Some(cursor) = last_cursor(db, thread, number)? {
                db.run(sql, &[&thread, &machine, &cursor])?;
            }
        }
        Ok(())
    }

    /// For each other machine of the thread.
    pub fn reach(&mut self, tx: &Tx, fleet: &Fleet, thread: &Thread) -> Result<Vec<Reached>> {
        self.save_confirmations(tx.db)?;
        let sql = "SELECT machine, through FROM reach WHERE thread = ?";
        let known: BTreeMap<MachineId, i64> = tx.db.all(sql, &[&thread.id])?.into_iter().collect();
        let others = fleet.active(tx.now).filter(|member| {
            member.id != fleet.me && thread.participants.reaches(member.id, member.person.id)
        });
        Ok(others
            .map(|member| Reached {
                machine: member.name.clone(),
                through: known.get(&member.id).copied().unwrap_or(0),
            })
            .collect())
    }

    pub fn far_behind(&mut self, tx: &Tx, fleet: &Fleet) -> Result<Vec<MachineId>> {
        self.save_confirmations(tx.db)?;
        let mut behind = Vec::new();
        for member in fleet.active(tx.now).filter(|member| member.id != fleet.me) {
            if is_far_behind(tx, fleet, member.id)? {
                behind.push(member.id);
            }
        }
        Ok(behind)
    }
}

/// Silence alone proves nothing, since only linked machines confirm. So a message counts if it was
/// written after the machine was last seen, or if the machine is linked and has had time.
fn is_far_behind(tx: &Tx, fleet: &Fleet, machine: MachineId) -> Result<bool> {
    let (order, missed) = match (fleet.reaches(machine), fleet.is_online(machine)) {
        (true, _) => ("ASC", i64::MIN..(tx.now - OVERDUE).0),
        (false, true) => return Ok(false),
        (false, false) => {
            let seen = fleet.machine(machine, tx.now).last_seen;
            ("DESC", seen.map_or(i64::MIN, |Stamp(at)| at.0)..i64::MAX)
        }
    };
    let sql = "SELECT thread, coalesce((SELECT through FROM reach
            WHERE reach.thread = audience.thread AND machine = ?1), 0) AS through
        FROM audience WHERE holder IN (?1, ?2) AND until IS NULL
        AND EXISTS (SELECT 1 FROM messages WHERE thread = audience.thread AND cursor > through)
        GROUP BY thread";
    let unconfirmed = format!(
        "SELECT message FROM messages WHERE thread = ? AND cursor > ? ORDER BY cursor {order} LIMIT {FAR}"
    );
    let mut lacks = 0;
    for (thread, through) in
        tx.db.all::<(ThreadId, i64)>(sql, &[&machine, &fleet.person_of(machine)])?
    {
        let messages = tx.db.values::<Indexed>(&unconfirmed, &[&thread, &through])?;
        lacks +=
            messages.iter().filter(|it| it.machine != machine && missed.contains(&it.at.0)).count();
        if lacks >= FAR {
            return Ok(true);
        }
    }
    Ok(false)
}

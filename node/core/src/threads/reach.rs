//! How much of each thread the other machines have confirmed that they hold.
//!
//! A peer confirms the changes that it receives, and an equal digest confirms all of them.
//! Confirmations stay in memory until the next round of repair, so that none costs a disk flush. If
//! one is lost, the peer only appears further behind until the next digest.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use bedo_api::{Result, Stamp, web::Reached};
use bedo_proto::{Digest, MachineId, Name, PersonId, RecordId, ThreadId, Time};

use super::{Thread, Threads, log, messages::Indexed};
use crate::{fleet::Fleet, store::Db};

/// A machine that lacks this many messages is far behind.
const FAR: usize = 100;
/// A linked machine that has not confirmed a message after this long, several rounds of digests, is
/// taken to lack it.
const OVERDUE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Confirmations {
    /// For each thread and peer, the local number of the last change that the peer has confirmed.
    unsaved: BTreeMap<(ThreadId, MachineId), i64>,
    /// The last digest on which each peer agreed, so that a repeat of it can be skipped.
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

/// The cursor of the last message in the changes up to `number`. A change may hold no message, so
/// this looks back through several.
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

    pub fn reach(&self, fleet: &Fleet, now: Time) -> Reach {
        let others = fleet.active(now).filter(|member| member.id != fleet.me);
        let others = others.map(|member| Other {
            id: member.id,
            name: member.name.clone(),
            person: member.person.id,
            missed: Missed::by(fleet, member.id, now),
        });
        Reach { others: others.collect(), unsaved: self.confirmations.unsaved.clone() }
    }
}

/// What only the engine knows of the other machines, copied for a reader connection.
pub struct Reach {
    others: Vec<Other>,
    unsaved: BTreeMap<(ThreadId, MachineId), i64>,
}

struct Other {
    id: MachineId,
    name: Name,
    person: PersonId,
    missed: Option<Missed>,
}

/// Which of the messages that a machine has not confirmed it is taken to lack.
struct Missed {
    written: Range<Time>,
    /// The SQL order that meets such messages first.
    order: &'static str,
}

impl Missed {
    /// Gives `None` for a machine that is online but not linked to this one: only linked machines
    /// send confirmations, so its silence proves nothing.
    fn by(fleet: &Fleet, machine: MachineId, now: Time) -> Option<Self> {
        if fleet.reaches(machine) {
            return Some(Self { written: Time(i64::MIN)..now - OVERDUE, order: "ASC" });
        }
        if fleet.is_online(machine) {
            return None;
        }
        let seen = fleet.machine(machine, now).last_seen.map_or(Time(i64::MIN), |Stamp(at)| at);
        Some(Self { written: seen..Time(i64::MAX), order: "DESC" })
    }
}

impl Reach {
    /// How far each other machine of the thread has confirmed it.
    pub fn of(&self, db: &Db, thread: &Thread) -> Result<Vec<Reached>> {
        let others = self.others.iter();
        let others = others.filter(|other| thread.participants.reaches(other.id, other.person));
        let reached = |other: &Other| {
            let through = self.confirmed(db, thread.id, other.id)?;
            Ok(Reached { machine: other.name.clone(), through })
        };
        others.map(reached).collect()
    }

    /// The cursor of the last message that `machine` has confirmed.
    fn confirmed(&self, db: &Db, thread: ThreadId, machine: MachineId) -> Result<i64> {
        let sql = "SELECT through FROM reach WHERE thread = ? AND machine = ?";
        let saved = db.number(sql, &[&thread, &machine])?;
        let Some(number) = self.unsaved.get(&(thread, machine)) else { return Ok(saved) };
        Ok(last_cursor(db, thread, *number)?.unwrap_or(0).max(saved))
    }

    /// The machines that lack at least [`FAR`] messages.
    pub fn far_behind(&self, db: &Db) -> Result<Vec<MachineId>> {
        let mut behind = Vec::new();
        for other in &self.others {
            if self.is_far_behind(db, other)? {
                behind.push(other.id);
            }
        }
        Ok(behind)
    }

    fn is_far_behind(&self, db: &Db, other: &Other) -> Result<bool> {
        let Some(Missed { written, order }) = &other.missed else { return Ok(false) };
        let threads_with_news = "SELECT DISTINCT thread FROM audience
            WHERE holder IN (?1, ?2) AND until IS NULL
            AND EXISTS (SELECT 1 FROM messages WHERE thread = audience.thread
                AND cursor > coalesce(
                    (SELECT through FROM reach
                    WHERE reach.thread = audience.thread AND machine = ?1), 0))";
        let unconfirmed = format!(
            "SELECT message FROM messages WHERE thread = ? AND cursor > ?
            ORDER BY cursor {order} LIMIT {FAR}"
        );
        let is_missed =
            |message: &&Indexed| message.machine != other.id && written.contains(&message.at);
        let mut lacks = 0;
        for thread in db.all::<ThreadId>(threads_with_news, &[&other.id, &other.person])? {
            let through = self.confirmed(db, thread, other.id)?;
            lacks +=
                db.values(&unconfirmed, &[&thread, &through])?.iter().filter(is_missed).count();
            if lacks >= FAR {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

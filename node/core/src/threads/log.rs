//! Judging a change by its causal past, and appending it to a thread's log.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use bedo_api::{Error, Result};
use bedo_crdt::{Change, Invalid, Roster, sync::Node};
use bedo_proto::{Digest, Record, RecordId, ThreadId};

use super::{MESSAGES, Thread, audience, documents::Documents, messages, roster_id};
use crate::{
    engine::Tx,
    fleet::Fleet,
    store::{Cbor, Db},
};

pub enum Skipped {
    /// A parent is not here yet.
    Orphan,
    Invalid(Invalid),
}

pub fn node(db: &Db, thread: ThreadId, id: RecordId) -> Result<Option<Node>> {
    let row =
        db.one("SELECT number, parents FROM changes WHERE id = ? AND thread = ?", &[&id, &thread])?;
    Ok(row.map(|(number, Cbor(parents))| Node { number, parents }))
}

pub fn holds(db: &Db, id: RecordId) -> Result<bool> {
    Ok(db.one::<bool>("SELECT 1 FROM changes WHERE id = ?", &[&id])?.is_some())
}

pub fn id_at(db: &Db, thread: ThreadId, number: i64) -> Result<Option<RecordId>> {
    db.one("SELECT id FROM changes WHERE thread = ? AND number = ?", &[&thread, &number])
}

/// All heads, unless a flood of concurrent changes has made more than `limit`.
pub fn newest_heads(db: &Db, thread: &Thread, limit: usize) -> Result<BTreeSet<RecordId>> {
    if thread.heads.len() <= limit {
        return Ok(thread.heads.clone());
    }
    let depth =
        |id: &RecordId| Ok((db.number("SELECT depth FROM changes WHERE id = ?", &[id])?, *id));
    let by_depth: BTreeSet<(i64, RecordId)> =
        thread.heads.iter().map(depth).collect::<Result<_>>()?;
    Ok(by_depth.into_iter().rev().take(limit).map(|(_, id)| id).collect())
}

/// Appends changes to one thread. Call [`Writer::finish`] after the last.
pub struct Writer<'a> {
    pub thread: &'a mut Thread,
    /// The rosters met so far, each of which is stored and merged into the thread's.
    rosters: BTreeMap<Digest, Roster>,
    has_settings: bool,
}

impl<'a> Writer<'a> {
    pub fn new(thread: &'a mut Thread) -> Self {
        Self { thread, rosters: BTreeMap::new(), has_settings: false }
    }

    pub fn append(
        &mut self,
        tx: &Tx,
        fleet: &Fleet,
        record: &Record,
        change: &Change,
    ) -> Result<Result<(), Skipped>> {
        let (id, author) = (record.id(), record.author());
        if let Err(invalid) = change.check_shape(fleet.id(), author) {
            return Ok(Err(Skipped::Invalid(invalid)));
        }
        let (mut depth, mut pasts) = (0, BTreeSet::new());
        for parent in &change.parents {
            let sql = "SELECT depth, roster FROM changes WHERE id = ? AND thread = ?";
            let Some((its_depth, roster)) =
                tx.db.one::<(i64, Digest)>(sql, &[parent, &self.thread.id])?
            else {
                return Ok(Err(Skipped::Orphan));
            };
            depth = its_depth.max(depth);
            pasts.insert(roster);
        }
        let mut past = Roster::at_start(&self.thread.origin);
        for roster in &pasts {
            past.merge(self.roster(tx.db, *roster)?);
        }
        let entries = change.read_entries();
        let after = match past.after(&self.thread.origin, id, (author, change.person), &entries) {
            Ok(after) => after,
            Err(invalid) => return Ok(Err(Skipped::Invalid(invalid))),
        };

        self.thread.count += 1;
        let roster = match (after, pasts.first()) {
            (None, Some(only)) if pasts.len() == 1 => *only,
            (after, _) => self.add_roster(tx, after.unwrap_or(past))?,
        };
        let (thread, depth) = (&mut *self.thread, depth + 1);
        let sql = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)";
        tx.db.run(
            sql,
            &[&thread.id, &thread.count, &id, &depth, &Cbor(&change.parents), &roster, record],
        )?;
        change.parents.iter().for_each(|parent| _ = thread.heads.remove(parent));
        thread.heads.insert(id);
        self.has_settings |= !change.settings.is_empty();
        messages::index(tx.db, fleet, record, change, depth, entries).map(Ok)
    }

    fn roster(&mut self, db: &Db, id: Digest) -> Result<&Roster> {
        if let Entry::Vacant(place) = self.rosters.entry(id) {
            let stored = db.value("SELECT roster FROM rosters WHERE id = ?", &[&id])?;
            place.insert(stored.ok_or_else(|| Error::internal("a change's roster is not stored"))?);
        }
        Ok(&self.rosters[&id])
    }

    fn add_roster(&mut self, tx: &Tx, roster: Roster) -> Result<Digest> {
        let id = roster_id(&roster);
        tx.db.run("INSERT OR IGNORE INTO rosters VALUES (?, ?)", &[&id, &Cbor(&roster)])?;
        let before = (self.thread.count > 1).then(|| self.thread.roster.clone());
        self.thread.roster.merge(&roster);
        if before.as_ref() != Some(&self.thread.roster) {
            audience::follow_roster(tx.db, self.thread)?;
        }
        self.rosters.insert(id, roster);
        Ok(id)
    }

    pub fn finish(self, tx: &mut Tx, fleet: &Fleet, documents: &mut Documents) -> Result<()> {
        if self.has_settings {
            match documents.read(tx, self.thread, |document| {
                Ok((document.title()?, document.lead()?, document.archived()?))
            }) {
                Ok(merged) => (self.thread.title, self.thread.lead, self.thread.archived) = merged,
                // The messages matter more than the title, so they still go in.
                Err(error) => {
                    tracing::error!(%error, thread = ?self.thread.id, "cannot merge a thread's settings")
                }
            }
        }
        if self.thread.is_desk() {
            audience::add_reader(tx.db, self.thread.id, fleet.me)?;
        }
        tx.notify(MESSAGES, self.thread.id);
        self.thread.save(tx)
    }
}

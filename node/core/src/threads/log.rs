//! Judging a change by its causal past, and appending it to a thread's log.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use bedo_api::{Error, Result};
use bedo_crdt::{Change, Invalid, Participants, sync::Node};
use bedo_proto::{Digest, Record, RecordId, ThreadId, cbor};

use super::{MESSAGES, Thread, audience, documents::Documents, messages};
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
    /// The sets of participants met so far. Each is stored, and merged into the thread's.
    known: BTreeMap<Digest, Participants>,
    has_settings: bool,
}

impl<'a> Writer<'a> {
    pub fn new(thread: &'a mut Thread) -> Self {
        Self { thread, known: BTreeMap::new(), has_settings: false }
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
            let Some((its_depth, participants)) =
                tx.db.one::<(i64, Digest)>(sql, &[parent, &self.thread.id])?
            else {
                return Ok(Err(Skipped::Orphan));
            };
            depth = its_depth.max(depth);
            pasts.insert(participants);
        }
        let mut past = Participants::at_start(&self.thread.origin);
        for id in &pasts {
            past.merge(self.participants(tx.db, *id)?);
        }
        let entries = change.read_entries();
        let after = match past.after(&self.thread.origin, id, (author, change.person), &entries) {
            Ok(after) => after,
            Err(invalid) => return Ok(Err(Skipped::Invalid(invalid))),
        };

        self.thread.count += 1;
        let participants = match (after, pasts.first()) {
            (None, Some(only)) if pasts.len() == 1 => *only,
            (after, _) => self.add_participants(tx, after.unwrap_or(past))?,
        };
        let (thread, depth) = (&mut *self.thread, depth + 1);
        let sql = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)";
        tx.db.run(
            sql,
            &[
                &thread.id,
                &thread.count,
                &id,
                &depth,
                &Cbor(&change.parents),
                &participants,
                record,
            ],
        )?;
        change.parents.iter().for_each(|parent| _ = thread.heads.remove(parent));
        thread.heads.insert(id);
        self.has_settings |= !change.settings.is_empty();
        messages::index(tx.db, fleet, record, change, depth, entries).map(Ok)
    }

    fn participants(&mut self, db: &Db, id: Digest) -> Result<&Participants> {
        if let Entry::Vacant(place) = self.known.entry(id) {
            let stored = db.value("SELECT roster FROM rosters WHERE id = ?", &[&id])?;
            place.insert(
                stored.ok_or_else(|| Error::internal("a change's participants are not stored"))?,
            );
        }
        Ok(&self.known[&id])
    }

    fn add_participants(&mut self, tx: &Tx, participants: Participants) -> Result<Digest> {
        let id = Digest::derive("roster", &[&cbor::encode(&participants)]);
        tx.db.run("INSERT OR IGNORE INTO rosters VALUES (?, ?)", &[&id, &Cbor(&participants)])?;
        let before = (self.thread.count > 1).then(|| self.thread.participants.clone());
        self.thread.participants.merge(&participants);
        if before.as_ref() != Some(&self.thread.participants) {
            audience::follow_participants(tx.db, self.thread)?;
        }
        self.known.insert(id, participants);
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

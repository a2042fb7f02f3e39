//! A whole thread as one Automerge file, for other programs. Its cost grows with the thread, so
//! nothing but an export builds it.
//!
//! The root map holds the signed data as CBOR bytes: the edited keys, and one key for each entry.
//! Entry keys sort newest first and after the other keys, because Automerge inserts at the front of
//! a large map in constant time. Ordinary values, which any Automerge library shows, are added
//! last.
//!
//! At first each signed change becomes one Automerge change, with the same parents. Both this
//! module and Automerge keep a vector clock with a place for every actor, and concurrent changes
//! need an actor each, so a wide graph would cost memory by the square. Past [`MAX_ACTORS`] the
//! later changes are therefore flattened: their values go into the file, and their history does
//! not.

use std::{collections::BTreeMap, num::NonZeroU64};

use automerge::{
    ActorId, Automerge, ChangeHash, ObjId, ObjType, ROOT, ReadDoc, ScalarValue, hydrate, legacy,
    transaction::Transactable,
};
use bedo_proto::{MachineId, RecordId};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Change, Clock, DocumentError, Entry,
    document::{automerge_change, put, read},
};

const ENTRY_PREFIX: char = '~';
/// This keeps a change's vector clock to half a kilobyte, about the size of the change itself.
const MAX_ACTORS: usize = 128;
/// An open transaction holds its operations uncompressed, so a long list is written in parts.
const ITEMS_PER_TRANSACTION: usize = 4096;

/// An Automerge actor: a run of one machine's changes, each in the causal past of the next.
///
/// A machine that was restored or resumed from a snapshot signs changes that do not see its own
/// latest ones. Those start another lane, where a fixed actor would repeat a sequence number.
struct Lane {
    author: MachineId,
    actor: ActorId,
    seq: u32,
}

struct Placed {
    depth: u64,
    clock: Clock,
    /// `None` for a change that was flattened.
    history: Option<History>,
}

struct History {
    hash: ChangeHash,
    /// For each lane, the highest sequence number in this change's past.
    seen: Vec<u32>,
}

/// A change, and what follows from its place in the graph.
struct Placing<'a> {
    id: RecordId,
    author: MachineId,
    change: &'a Change,
    depth: u64,
    first_op: NonZeroU64,
}

impl Placing<'_> {
    /// An actor id that is unique to this change.
    fn own_actor(&self) -> ActorId {
        ActorId::from([self.author.0, self.id.0].concat())
    }

    fn entries(&self) -> impl Iterator<Item = (String, &[u8])> {
        let entries = (0..=u16::MAX).zip(&self.change.entries);
        entries.map(|(index, entry)| (entry_key(self.depth, self.id, index), entry.bytes()))
    }
}

#[derive(Default)]
pub struct Export {
    doc: Automerge,
    actors: usize,
    lanes: Vec<Lane>,
    placed: BTreeMap<RecordId, Placed>,
    /// For each edited key, the operation whose value Automerge shows: the one with the highest id.
    winners: BTreeMap<String, (NonZeroU64, ActorId)>,
    /// Automerge applies a batch much faster than its changes one by one.
    pending: Vec<automerge::Change>,
    /// The values of flattened changes that have yet to be written.
    flattened: BTreeMap<String, Vec<u8>>,
}

impl Export {
    /// Adds a change after all of its parents.
    pub fn apply(
        &mut self,
        id: RecordId,
        author: MachineId,
        change: &Change,
    ) -> Result<(), DocumentError> {
        if self.placed.contains_key(&id) {
            return Ok(());
        }
        let mut depth = 1;
        let mut past = Clock::default();
        for parent in &change.parents {
            let placed = self.placed.get(parent).ok_or(DocumentError::MissingParent(*parent))?;
            depth = depth.max(placed.depth + 1);
            past = past.max(placed.clock);
        }
        let placing = Placing { id, author, change, depth, first_op: past.next_counter() };

        let winning = self.note_winners(&placing);
        let history = if self.actors < MAX_ACTORS {
            Some(self.add_with_history(&placing)?)
        } else {
            self.flattened.extend(winning);
            self.flattened.extend(placing.entries().map(|(key, entry)| (key, entry.to_vec())));
            None
        };
        self.placed.insert(id, Placed { depth, clock: past.after(change), history });
        Ok(())
    }

    /// Returns the change's settings that beat every earlier value of their keys.
    fn note_winners(&mut self, placing: &Placing) -> Vec<(String, Vec<u8>)> {
        let mut winning = Vec::new();
        for (index, (key, value)) in (0..).zip(&placing.change.settings) {
            let operation = (placing.first_op.saturating_add(index), placing.own_actor());
            if self.winners.get(key).is_none_or(|winner| *winner < operation) {
                self.winners.insert(key.clone(), operation);
                winning.push((key.clone(), value.to_vec()));
            }
        }
        winning
    }

    fn add_with_history(&mut self, placing: &Placing) -> Result<History, DocumentError> {
        let Change { parents, settings, .. } = placing.change;
        let mut deps = Vec::new();
        let mut seen = vec![0; self.lanes.len()];
        for past in parents.iter().filter_map(|parent| self.placed[parent].history.as_ref()) {
            deps.push(past.hash);
            for (own, theirs) in seen.iter_mut().zip(&past.seen) {
                *own = *theirs.max(own);
            }
        }
        let mut operations = Vec::new();
        for (key, value) in settings {
            operations.push(put(key, value, self.visible_at(key, &deps)?));
        }
        operations.extend(placing.entries().map(|(key, entry)| put(&key, entry, Vec::new())));
        // Automerge breaks ties between values by actor. Which lane a change joins can depend on
        // the order of arrival, so one that sets a key has an actor of its own.
        let (actor, seq) = if settings.is_empty() {
            self.join_lane(placing, &mut seen)
        } else {
            (placing.own_actor(), 1)
        };
        self.actors += usize::from(seq == 1);
        let built = automerge_change(actor, seq.into(), placing.first_op, deps, operations);
        let hash = built.hash();
        self.pending.push(built);
        Ok(History { hash, seen })
    }

    fn join_lane(&mut self, placing: &Placing, seen: &mut Vec<u32>) -> (ActorId, u32) {
        let author = placing.author;
        let mut lanes = self.lanes.iter().zip(&*seen);
        let open = lanes.position(|(lane, seen)| lane.author == author && lane.seq == *seen);
        let at = open.unwrap_or_else(|| {
            self.lanes.push(Lane { author, actor: placing.own_actor(), seq: 0 });
            seen.push(0);
            self.lanes.len() - 1
        });
        self.lanes[at].seq += 1;
        seen[at] += 1;
        (self.lanes[at].actor.clone(), seen[at])
    }

    /// The operations that a new value of `key`, written at `heads`, replaces.
    fn visible_at(
        &mut self,
        key: &str,
        heads: &[ChangeHash],
    ) -> Result<Vec<legacy::OpId>, DocumentError> {
        let values = self.current()?.get_all_at(ROOT, key, heads)?;
        let ids = values.into_iter().filter_map(|(_, id)| match id {
            ObjId::Id(counter, actor, _) => Some(legacy::OpId(counter, actor)),
            ObjId::Root => None,
        });
        Ok(ids.collect())
    }

    fn current(&mut self) -> Result<&mut Automerge, DocumentError> {
        if !self.pending.is_empty() {
            self.doc.apply_changes(std::mem::take(&mut self.pending))?;
        }
        if !self.flattened.is_empty() {
            let mut transaction = self.doc.transaction();
            for (key, value) in std::mem::take(&mut self.flattened).into_iter().rev() {
                transaction.put(ROOT, key, value)?;
            }
            transaction.commit();
        }
        Ok(&mut self.doc)
    }

    /// The entries that this version can read, oldest first.
    pub fn entries(&mut self) -> Result<Vec<Entry>, DocumentError> {
        let document = &*self.current()?;
        let keys = Vec::from_iter(document.keys(ROOT).filter(|key| key.starts_with(ENTRY_PREFIX)));
        keys.iter().rev().filter_map(|key| read(document, key).transpose()).collect()
    }

    /// The file, with `thread` and `messages` as ordinary values under those two keys. Each must
    /// serialise as a map.
    pub fn finish(
        mut self,
        thread: &impl Serialize,
        messages: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Vec<u8>, DocumentError> {
        let document = self.current()?;
        let mut transaction = document.transaction();
        transaction.batch_create_object(ROOT, "thread", &ordinary(thread)?, false)?;
        let list = transaction.put_object(ROOT, "messages", ObjType::List)?;
        for (index, message) in messages.into_iter().enumerate() {
            if index % ITEMS_PER_TRANSACTION == 0 {
                transaction.commit();
                transaction = document.transaction();
            }
            transaction.batch_create_object(&list, index, &ordinary(&message)?, true)?;
        }
        transaction.commit();
        Ok(document.save())
    }
}

fn ordinary(value: &impl Serialize) -> Result<hydrate::Value, DocumentError> {
    Ok(from_json(&serde_json::to_value(value)?))
}

/// Strings become scalars. Automerge's editable text would cost an operation for each character.
#[expect(clippy::disallowed_types, reason = "Automerge takes the fields of a map as a HashMap")]
fn from_json(value: &Value) -> hydrate::Value {
    match value {
        Value::Null => hydrate::Value::scalar(ScalarValue::Null),
        Value::Bool(flag) => hydrate::Value::scalar(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => hydrate::Value::scalar(integer),
            None => hydrate::Value::scalar(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(from_json)).into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.as_str(), from_json(value)));
            std::collections::HashMap::from_iter(fields).into()
        }
    }
}

/// Messages are ordered by (depth, change, index); the key is the complement of that.
fn entry_key(depth: u64, change: RecordId, index: u16) -> String {
    let change = RecordId(change.0.map(|byte| !byte));
    format!("{ENTRY_PREFIX}{:016x}{change}{:04x}", !depth, !index)
}

//! The Automerge document of a thread, built from changes that have already been judged.
//!
//! The root map holds the plain keys, and one key for each entry. Entry keys sort newest first and
//! after the plain keys, because Automerge inserts at the front of a large map in constant time.
//!
//! At first each signed change becomes one Automerge change, with the same parents. Both this
//! module and Automerge keep a clock with a place for every actor, and concurrent changes need an
//! actor each, so a wide graph would cost memory by the square. Past [`MAX_ACTORS`] the later
//! changes are therefore flattened: their values go into the document, and their history does not.

use std::{collections::BTreeMap, num::NonZeroU64};

use automerge::{
    ActorId, Automerge, AutomergeError, ChangeHash, ExpandedChange, ObjId, ROOT, ReadDoc,
    ScalarValue, legacy, transaction::Transactable,
};
use bedo_proto::{BedoRef, MachineId, RecordId, cbor};
use serde::de::DeserializeOwned;

use crate::{Change, Entry, Setting};

const ENTRY_PREFIX: char = '~';
/// This keeps a change's clock to half a kilobyte, about the size of the change itself.
const MAX_ACTORS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("a change came before its parent {0:?}")]
    MissingParent(RecordId),
    #[error(transparent)]
    Automerge(#[from] AutomergeError),
}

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
    max_op: u64,
    /// `None` for a change that was flattened.
    history: Option<History>,
}

struct History {
    hash: ChangeHash,
    /// For each lane, the highest sequence number in this change's past.
    clock: Vec<u32>,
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
    /// The actor of a change that shares one with no earlier change.
    fn own_actor(&self) -> ActorId {
        ActorId::from([self.author.0, self.id.0].concat())
    }

    fn entries(&self) -> impl Iterator<Item = (String, &[u8])> {
        let entries = (0..=u16::MAX).zip(&self.change.entries);
        entries.map(|(index, entry)| (entry_key(self.depth, self.id, index), entry.bytes()))
    }
}

#[derive(Default)]
pub struct Document {
    doc: Automerge,
    actors: usize,
    lanes: Vec<Lane>,
    placed: BTreeMap<RecordId, Placed>,
    /// For each plain key, the operation whose value Automerge shows: the one with the highest id.
    winners: BTreeMap<String, (NonZeroU64, ActorId)>,
    /// Automerge applies a batch much faster than its changes one by one.
    pending: Vec<automerge::Change>,
    /// The values of flattened changes that have yet to be written.
    flattened: BTreeMap<String, Vec<u8>>,
}

impl Document {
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
        let (mut depth, mut max_op) = (1, 0);
        for parent in &change.parents {
            let placed = self.placed.get(parent).ok_or(DocumentError::MissingParent(*parent))?;
            depth = depth.max(placed.depth + 1);
            max_op = max_op.max(placed.max_op);
        }
        let first_op = NonZeroU64::MIN.saturating_add(max_op);
        let placing = Placing { id, author, change, depth, first_op };

        let winning = self.note_winners(&placing);
        let history = if self.actors < MAX_ACTORS {
            Some(self.add_with_history(&placing)?)
        } else {
            self.flattened.extend(winning);
            self.flattened.extend(placing.entries().map(|(key, entry)| (key, entry.to_vec())));
            None
        };
        max_op += (change.settings.len() + change.entries.len()) as u64;
        self.placed.insert(id, Placed { depth, max_op, history });
        Ok(())
    }

    /// Gives the plain keys in which the change beats every change so far.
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
        let (mut deps, mut clock) = (Vec::new(), vec![0; self.lanes.len()]);
        for past in parents.iter().filter_map(|parent| self.placed[parent].history.as_ref()) {
            deps.push(past.hash);
            clock.iter_mut().zip(&past.clock).for_each(|(own, seen)| *own = *seen.max(own));
        }
        let mut operations = Vec::new();
        for (key, value) in settings {
            operations.push(put(key, value, self.visible_at(key, &deps)?));
        }
        operations.extend(placing.entries().map(|(key, entry)| put(&key, entry, Vec::new())));
        // Automerge breaks ties between values by actor. Which lane a change joins can depend on
        // the order of arrival, so one that sets a key has an actor of its own.
        let (actor_id, seq) = if settings.is_empty() {
            self.join_lane(placing, &mut clock)
        } else {
            (placing.own_actor(), 1)
        };
        self.actors += usize::from(seq == 1);
        let built = automerge::Change::from(ExpandedChange {
            operations,
            actor_id,
            hash: None,
            seq: seq.into(),
            start_op: placing.first_op,
            time: 0,
            message: None,
            deps,
            extra_bytes: Vec::new(),
            author: None,
        });
        let hash = built.hash();
        self.pending.push(built);
        Ok(History { hash, clock })
    }

    fn join_lane(&mut self, placing: &Placing, clock: &mut Vec<u32>) -> (ActorId, u32) {
        let author = placing.author;
        let mut lanes = self.lanes.iter().zip(&*clock);
        let open = lanes.position(|(lane, seen)| lane.author == author && lane.seq == *seen);
        let at = open.unwrap_or_else(|| {
            self.lanes.push(Lane { author, actor: placing.own_actor(), seq: 0 });
            clock.push(0);
            self.lanes.len() - 1
        });
        self.lanes[at].seq += 1;
        clock[at] += 1;
        (self.lanes[at].actor.clone(), clock[at])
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

    fn current(&mut self) -> Result<&Automerge, DocumentError> {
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
        Ok(&self.doc)
    }

    fn read<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, DocumentError> {
        let value = self.current()?.get(ROOT, key)?;
        Ok(value.and_then(|(value, _)| cbor::decode(value.as_bytes()?).ok()))
    }

    pub fn title(&mut self) -> Result<Option<String>, DocumentError> {
        self.read(Setting::TITLE)
    }

    pub fn lead(&mut self) -> Result<Option<BedoRef>, DocumentError> {
        Ok(self.read(Setting::LEAD)?.flatten())
    }

    pub fn archived(&mut self) -> Result<bool, DocumentError> {
        Ok(self.read(Setting::ARCHIVED)?.unwrap_or(false))
    }

    /// The entries that this version can read, oldest first.
    pub fn entries(&mut self) -> Result<Vec<Entry>, DocumentError> {
        let keys = self.current()?.keys(ROOT).filter(|key| key.starts_with(ENTRY_PREFIX));
        let keys: Vec<String> = keys.collect();
        keys.iter().rev().filter_map(|key| self.read(key).transpose()).collect()
    }

    /// The document as a file that any Automerge library loads.
    pub fn save(&mut self) -> Result<Vec<u8>, DocumentError> {
        Ok(self.current()?.save())
    }
}

/// Messages are ordered by (depth, change, index); the key is the complement of that.
fn entry_key(depth: u64, change: RecordId, index: u16) -> String {
    let change = RecordId(change.0.map(|byte| !byte));
    format!("{ENTRY_PREFIX}{:016x}{change}{:04x}", !depth, !index)
}

fn put(key: &str, value: &[u8], replaces: Vec<legacy::OpId>) -> legacy::Op {
    legacy::Op {
        action: legacy::OpType::Put(ScalarValue::Bytes(value.to_vec())),
        obj: legacy::ObjectId::Root,
        key: legacy::Key::Map(key.into()),
        pred: replaces.into(),
        insert: false,
    }
}

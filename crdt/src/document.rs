//! The Automerge document of a thread, built from changes that have already been judged.
//!
//! The root map holds the plain keys, and one key for each entry. Entry keys sort newest first and
//! after the plain keys, because Automerge inserts at the front of a large map in constant time.

use std::{collections::BTreeMap, num::NonZeroU64};

use automerge::{
    ActorId, Automerge, AutomergeError, ChangeHash, ExpandedChange, ObjId, ROOT, ReadDoc,
    ScalarValue, legacy,
};
use bedo_proto::{BedoRef, MachineId, RecordId, cbor};
use serde::de::DeserializeOwned;

use crate::{Change, Entry, Setting};

const ENTRY_PREFIX: char = '~';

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
    hash: ChangeHash,
    depth: u64,
    max_op: u64,
    /// For each lane, the highest sequence number in this change's past.
    clock: Vec<u32>,
}

#[derive(Default)]
pub struct Document {
    doc: Automerge,
    lanes: Vec<Lane>,
    placed: BTreeMap<RecordId, Placed>,
    /// Automerge applies a batch much faster than its changes one by one.
    pending: Vec<automerge::Change>,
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
        let (mut deps, mut depth, mut max_op) = (Vec::new(), 0, 0);
        let mut clock = vec![0; self.lanes.len()];
        for parent in &change.parents {
            let placed = self.placed.get(parent).ok_or(DocumentError::MissingParent(*parent))?;
            deps.push(placed.hash);
            depth = placed.depth.max(depth);
            max_op = placed.max_op.max(max_op);
            clock.iter_mut().zip(&placed.clock).for_each(|(own, seen)| *own = *seen.max(own));
        }
        depth += 1;

        let mut operations = Vec::new();
        for (key, value) in &change.settings {
            operations.push(put(key, value, self.visible_at(key, &deps)?));
        }
        for (index, entry) in (0..=u16::MAX).zip(&change.entries) {
            operations.push(put(&entry_key(depth, id, index), entry.bytes(), Vec::new()));
        }
        let fresh = || ActorId::from([author.0, id.0].concat());
        // Automerge breaks ties between values by actor. Which lane a change joins can depend on
        // the order of arrival, so one that sets a key has an actor of its own.
        let (actor_id, seq) = match change.settings.is_empty() {
            true => self.join_lane(author, &mut clock, fresh),
            false => (fresh(), 1),
        };
        let count = operations.len() as u64;
        let built = automerge::Change::from(ExpandedChange {
            operations,
            actor_id,
            hash: None,
            seq: seq.into(),
            start_op: NonZeroU64::MIN.saturating_add(max_op),
            time: 0,
            message: None,
            deps,
            extra_bytes: Vec::new(),
            author: None,
        });
        self.placed.insert(id, Placed { hash: built.hash(), depth, max_op: max_op + count, clock });
        self.pending.push(built);
        Ok(())
    }

    fn join_lane(
        &mut self,
        author: MachineId,
        clock: &mut Vec<u32>,
        fresh: impl FnOnce() -> ActorId,
    ) -> (ActorId, u32) {
        let mut lanes = self.lanes.iter().zip(&*clock);
        let open = lanes.position(|(lane, seen)| lane.author == author && lane.seq == *seen);
        let at = open.unwrap_or_else(|| {
            self.lanes.push(Lane { author, actor: fresh(), seq: 0 });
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

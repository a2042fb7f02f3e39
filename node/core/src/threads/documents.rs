//! The Automerge documents that are in memory.
//!
//! Posting and reading need only the log and its index, so a document is built only when plain
//! keys must be merged, and dropped again soon after.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use bedo_api::{Error, Result};
use bedo_crdt::{Document, DocumentError};
use bedo_proto::{Record, ThreadId, Time};

use super::Thread;
use crate::engine::Tx;

const MAX_LOADED: usize = 4;
const IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Documents(BTreeMap<ThreadId, Loaded>);

#[derive(Default)]
struct Loaded {
    document: Document,
    /// The number of the last change that it has.
    applied: i64,
    used: Time,
}

impl Documents {
    /// Brings the thread's document up to its log, and reads from it.
    pub fn read<T>(
        &mut self,
        tx: &Tx,
        thread: &Thread,
        read: impl FnOnce(&mut Document) -> Result<T, DocumentError>,
    ) -> Result<T> {
        let mut loaded = self.0.remove(&thread.id).unwrap_or_default();
        let value = catch_unwind(AssertUnwindSafe(|| {
            let mut result = Ok(());
            let sql = "SELECT record FROM changes WHERE thread = ? AND number > ? ORDER BY number";
            tx.db.each(sql, &[&thread.id, &loaded.applied], |record: Record| {
                result = record.open().map_err(Error::from).and_then(|change| {
                    loaded
                        .document
                        .apply(record.id(), record.author(), &change)
                        .map_err(Error::internal)
                });
                if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            result.and_then(|()| read(&mut loaded.document).map_err(Error::internal))
        }));
        let value = value.unwrap_or_else(|_| Err(Error::internal("Automerge panicked")))?;

        (loaded.applied, loaded.used) = (thread.count, tx.now);
        if self.0.len() >= MAX_LOADED
            && let Some(cheapest) =
                self.0.iter().min_by_key(|(_, loaded)| loaded.applied).map(|(id, _)| *id)
        {
            self.0.remove(&cheapest);
        }
        self.0.insert(thread.id, loaded);
        Ok(value)
    }

    pub fn unload_idle(&mut self, tx: &Tx) {
        self.0.retain(|_, loaded| tx.now.since(loaded.used) < IDLE);
    }
}

//! The full-text index, in a file of its own beside the store.
//!
//! It only names candidates, each of which is then read from the store. So it may hold too much, and it may lag. But it
//! must hold every message up to [`Index::reach`].

use std::{fs, ops::ControlFlow, path::Path};

use bedo_api::Result;
use bedo_proto::{MessageId, ThreadId};

use super::terms;
use crate::{
    store::{Cbor, Db},
    threads::messages::{self, Indexed},
};

/// A row of `terms` has the cursor of its message. `threads` has the last message of each thread that was indexed.
const SCHEMA: &str = "
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5 (runs, tokenize = ascii, content = '', contentless_delete = 1);
    CREATE TABLE IF NOT EXISTS threads (id BLOB PRIMARY KEY, cursor INTEGER NOT NULL, message BLOB NOT NULL) STRICT;
    CREATE INDEX IF NOT EXISTS threads_by_cursor ON threads (cursor)";
/// About how many bytes of terms one commit adds.
const PAGE_BYTES: usize = 2 << 20;

pub struct Index(Db);

impl Index {
    pub fn create_or_open(path: &Path) -> Result<Self> {
        let db = Db::cache(path)?;
        db.batch(&format!("BEGIN; {SCHEMA}; COMMIT")).map(|()| Self(db))
    }

    /// One state of the index, whatever is added to it meanwhile.
    pub fn snapshot(path: &Path) -> Result<Self> {
        let db = Db::read_only(path)?;
        db.run("BEGIN", &[]).map(|_| Self(db))
    }

    pub fn delete(path: &Path) {
        for ending in ["db-wal", "db-shm", "db"] {
            fs::remove_file(path.with_extension(ending)).ok();
        }
    }

    /// The cursor of the last message that it holds.
    pub fn reach(&self) -> Result<i64> {
        self.0.number("SELECT max(cursor) FROM threads", &[])
    }

    /// Visits the cursors below `end` that match `query`, from the latest back.
    pub fn each_match(
        &self,
        query: &str,
        end: i64,
        visit: impl FnMut(i64) -> ControlFlow<()>,
    ) -> Result<()> {
        self.0.each(
            "SELECT rowid FROM terms WHERE terms MATCH ? AND rowid < ? ORDER BY rowid DESC",
            &[&query, &end],
            visit,
        )
    }

    /// Adds the next messages of `store`. Says whether any are left.
    pub fn add_page(&self, store: &Db) -> Result<bool> {
        let (mut page, mut size) = (Vec::new(), 0);
        let sql = "SELECT cursor, message FROM messages WHERE cursor > ? ORDER BY cursor";
        store.each(sql, &[&self.reach()?], |(cursor, Cbor(message)): (i64, Cbor<Indexed>)| {
            let terms = terms::of_message(message.thread, message.text().unwrap_or_default());
            size += terms.len();
            page.push((cursor, message.thread, message.id, terms));
            if size < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        self.0.all_or_nothing(|| {
            for (cursor, _, _, terms) in &page {
                self.0.run("INSERT INTO terms (rowid, runs) VALUES (?, ?)", &[cursor, terms])?;
            }
            page.reverse();
            page.dedup_by_key(|(_, thread, ..)| *thread);
            page.iter().rev().try_for_each(|(cursor, thread, id, _)| {
                self.0.run("REPLACE INTO threads VALUES (?, ?, ?)", &[thread, cursor, id]).map(drop)
            })
        })?;
        Ok(size >= PAGE_BYTES)
    }

    /// Takes out the threads that `store` no longer has as they were indexed. Gives false if the index must be made
    /// anew instead, because `store` has a message of such a thread among those that count as indexed.
    pub fn drop_forgotten(&self, store: &Db) -> Result<bool> {
        let reach = self.reach()?;
        for (thread, cursor, id) in
            self.0.all::<(ThreadId, i64, MessageId)>("SELECT * FROM threads", &[])?
        {
            if messages::at_cursor(store, cursor)?.is_some_and(|message| message.id == id) {
                continue;
            }
            if store
                .one::<bool>(
                    "SELECT 1 FROM messages WHERE thread = ? AND cursor <= ?",
                    &[&thread, &reach],
                )?
                .is_some()
            {
                return Ok(false);
            }
            self.0.all_or_nothing(|| {
                let sql = "DELETE FROM terms WHERE rowid IN (SELECT rowid FROM terms WHERE terms MATCH ?)";
                self.0.run(sql, &[&terms::query_for_thread(thread)])?;
                self.0.run("DELETE FROM threads WHERE id = ?", &[&thread])
            })?;
        }
        Ok(true)
    }
}

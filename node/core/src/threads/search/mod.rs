//! Finding the messages that hold a text, in any letter case.
//!
//! The latest messages are read one by one, and the rest are looked up in the [`Index`]. So a search finds a message
//! as soon as it is stored, and also while the index is missing or damaged.

mod index;
mod terms;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{collections::BTreeSet, ops::ControlFlow, path::Path};

use bedo_api::{
    Code, Error, Result,
    threads::{Matches, Search},
};
use bedo_proto::{MessageId, ThreadId};

use super::messages::{self, Indexed};
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node,
        operation::{Inspect, Reading, register},
    },
    store::{Cbor, Db, id_range},
};

pub use self::{index::Index, upkeep::keep_indexed};

register!(Inspect for Search);
impl Inspect for Search {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Matches>> {
        let Search { text, thread, last, before } = self;
        let (viewer, index) = (caller.viewer(node), node.home.search_index());
        let scope = viewer.scope(tx.now);
        let wanted = thread.map(|name| viewer.parse(tx, &name)).transpose()?;
        Ok(Box::new(move |db| {
            let threads = match wanted {
                Some(wanted) => BTreeSet::from([scope.find(db, wanted)?.id]),
                None => scope.thread_ids(db)?,
            };
            let end = before.map_or(Ok(i64::MAX), |name| cursor_of(db, &threads, &name))?;
            let mut found = Finder::new(db, &threads, &text, end, last as usize + 1).run(&index)?;
            let more = found.len() > last as usize;
            found.truncate(last as usize);
            Ok(Matches {
                messages: found.into_iter().rev().map(|it| it.view(&scope.names)).collect(),
                more,
            })
        }))
    }
}

/// The cursor of the message in `threads` whose id starts with `name`.
fn cursor_of(db: &Db, threads: &BTreeSet<ThreadId>, name: &str) -> Result<i64> {
    let mut found = Vec::<(MessageId, ThreadId, i64)>::new();
    if let Some((low, high)) = id_range(name.trim()) {
        found = db.all(
            "SELECT id, thread, cursor FROM messages WHERE id BETWEEN ? AND ?",
            &[&low, &high],
        )?;
    }
    found.retain(|(_, thread, _)| threads.contains(thread));
    let none = || {
        let message = format!("there is no message `{name}` among those that are searched");
        Error::new(
            Code::NotFound,
            message,
            "give --before the id of a message that the same search has found",
        )
    };
    bedo_api::only(name, found, |(id, ..)| id.to_string(), none).map(|(.., cursor)| cursor)
}

/// Looks through the messages from the latest back.
struct Finder<'a> {
    store: &'a Db,
    threads: &'a BTreeSet<ThreadId>,
    lowercase: String,
    /// Every message from this cursor on has been looked at, or is not wanted.
    end: i64,
    count: usize,
    found: Vec<Indexed>,
}

impl<'a> Finder<'a> {
    fn new(
        store: &'a Db,
        threads: &'a BTreeSet<ThreadId>,
        text: &str,
        end: i64,
        count: usize,
    ) -> Self {
        Self { store, threads, lowercase: text.to_lowercase(), end, count, found: Vec::new() }
    }

    /// The latest matches, the very latest first.
    fn run(mut self, index: &Path) -> Result<Vec<Indexed>> {
        let usable = Index::snapshot(index).and_then(|index| Ok((index.reach()?, index))).ok();
        if let Some(((reach, index), query)) =
            usable.zip(terms::query(&self.lowercase, self.threads))
        {
            self.read_back_to(reach)?;
            match self.look_up(&index, &query) {
                Ok(()) => return Ok(self.found),
                Err(error) => {
                    tracing::warn!(%error, "a search could not use the index; deleting search.db makes it anew")
                }
            }
        }
        self.read_back_to(0).map(|()| self.found)
    }

    fn is_done(&self) -> bool {
        self.found.len() == self.count
    }

    fn consider(&mut self, cursor: i64, message: Option<Indexed>) -> ControlFlow<()> {
        let matches = |message: &Indexed| {
            self.threads.contains(&message.thread)
                && message.text().is_some_and(|text| text.to_lowercase().contains(&self.lowercase))
        };
        let message = message.filter(matches);
        self.found.extend(message);
        self.end = cursor;
        if self.is_done() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Reads each message that is later than the cursor `start`.
    fn read_back_to(&mut self, start: i64) -> Result<()> {
        let (store, end, threads) = (self.store, self.end, self.threads);
        let consider = |(cursor, Cbor(message))| self.consider(cursor, Some(message));
        match threads.first().filter(|_| threads.len() == 1) {
            Some(only) => {
                let sql = "SELECT cursor, message FROM messages WHERE thread = ? AND cursor > ? AND cursor < ?
                    ORDER BY cursor DESC";
                store.each(sql, &[only, &start, &end], consider)
            }
            None => {
                let sql = "SELECT cursor, message FROM messages WHERE cursor > ? AND cursor < ? ORDER BY cursor DESC";
                store.each(sql, &[&start, &end], consider)
            }
        }
    }

    fn look_up(&mut self, index: &Index, query: &str) -> Result<()> {
        let mut read = Ok(());
        if !self.is_done() {
            index.each_match(query, self.end, |cursor| {
                match messages::at_cursor(self.store, cursor) {
                    Ok(message) => self.consider(cursor, message),
                    Err(error) => {
                        read = Err(error);
                        ControlFlow::Break(())
                    }
                }
            })?;
        }
        read
    }
}

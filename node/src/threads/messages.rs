//! The index from which messages are read and searched.

use std::{collections::BTreeSet, ops::ControlFlow};

use bedo_crdt::{Change, Content, Entry, message_id};
use bedo_proto::{BedoRef, MachineId, MessageId, PersonId, Record, ThreadId, Time};
use serde::{Deserialize, Serialize};

use super::view::party_name;
use crate::{
    api::{
        Result, Stamp,
        threads::{Message, MessageKind},
    },
    engine::events,
    fleet::{Fleet, Names},
    store::{Cbor, Db},
};

#[derive(Serialize, Deserialize)]
pub struct Indexed {
    pub id: MessageId,
    pub thread: ThreadId,
    pub machine: MachineId,
    person: PersonId,
    at: Time,
    entry: Entry,
}

impl Indexed {
    /// What a person or a Bedo said, if that is what this is.
    pub fn text(&self) -> Option<&str> {
        if let Content::Text { text, .. } = &self.entry.content { Some(text) } else { None }
    }

    pub fn view(self, names: &Names) -> Message {
        let author = match self.entry.bedo {
            Some(id) => names.handle(&BedoRef { machine: self.machine, id }),
            None => names.person(self.person),
        };
        let (mut masked, mut task, mut card) = (0, None, None);
        let (kind, text) = match self.entry.content {
            Content::Text { text, masked: count } => {
                masked = count;
                (MessageKind::Text, text)
            }
            Content::Notice(text) => (MessageKind::Notice, text),
            Content::Invite(party) => {
                (MessageKind::Notice, format!("{author} added {}", party_name(names, &party)))
            }
            Content::Remove(party) => {
                (MessageKind::Notice, format!("{author} removed {}", party_name(names, &party)))
            }
            Content::Task { task: id, text } => {
                task = Some(id);
                (MessageKind::Task, text)
            }
            Content::Card { card: id, text } => {
                card = Some(id);
                (MessageKind::Card, text)
            }
        };
        let machine = names.machine(self.machine);
        Message {
            id: self.id,
            thread: self.thread,
            author,
            machine,
            at: Stamp(self.at),
            kind,
            text,
            masked,
            task,
            card,
        }
    }
}

pub(super) fn index(
    db: &Db,
    fleet: &Fleet,
    record: &Record,
    change: &Change,
    depth: i64,
    entries: Vec<(u16, Entry)>,
) -> Result<()> {
    for (index, entry) in entries {
        let place = [&depth.to_be_bytes()[..], &record.id().0, &index.to_be_bytes()].concat();
        let news = entry.bedo.is_some()
            || change.person != fleet.person_of(fleet.me)
            || matches!(entry.content, Content::Card { .. });
        let id = message_id(record.id(), index);
        let message = Indexed {
            id,
            thread: change.thread,
            machine: record.author(),
            person: change.person,
            at: change.at,
            entry,
        };
        let cursor = events::announce_message(db, change.thread)?;
        let sql = "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)";
        db.run(sql, &[&cursor, &id, &change.thread, &place, &news, &Cbor(message)])?;
    }
    Ok(())
}

pub fn get(db: &Db, id: MessageId) -> Result<Option<Indexed>> {
    db.value("SELECT message FROM messages WHERE id = ?", &[&id])
}

pub fn at_cursor(db: &Db, cursor: i64) -> Result<Option<Indexed>> {
    db.value("SELECT message FROM messages WHERE cursor = ?", &[&cursor])
}

/// The last `count` in reading order; with `None`, all.
pub fn last(db: &Db, thread: ThreadId, count: Option<u32>) -> Result<Vec<Indexed>> {
    let sql = "SELECT message FROM messages WHERE thread = ? ORDER BY place DESC LIMIT ?";
    let mut messages = db.values(sql, &[&thread, &count.map_or(-1, i64::from)])?;
    messages.reverse();
    Ok(messages)
}

pub fn unread(db: &Db, thread: ThreadId) -> Result<Vec<Indexed>> {
    let sql = "SELECT message FROM messages INDEXED BY news_by_arrival
        WHERE thread = ?1 AND news AND cursor > (SELECT read FROM threads WHERE id = ?1) ORDER BY place";
    db.values(sql, &[&thread])
}

pub fn count_unread(db: &Db, thread: ThreadId) -> Result<u64> {
    let sql = "SELECT count(*) FROM messages WHERE thread = ?1 AND news AND cursor > (SELECT read FROM threads WHERE id = ?1)";
    db.number(sql, &[&thread]).map(i64::unsigned_abs)
}

/// Marks all that had arrived by event `cursor` as read. It writes only if any was unread.
pub fn mark_read(db: &Db, thread: ThreadId, cursor: i64) -> Result<()> {
    let sql = "UPDATE threads SET read = ?2 WHERE id = ?1
        AND EXISTS (SELECT 1 FROM messages WHERE thread = ?1 AND news AND cursor > read AND cursor <= ?2)";
    db.run(sql, &[&thread, &cursor]).map(drop)
}

/// The last `count` to arrive in `threads` that say `words`, whatever the letter case.
pub fn search(
    db: &Db,
    threads: &BTreeSet<ThreadId>,
    words: &str,
    count: u32,
) -> Result<Vec<Indexed>> {
    let (words, mut found) = (words.to_lowercase(), Vec::new());
    db.each(
        "SELECT message FROM messages ORDER BY cursor DESC",
        &[],
        |Cbor(message): Cbor<Indexed>| {
            if found.len() == count as usize {
                return ControlFlow::Break(());
            }
            if threads.contains(&message.thread)
                && message.text().is_some_and(|text| text.to_lowercase().contains(&words))
            {
                found.push(message);
            }
            ControlFlow::Continue(())
        },
    )?;
    found.reverse();
    Ok(found)
}

//! The replies that are being written, gathered from their pieces for a reader who comes late. They
//! are only in memory: the whole answer follows as a message.

use bedo_api::{Result, Stamp, threads::MessageKind, web::Writing};
use bedo_proto::{BedoRef, MessageId, TaskId, ThreadId, Time};

use super::{Threads, messages::Indexed};
use crate::{
    engine::Tx,
    fleet::Names,
    store::{Cbor, Db},
};

/// Beyond this many drafts, the one that was least recently written or read is dropped.
const MAX_DRAFTS: usize = 64;
/// The most bytes kept of a draft. A longer answer shows only its start until it is posted.
const MAX_TEXT: usize = 32 << 10;
/// A draft is dropped once this many newer messages would have to be searched for its answer.
const MAX_PASSED: usize = 256;

/// A Bedo takes one turn at a time in a thread, so it has one draft there. The latest is last.
#[derive(Default)]
pub struct Drafts(Vec<Draft>);

struct Draft {
    thread: ThreadId,
    bedo: BedoRef,
    task: TaskId,
    since: Time,
    text: String,
    /// The cursor up to which the thread has been searched for `message`.
    searched: i64,
    /// The Bedo's answer, or its notice of a failure, that has taken the place of `text`.
    message: Option<MessageId>,
}

impl Draft {
    /// Searches the new messages for the Bedo's answer. Gives false if there were too many, and the
    /// draft should be dropped.
    fn catch_up(&mut self, db: &Db, names: &Names) -> Result<bool> {
        let sql = format!(
            "SELECT cursor, message FROM messages WHERE thread = ? AND cursor > ?
            ORDER BY cursor LIMIT {MAX_PASSED}"
        );
        let new: Vec<(i64, Cbor<Indexed>)> = db.all(&sql, &[&self.thread, &self.searched])?;
        let is_near = new.len() < MAX_PASSED;
        for (cursor, Cbor(message)) in new {
            self.searched = cursor;
            if message.speaker().as_ref() == Some(&self.bedo) {
                let message = message.view(names);
                if matches!(message.kind, MessageKind::Text | MessageKind::Notice) {
                    self.message = Some(message.id);
                }
            }
        }
        Ok(is_near)
    }
}

impl Drafts {
    pub(super) fn add(
        &mut self,
        tx: &Tx,
        names: &Names,
        thread: ThreadId,
        task: TaskId,
        bedo: &BedoRef,
        piece: &str,
    ) -> Result<()> {
        let at = self.0.iter().position(|old| old.thread == thread && old.bedo == *bedo);
        let mut old = at.map(|at| self.0.remove(at)).filter(|old| old.task == task);
        let goes_on = match &mut old {
            Some(old) => old.catch_up(tx.db, names)? && old.message.is_none(),
            None => false,
        };
        let since = old.as_ref().map_or(tx.now, |old| old.since);
        let mut text = old.filter(|_| goes_on).map(|old| old.text).unwrap_or_default();
        text.push_str(&piece[..piece.floor_char_boundary(MAX_TEXT - text.len())]);
        let searched =
            tx.db.number("SELECT max(cursor) FROM messages WHERE thread = ?", &[&thread])?;
        self.0.drain(..self.0.len().saturating_sub(MAX_DRAFTS - 1));
        let bedo = bedo.clone();
        self.0.push(Draft { thread, bedo, task, since, text, searched, message: None });
        Ok(())
    }
}

impl Threads {
    /// The last draft of each Bedo in the thread, in the order in which they were begun.
    pub fn writing(&mut self, db: &Db, names: &Names, thread: ThreadId) -> Result<Vec<Writing>> {
        let drafts = &mut self.drafts.0;
        let own: Vec<Draft> = drafts.extract_if(.., |draft| draft.thread == thread).collect();
        let mut writing = Vec::new();
        for mut draft in own {
            if draft.catch_up(db, names)? {
                writing.push(Writing {
                    task: draft.task,
                    author: names.handle(&draft.bedo),
                    text: draft.text.clone(),
                    since: Stamp(draft.since),
                    message: draft.message,
                });
                drafts.push(draft);
            }
        }
        writing.sort_by_key(|draft| (draft.since.0, draft.task));
        Ok(writing)
    }
}

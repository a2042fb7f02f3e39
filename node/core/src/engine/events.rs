//! The event log, which watchers follow by cursor at their own pace.

use bedo_api::Result;
use bedo_proto::{ThreadId, Time};
use serde::Serialize;

use crate::store::{Cbor, Db};

/// Of the events older than the last this many, only the latest for each subject is kept.
const KEPT_IN_FULL: i64 = 20_000;
/// An event of more bytes than this replaces its subject's earlier large events. Otherwise a peer
/// could fill the log with events of half a megabyte each.
const LARGE: i64 = 32 << 10;

/// Logs the new state of `subject`.
pub fn announce(
    db: &Db,
    kind: &str,
    subject: &[u8],
    thread: Option<ThreadId>,
    state: &impl Serialize,
) -> Result<()> {
    let (subject, body) = (subject.to_vec(), serde_json::to_string(state)?);
    let sql = "INSERT INTO events (kind, subject, thread, body) VALUES (?, ?, ?, ?)";
    let cursor = db.insert(sql, &[&kind, &subject, &thread, &Cbor(&body)])?;
    if body.len() as i64 > LARGE {
        let sql = "DELETE FROM events WHERE subject = ? AND cursor < ? AND length(body) > ?";
        db.run(sql, &[&subject, &cursor, &LARGE])?;
    }
    Ok(())
}

/// Logs `count` events with no body. Gives the first of their cursors, under which the caller
/// stores what they are about.
pub fn reserve(db: &Db, kind: &str, thread: ThreadId, count: i64) -> Result<i64> {
    if count == 1 {
        return db.insert("INSERT INTO events (kind, thread) VALUES (?, ?)", &[&kind, &thread]);
    }
    let sql = "WITH RECURSIVE each (number) AS
        (SELECT 1 WHERE ?3 > 0 UNION ALL SELECT number + 1 FROM each WHERE number < ?3)
        INSERT INTO events (kind, thread) SELECT ?1, ?2 FROM each";
    Ok(db.insert(sql, &[&kind, &thread, &count])? - count + 1)
}

/// After a restore, moves the cursor past any that the store may have given out since the backup.
pub fn leap(db: &Db, now: Time) -> Result<()> {
    db.run("INSERT INTO events (cursor, kind) VALUES (?, 'leap')", &[&now.0.max(latest(db)? + 1)])
        .map(drop)
}

pub fn latest(db: &Db) -> Result<i64> {
    db.number("SELECT max(cursor) FROM events", &[])
}

pub struct Logged {
    pub cursor: i64,
    pub kind: String,
    pub thread: Option<ThreadId>,
    pub subject: Option<Vec<u8>>,
    pub body: Option<String>,
}

pub fn after(db: &Db, cursor: i64, limit: i64) -> Result<Vec<Logged>> {
    let sql = "SELECT cursor, kind, thread, subject, body FROM events WHERE cursor > ? ORDER BY cursor LIMIT ?";
    let rows = db.all::<(_, _, _, _, Option<Cbor<String>>)>(sql, &[&cursor, &limit])?.into_iter();
    Ok(rows
        .map(|(cursor, kind, thread, subject, body)| Logged {
            cursor,
            kind,
            thread,
            subject,
            body: body.map(|Cbor(body)| body),
        })
        .collect())
}

pub fn compact(db: &Db) -> Result<()> {
    let sql = "DELETE FROM events WHERE cursor IN (
        SELECT old.cursor FROM events AS old INDEXED BY events_by_subject
        WHERE old.subject IS NOT NULL AND old.cursor < ?
        AND EXISTS (SELECT 1 FROM events WHERE subject = old.subject AND cursor > old.cursor))";
    db.run(sql, &[&(latest(db)? - KEPT_IN_FULL)]).map(drop)
}

pub fn forget_thread(db: &Db, thread: ThreadId) -> Result<()> {
    // The latest event stays, so that the log's cursor never goes back.
    db.run("DELETE FROM events WHERE thread = ? AND cursor < ?", &[&thread, &latest(db)?]).map(drop)
}

pub fn forget_subject(db: &Db, subject: &[u8]) -> Result<()> {
    let sql = "DELETE FROM events WHERE subject = ? AND cursor < ?";
    db.run(sql, &[&subject.to_vec(), &latest(db)?]).map(drop)
}

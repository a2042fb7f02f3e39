//! Which messages this machine's person has yet to read.
//!
//! A message is unread if it is `news` and arrived after its thread's `read` cursor. The command line shows all that
//! has arrived, and moves the cursor. The page shows a part, and so clears `news` message by message.

use bedo_api::Result;
use bedo_proto::{MessageId, ThreadId};

use super::messages::Indexed;
use crate::store::Db;

/// The condition for the unread messages of the thread `?1`.
pub(super) const IS_UNREAD: &str =
    "thread = ?1 AND news AND cursor > (SELECT read FROM threads WHERE id = ?1)";

fn in_reading_order(column: &str) -> String {
    format!(
        "SELECT {column} FROM messages INDEXED BY news_by_arrival WHERE {IS_UNREAD} ORDER BY place"
    )
}

pub fn all(db: &Db, thread: ThreadId) -> Result<Vec<Indexed>> {
    db.values(&in_reading_order("message"), &[&thread])
}

/// The place of the first one in reading order.
pub(super) fn first_place(db: &Db, thread: ThreadId) -> Result<Option<Vec<u8>>> {
    db.one(&(in_reading_order("place") + " LIMIT 1"), &[&thread])
}

pub fn count(db: &Db, thread: ThreadId) -> Result<u64> {
    db.number(&format!("SELECT count(*) FROM messages WHERE {IS_UNREAD}"), &[&thread])
        .map(i64::unsigned_abs)
}

pub fn mark_seen(db: &Db, thread: ThreadId, message: MessageId) -> Result<()> {
    db.run(
        "UPDATE messages SET news = 0 WHERE id = ? AND +thread = ? AND news",
        &[&message, &thread],
    )
    .map(drop)
}

/// Marks all that had arrived by event `cursor` as read. It writes only if any was unread.
pub fn mark_read(db: &Db, thread: ThreadId, cursor: i64) -> Result<()> {
    let sql = "UPDATE threads SET read = ?2 WHERE id = ?1
        AND EXISTS (SELECT 1 FROM messages
            WHERE thread = ?1 AND news AND cursor > read AND cursor <= ?2)";
    db.run(sql, &[&thread, &cursor]).map(drop)
}

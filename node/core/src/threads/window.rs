//! A few messages from anywhere in a thread, found through its index.

use bedo_api::{
    Code, Error, Result,
    web::{Anchor, Placed, Window},
};
use bedo_proto::ThreadId;

use super::{
    messages::Indexed,
    unread::{self, IS_UNREAD},
    view::Scope,
};
use crate::store::{Cbor, Db};

/// With [`CLIP`], this keeps a window within a few megabytes.
const MAX_RADIUS: u16 = 200;
/// About four screens of text.
const CLIP: usize = 12 << 10;

/// A message with its cursor, and whether it is unread.
type Row = (i64, bool, Cbor<Indexed>);

pub fn around(
    db: &Db,
    scope: &Scope,
    thread: ThreadId,
    anchor: Anchor,
    radius: u16,
) -> Result<Window> {
    // A place starts with a depth, whose first byte is never as high as this.
    let place: Vec<u8> = match anchor {
        Anchor::Start => vec![0],
        Anchor::End => vec![u8::MAX],
        Anchor::Unread => unread::first_place(db, thread)?.unwrap_or(vec![u8::MAX]),
        Anchor::Message(id) => db
            .one("SELECT place FROM messages WHERE id = ? AND thread = ?", &[&id, &thread])?
            .ok_or_else(|| {
                let message = "this machine has no such message in the thread";
                Error::new(Code::NotFound, message, "it may not have arrived yet")
            })?,
    };
    let side = |rest: &str, count: u16| -> Result<(Vec<Row>, bool)> {
        let sql = format!(
            "SELECT cursor, {IS_UNREAD}, message FROM messages WHERE thread = ?1 AND {rest} LIMIT ?"
        );
        let mut rows = db.all(&sql, &[&thread, &place, &(i64::from(count) + 1)])?;
        let goes_on = rows.len() > count.into();
        rows.truncate(count.into());
        Ok((rows, goes_on))
    };
    let radius = radius.min(MAX_RADIUS);
    let (before, earlier) = side("place < ? ORDER BY place DESC", radius)?;
    let (after, later) = side("place >= ? ORDER BY place", radius + 1)?;

    let view = |(cursor, unread, Cbor(indexed)): Row| {
        let mut message = scope.message(db, indexed)?;
        let clipped = radius > 0 && message.text.len() > CLIP;
        if clipped {
            message.text.truncate(message.text.floor_char_boundary(CLIP));
        }
        Ok(Placed { message, cursor, clipped, unread })
    };
    let messages = before.into_iter().rev().chain(after).map(view).collect::<Result<_>>()?;
    Ok(Window { messages, earlier, later })
}

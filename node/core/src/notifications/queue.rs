//! The notifications that this machine's targets have yet to take, and when each is next tried.

use std::time::Duration;

use bedo_api::Result;
use bedo_proto::{
    Digest, MachineId, Short, TargetId, Time,
    notification::{Notification, Occasion, Target},
};

use super::{events::LIFETIME, targets};
use crate::{
    engine::{Topic, Tx},
    store::{Cbor, Db},
};

/// A notification has been queued.
pub const QUEUED: Topic = Topic("notifications");

const FIRST_DELAY: Duration = Duration::from_secs(1);
pub const MAX_DELAY: Duration = Duration::from_secs(600);
const HOUR: Duration = Duration::from_secs(3600);
/// The most that one machine can queue for a target in an hour. Cards get as many again, so that a loop of commands
/// does not crowd them out.
const MAX_PER_HOUR: i64 = 600;

pub fn add(
    tx: &mut Tx,
    sender: MachineId,
    id: TargetId,
    mut notification: Notification,
) -> Result<()> {
    let target =
        targets::load(tx.db, id)?.filter(|target| target.terms.on.contains(&notification.occasion));
    let Some(target) = target else { return Ok(()) };
    notification.text.take_if(|_| !target.terms.with_text);
    if tx.trusts_date() {
        // By then no machine tells of the event any more, so its id need not be known.
        tx.db.run(
            "DELETE FROM notifications WHERE arrived < ? AND due IS NULL",
            &[&(tx.now - 3 * LIFETIME)],
        )?;
    }
    let sql = "SELECT count(*) FROM notifications INDEXED BY notifications_by_arrival
        WHERE arrived BETWEEN ? AND ? AND target = ? AND sender = ?";
    let limit =
        if notification.occasion == Occasion::Card { 2 * MAX_PER_HOUR } else { MAX_PER_HOUR };
    if tx.db.number(sql, &[&(tx.now - HOUR), &tx.now, &id, &sender])? >= limit {
        let why =
            format!("one machine had over {limit} events in an hour, and the others are not sent");
        return targets::save(tx.db, &Target { error: Some((tx.now, why.into())), ..target });
    }
    tx.touch(QUEUED);
    let sql = "INSERT OR IGNORE INTO notifications VALUES (?1, ?2, ?3, ?4, 0, ?4, ?5)";
    tx.db.run(sql, &[&id, &notification.id, &sender, &tx.now, &Cbor(&notification)]).map(drop)
}

pub fn count_waiting(db: &Db, target: TargetId) -> Result<u32> {
    let sql = "SELECT count(*) FROM notifications WHERE target = ? AND due IS NOT NULL";
    Ok(db.number(sql, &[&target])?.try_into().unwrap_or(u32::MAX))
}

/// For each target, the notification that is due first. Each has its own delay, so one that the target always refuses
/// holds up no other.
pub fn heads(db: &Db) -> Result<Vec<(TargetId, Time, Notification)>> {
    let sql = "SELECT target, due, value FROM notifications WHERE rowid IN (SELECT
        (SELECT rowid FROM notifications WHERE target = targets.id AND due IS NOT NULL ORDER BY due, rowid LIMIT 1)
        FROM targets)";
    Ok(db
        .all(sql, &[])?
        .into_iter()
        .map(|(target, due, Cbor(notification))| (target, due, notification))
        .collect())
}

fn delay_after(failures: i64) -> Duration {
    FIRST_DELAY.saturating_mul(1 << failures.clamp(0, 16)).min(MAX_DELAY)
}

/// Notes how an attempt at `target` went. A test has no `id`, and is not tried again.
pub fn note_attempt(
    tx: &mut Tx,
    target: TargetId,
    id: Option<Digest>,
    error: Option<Short<512>>,
) -> Result<()> {
    let Some(mut stored) = targets::load(tx.db, target)? else { return Ok(()) };
    let sql = "SELECT arrived, failures FROM notifications WHERE target = ? AND id = ?";
    if let Some((arrived, failures)) = tx.db.one::<(Time, i64)>(sql, &[&target, &id])? {
        let is_over = error.is_none() || (arrived + LIFETIME < tx.now && tx.trusts_date());
        let due = (!is_over).then(|| tx.now + delay_after(failures));
        let sql = "UPDATE notifications SET failures = failures + 1, due = ?3, value = iif(?3 IS NULL, NULL, value)
            WHERE target = ?1 AND id = ?2";
        tx.db.run(sql, &[&target, &id, &due])?;
    }
    if error.is_none() {
        stored.delivered = Some(tx.now);
    }
    stored.error = error.map(|error| (tx.now, error));
    targets::save(tx.db, &stored)
}

#[test]
fn the_delay_doubles_up_to_ten_minutes() {
    assert_eq!(
        [0, 1, 2, 9, 10, 5000].map(|failures| delay_after(failures).as_secs()),
        [1, 2, 4, 512, 600, 600]
    );
}

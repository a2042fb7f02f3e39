//! Taking in other machines' cards, and keeping the number of stored cards bounded.

use std::{collections::BTreeSet, ops::ControlFlow};

use bedo_api::Result;
use bedo_proto::{CLOCK_TOLERANCE, MachineId, Record, TaskId};

use super::cards::{self, Held, MAX_SUMMARY};
use crate::{
    engine::{Tx, events},
    fleet::Fleet,
};

/// The longest summary, and as much again for the reason and the approvers.
const MAX_RECORD: usize = 2 * MAX_SUMMARY;

/// How many waiting cards of `executor` this machine keeps, and how many settled ones.
fn quota(fleet: &Fleet, executor: MachineId) -> i64 {
    if executor != fleet.me && fleet.is_guest(executor) { 64 } else { 1024 }
}

/// Takes a copy of another machine's card. A settled copy never opens again.
pub fn receive(tx: &mut Tx, fleet: &Fleet, record: &Record) -> Result<()> {
    if record.author() == fleet.me || record.bytes().len() > MAX_RECORD {
        return Ok(());
    }
    let Some(held) = Held::open(record) else { return Ok(()) };
    let takes = match cards::get(tx.db, held.id)? {
        Some(Held { card: known, .. }) => {
            let ends_repeats = known.repeat_until.is_some() && held.card.repeat_until.is_none();
            known.outcome.is_none() || (known.outcome == held.card.outcome && ends_repeats)
        }
        None => {
            let concerns_me =
                held.shown.asker == fleet.me || held.card.approvers.contains(&fleet.me);
            concerns_me && make_room(tx, fleet, &held)?
        }
    };
    if takes { cards::store(tx, fleet, &held, record) } else { Ok(()) }
}

/// Prunes the executor's old settled cards if there are too many, and returns whether `new` fits
/// within its quota.
fn make_room(tx: &Tx, fleet: &Fleet, new: &Held) -> Result<bool> {
    let sql =
        "SELECT coalesce(sum(open), 0), coalesce(sum(NOT open), 0) FROM cards WHERE executor = ?";
    let (open, settled) = tx.db.one::<(i64, i64)>(sql, &[&new.executor])?.unwrap_or_default();
    let quota = quota(fleet, new.executor);
    // Pruning leaves at most twice the quota, so it runs only once in many cards.
    if settled >= 3 * quota {
        prune(tx, fleet, new.executor, &BTreeSet::new())?;
    }
    Ok(new.card.outcome.is_some() || open < quota)
}

/// Closes the copies that can no longer be answered, and deletes each machine's oldest settled
/// cards. The cards of `open_runs` stay, since a run reads its card to learn the answer.
pub fn sweep(tx: &Tx, fleet: &Fleet, open_runs: &BTreeSet<TaskId>) -> Result<()> {
    let mut lapsed = Vec::new();
    let sql = "SELECT record FROM cards WHERE open AND executor != ?";
    tx.db.each(sql, &[&fleet.me], |record: Record| {
        let has_lapsed = |held: &Held| held.shown.expires + CLOCK_TOLERANCE <= tx.now;
        lapsed.extend(Held::open(&record).filter(has_lapsed).map(|held| held.id));
        ControlFlow::Continue(())
    })?;
    for id in lapsed {
        tx.db.run("UPDATE cards SET open = 0 WHERE id = ?", &[&id])?;
    }
    let executors = tx.db.all("SELECT DISTINCT executor FROM cards", &[])?;
    executors.into_iter().try_for_each(|executor| prune(tx, fleet, executor, open_runs))
}

/// Deletes the settled cards of `executor` beyond its quota. Older cards that still allow repeats
/// stay, since a person needs the card to end the repeats. For another machine's cards, at most one
/// more quota of those is kept.
fn prune(tx: &Tx, fleet: &Fleet, executor: MachineId, open_runs: &BTreeSet<TaskId>) -> Result<()> {
    let quota = quota(fleet, executor);
    let sql = "SELECT record FROM cards WHERE executor = ? AND NOT open
        ORDER BY rowid DESC LIMIT -1 OFFSET ?";
    let (mut old, mut repeating) = (Vec::new(), 0);
    tx.db.each(sql, &[&executor, &quota], |record: Record| {
        if let Some(held) = Held::open(&record) {
            let is_own = executor == fleet.me;
            if held.card.repeat_until > Some(tx.now) && (is_own || repeating < quota) {
                repeating += 1;
            } else if !(is_own && open_runs.contains(&held.shown.task)) {
                old.push(held.id);
            }
        }
        ControlFlow::Continue(())
    })?;
    for id in old {
        tx.db.run("DELETE FROM cards WHERE id = ?", &[&id])?;
        events::forget_subject(tx.db, &id.0)?;
    }
    Ok(())
}

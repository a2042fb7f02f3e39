//! Cards. The executor raises one and settles it; every other machine holds a copy.

use std::{collections::BTreeSet, time::Duration};

use bedo_api::{Code, Error, Result, Stamp, listing, rights::CardState};
use bedo_proto::{
    CardId, Digest, MachineId, Record, TaskId, Time,
    card::{Answer, Card, Outcome, Shown},
    cbor::Nested,
    rights::Right,
    task::MAX_DESCRIPTION,
};

use super::holds;
use crate::{
    delivery,
    engine::{Topic, Tx, events},
    fleet::Fleet,
    store::{Db, id_range},
};

/// A card has changed. The key is its task.
pub const CARDS: Topic = Topic("cards");
/// The kind of event that announces a card.
pub const EVENT: &str = "card";

/// A person must be able to read all that they approve.
pub const MAX_SUMMARY: usize = MAX_DESCRIPTION;

pub struct Held {
    pub id: CardId,
    pub executor: MachineId,
    pub shown: Shown,
    pub card: Card,
}

impl Held {
    pub(super) fn open(record: &Record) -> Option<Self> {
        let (card, executor) = (record.open::<Card>().ok()?, record.author());
        Some(Self { id: card.id(executor), executor, shown: card.shown.read().ok()?, card })
    }

    pub fn view(&self, fleet: &Fleet, now: Time) -> bedo_api::rights::Card {
        let names = fleet.names();
        let (state, by) = match self.card.outcome {
            Some(Outcome::Approved { by }) => (CardState::Approved, Some(by)),
            Some(Outcome::Denied { by }) => (CardState::Denied, Some(by)),
            Some(Outcome::Withdrawn) => (CardState::Withdrawn, None),
            None if !fleet.is_active(self.executor, now) => (CardState::Withdrawn, None),
            None if now < self.shown.expires => (CardState::Waiting, None),
            None | Some(Outcome::Expired) => (CardState::Expired, None),
        };
        let mut approvers: Vec<String> =
            self.card.approvers.iter().map(|m| names.machine(*m)).collect();
        approvers.sort();
        bedo_api::rights::Card {
            id: self.id,
            machine: names.machine(self.executor),
            thread: self.shown.thread,
            task: self.shown.task,
            needs: self.shown.needs,
            summary: self.shown.summary.clone(),
            asker: names.machine(self.shown.asker),
            reason: self.shown.reason.clone(),
            approvers,
            expires: Stamp(self.shown.expires),
            state,
            answered_by: by.map(|machine| names.machine(machine)),
            repeat_until: self.card.repeat_until.filter(|until| *until > now).map(Stamp),
        }
    }
}

fn query(db: &Db, sql: &str, params: crate::store::Params) -> Result<Vec<Held>> {
    Ok(db.all::<Record>(sql, params)?.iter().filter_map(Held::open).collect())
}

pub fn get(db: &Db, id: CardId) -> Result<Option<Held>> {
    Ok(query(db, "SELECT record FROM cards WHERE id = ?", &[&id])?.pop())
}

/// Finds a card by a prefix of its own id or of its task's id.
pub fn find(db: &Db, id: &str) -> Result<Held> {
    let (low, high) = id_range(id).unwrap_or_default();
    // A task has one card at a time, and its latest is the one that is meant.
    let sql = "SELECT record FROM cards WHERE id BETWEEN ?1 AND ?2 OR rowid IN (
        SELECT (SELECT rowid FROM cards WHERE task = any.task ORDER BY open DESC, rowid DESC)
        FROM cards AS any WHERE task BETWEEN ?1 AND ?2)";
    bedo_api::only(
        id,
        query(db, sql, &[&low, &high])?,
        |held| held.id.to_string(),
        || {
            Error::new(
                Code::NotFound,
                format!("there is no card `{id}` here"),
                "`bedo approvals` lists those that wait",
            )
        },
    )
}

pub fn list(tx: &Tx, fleet: &Fleet, all: bool) -> Result<Vec<bedo_api::rights::Card>> {
    let sql = "SELECT record FROM cards \
               WHERE open OR (? AND rowid > (SELECT max(rowid) FROM cards) - 200) ORDER BY rowid";
    let cards = query(tx.db, sql, &[&all])?.into_iter().map(|held| held.view(fleet, tx.now));
    Ok(cards.filter(|card| all || card.state == CardState::Waiting).collect())
}

pub(super) fn store(tx: &mut Tx, fleet: &Fleet, held: &Held, record: &Record) -> Result<()> {
    let sql = "INSERT INTO cards VALUES (?1, ?2, ?3, ?4, ?5) \
               ON CONFLICT DO UPDATE SET open = ?4, record = ?5";
    tx.db.run(
        sql,
        &[&held.id, &held.shown.task, &held.executor, &held.card.outcome.is_none(), record],
    )?;
    tx.notify(CARDS, held.shown.task);
    events::announce(tx.db, EVENT, &held.id.0, held.shown.thread, &held.view(fleet, tx.now))
}

fn approvers(tx: &Tx, fleet: &Fleet, needs: Right) -> BTreeSet<MachineId> {
    fleet.active(tx.now).map(|member| member.id).filter(|id| holds(tx, fleet, *id, needs)).collect()
}

/// Signs this machine's card as it is now, and sends it to its asker, its approvers and `also`.
fn publish(tx: &mut Tx, fleet: &Fleet, held: &Held, also: &BTreeSet<MachineId>) -> Result<()> {
    let record = fleet.sign(&held.card)?;
    store(tx, fleet, held, &record)?;
    let mut recipients = &held.card.approvers | also;
    recipients.insert(held.shown.asker);
    recipients.remove(&fleet.me);
    // After its date a copy shows as expired by itself, so an absent machine need not be told.
    let expires = held.shown.expires.max(tx.now) + Duration::from_secs(3600);
    let slot = format!("card {}", held.id);
    recipients
        .into_iter()
        .try_for_each(|to| delivery::post(tx, fleet, to, &slot, &record, Some(expires)))
}

/// Creates a card and sends it to its approvers. `request` is the digest of the work, by which a
/// repeat is recognised if the approver allows repeats.
pub fn raise(tx: &mut Tx, fleet: &Fleet, shown: Shown, request: Digest) -> Result<CardId> {
    let card = Card {
        shown: Nested::new(&shown),
        approvers: approvers(tx, fleet, shown.needs),
        outcome: None,
        repeat_until: None,
    };
    let held = Held { id: card.id(fleet.me), executor: fleet.me, shown, card };
    tx.db.run("INSERT INTO repeats (card, request) VALUES (?, ?)", &[&held.id, &request])?;
    publish(tx, fleet, &held, &BTreeSet::new())?;
    Ok(held.id)
}

/// Settles a card that this machine raised. Does nothing if the card is already settled.
pub fn settle(tx: &mut Tx, fleet: &Fleet, id: CardId, outcome: Outcome) -> Result<()> {
    let Some(mut held) =
        get(tx.db, id)?.filter(|held| held.executor == fleet.me && held.card.outcome.is_none())
    else {
        return Ok(());
    };
    held.card.outcome = Some(outcome);
    held.card.repeat_until =
        tx.db.one("SELECT until FROM repeats WHERE card = ?", &[&id])?.flatten();
    tx.db.run(
        "DELETE FROM repeats WHERE (card = ? AND until IS NULL) OR until < ?",
        &[&id, &tx.now],
    )?;
    publish(tx, fleet, &held, &BTreeSet::new())
}

/// The tasks for which this machine has an open card.
pub fn open_tasks(db: &Db, fleet: &Fleet) -> Result<Vec<TaskId>> {
    db.all("SELECT DISTINCT task FROM cards WHERE open AND executor = ?", &[&fleet.me])
}

/// Expires this machine's overdue cards for `task`, and republishes those whose approvers changed.
pub fn review(tx: &mut Tx, fleet: &Fleet, task: TaskId) -> Result<()> {
    // The `+` keeps SQLite on the index by task.
    let sql = "SELECT record FROM cards WHERE task = ? AND open AND +executor = ?";
    for mut held in query(tx.db, sql, &[&task, &fleet.me])? {
        let present = approvers(tx, fleet, held.shown.needs);
        if tx.reached(held.shown.expires) && tx.trusts_date() {
            settle(tx, fleet, held.id, Outcome::Expired)?;
        } else if present != held.card.approvers {
            let former = std::mem::replace(&mut held.card.approvers, present);
            publish(tx, fleet, &held, &former)?;
        }
    }
    Ok(())
}

/// An approver who allowed repeats of `request` for a period that has not ended, and who still
/// holds `needs`.
pub fn repeat_approver(
    tx: &Tx,
    fleet: &Fleet,
    request: Digest,
    needs: Right,
) -> Result<Option<MachineId>> {
    let sql = "SELECT approver FROM repeats WHERE request = ? AND until > ?";
    let approvers = tx.db.all::<MachineId>(sql, &[&request, &tx.now])?;
    Ok(approvers.into_iter().find(|approver| holds(tx, fleet, *approver, needs)))
}

/// Signs a person's answer and sends it to the executor, which alone decides.
pub fn answer(
    tx: &mut Tx,
    fleet: &Fleet,
    held: &Held,
    allow: bool,
    repeat_ms: Option<u64>,
) -> Result<()> {
    fleet.own(tx.now)?;
    let view = held.view(fleet, tx.now);
    if !held.card.approvers.contains(&fleet.me) {
        let message = format!(
            "answering needs the right `{}` on {}, which this machine lacks",
            view.needs, view.machine
        );
        return Err(Error::new(
            Code::Forbidden,
            message,
            format!("answer it on one of: {}", listing(view.approvers)),
        ));
    }
    let (slot, same) = (
        format!("answer {}", held.id),
        if allow { CardState::Approved } else { CardState::Denied },
    );
    if view.state == same && (repeat_ms.is_none() || view.repeat_until.is_some()) {
        return Ok(());
    }
    if view.state != CardState::Waiting && view.repeat_until.is_none() {
        return Err(view.already_settled());
    }
    if delivery::holds(tx.db, held.executor, &slot)? {
        let message =
            format!("this machine's earlier answer is still on its way to {}", view.machine);
        return Err(Error::new(
            Code::WrongState,
            message,
            "the first answer to arrive counts; see `bedo approvals`",
        ));
    }
    let record = fleet.sign(&Answer { card: held.id, allow, repeat_ms })?;
    delivery::post(
        tx,
        fleet,
        held.executor,
        &slot,
        &record,
        Some(held.shown.expires).max(held.card.repeat_until),
    )
}

pub fn receive_answer(tx: &mut Tx, fleet: &Fleet, by: MachineId, answer: &Answer) -> Result<()> {
    let may_answer =
        |held: &Held| held.executor == fleet.me && holds(tx, fleet, by, held.shown.needs);
    let Some(mut held) = get(tx.db, answer.card)?.filter(may_answer) else { return Ok(()) };
    if !answer.allow && held.card.repeat_until.take().is_some() {
        tx.db.run("DELETE FROM repeats WHERE card = ?", &[&held.id])?;
        return publish(tx, fleet, &held, &BTreeSet::new());
    }
    if held.card.outcome.is_some() || held.shown.expires <= tx.now {
        return Ok(());
    }
    if let Some(millis) = answer.repeat_ms.filter(|_| answer.allow) {
        let until = tx.now + Duration::from_millis(millis);
        tx.db.run(
            "UPDATE repeats SET approver = ?, until = ? WHERE card = ?",
            &[&by, &until, &held.id],
        )?;
    }
    settle(
        tx,
        fleet,
        held.id,
        if answer.allow { Outcome::Approved { by } } else { Outcome::Denied { by } },
    )
}

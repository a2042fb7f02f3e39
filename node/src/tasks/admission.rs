//! Deciding whether a run may start: by role, by grant, or by a person's answer to a card.

use std::{collections::BTreeSet, time::Duration};

use bedo_crdt::{Content, Origin, Party};
use bedo_proto::{
    BedoRef, CLOCK_TOLERANCE, Digest, MachineId, MessageId,
    card::{Outcome, Shown},
    cbor, mask,
    rights::{Right, Role},
    task::{State, Turn, Work},
};

use super::{Run, executor, fault, load_work, run::Basis, summary};
use crate::{
    api::{Period, Result},
    engine::Tx,
    fleet::Fleet,
    rights::{self, cards},
    threads::{self, Draft, Thread, Threads, messages, view::chief},
};

/// Cards that one machine may have waiting here.
const MAX_CARDS: usize = 32;

/// Moves every open run as far as it can go, and gives those that only lack a free place.
pub fn ready(tx: &mut Tx, fleet: &Fleet, threads: &mut Threads) -> Result<Vec<Run>> {
    let mut ready = Vec::new();
    for mut run in Run::open(tx.db)? {
        if let Some(gone) =
            [fleet.me, run.asker].into_iter().find(|machine| !fleet.is_active(*machine, tx.now))
        {
            let why = format!("{} is no longer in the fleet", fleet.names().machine(gone));
            executor::stop(tx, fleet, &mut run, State::Cancelled, fault(fault::REMOVED, why))?;
            continue;
        }
        match run.state() {
            State::Running => enforce_runtime(tx, fleet, &mut run)?,
            State::Waiting => follow_card(tx, fleet, &mut run)?,
            // A person who approves hours later means it to run, so a card lifts the deadline.
            _ if run.progress.card.is_none() && tx.reached(run.deadline) => {
                let why = format!(
                    "it could not start on {} before its deadline",
                    fleet.names().machine(fleet.me)
                );
                run.end(tx, fleet, State::Expired, Some(fault(fault::DEADLINE, why)))?;
            }
            _ if run.basis.is_none() => admit(tx, fleet, threads, &mut run)?,
            _ => {}
        }
        if run.state() == State::Delivered && run.basis.is_some() {
            ready.push(run);
        }
    }
    Ok(ready)
}

/// Checks the right once more, and marks the run as running. `prepare` says how it will run, or
/// what this machine lacks for it.
pub fn begin<T>(
    tx: &mut Tx,
    fleet: &Fleet,
    run: &mut Run,
    prepare: impl FnOnce(&mut Tx, &mut Run, Work) -> Result<Result<T, String>>,
) -> Result<Option<T>> {
    let work = load_work(tx.db, run.id)?;
    match run.basis.take() {
        Some(Basis::Approval(by)) if rights::holds(tx, fleet, by, work.needs()) => {
            run.basis = Some(Basis::Approval(by))
        }
        earlier => {
            if let Some(Basis::Grants(grants)) = earlier {
                rights::debit(tx.db, &grants, -1)?;
            }
            if let Err(reason) = allow(tx, fleet, run, &work)? {
                return deny(tx, fleet, run, reason).map(|()| None);
            }
        }
    }
    match prepare(tx, run, work)? {
        Ok(prepared) => run.enter(tx, fleet, State::Running).map(|()| Some(prepared)),
        Err(lack) => executor::decline(tx, fleet, run, &lack).map(|()| None),
    }
}

fn enforce_runtime(tx: &mut Tx, fleet: &Fleet, run: &mut Run) -> Result<()> {
    let limit = Duration::from_millis(run.max_runtime_ms);
    let started = run.progress.steps().last().map_or(run.received, |(_, at)| *at);
    if !tx.reached(started + limit) {
        return Ok(());
    }
    let why = format!("it was ended after {}, its --max-runtime", Period(limit));
    executor::stop(tx, fleet, run, State::Failed, fault(fault::MAX_RUNTIME, why))
}

fn follow_card(tx: &mut Tx, fleet: &Fleet, run: &mut Run) -> Result<()> {
    let card = run.progress.card.map(|card| cards::get(tx.db, card)).transpose()?.flatten();
    match card.and_then(|held| held.card.outcome) {
        None => Ok(()),
        Some(Outcome::Approved { by }) => {
            run.basis = Some(Basis::Approval(by));
            run.enter(tx, fleet, State::Delivered)
        }
        Some(Outcome::Denied { by }) => {
            deny(tx, fleet, run, format!("its card was denied from {}", fleet.names().machine(by)))
        }
        Some(Outcome::Expired | Outcome::Withdrawn) => run.end(
            tx,
            fleet,
            State::Expired,
            Some(fault(fault::CARD_EXPIRED, "nobody answered its card in time")),
        ),
    }
}

fn admit(tx: &mut Tx, fleet: &Fleet, threads: &mut Threads, run: &mut Run) -> Result<()> {
    let work = load_work(tx.db, run.id)?;
    if let Work::Turn(turn) = &work {
        // The message and the Bedo's invitation travel in the thread, and may still be on their way.
        let Some(message) = messages::get(tx.db, turn.message)? else { return Ok(()) };
        if (message.machine, message.thread) != (run.asker, turn.thread) || message.text().is_none()
        {
            return deny(
                tx,
                fleet,
                run,
                "a machine can ask a Bedo to answer only its own messages".to_owned(),
            );
        }
        if !Thread::load(tx.db, turn.thread)?
            .is_some_and(|thread| thread.has(&own_bedo(fleet, turn)))
        {
            return Ok(());
        }
    }
    let Err(reason) = allow(tx, fleet, run, &work)? else { return run.save(tx) };

    let is_guest = |machine: MachineId| {
        fleet.members().active(machine, tx.now).is_none_or(|m| m.role == Role::Guest)
    };
    let waiting = Run::open(tx.db)?
        .iter()
        .filter(|open| open.asker == run.asker && open.state() == State::Waiting)
        .count();
    let shown = work.describe();
    if run.askers().into_iter().any(|machine| machine != fleet.me && is_guest(machine)) {
        deny(tx, fleet, run, reason)
    } else if shown.len() > cards::MAX_SUMMARY {
        deny(tx, fleet, run, format!("{reason}, and the request is too long for a card"))
    } else if waiting >= MAX_CARDS {
        deny(tx, fleet, run, format!("{reason}, and {MAX_CARDS} of its cards wait already"))
    } else {
        raise_card(tx, fleet, threads, run, &work, reason)
    }
}

/// Sets the run's basis and debits its grants, or says why nothing allows it.
fn allow(tx: &Tx, fleet: &Fleet, run: &mut Run, work: &Work) -> Result<Result<(), String>> {
    let mut askers = run.askers();
    let is_own = askers.iter().all(|asker| *asker == fleet.me);
    let mut basis = if is_own { Basis::Operator } else { Basis::Role };
    if let Work::Turn(turn) = work {
        let thread = Thread::load(tx.db, turn.thread)?;
        let present = |thread: &Thread| {
            thread.has(&own_bedo(fleet, turn)) && threads::goes_to(fleet, thread, run.asker, tx.now)
        };
        let Some(thread) = thread.filter(present) else {
            return Ok(Err(format!("the asker or @{} is no longer in the thread", turn.bedo)));
        };
        if !rights::holds(tx, fleet, run.asker, Right::Talk)
            && seated_by_admin(tx, fleet, &thread, run.asker, turn)
        {
            askers.remove(&run.asker);
            basis = Basis::Thread;
        }
    }
    run.basis = Some(match rights::check(tx, fleet, askers, work)? {
        Ok(grants) if grants.is_empty() => basis,
        Ok(grants) => {
            rights::debit(tx.db, &grants, 1)?;
            Basis::Grants(grants)
        }
        Err(reason) => {
            match cards::repeat_approver(tx, fleet, identity(run, work), work.needs())? {
                Some(approver) => Basis::Approval(approver),
                None => return Ok(Err(reason + &clock_remark(run))),
            }
        }
    });
    Ok(Ok(()))
}

/// An admin who adds a person to a thread lets them talk there, to the Bedos that somebody with
/// that right brought in.
fn seated_by_admin(tx: &Tx, fleet: &Fleet, thread: &Thread, asker: MachineId, turn: &Turn) -> bool {
    let inviters = |party: Party| {
        thread
            .roster
            .seats()
            .filter(move |(_, seat)| seat.party == party)
            .filter_map(|(_, seat)| seat.by)
    };
    let may_talk = |machine: MachineId| rights::holds(tx, fleet, machine, Right::Talk);
    let is_admin = |machine: MachineId| {
        fleet.members().get(machine).is_some_and(|member| member.role >= Role::Admin)
    };
    inviters(Party::Person(fleet.person_of(asker))).any(|by| is_admin(by) && may_talk(by))
        && inviters(Party::Bedo(own_bedo(fleet, turn))).any(may_talk)
}

fn own_bedo(fleet: &Fleet, turn: &Turn) -> BedoRef {
    BedoRef { machine: fleet.me, id: turn.bedo.clone() }
}

fn clock_remark(run: &Run) -> String {
    let apart = Duration::from_millis(run.clock_offset.unsigned_abs());
    if apart <= CLOCK_TOLERANCE {
        return String::new();
    }
    format!(" (the two machines' clocks differ by {} s)", apart.as_secs())
}

/// What makes two requests the same one, for `approve ID DURATION`.
fn identity(run: &Run, work: &Work) -> Digest {
    let work = match work.clone() {
        Work::Turn(turn) => Work::Turn(Turn { message: MessageId::default(), ..turn }),
        other => other,
    };
    let askers: (MachineId, &BTreeSet<MachineId>) = (run.asker, &run.cause.behalf);
    Digest::derive("repeat", &[&cbor::encode(&askers), &cbor::encode(&work)])
}

fn deny(tx: &mut Tx, fleet: &Fleet, run: &mut Run, reason: String) -> Result<()> {
    run.end(tx, fleet, State::Denied, Some(fault(fault::DENIED, reason)))
}

fn raise_card(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &mut Run,
    work: &Work,
    reason: String,
) -> Result<()> {
    let shown = Shown {
        task: run.id,
        thread: run.thread,
        asker: run.asker,
        needs: work.needs(),
        summary: work.describe(),
        reason,
        raised: tx.now,
        expires: tx.now + tx.config.cards.expire.0,
    };
    let names = fleet.names();
    let text = format!(
        "{} asks for `{}` on {}: {}",
        names.machine(run.asker),
        shown.needs,
        names.machine(fleet.me),
        shown.summary
    );
    let (text, secrets) = mask::text(&text);
    let mut text = summary(&text);
    if secrets > 0 {
        text += &format!(
            "\nThe request holds a secret. Never type one into a thread: enter it on {} itself.",
            names.machine(fleet.me)
        );
    }
    let card = cards::raise(tx, fleet, shown, identity(run, work))?;

    let desk = Thread::of(
        tx.db,
        fleet,
        Origin::Desk { bedo: BedoRef { machine: fleet.me, id: chief() } },
    )?;
    let thread = run
        .thread
        .filter(|id| *id != desk.id)
        .map(|id| Thread::load(tx.db, id))
        .transpose()?
        .flatten();
    for thread in [Some(desk), thread] {
        threads.try_post(
            tx,
            fleet,
            thread,
            Draft::of(None, vec![Content::Card { card, text: text.clone() }]),
        )?;
    }
    run.progress.card = Some(card);
    run.enter(tx, fleet, State::Waiting)
}

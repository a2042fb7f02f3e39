//! The asker's own card, for what a model asks of a node that is too old to raise one.

use bedo_api::Result;
use bedo_proto::{
    BedoRef, Digest, MachineId,
    card::Outcome,
    cbor,
    presence::Feature,
    task::{ModelTurn, State, Work},
};

use super::{origin, task::Task};
use crate::{
    access::{allowances, cards},
    engine::Tx,
    fleet::Fleet,
    tasks::{
        fault::{self, fault},
        request::{self, CardRequest, Parties},
        work::stored::load_work,
    },
    threads::Threads,
};

/// Raises a card if `task` needs one here before it goes to `executor`. Returns whether it did.
pub fn hold(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &mut Task,
    executor: MachineId,
) -> Result<bool> {
    let Some(turn) = task.cause.model else { return Ok(false) };
    if task.is_vetted
        || tx.config.callers.trust_models
        || fleet.has_feature(executor, Feature::ModelCards)
    {
        return Ok(false);
    }
    let work = load_work(tx.db, task.id)?;
    let identity = Digest::derive(
        "repeat elsewhere",
        &[&cbor::encode(&(executor, &task.cause.behalf, &work))],
    );
    if !request::is_beyond_a_model(&work)
        || allowances::approver(tx, fleet, identity, work.needs())?.is_some()
    {
        return Ok(false);
    }
    // A pattern is given for one machine, so the scope names the executor.
    let turn = ModelTurn { machine: executor, ..turn };
    if let Work::Command(command) = &work
        && let Some(command) = request::simple(command)
        && allowances::pattern_approver(tx, fleet, turn, &command)?.is_some()
    {
        return Ok(false);
    }
    let bedo = task.cause.bedo.clone().map(|id| BedoRef { machine: fleet.me, id });
    let parties = Parties { asker: fleet.me, bedo, model: Some(turn), executor };
    let (summary, about) = parties.describe_work(fleet, &work);
    let reason = format!(
        "a model asks for it, and the bedo on {} is too old to ask",
        fleet.names().machine(executor)
    );
    if summary.len() > cards::MAX_SUMMARY {
        let why = fault(fault::DENIED, format!("{reason}, and the request is too long for a card"));
        return origin::end(tx, fleet, threads, task, State::Denied, why).map(|()| true);
    }
    let request = CardRequest { needs: work.needs(), summary, reason, identity, about };
    let shown = request.shown(tx, task.id, Some(turn.thread), fleet.me);
    task.progress.card = Some(cards::raise(tx, fleet, shown, identity)?);
    task.selector.machine = Some(executor);
    task.waiting_since = Some(tx.now);
    task.history.push((State::Waiting, tx.now, fleet.me));
    origin::record(tx, fleet, threads, task).map(|()| true)
}

/// Queues or ends a task that [`hold`] has held, once its card is settled.
pub fn follow_card(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &mut Task,
) -> Result<()> {
    let Some(held) = task.progress.card.map_or(Ok(None), |card| cards::get(tx.db, card))? else {
        return Ok(());
    };
    let (state, why) = match held.card.outcome {
        None => return Ok(()),
        Some(Outcome::Approved { .. }) => {
            task.is_vetted = true;
            task.progress.card = None;
            task.waiting_since = None;
            // A person who approves hours later means it to run.
            task.start_within.0 += tx.now.since(task.asked(tx));
            task.history.push((State::Queued, tx.now, fleet.me));
            return task.save(tx, fleet);
        }
        Some(Outcome::Denied { .. }) => (
            State::Denied,
            fault(
                fault::DENIED,
                format!("its card was {}", held.denial(fleet).unwrap_or_default()),
            ),
        ),
        Some(Outcome::Expired | Outcome::Withdrawn) => {
            (State::Expired, fault(fault::CARD_EXPIRED, "nobody answered its card in time"))
        }
    };
    origin::end(tx, fleet, threads, task, state, why)
}

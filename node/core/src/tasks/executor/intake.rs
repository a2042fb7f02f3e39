//! Taking in what askers send: probes, requests, cancels and inquiries.

use bedo_api::{Result, tasks::TaskKind};
use bedo_proto::{
    MachineId, Nonce,
    code::Inputs,
    grant::MAX_CHAIN,
    task::{Cancel, Fault, Inquiry, Request, State},
    wire::{Frame, Offer},
};

use super::{ending, run::Run, runs};
use crate::{
    agents::worker_sandbox,
    engine::Tx,
    fleet::Fleet,
    tasks::{
        asker::dispatch::MAX_SENT,
        fault::{self, fault, summary},
        work::stored::{kind_of, store_work},
    },
};

/// The most machines that a request's `cause.behalf` may name. A real request has far fewer.
const MAX_BEHALF: usize = 256;
/// The most bytes that may describe the inputs of one asker's open runs. A task with code needs a
/// few hundred, plus the asker's ignore rules.
const MAX_INPUTS: i64 = 32 << 20;
const MAX_GUESTS_INPUTS: i64 = 2 << 20;

pub fn receive_probe(tx: &mut Tx, fleet: &Fleet, from: MachineId, probe: Nonce) {
    if !fleet.is_twinned(fleet.me, tx.now) {
        fleet.send(tx, from, Frame::Offer(Offer { probe, start: fleet.start, now: tx.now }));
    }
}

/// The fault for a task that was sent before this node restarted. The store may have been restored
/// from a backup meanwhile, and so have forgotten the run.
fn from_before_restart() -> Fault {
    fault(
        fault::INTERRUPTED,
        "the machine restarted after the task was sent, so it cannot say that it never ran it",
    )
}

/// Takes in a request. Its id is stored before anything is started or refused, so a repeated
/// request only gets a receipt for the stored state.
pub fn receive_request(
    tx: &mut Tx,
    fleet: &mut Fleet,
    asker: MachineId,
    request: Request,
) -> Result<()> {
    if request.executor != fleet.me || !request.task.belongs_to(asker) {
        return Ok(());
    }
    if let Some(run) = Run::load(tx.db, request.task)? {
        return if run.asker == asker { run.send_receipt(tx, fleet) } else { Ok(()) };
    }
    let mut run = Run {
        cause: request.cause,
        deadline: request.deadline,
        clock_offset: request.clock_offset,
        max_runtime_ms: request.max_runtime_ms,
        live: request.live,
        arrived: Some(tx.clock.moment()),
        asked: request.asked.map(|asked| asked.min(tx.now)),
        ..Run::unknown(request.task, asker, tx.now)
    };
    run.cause.behalf.retain(|machine| *machine != asker);
    let work = request.work.read().ok().filter(|_| run.cause.behalf.len() <= MAX_BEHALF);
    if let Some(work) = &work {
        run.kind = kind_of(work, request.handoff);
        run.needs = Some(work.needs());
        run.summary = summary(&work.describe());
        run.inputs = work.inputs().cloned().unwrap_or_default();
        (run.bedo, run.thread) = work.place();
        run.worker = worker_sandbox::if_guarded(tx.db, run.bedo.as_ref())?;
    }
    if !fleet.vouches_for(request.start) {
        return run.end(tx, fleet, State::Lost, Some(from_before_restart()));
    }
    if work.is_none() {
        return ending::decline(
            tx,
            fleet,
            &mut run,
            "cannot read this kind of work; upgrade bedo there",
        );
    }
    if !has_room(tx, fleet, &run)? {
        run.inputs = Inputs::default();
        return ending::decline(tx, fleet, &mut run, "holds too many tasks of the asking machine");
    }
    fleet.add_records(tx, &request.grants[..request.grants.len().min(MAX_CHAIN)], asker)?;
    store_work(tx.db, run.id, &request.work)?;
    run.enter(tx, fleet, State::Delivered)
}

/// Both the number and the size of one asker's open runs are bounded.
fn has_room(tx: &Tx, fleet: &Fleet, new: &Run) -> Result<bool> {
    let (count, bytes) = runs::totals(tx.db, new.asker)?;
    let is_guest = new.asker != fleet.me && fleet.is_guest(new.asker);
    let max_bytes = if is_guest { MAX_GUESTS_INPUTS } else { MAX_INPUTS };
    Ok(count < 2 * MAX_SENT
        && (new.inputs.is_empty() || bytes + runs::input_bytes(new) <= max_bytes))
}

pub fn receive_cancel(tx: &mut Tx, fleet: &Fleet, asker: MachineId, cancel: &Cancel) -> Result<()> {
    if cancel.executor != fleet.me || !cancel.task.belongs_to(asker) {
        return Ok(());
    }
    let cancelled =
        fault(fault::CANCELLED, format!("{} cancelled it", fleet.names().machine(asker)));
    match Run::load(tx.db, cancel.task)? {
        Some(run) if run.asker != asker => Ok(()),
        Some(run) if run.state().has_ended() => run.send_receipt(tx, fleet),
        // This is how a forward normally ends.
        Some(mut run) if run.kind == TaskKind::Forward && run.is_live() => {
            run.end(tx, fleet, State::Completed, None)
        }
        Some(mut run) => ending::stop(tx, fleet, &mut run, State::Cancelled, cancelled),
        // The cancel overtook its request. Storing an ended run keeps that request from running.
        None => {
            let (state, why) = if fleet.vouches_for(cancel.start) {
                (State::Cancelled, cancelled)
            } else {
                (State::Lost, from_before_restart())
            };
            Run::unknown(cancel.task, asker, tx.now).end(tx, fleet, state, Some(why))
        }
    }
}

pub fn receive_inquiry(
    tx: &mut Tx,
    fleet: &Fleet,
    asker: MachineId,
    inquiry: &Inquiry,
) -> Result<()> {
    if inquiry.executor != fleet.me || !inquiry.task.belongs_to(asker) {
        return Ok(());
    }
    match Run::load(tx.db, inquiry.task)? {
        Some(run) if run.asker != asker => Ok(()),
        Some(mut run)
            if !run.state().has_ended()
                && inquiry.heard.is_some_and(|step| !run.progress.steps().contains(&step)) =>
        {
            ending::stop(tx, fleet, &mut run, State::Lost, fault::forgotten(fleet))
        }
        Some(run) => run.send_receipt(tx, fleet),
        None => Run::unknown(inquiry.task, asker, tx.now).end(
            tx,
            fleet,
            State::Lost,
            Some(fault::forgotten(fleet)),
        ),
    }
}

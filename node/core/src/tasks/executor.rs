//! The executing side: taking requests in, stopping runs, and recording how they end.

use std::sync::Arc;

use bedo_api::{Error, Result, tasks::TaskKind, threads::MAX_TEXT};
use bedo_proto::{
    MachineId, Nonce, TaskId, cbor,
    code::Luggage,
    grant::MAX_CHAIN,
    mask,
    task::{Cancel, Fault, Inquiry, Request, State},
    wire::{Frame, Offer},
};

use super::{RUNS, Run, dispatch::MAX_SENT, fault, kind_of, shorten, store_work, summary};
use crate::{
    engine::{Effect, Tx},
    fleet::Fleet,
    node::Runtime,
    runner::{Exit, Failure},
    threads::{self, Thread},
};

/// More machines than can have had a part in one request.
const MAX_BEHALF: usize = 256;
/// Bytes of luggage in one asker's open runs. That of a task with code is a few hundred, and the
/// asker's rules for what git ignores.
const MAX_LUGGAGE: usize = 32 << 20;
const MAX_GUESTS_LUGGAGE: usize = 2 << 20;
/// A receipt must fit one record, and each message of a long batch gets one.
const MAX_RIDERS_ANSWER: usize = 16 << 10;

pub fn receive_probe(tx: &mut Tx, fleet: &Fleet, from: MachineId, probe: Nonce) {
    if !fleet.is_twinned(fleet.me, tx.now) {
        fleet.send(tx, from, Frame::Offer(Offer { probe, start: fleet.start, now: tx.now }));
    }
}

/// A store that was restored from a backup has forgotten runs, and cannot know that it was.
fn from_before_restart() -> Fault {
    fault(
        fault::INTERRUPTED,
        "the machine restarted after the task was sent, so it cannot say that it never ran it",
    )
}

/// The id is stored before anything is started or refused, and a repeat gets the stored state.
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
        (run.kind, run.needs, run.summary) =
            (kind_of(work, request.handoff), Some(work.needs()), summary(&work.describe()));
        run.luggage = work.luggage().cloned().unwrap_or_default();
        (run.bedo, run.thread) = work.place();
    }
    if !fleet.vouches_for(request.start) {
        return run.end(tx, fleet, State::Lost, Some(from_before_restart()));
    }
    if work.is_none() {
        return decline(tx, fleet, &mut run, "cannot read this kind of work; upgrade bedo there");
    }
    if !has_room(tx, fleet, &run)? {
        run.luggage = Luggage::default();
        return decline(tx, fleet, &mut run, "holds too many tasks of the asking machine");
    }
    fleet.add_records(tx, &request.grants[..request.grants.len().min(MAX_CHAIN)], asker)?;
    store_work(tx.db, run.id, &request.work)?;
    run.enter(tx, fleet, State::Delivered)
}

/// Open runs are read again and again, so both their number and their size are bounded. Only the
/// description of a run's code and artifacts can be large.
fn has_room(tx: &Tx, fleet: &Fleet, new: &Run) -> Result<bool> {
    let mut open = Run::open(tx.db)?;
    open.retain(|run| run.asker == new.asker);
    let size = |run: &Run| cbor::encode(&run.luggage).len();
    let is_guest = new.asker != fleet.me && fleet.is_guest(new.asker);
    let max_bytes = if is_guest { MAX_GUESTS_LUGGAGE } else { MAX_LUGGAGE };
    Ok(open.len() < 2 * MAX_SENT as usize
        && (new.luggage.is_empty()
            || open.iter().chain([new]).map(size).sum::<usize>() <= max_bytes))
}

/// Refuses a run that has not started, which frees the asker to send it elsewhere. `why`
/// follows this machine's name.
pub fn decline(tx: &mut Tx, fleet: &Fleet, run: &mut Run, why: &str) -> Result<()> {
    run.progress.declined = true;
    let why = fault(fault::DECLINED, format!("{} {why}", fleet.names().machine(fleet.me)));
    run.end(tx, fleet, State::Failed, Some(why))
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
        Some(mut run) => stop(tx, fleet, &mut run, State::Cancelled, cancelled),
        // It overtook its request, which will now find this row.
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
            stop(tx, fleet, &mut run, State::Lost, forgotten(fleet))
        }
        Some(run) => run.send_receipt(tx, fleet),
        None => Run::unknown(inquiry.task, asker, tx.now).end(
            tx,
            fleet,
            State::Lost,
            Some(forgotten(fleet)),
        ),
    }
}

pub(super) fn forgotten(fleet: &Fleet) -> Fault {
    fault(
        fault::RESTORED,
        format!(
            "{} went back to an earlier copy of its store, and cannot say whether this ran since",
            fleet.names().machine(fleet.me)
        ),
    )
}

/// Ends all that was open in a store which is an earlier copy. It may have run since.
pub fn distrust(tx: &mut Tx, fleet: &Fleet) -> Result<()> {
    Run::open(tx.db)?
        .iter_mut()
        .try_for_each(|run| run.end(tx, fleet, State::Lost, Some(forgotten(fleet))))
}

/// Ends a run as `state`: at once if it has not started, else when its processes have gone and
/// its changes are packed. One that rides with another ends that turn.
pub fn stop(tx: &mut Tx, fleet: &Fleet, run: &mut Run, state: State, why: Fault) -> Result<()> {
    if run.state().has_ended() || run.stopping.is_some() {
        return Ok(());
    }
    if let Some(mut lead) =
        run.progress.joined.map(|id| Run::load(tx.db, id)).transpose()?.flatten()
    {
        return stop(tx, fleet, &mut lead, state, why);
    }
    if run.is_live() {
        tx.effect(Stop(run.id));
    } else if run.is_by_hand {
        tx.notify(RUNS, run.id);
    } else {
        return run.end(tx, fleet, state, Some(why));
    }
    run.stopping = Some((state, why));
    run.save(tx)
}

/// Notes what a run's processes left behind, and says how the run therefore ends.
pub fn judge_exit(run: &mut Run, exit: &Exit) -> (State, Option<Fault>) {
    run.progress.output = Some(exit.output.clone());
    let (state, why) = match (run.stopping.take(), &exit.failure, &exit.status) {
        (Some(stopped), ..) => stopped,
        (None, Some(failure), _) => (State::Failed, explain(failure)),
        (None, None, Some(Ok(code))) => {
            run.progress.exit_code = Some(*code);
            if *code == 0 {
                run.progress.answer = Some(exit.answer.as_str())
                    .filter(|answer| run.bedo.is_none() && !answer.is_empty())
                    .map(|answer| shorten(&mask::text(answer).0, MAX_TEXT));
                return (State::Completed, None);
            }
            match run.kind {
                TaskKind::Commit => (State::Failed, fault(fault::GIT_FAILED, exit.output.trim())),
                _ => (
                    State::Failed,
                    fault(fault::EXIT_STATUS, format!("it exited with status {code}")),
                ),
            }
        }
        (None, None, Some(Err(cause))) => (State::Failed, fault(fault::CANNOT_START, cause)),
        (None, None, None) => {
            (State::Lost, fault(fault::INTERRUPTED, "the process that watched it was killed"))
        }
    };
    (state, Some(why))
}

fn explain(failure: &Failure) -> Fault {
    match failure {
        Failure::CannotStart(cause) => fault(fault::CANNOT_START, cause),
        Failure::NotLoggedIn(cause) => fault(
            fault::NOT_LOGGED_IN,
            format!("{cause}; log in to it on its machine, as the user that runs the node"),
        ),
        Failure::Model(cause) => fault(fault::MODEL_ERROR, format!("model error: {cause}")),
        Failure::Hung(cause) => fault(fault::HUNG, format!("the agent hung: {cause}")),
        Failure::Crashed(cause) => fault(fault::AGENT_CRASHED, cause),
        Failure::Refused(cause) => fault(fault::PERMISSION_REFUSED, cause),
    }
}

/// Ends a run whose processes have gone, and those that ride with it.
pub fn finish(
    tx: &mut Tx,
    fleet: &Fleet,
    run: Run,
    state: State,
    why: Option<Fault>,
) -> Result<()> {
    let thread = run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
    let (mut runs, short) = (
        run.riders(tx.db)?,
        run.progress.answer.as_deref().map(|answer| shorten(answer, MAX_RIDERS_ANSWER)),
    );
    runs.iter_mut().for_each(|rider| {
        (rider.progress.answer, rider.progress.exit_code) = (short.clone(), run.progress.exit_code)
    });
    runs.insert(0, run);
    for mut run in runs {
        // What a Bedo says belongs to its thread, which the asker may have left since.
        if thread.as_ref().is_some_and(|thread| !threads::goes_to(fleet, thread, run.asker, tx.now))
        {
            (run.progress.answer, run.progress.output, run.progress.returns) = (None, None, None);
        }
        if (run.state(), state) == (State::Waiting, State::Completed) {
            run.progress.step(State::Running, tx.now).map_err(Error::internal)?;
        }
        run.end(tx, fleet, state, why.clone())?;
    }
    Ok(())
}

/// Ends what was running when the node last stopped without warning. It is never run again.
pub fn recover(tx: &mut Tx, fleet: &Fleet) -> Result<()> {
    let why = format!(
        "the node on {} stopped while it ran; it may have done part of its work",
        fleet.names().machine(fleet.me)
    );
    Run::running(tx.db)?.into_iter().try_for_each(|run| {
        finish(tx, fleet, run, State::Lost, Some(fault(fault::INTERRUPTED, &why)))
    })
}

/// Drops what was asked of an earlier key of this home, which may still be run under that key.
pub fn disown(tx: &Tx) -> Result<()> {
    tx.db.run("DELETE FROM runs WHERE open", &[]).map(drop)
}

/// Ends a run's processes.
pub struct Stop(pub TaskId);

impl Effect for Stop {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.runner.stop(self.0);
    }
}

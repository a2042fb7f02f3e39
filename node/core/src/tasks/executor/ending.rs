//! Stopping runs, and recording how they end.

use std::sync::Arc;

use bedo_api::{Error, Result, tasks::TaskKind, threads::MAX_TEXT};
use bedo_proto::{
    TaskId, mask, shorten,
    task::{Fault, State},
};

use super::{
    phase::{End, Phase},
    run::Run,
};
use crate::{
    engine::{Effect, Tx},
    fleet::Fleet,
    node::Runtime,
    runner::{Exit, Failure},
    tasks::fault::{self, fault},
    threads::{self, Thread},
};

/// The most of a turn's answer that is copied to each merged run. Each of them gets a receipt, and
/// a receipt must fit one record.
const MAX_RIDERS_ANSWER: usize = 16 << 10;

/// Refuses a run that has not started, which frees the asker to send it elsewhere. `why`
/// follows this machine's name.
pub fn decline(tx: &mut Tx, fleet: &Fleet, run: &mut Run, why: &str) -> Result<()> {
    run.progress.declined = true;
    run.progress.sandbox = None;
    let why = fault(fault::DECLINED, format!("{} {why}", fleet.names().machine(fleet.me)));
    run.end(tx, fleet, State::Failed, Some(why))
}

/// Ends every open run as lost after the store was restored, since any of them may have run since.
pub fn distrust(tx: &mut Tx, fleet: &Fleet) -> Result<()> {
    Run::open(tx.db)?
        .iter_mut()
        .try_for_each(|run| run.end(tx, fleet, State::Lost, Some(fault::forgotten(fleet))))
}

/// Ends a run as `state`: at once if it has not started, else when its processes have gone and its
/// changes are packed. Stopping a run that was merged into a turn stops that whole turn.
pub fn stop(tx: &mut Tx, fleet: &Fleet, run: &mut Run, state: State, why: Fault) -> Result<()> {
    if run.phase == Phase::Ended || run.phase.stopping().is_some() {
        return Ok(());
    }
    if let Some(mut lead) =
        run.progress.joined.map(|id| Run::load(tx.db, id)).transpose()?.flatten()
    {
        return stop(tx, fleet, &mut lead, state, why);
    }
    match &mut run.phase {
        // Its channels close when they see that it has ended.
        Phase::Live { .. } if run.kind.is_tunnel() => return run.end(tx, fleet, state, Some(why)),
        Phase::Live { stopping, .. } => {
            *stopping = Some((state, why));
            tx.effect(Stop(run.id));
        }
        Phase::ByHand { stopping } => *stopping = Some((state, why)),
        _ => return run.end(tx, fleet, state, Some(why)),
    }
    run.save(tx)
}

/// Notes what a run's processes left behind, and says how the run therefore ends.
pub fn judge_exit(run: &mut Run, exit: &Exit) -> End {
    run.progress.output = Some(exit.output.clone());
    run.progress.orphans = Some(exit.orphans)
        .filter(|count| *count > 0 && matches!(run.kind, TaskKind::Exec | TaskKind::Shell));
    let (state, why) = match (run.phase.stopping().cloned(), &exit.failure, &exit.status) {
        (Some(stopped), ..) => stopped,
        (None, ..) if exit.is_overdue => (State::Failed, fault::overdue(run.max_runtime_ms)),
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
        (None, None, None) if run.supervisor.is_some() => (
            State::Lost,
            fault(
                fault::INTERRUPTED,
                "its supervisor was killed, or the machine was restarted; it was not started again",
            ),
        ),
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
        Failure::UsageLimit { cause, .. } => {
            fault(fault::USAGE_LIMIT, format!("it reached a usage limit: {cause}"))
        }
        Failure::Hung(cause) => fault(fault::HUNG, format!("the agent hung: {cause}")),
        Failure::Crashed(cause) => fault(fault::AGENT_CRASHED, cause),
        Failure::Refused(cause) => fault(fault::PERMISSION_REFUSED, cause),
    }
}

/// Ends a run whose processes have gone, and the runs that were merged into its turn.
pub fn finish(
    tx: &mut Tx,
    fleet: &Fleet,
    run: Run,
    state: State,
    why: Option<Fault>,
) -> Result<()> {
    let thread = run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
    let answer = run.progress.answer.as_deref().map(|answer| shorten(answer, MAX_RIDERS_ANSWER));
    let mut runs = run.riders(tx.db)?;
    for rider in &mut runs {
        rider.progress.answer = answer.clone();
        rider.progress.exit_code = run.progress.exit_code;
    }
    runs.insert(0, run);
    for mut run in runs {
        // What a Bedo says belongs to its thread, which the asker may have left since.
        if thread.as_ref().is_some_and(|thread| !threads::goes_to(fleet, thread, run.asker, tx.now))
        {
            run.progress.answer = None;
            run.progress.output = None;
            run.progress.outputs = None;
        }
        if (run.state(), state) == (State::Waiting, State::Completed) {
            run.progress.step(State::Running, tx.now).map_err(Error::internal)?;
        }
        run.end(tx, fleet, state, why.clone())?;
    }
    Ok(())
}

/// Ends a run's processes.
pub struct Stop(pub TaskId);

impl Effect for Stop {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.runner.stop(self.0);
    }
}

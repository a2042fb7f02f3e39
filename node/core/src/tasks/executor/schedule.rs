//! The executor's follow-up: moving each open run as far as it can go, and giving out places.

use std::{collections::BTreeSet, time::Duration};

use bedo_api::{Result, tasks::TaskKind};
use bedo_proto::{TaskId, ThreadId, task::State};

use super::{
    admission, ending, permission,
    phase::Phase,
    run::{RUNS, Run},
    runs::{self, Stage},
};
use crate::{
    access::cards::CARDS,
    agents::{inbox, reports},
    automation::workflows::carried,
    code::transfer::{fetch, pending},
    engine::{Changes, FollowUp, Tx},
    fleet::{Fleet, LEDGER, LINKS},
    node::Node,
    store::Db,
    tasks::{
        asker::task::TASKS,
        errand::Errand,
        fault::{self, fault},
        work::start,
    },
    threads::MESSAGES,
    tunnels,
};

pub const ADVANCE_RUNS: FollowUp<Node> = FollowUp {
    name: "running tasks",
    after: &[RUNS, CARDS, LEDGER, LINKS, MESSAGES, TASKS],
    run: advance,
};

fn advance(node: &mut Node, tx: &mut Tx, changes: &Changes) -> Result<()> {
    let mut runs = Vec::new();
    for id in affected(tx.db, changes)? {
        runs.push((runs::number_of(tx.db, id)?, id));
    }
    if runs.is_empty() {
        return Ok(());
    }
    runs.sort();
    for (number, id) in runs {
        // For a run that has ended, this only takes its timer away.
        tx.isolate(node, id, |node, tx| match number {
            Some(_) => review(node, tx, id).map(drop),
            None => Ok(()),
        })?;
    }
    start_ready(node, tx)
}

/// The runs that `changes` may allow to advance.
fn affected(db: &Db, changes: &Changes) -> Result<BTreeSet<TaskId>> {
    let (Some(mut ids), Some(carded), Some(threads), false) = (
        changes.items(RUNS),
        changes.keys::<TaskId>(CARDS),
        changes.keys::<ThreadId>(MESSAGES),
        changes.any(&[LEDGER]),
    ) else {
        return Ok(runs::all_ids(db)?.into_iter().collect());
    };
    ids.extend(carded);
    for thread in threads {
        ids.extend(runs::ids_in(db, thread, Stage::Unadmitted)?);
    }
    if changes.any(&[LINKS]) {
        ids.extend(runs::ids_at(db, Stage::Fetching)?);
    }
    if changes.any(&[TASKS, RUNS]) {
        ids.extend(runs::ids_at(db, Stage::Lingering)?);
    }
    Ok(ids)
}

/// Moves one run on, and sets its timer. Gives the run if it is then ready to start.
fn review(node: &mut Node, tx: &mut Tx, id: TaskId) -> Result<Option<Run>> {
    let Some(mut run) = Run::load(tx.db, id)? else { return Ok(None) };
    enforce_limits(tx, &node.fleet, &mut run)?;
    tunnels::standing::review(tx, &node.fleet, &mut run)?;
    match run.phase.clone() {
        Phase::Unadmitted => admission::advance(tx, &node.fleet, &mut node.threads, &mut run)?,
        Phase::Live { .. } if run.state() == State::Waiting => {
            permission::follow_card(tx, &node.fleet, &mut node.threads, &mut run)?
        }
        Phase::ByHand { stopping: Some(_) } => tx
            .effect(Errand::new(id, move |runtime| async move {
                inbox::ops::salvage(&runtime, id).await
            })),
        Phase::Lingering(_) if run.kind == TaskKind::Workflow => carried::review(tx, &run)?,
        Phase::Lingering((state, why)) if !reports::are_awaited(tx.db, &run)? => {
            return ending::finish(tx, &node.fleet, run, state, why).map(|()| None);
        }
        _ => {}
    }
    // While the same key runs on another machine too, both would do the work.
    if node.fleet.is_twinned(node.fleet.me, tx.now) {
        return Ok(None);
    }
    match run.phase {
        Phase::Fetching if pending::can_fetch(tx.db, &node.fleet, run.asker, id)? => {
            tx.effect(Errand::new(id, move |runtime| async move {
                fetch::fetch_code(&runtime, id).await
            }))
        }
        Phase::Ready | Phase::InInbox => inbox::ops::leave_in_inbox(node, tx, &mut run)?,
        _ => {}
    }
    Ok(Some(run).filter(|run| run.phase == Phase::Ready))
}

/// Ends a run whose asker has left the fleet, or whose time to start or to run is over.
fn enforce_limits(tx: &mut Tx, fleet: &Fleet, run: &mut Run) -> Result<()> {
    let name = |machine| fleet.names().machine(machine);
    if let Some(gone) = [fleet.me, run.asker].into_iter().find(|it| !fleet.is_active(*it, tx.now)) {
        let why = format!("{} is no longer in the fleet", name(gone));
        return ending::stop(tx, fleet, run, State::Cancelled, fault(fault::REMOVED, why));
    }
    match run.state() {
        // The supervisor of a kept program has its time limit.
        State::Running if run.phase != Phase::Riding && run.supervisor.is_none() => {
            let limit = Duration::from_millis(run.max_runtime_ms);
            if tx.reached(tx.now + limit.saturating_sub(run.runtime(tx))) {
                ending::stop(tx, fleet, run, State::Failed, fault::overdue(run.max_runtime_ms))?;
            }
        }
        // A person who approves hours later means it to run, so a card lifts the deadline.
        State::Delivered
            if run.progress.card.is_none()
                && tx.reached(tx.clock.corrected(run.deadline, run.arrived)) =>
        {
            let why = format!("it could not start on {} before its deadline", name(fleet.me));
            run.end(tx, fleet, State::Expired, Some(fault(fault::DEADLINE, why)))?;
        }
        _ => {}
    }
    Ok(())
}

/// Starts the ready runs in the order in which they came, as far as there are places.
fn start_ready(node: &mut Node, tx: &mut Tx) -> Result<()> {
    if node.fleet.is_twinned(node.fleet.me, tx.now) {
        return Ok(());
    }
    let mut after = 0;
    while let Some((number, id)) = next_to_start(node, tx, after)? {
        after = number;
        tx.isolate(node, id, |node, tx| match review(node, tx, id)? {
            Some(run) if !run.neighbours(tx.db, Stage::Live)?.is_empty() => runs::park(tx.db, id),
            Some(run) => start::start(node, tx, run),
            None => Ok(()),
        })?;
    }
    Ok(())
}

fn next_to_start(node: &Node, tx: &Tx, after: i64) -> Result<Option<(i64, TaskId)>> {
    let immediate = runs::next_at(tx.db, Stage::Immediate, after)?;
    let mut in_line = runs::next_at(tx.db, Stage::InLine, after)?;
    if in_line.is_some() && runs::places_taken(tx.db)? >= node.max_running(tx.config).into() {
        in_line = None;
    }
    Ok(immediate.into_iter().chain(in_line).min())
}

//! `/stop`: ending a Bedo's turns in a thread, and none that are asked for afterwards.

use std::time::Duration;

use bedo_proto::{BedoRef, Name, ThreadId, task::State};

use super::{Run, Task, executor, fault, origin};
use crate::{
    api::{Result, tasks::TaskKind},
    engine::Tx,
    fleet::Fleet,
    threads::Threads,
};

/// The asker reckons a request's date from a probe, so it is off by that probe's time on the way.
const UNCERTAINTY: Duration = Duration::from_secs(1);

/// On the asking machine, while the Bedo's is out of reach. A message waits for that machine much
/// longer than the stop does, and would otherwise be answered after all.
pub fn cancel_own_turns(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    bedo: &BedoRef,
    thread: ThreadId,
) -> Result<()> {
    for (_, mut task) in Task::open(tx.db)? {
        if task.machine().or(task.selector.machine) == Some(bedo.machine)
            && (task.bedo.as_ref(), task.thread) == (Some(&bedo.id), Some(thread))
            && task.cargo.held.is_none()
        {
            origin::cancel(tx, fleet, threads, &mut task)?;
        }
    }
    Ok(())
}

/// On the Bedo's machine. Gives the number of turns that it ends. A turn that also answers a later
/// message goes on.
pub fn stop_turns(
    tx: &mut Tx,
    fleet: &Fleet,
    stop: &Run,
    bedo: &Name,
    thread: ThreadId,
) -> Result<usize> {
    let asked = |run: &Run| tx.clock.corrected(run.asked.unwrap_or(run.received), run.arrived);
    let (mut turns, mut later, mut arrived_later) = (Vec::new(), Vec::new(), false);
    for run in Run::open(tx.db)? {
        arrived_later |= run.id == stop.id;
        if run.kind == TaskKind::Configure || !run.occupies(bedo, thread) {
            continue;
        }
        // Where the dates are too close to tell, the order of arrival does.
        let is_later = if arrived_later {
            asked(&run) + UNCERTAINTY > asked(stop)
        } else {
            asked(&run) > asked(stop) + UNCERTAINTY
        };
        if is_later {
            later.push(run.progress.joined.unwrap_or(run.id));
        } else if run.progress.joined.is_none() {
            turns.push(run);
        }
    }
    turns.retain(|turn| !later.contains(&turn.id));
    let why = fault(fault::CANCELLED, format!("{} stopped it", fleet.names().machine(stop.asker)));
    for turn in &mut turns {
        executor::stop(tx, fleet, turn, State::Cancelled, why.clone())?;
    }
    Ok(turns.len())
}

//! `/stop`: ending a Bedo's turns in a thread, and none that are asked for afterwards.

use std::time::Duration;

use bedo_api::{Period, Result, tasks::TaskKind};
use bedo_proto::{
    BedoRef, MachineId, Name, ThreadId, Time,
    presence::Feature,
    task::{Fault, State},
};
use serde::{Deserialize, Serialize};

use super::{
    asker::{origin, task::Task},
    executor::{ending, run::Run},
    fault::{self, fault},
};
use crate::{
    agents::usage_limit,
    engine::{Moment, Tx},
    fleet::Fleet,
    threads::Threads,
};

/// The asker estimates a request's date from a probe, so the date is off by the probe's travel
/// time.
const UNCERTAINTY: Duration = Duration::from_secs(1);

/// The latest stop of one Bedo in one thread, for the turns that reach this machine after it.
#[derive(Serialize, Deserialize)]
struct LastStop {
    by: MachineId,
    asked: Time,
    arrived: Option<Moment>,
}

fn key(bedo: &Name, thread: ThreadId) -> String {
    format!("stop of {bedo} in {thread}")
}

fn asked(tx: &Tx, run: &Run) -> Time {
    tx.clock.corrected(run.asked.unwrap_or(run.received), run.arrived)
}

fn stopped_by(fleet: &Fleet, machine: MachineId) -> Fault {
    fault(fault::CANCELLED, format!("{} stopped it", fleet.names().machine(machine)))
}

/// How long a stop may wait for `machine`: as long as the turns that it is meant to end. `None`,
/// the usual short wait, if `machine` lacks dated stops, since a late stop would also end newer
/// turns.
pub fn patience(tx: &Tx, fleet: &Fleet, machine: MachineId) -> Option<Period> {
    fleet.has_feature(machine, Feature::DatedStops).then_some(tx.config.tasks.turn_within)
}

/// The fault for another machine's turn that was asked for before the latest stop, and so must not
/// start.
pub fn overtaken(tx: &Tx, fleet: &Fleet, run: &Run) -> Result<Option<Fault>> {
    let place = run.bedo.as_ref().zip(run.thread).filter(|_| run.asker != fleet.me);
    let Some((bedo, thread)) = place else { return Ok(None) };
    let Some(stop) = tx.db.meta::<LastStop>(&key(bedo, thread))? else { return Ok(None) };
    let stopped = tx.clock.corrected(stop.asked, stop.arrived);
    // A stop in the future means that the clock went back, and then the dates prove nothing.
    let is_earlier = stopped <= tx.now && asked(tx, run) + UNCERTAINTY < stopped;
    Ok(is_earlier.then(|| stopped_by(fleet, stop.by)))
}

/// Cancels this machine's own turns for `bedo` in `thread`, while the Bedo's machine is out of
/// reach. A turn that is still queued here is then never sent.
pub fn cancel_own_turns(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    bedo: &BedoRef,
    thread: ThreadId,
) -> Result<()> {
    for mut task in Task::open(tx.db)? {
        if task.machine().or(task.selector.machine) == Some(bedo.machine)
            && (task.bedo.as_ref(), task.thread) == (Some(&bedo.id), Some(thread))
            && task.files.held.is_none()
        {
            origin::cancel(tx, fleet, threads, &mut task)?;
        }
    }
    Ok(())
}

/// Carries out a stop on the Bedo's machine, and returns how many turns it ends. A turn that also
/// answers a message from after the stop goes on.
pub fn stop_turns(
    tx: &mut Tx,
    fleet: &Fleet,
    stop: &Run,
    bedo: &Name,
    thread: ThreadId,
) -> Result<usize> {
    let last = LastStop {
        by: stop.asker,
        asked: stop.asked.unwrap_or(stop.received),
        arrived: stop.arrived,
    };
    tx.db.set_meta(&key(bedo, thread), &last)?;
    let (mut turns, mut later, mut arrived_later) = (Vec::new(), Vec::new(), false);
    for run in Run::open(tx.db)? {
        arrived_later |= run.id == stop.id;
        if run.kind == TaskKind::Configure || !run.occupies(bedo, thread) {
            continue;
        }
        // Where the dates are too close to compare, the order of arrival decides.
        let is_later = if arrived_later {
            asked(tx, &run) + UNCERTAINTY > asked(tx, stop)
        } else {
            asked(tx, &run) > asked(tx, stop) + UNCERTAINTY
        };
        if is_later {
            later.push(run.progress.joined.unwrap_or(run.id));
        } else if run.progress.joined.is_none() {
            turns.push(run);
        }
    }
    turns.retain(|turn| !later.contains(&turn.id));
    let why = stopped_by(fleet, stop.asker);
    for turn in &mut turns {
        ending::stop(tx, fleet, turn, State::Cancelled, why.clone())?;
    }
    Ok(turns.len() + usize::from(usage_limit::call_off(tx.db, bedo, thread)?))
}

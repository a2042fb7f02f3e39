//! Taking in the steps of other machines' Bedos.

use bedo_api::Result;
use bedo_proto::{
    BedoRef, MachineId,
    step::{MAX_STEPS, StepBatch, TurnSummary},
};

use super::{Turn, quota};
use crate::{
    engine::Tx,
    fleet::Fleet,
    store::Db,
    threads::{self, Thread},
};

/// What a turn's own row counts for in its machine's quota.
const TURN_BYTES: i64 = 256;

pub fn receive(tx: &mut Tx, fleet: &Fleet, machine: MachineId, batch: StepBatch) -> Result<()> {
    let StepBatch { thread, task, bedo, started, steps, summary } = batch;
    let bedo = BedoRef { machine, id: bedo };
    // Through a keeper, steps can arrive before their thread. They are shown only within it.
    let is_closed = |thread: Thread| !threads::goes_to(fleet, &thread, machine, tx.now);
    if machine == fleet.me
        || Thread::load(tx.db, thread)?.is_some_and(is_closed)
        || is_flooding(tx.db, fleet, machine)?
    {
        return Ok(());
    }
    let mut turn = match Turn::load(tx.db, machine, task)? {
        Some(turn) => turn,
        None => Turn::create(tx.db, task, thread, bedo, started.min(tx.now))?,
    };
    for step in steps.into_iter().filter(|step| (1..=MAX_STEPS).contains(&step.number)) {
        turn.put(tx, fleet, None, &step.short())?;
    }
    summary.map_or(Ok(()), |summary| turn.end(tx, TurnSummary { task, ..summary }))
}

/// A periodic sweep keeps each machine within its quota. This bounds what it can add meanwhile.
fn is_flooding(db: &Db, fleet: &Fleet, machine: MachineId) -> Result<bool> {
    let sql = "SELECT sum(size) + count(*) * ? FROM turns WHERE machine = ?";
    Ok(db.number(sql, &[&TURN_BYTES, &machine])? > 2 * quota(fleet, machine))
}

//! The steps of turns. The Bedo's machine [records](record) them whole, and the other machines of
//! the thread keep [copies] in a short form, which they show while that machine is away.

pub mod copies;
pub mod ops;
pub mod record;

use std::{ops::ControlFlow, sync::Arc};

use bedo_api::{Result, steps::LiveStep};
use bedo_proto::{
    BedoRef, MachineId, TaskId, ThreadId, Time,
    step::{Step, TurnSummary},
};
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Effect, Topic, Tx},
    fleet::Fleet,
    node::{Live, Runtime},
    store::{Cbor, Db, Params, id_range},
};

/// A turn has a new step, or has ended. The key is its task.
pub const STEPS: Topic = Topic("steps");
/// How many failures show while a turn is folded.
const FOLDED_FAILURES: i64 = 3;
/// How many turns of each machine are kept, which is how far back `usage` can look.
const MAX_TURNS: i64 = 100_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    /// The row's number, by which its steps refer to it.
    #[serde(skip)]
    number: i64,
    pub task: TaskId,
    pub thread: ThreadId,
    pub bedo: BedoRef,
    pub started: Time,
    /// Set once the turn has ended.
    pub summary: Option<TurnSummary>,
}

impl Turn {
    fn select(db: &Db, condition: &str, params: Params) -> Result<Vec<Self>> {
        let rows = db.all(&format!("SELECT number, value FROM turns WHERE {condition}"), params)?;
        Ok(rows.into_iter().map(|(number, Cbor(turn))| Self { number, ..turn }).collect())
    }

    pub fn load(db: &Db, machine: MachineId, task: TaskId) -> Result<Option<Self>> {
        Ok(Self::select(db, "task = ? AND machine = ?", &[&task, &machine])?.pop())
    }

    /// The turns whose task's id starts with `prefix`.
    pub fn starting_with(db: &Db, prefix: &str) -> Result<Vec<Self>> {
        let (low, high) = id_range(prefix).unwrap_or_default();
        Self::select(db, "task BETWEEN ? AND ?", &[&low, &high])
    }

    fn create(
        db: &Db,
        task: TaskId,
        thread: ThreadId,
        bedo: BedoRef,
        started: Time,
    ) -> Result<Self> {
        let turn = Self { number: 0, task, thread, bedo, started, summary: None };
        let sql = "INSERT INTO turns (task, machine, thread, at, value) VALUES (?, ?, ?, ?, ?)";
        let number =
            db.insert(sql, &[&task, &turn.bedo.machine, &thread, &started, &Cbor(&turn)])?;
        Ok(Self { number, ..turn })
    }

    fn end(&mut self, tx: &mut Tx, summary: TurnSummary) -> Result<()> {
        self.summary = Some(summary);
        tx.notify(STEPS, self.task);
        tx.db
            .run("UPDATE turns SET value = ? WHERE number = ?", &[&Cbor(&self), &self.number])
            .map(drop)
    }

    /// Stores `step` and shows it to watchers, unless a later state of it is stored.
    fn put(&self, tx: &mut Tx, fleet: &Fleet, key: Option<&str>, step: &Step) -> Result<()> {
        let sql = "INSERT INTO steps VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
            ON CONFLICT DO UPDATE SET revision = ?4, state = ?5, is_action = ?6, value = ?7
            WHERE revision < ?4";
        let (state, is_action) = (step.state.as_str(), step.is_action());
        let row: Params =
            &[&self.number, &step.number, &key, &step.revision, &state, &is_action, &Cbor(step)];
        if tx.db.run(sql, row)? > 0 {
            tx.notify(STEPS, self.task);
            let author = fleet.names().handle(&self.bedo);
            let step = step.clone().short().into();
            tx.effect(LiveStep { thread: self.thread, task: self.task, author, step });
        }
        Ok(())
    }

    /// The steps that have changed since revision `after`, up to about `max_bytes` of them.
    fn changes(&self, db: &Db, after: u32, max_bytes: i64) -> Result<Vec<Step>> {
        let sql = "SELECT length(value), value FROM steps WHERE turn = ? AND revision > ? ORDER BY revision";
        let (mut steps, mut room) = (Vec::new(), max_bytes);
        db.each(sql, &[&self.number, &after], |(size, Cbor(step)): (i64, _)| {
            steps.push(step);
            room -= size;
            if room > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(steps)
    }

    /// The turn's summary as far as its stored steps tell it.
    fn count(&self, db: &Db) -> Result<TurnSummary> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE state IN ('failed', 'denied'))
            FROM steps WHERE turn = ? AND is_action";
        let (actions, failed) = db.one(sql, &[&self.number])?.unwrap_or_default();
        Ok(TurnSummary { task: self.task, actions, failed, ..TurnSummary::default() })
    }
}

impl Effect for LiveStep {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.live.send((*runtime.cursor.borrow(), Live::Step(self))).ok();
    }
}

/// The last few failed steps of the turn `task`, which `machine` took in `thread`.
pub fn failures(db: &Db, machine: MachineId, thread: ThreadId, task: TaskId) -> Result<Vec<Step>> {
    let sql = "SELECT value FROM steps WHERE state IN ('failed', 'denied')
        AND turn = (SELECT number FROM turns WHERE task = ? AND machine = ? AND thread = ?)
        ORDER BY number DESC LIMIT ?";
    let mut failures = db.values(sql, &[&task, &machine, &thread, &FOLDED_FAILURES])?;
    failures.reverse();
    Ok(failures)
}

/// How many bytes of steps are kept of the turns of `machine`.
fn quota(fleet: &Fleet, machine: MachineId) -> i64 {
    match machine {
        _ if machine == fleet.me => 512 << 20,
        _ if fleet.is_guest(machine) => 8 << 20,
        _ => 64 << 20,
    }
}

/// Deletes the steps of each machine's oldest turns beyond its quota. A turn's usage stays longer.
pub fn sweep(db: &Db, fleet: &Fleet) -> Result<()> {
    for machine in db.all::<MachineId>("SELECT DISTINCT machine FROM turns", &[])? {
        let steps = "DELETE FROM steps WHERE turn IN (SELECT number FROM (
            SELECT number, sum(size) OVER (ORDER BY number DESC) AS newer
            FROM turns WHERE machine = ? AND size > 0) WHERE newer > ?)";
        db.run(steps, &[&machine, &quota(fleet, machine)])?;
        let turns = "DELETE FROM turns WHERE number IN
            (SELECT number FROM turns WHERE machine = ? ORDER BY number DESC LIMIT -1 OFFSET ?)";
        db.run(turns, &[&machine, &MAX_TURNS])?;
    }
    Ok(())
}

pub fn forget_thread(db: &Db, thread: ThreadId) -> Result<()> {
    db.run("DELETE FROM turns WHERE thread = ?", &[&thread]).map(drop)
}

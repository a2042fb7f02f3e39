//! Storing this machine's tasks, and finding the open ones without scanning them all.
//!
//! The index is a set of temporary tables, as in [`crate::tasks::executor::runs`].

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::{Result, tasks::TaskKind};
use bedo_proto::{Digest, MachineId, Name, TaskId, ThreadId, cbor, task::State};

use super::task::Task;
use crate::store::{Cbor, Db};

const INDEX: &str = "
    DROP TABLE IF EXISTS temp.task_index;
    DROP TABLE IF EXISTS temp.task_totals;
    CREATE TEMP TABLE task_index (
        number INTEGER PRIMARY KEY,
        id BLOB NOT NULL UNIQUE,
        state TEXT NOT NULL,
        -- Its executor, or zeros while it is queued.
        machine BLOB NOT NULL,
        -- Set while it is queued.
        queue BLOB,
        -- Set if it is a report.
        report_in BLOB,
        -- Set if a Bedo asked for it, and a card holds it.
        waiting_bedo TEXT,
        awaits_outputs INTEGER NOT NULL,
        is_held INTEGER NOT NULL,
        is_starting INTEGER NOT NULL,
        is_working INTEGER NOT NULL
    );
    CREATE INDEX temp.tasks_by_queue ON task_index (queue) WHERE queue IS NOT NULL;
    CREATE INDEX temp.reports_by_thread ON task_index (report_in) WHERE report_in IS NOT NULL;
    CREATE INDEX temp.tasks_with_cards ON task_index (waiting_bedo) WHERE waiting_bedo IS NOT NULL;
    CREATE INDEX temp.tasks_with_outputs ON task_index (number) WHERE awaits_outputs;
    CREATE TEMP TABLE task_totals (machine BLOB PRIMARY KEY, tasks, held, starting, working);
    CREATE TEMP TRIGGER task_added AFTER INSERT ON task_index BEGIN
        INSERT INTO task_totals VALUES (new.machine, 1, new.is_held, new.is_starting, new.is_working)
        ON CONFLICT DO UPDATE SET tasks = tasks + 1, held = held + new.is_held,
            starting = starting + new.is_starting, working = working + new.is_working;
    END;
    CREATE TEMP TRIGGER task_removed AFTER DELETE ON task_index BEGIN
        UPDATE task_totals SET tasks = tasks - 1, held = held - old.is_held,
            starting = starting - old.is_starting, working = working - old.is_working
        WHERE machine = old.machine;
    END";

/// How busy an executor is with this machine's tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// The tasks that it was sent and has not ended.
    pub held: i64,
    /// The held tasks that have not started, and so are not counted in its profile yet.
    pub starting: i64,
    /// The held tasks that use, or will use, one of its `max_running` places.
    pub working: i64,
}

/// A task that has no executor yet. Tasks with the same candidate machines share a queue, so if the
/// first cannot be sent, the others need not be tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    /// Increases in the order in which tasks were created.
    pub number: i64,
    pub id: TaskId,
    queue: Digest,
}

pub fn build_index(db: &Db) -> Result<()> {
    db.batch(INDEX)?;
    for (number, Cbor(task)) in db.all("SELECT number, task FROM tasks WHERE open", &[])? {
        index(db, number, &task)?;
    }
    Ok(())
}

fn index(db: &Db, number: i64, task: &Task) -> Result<()> {
    let (state, awaits_outputs) = (task.state(), task.files.held.is_some());
    let terms = || {
        cbor::encode(&(
            &task.selector,
            &task.declined,
            task.live || task.needs_link,
            task.kind.takes_a_place(),
        ))
    };
    let queue = (task.executor.is_none() && state != State::Waiting)
        .then(|| Digest::derive("queue", &[&terms()]));
    let is_held = task.executor.is_some() && !awaits_outputs;
    let is_working = is_held && task.kind.takes_a_place();
    db.run(
        "INSERT INTO task_index VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        &[
            &number,
            &task.id,
            &state.to_string(),
            &task.machine().unwrap_or_default(),
            &queue,
            &task.thread.filter(|_| task.kind == TaskKind::Report),
            &task.cause.bedo.clone().filter(|_| state == State::Waiting),
            &awaits_outputs,
            &is_held,
            &(is_working && matches!(state, State::Sent | State::Delivered)),
            &(is_working && state != State::Waiting && task.progress.joined.is_none()),
        ],
    )
    .map(drop)
}

pub fn count_open(db: &Db) -> Result<i64> {
    db.number("SELECT sum(tasks) FROM task_totals", &[])
}

pub fn newest_number(db: &Db) -> Result<i64> {
    db.number("SELECT max(number) FROM tasks", &[])
}

pub fn is_open(db: &Db, task: TaskId) -> Result<bool> {
    Ok(db.one::<bool>("SELECT 1 FROM task_index WHERE id = ?", &[&task])?.is_some())
}

/// Whether a card holds any task that `bedo` has asked for.
pub fn has_card_for(db: &Db, bedo: &Name) -> Result<bool> {
    Ok(db.one::<bool>("SELECT 1 FROM task_index WHERE waiting_bedo = ?", &[bedo])?.is_some())
}

pub fn all_ids(db: &Db) -> Result<Vec<TaskId>> {
    db.all("SELECT id FROM task_index", &[])
}

/// The tasks that have ended on their executor, and whose outputs have yet to arrive.
pub fn awaiting_outputs(db: &Db) -> Result<Vec<TaskId>> {
    db.all("SELECT id FROM task_index WHERE awaits_outputs", &[])
}

/// The load of each machine that an open task was sent to.
pub fn loads(db: &Db) -> Result<BTreeMap<MachineId, Load>> {
    let sql =
        "SELECT machine, held, starting, working FROM task_totals WHERE tasks > 0 AND machine != ?";
    let rows = db.all(sql, &[&MachineId::default()])?.into_iter();
    Ok(rows
        .map(|(machine, held, starting, working)| (machine, Load { held, starting, working }))
        .collect())
}

pub fn first_of_each_queue(db: &Db) -> Result<BTreeSet<Queued>> {
    let sql =
        "SELECT number, id, queue FROM task_index WHERE queue > ? ORDER BY queue, number LIMIT 1";
    let (mut firsts, mut last) = (BTreeSet::new(), Digest::default());
    while let Some((number, id, queue)) = db.one(sql, &[&last])? {
        firsts.insert(Queued { number, id, queue });
        last = queue;
    }
    Ok(firsts)
}

impl Queued {
    pub fn next_in_queue(self, db: &Db) -> Result<Option<Self>> {
        let sql = "SELECT number, id FROM task_index WHERE queue = ? AND number > ?
            ORDER BY number LIMIT 1";
        let next = db.one(sql, &[&self.queue, &self.number])?;
        Ok(next.map(|(number, id)| Self { number, id, ..self }))
    }
}

impl Task {
    pub fn load(db: &Db, id: TaskId) -> Result<Option<Self>> {
        db.value("SELECT task FROM tasks WHERE id = ?", &[&id])
    }

    /// All open tasks, oldest first. There can be thousands, so do not call this for each message
    /// or request.
    pub fn open(db: &Db) -> Result<Vec<Self>> {
        db.values("SELECT task FROM tasks WHERE open ORDER BY number", &[])
    }

    /// The open tasks that bring a report to a Bedo in `thread`.
    pub fn reports_in(db: &Db, thread: ThreadId) -> Result<Vec<Self>> {
        let sql = "SELECT task FROM tasks
            WHERE number IN (SELECT number FROM task_index WHERE report_in = ?)";
        db.values(sql, &[&thread])
    }

    /// Writes the task without notifying anyone. Returns whether its state differs from the indexed
    /// one.
    pub fn store(&self, db: &Db) -> Result<bool> {
        let is_open = !self.state().has_ended() || self.files.held.is_some();
        let sql = "INSERT INTO tasks (id, open, task) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET open = ?2, task = ?3 RETURNING number";
        let number = db.number(sql, &[&self.id, &is_open, &Cbor(self)])?;
        let before =
            db.one("DELETE FROM task_index WHERE number = ? RETURNING state", &[&number])?;
        if is_open {
            index(db, number, self)?;
        }
        Ok(before != Some(self.state().to_string()))
    }
}

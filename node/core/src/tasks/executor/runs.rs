//! Storing runs, and finding the open ones without scanning them all.
//!
//! The index is a set of temporary tables. They live in memory, are filled at the start and written
//! with each run, and are rolled back with the writes that they mirror. Only the engine's
//! connection has them.

use bedo_api::{Result, tasks::TaskKind};
use bedo_proto::{MachineId, Name, TaskId, ThreadId, cbor, task::State};

use super::{
    phase::Phase,
    row::Row,
    run::{RUNS, Run},
};
use crate::{
    engine::Tx,
    store::{Cbor, Db, Params},
};

const INDEX: &str = "
    DROP TABLE IF EXISTS temp.run_index;
    DROP TABLE IF EXISTS temp.run_totals;
    CREATE TEMP TABLE run_index (
        number INTEGER PRIMARY KEY,
        id BLOB NOT NULL UNIQUE,
        stage INTEGER NOT NULL,
        asker BLOB NOT NULL,
        bedo TEXT,
        thread BLOB,
        has_card INTEGER NOT NULL,
        input_bytes INTEGER NOT NULL,
        takes_a_place INTEGER NOT NULL
    );
    CREATE INDEX temp.runs_by_stage ON run_index (stage);
    CREATE INDEX temp.runs_by_thread ON run_index (thread, stage) WHERE thread IS NOT NULL;
    CREATE INDEX temp.runs_with_cards ON run_index (asker) WHERE has_card;
    CREATE TEMP TABLE run_totals (asker BLOB PRIMARY KEY, runs INTEGER, input_bytes INTEGER);
    CREATE TEMP TRIGGER run_added AFTER INSERT ON run_index BEGIN
        INSERT INTO run_totals VALUES (new.asker, 1, new.input_bytes) ON CONFLICT
        DO UPDATE SET runs = runs + 1, input_bytes = input_bytes + new.input_bytes;
    END;
    CREATE TEMP TRIGGER run_removed AFTER DELETE ON run_index BEGIN
        UPDATE run_totals SET runs = runs - 1, input_bytes = input_bytes - old.input_bytes
        WHERE asker = old.asker;
    END";

/// What the index knows of a run's [`Phase`]. It tells three kinds of ready run apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Unadmitted,
    Fetching,
    /// Ready, and needs no place.
    Immediate,
    /// Ready, and in line for a place.
    InLine,
    /// Ready, but out of line until its Bedo's turn in the same thread is over.
    Parked,
    InInbox,
    Live,
    ByHand,
    Riding,
    Lingering,
}

impl Stage {
    fn of(run: &Run) -> Option<Self> {
        Some(match run.phase {
            Phase::Unadmitted => Self::Unadmitted,
            Phase::Fetching => Self::Fetching,
            Phase::Ready if run.kind == TaskKind::Configure || !run.kind.takes_a_place() => {
                Self::Immediate
            }
            Phase::Ready => Self::InLine,
            Phase::InInbox => Self::InInbox,
            Phase::Live { .. } => Self::Live,
            Phase::ByHand { .. } => Self::ByHand,
            Phase::Riding => Self::Riding,
            Phase::Lingering(_) => Self::Lingering,
            Phase::Ended => return None,
        })
    }

    fn code(self) -> i64 {
        self as i64
    }
}

pub fn build_index(db: &Db) -> Result<()> {
    db.batch(INDEX)?;
    for (number, Cbor::<Row>(row)) in db.all("SELECT number, run FROM runs WHERE open", &[])? {
        index(db, number, &row.into())?;
    }
    Ok(())
}

fn index(db: &Db, number: i64, run: &Run) -> Result<()> {
    db.run("DELETE FROM run_index WHERE number = ?", &[&number])?;
    if let Some(stage) = Stage::of(run) {
        let (has_card, input_bytes) = (run.state() == State::Waiting, input_bytes(run));
        db.run(
            "INSERT INTO run_index VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &[
                &number,
                &run.id,
                &stage.code(),
                &run.asker,
                &run.bedo,
                &run.thread,
                &has_card,
                &input_bytes,
                &run.kind.takes_a_place(),
            ],
        )?;
    }
    let frees_its_bedo = run.progress.has_run() && !run.is_live() && run.progress.joined.is_none();
    if frees_its_bedo && let Some(thread) = run.thread {
        let sql = "UPDATE run_index SET stage = ? WHERE thread = ? AND stage = ? AND bedo = ?";
        db.run(sql, &[&Stage::InLine.code(), &thread, &Stage::Parked.code(), &run.bedo])?;
    }
    Ok(())
}

/// The encoded size of the run's `inputs`, which is the only field that can be large.
pub fn input_bytes(run: &Run) -> i64 {
    cbor::encode(&run.inputs).len() as i64
}

/// Takes a ready run out of line while its Bedo is busy, so that the scheduler does not keep
/// finding it.
pub fn park(db: &Db, run: TaskId) -> Result<()> {
    db.run("UPDATE run_index SET stage = ? WHERE id = ?", &[&Stage::Parked.code(), &run]).map(drop)
}

/// The run's number, which gives the order of arrival. `None` if the run has ended.
pub fn number_of(db: &Db, run: TaskId) -> Result<Option<i64>> {
    db.one("SELECT number FROM run_index WHERE id = ?", &[&run])
}

pub fn all_ids(db: &Db) -> Result<Vec<TaskId>> {
    db.all("SELECT id FROM run_index", &[])
}

pub fn ids_at(db: &Db, stage: Stage) -> Result<Vec<TaskId>> {
    db.all("SELECT id FROM run_index WHERE stage = ?", &[&stage.code()])
}

pub fn ids_in(db: &Db, thread: ThreadId, stage: Stage) -> Result<Vec<TaskId>> {
    db.all("SELECT id FROM run_index WHERE thread = ? AND stage = ?", &[&thread, &stage.code()])
}

/// The first run at `stage` whose number is above `after`.
pub fn next_at(db: &Db, stage: Stage, after: i64) -> Result<Option<(i64, TaskId)>> {
    let sql =
        "SELECT number, id FROM run_index WHERE stage = ? AND number > ? ORDER BY number LIMIT 1";
    db.one(sql, &[&stage.code(), &after])
}

pub fn places_taken(db: &Db) -> Result<i64> {
    db.number(
        "SELECT count(*) FROM run_index WHERE stage = ? AND takes_a_place",
        &[&Stage::Live.code()],
    )
}

/// How many shells and tunnels `asker` has open here.
pub fn placeless_of(db: &Db, asker: MachineId) -> Result<i64> {
    db.number(
        "SELECT count(*) FROM run_index WHERE stage = ? AND asker = ? AND NOT takes_a_place",
        &[&Stage::Live.code(), &asker],
    )
}

/// How many open runs `asker` has here, and the sum of their [`input_bytes`].
pub fn totals(db: &Db, asker: MachineId) -> Result<(i64, i64)> {
    let sql = "SELECT runs, input_bytes FROM run_totals WHERE asker = ?";
    Ok(db.one(sql, &[&asker])?.unwrap_or_default())
}

/// The machines that have open runs here.
pub fn askers(db: &Db) -> Result<Vec<MachineId>> {
    db.all("SELECT asker FROM run_totals WHERE runs > 0", &[])
}

/// The runs that `sql` selects. It must select their column `run`, and nothing else.
pub fn select(db: &Db, sql: &str, params: Params) -> Result<Vec<Run>> {
    Ok(db.values::<Row>(sql, params)?.into_iter().map(Run::from).collect())
}

/// The open runs that meet `condition` in the index, in the order in which they came.
fn matching(db: &Db, condition: &str, params: Params) -> Result<Vec<Run>> {
    let sql = format!(
        "SELECT run FROM runs WHERE number IN (SELECT number FROM run_index WHERE {condition})
         ORDER BY number"
    );
    select(db, &sql, params)
}

impl Run {
    pub fn load(db: &Db, id: TaskId) -> Result<Option<Self>> {
        Ok(select(db, "SELECT run FROM runs WHERE id = ?", &[&id])?.pop())
    }

    /// All open runs, in order of arrival. There can be thousands, so do not call this for each
    /// message or request.
    pub fn open(db: &Db) -> Result<Vec<Self>> {
        select(db, "SELECT run FROM runs WHERE open ORDER BY number", &[])
    }

    pub fn at(db: &Db, stage: Stage) -> Result<Vec<Self>> {
        matching(db, "stage = ?", &[&stage.code()])
    }

    pub fn running(db: &Db) -> Result<Vec<Self>> {
        Self::at(db, Stage::Live)
    }

    /// The runs of one Bedo in one thread that are at `stage`.
    pub fn of_bedo(db: &Db, bedo: &Name, thread: ThreadId, stage: Stage) -> Result<Vec<Self>> {
        matching(db, "thread = ? AND stage = ? AND bedo = ?", &[&thread, &stage.code(), bedo])
    }

    /// The runs at `stage` with the same Bedo and thread as this run. A command has none.
    pub fn neighbours(&self, db: &Db, stage: Stage) -> Result<Vec<Self>> {
        match self.bedo.as_ref().zip(self.thread) {
            Some((bedo, thread)) => Self::of_bedo(db, bedo, thread, stage),
            None => Ok(Vec::new()),
        }
    }

    /// The runs of `asker` that wait for the answer to a card.
    pub fn with_cards(db: &Db, asker: MachineId) -> Result<Vec<Self>> {
        matching(db, "has_card AND asker = ?", &[&asker])
    }

    /// The open runs that `bedo` has taken from its inbox.
    pub fn by_hand(db: &Db, bedo: &Name) -> Result<Vec<Self>> {
        matching(db, "stage = ? AND bedo = ?", &[&Stage::ByHand.code(), bedo])
    }

    /// If this run is a report, the lingering handoffs of the same Bedo and thread.
    pub fn lingerers(&self, db: &Db) -> Result<Vec<Self>> {
        if self.kind != TaskKind::Report {
            return Ok(Vec::new());
        }
        self.neighbours(db, Stage::Lingering)
    }

    /// The runs whose messages this turn answers too.
    pub fn riders(&self, db: &Db) -> Result<Vec<Self>> {
        let mut riders = self.neighbours(db, Stage::Riding)?;
        riders.retain(|run| run.progress.joined == Some(self.id));
        Ok(riders)
    }

    pub fn save(&self, tx: &mut Tx) -> Result<()> {
        let sql = "INSERT INTO runs (id, open, run) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET open = ?2, run = ?3 RETURNING number";
        let row = Cbor(Row::from(self.clone()));
        let number = tx.db.number(sql, &[&self.id, &(self.phase != Phase::Ended), &row])?;
        tx.notify(RUNS, self.id);
        index(tx.db, number, self)
    }
}

/// Deletes the open runs that were asked of this home's earlier key. Another copy of the home may
/// still run them under that key.
pub fn disown(tx: &Tx) -> Result<()> {
    tx.db.batch("DELETE FROM runs WHERE open; DELETE FROM run_index")
}

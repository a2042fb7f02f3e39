//! What was asked of this machine, and what it did. These rows are also the audit log.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use bedo_api::{Error, Period, Result, rights::Permission, tasks::TaskKind};
use bedo_proto::{
    MachineId, Name, RecordId, TaskId, ThreadId, Time,
    card::Outcome,
    code::Luggage,
    rights::Right,
    task::{Cause, Fault, Progress, Receipt, State},
};
use serde::{Deserialize, Serialize};

use super::{log, view};
use crate::{
    access::cards,
    delivery,
    engine::{Moment, Topic, Tx, events},
    fleet::{Fleet, PROFILE},
    store::{Cbor, Db},
};

/// A run on this machine has changed. The key is its id.
pub const RUNS: Topic = Topic("runs");

/// What allowed a run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// This machine's own person asked.
    Operator,
    Role,
    /// An admin put the asker and the Bedo in one thread.
    Thread,
    Grants(BTreeSet<RecordId>),
    Approval(MachineId),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: TaskId,
    pub asker: MachineId,
    pub received: Time,
    pub kind: TaskKind,
    /// `None` where the work never arrived or cannot be read.
    pub needs: Option<Right>,
    pub summary: String,
    pub bedo: Option<Name>,
    pub thread: Option<ThreadId>,
    pub cause: Cause,
    pub deadline: Time,
    pub clock_offset: i64,
    pub max_runtime_ms: u64,
    pub live: bool,
    pub progress: Progress,
    pub basis: Option<Basis>,
    /// The token that its processes hold.
    pub session: Option<String>,
    /// How it will end, once the processes that were told to stop have.
    pub stopping: Option<(State, Fault)>,
    pub permissions: Vec<Permission>,
    /// Set for a handoff whose turn is over while work that it started goes on: how it ends, unless a
    /// later turn says otherwise.
    pub lingering: Option<(State, Option<Fault>)>,
    pub luggage: Luggage,
    /// Its snapshot has arrived.
    pub has_code: bool,
    pub worktree: Option<u32>,
    /// Where it runs, unless that is a fresh folder.
    pub folder: Option<PathBuf>,
    /// An agent took it from its inbox, so it outlasts the node and has no process to stop.
    #[serde(default)]
    pub is_by_hand: bool,
    /// When the request came, and so when `deadline` and `asked` were right.
    pub arrived: Option<Moment>,
    /// When its asker made it, which may be long before it could be sent.
    pub asked: Option<Time>,
    /// Set while it is `running`.
    pub running_since: Option<Moment>,
}

/// Puts something that was done here without a task in the audit log.
pub fn record(
    tx: &mut Tx,
    fleet: &Fleet,
    cause: Cause,
    what: &str,
    error: Option<&Error>,
) -> Result<()> {
    let mut run = Run {
        kind: TaskKind::Configure,
        summary: super::summary(what),
        basis: Some(if cause.behalf.iter().all(|it| *it == fleet.me) {
            Basis::Operator
        } else {
            Basis::Role
        }),
        cause,
        ..Run::unknown(TaskId::new(tx.random(), fleet.me), fleet.me, tx.now)
    };
    run.progress.fault = error.map(super::refusal).transpose()?;
    let end = if error.is_some() { State::Failed } else { State::Completed };
    for state in [State::Delivered, State::Running, end] {
        run.progress.step(state, tx.now).map_err(Error::internal)?;
    }
    run.save(tx)
}

impl Run {
    /// A run of which nothing is known yet but its id.
    pub(super) fn unknown(id: TaskId, asker: MachineId, now: Time) -> Self {
        Self {
            id,
            asker,
            received: now,
            kind: TaskKind::Exec,
            needs: None,
            summary: "(work that this machine never read)".to_owned(),
            bedo: None,
            thread: None,
            cause: Cause::default(),
            deadline: now,
            clock_offset: 0,
            max_runtime_ms: 0,
            live: false,
            progress: Progress::default(),
            basis: None,
            session: None,
            stopping: None,
            permissions: Vec::new(),
            luggage: Luggage::default(),
            has_code: false,
            lingering: None,
            worktree: None,
            folder: None,
            is_by_hand: false,
            arrived: None,
            asked: None,
            running_since: None,
        }
    }

    pub fn load(db: &Db, id: TaskId) -> Result<Option<Self>> {
        db.value("SELECT run FROM runs WHERE id = ?", &[&id])
    }

    /// Those that have not ended, in the order in which they came.
    pub fn open(db: &Db) -> Result<Vec<Self>> {
        db.values("SELECT run FROM runs WHERE open ORDER BY number", &[])
    }

    pub fn running(db: &Db) -> Result<Vec<Self>> {
        Ok(Self::open(db)?.into_iter().filter(Self::is_live).collect())
    }

    /// It has processes of its own.
    pub fn is_live(&self) -> bool {
        self.progress.has_run()
            && !self.state().has_ended()
            && self.progress.joined.is_none()
            && self.lingering.is_none()
            && !self.is_by_hand
    }

    /// What `bedo` has taken from its inbox, and not yet ended.
    pub fn by_hand(db: &Db, bedo: &Name) -> Result<Vec<Self>> {
        let is_taken = |run: &Self| run.is_by_hand && run.bedo.as_ref() == Some(bedo);
        Ok(Self::open(db)?.into_iter().filter(is_taken).collect())
    }

    /// The handoffs that wait for this run, a turn in their Bedo's thread.
    pub fn lingerers(&self, db: &Db) -> Result<Vec<Self>> {
        let waits = |other: &Self| {
            other.lingering.is_some()
                && self.kind == TaskKind::Report
                && (&other.bedo, other.thread) == (&self.bedo, self.thread)
        };
        Ok(Self::open(db)?.into_iter().filter(waits).collect())
    }

    pub fn occupies(&self, bedo: &Name, thread: ThreadId) -> bool {
        self.bedo.as_ref() == Some(bedo) && self.thread == Some(thread)
    }

    /// What any work must carry that is asked for from within this run.
    pub fn cause_of_its_work(&self) -> Cause {
        Cause {
            bedo: self.bedo.clone(),
            behalf: self.askers(),
            hops: self.cause.hops.saturating_add(1),
        }
    }

    /// Makes this turn answer `rider`'s message too. It then has only the rights that all of its
    /// askers share, and a person among them has stepped in.
    pub fn carry(&mut self, tx: &mut Tx, fleet: &Fleet, rider: &mut Run) -> Result<()> {
        self.cause
            .behalf
            .extend(rider.askers().into_iter().filter(|machine| *machine != self.asker));
        self.cause.hops = self.cause.hops.min(rider.cause.hops);
        (rider.progress.joined, rider.progress.loadout) =
            (Some(self.id), self.progress.loadout.clone());
        rider.enter(tx, fleet, State::Running)
    }

    pub(super) fn riders(&self, db: &Db) -> Result<Vec<Self>> {
        Ok(Self::open(db)?.into_iter().filter(|run| run.progress.joined == Some(self.id)).collect())
    }

    /// Brings the runs that ride with this one to its state.
    pub(super) fn lead_riders(&self, tx: &mut Tx, fleet: &Fleet) -> Result<()> {
        for mut rider in self.riders(tx.db)? {
            if rider.state() != self.state()
                && (self.state() == State::Running || rider.progress.may_wait())
            {
                rider.progress.card = self.progress.card;
                rider.enter(tx, fleet, self.state())?;
            }
        }
        Ok(())
    }

    pub fn state(&self) -> State {
        self.progress.state()
    }

    /// The time that it has waited for a person, or that the machine has slept, does not count.
    pub fn runtime(&self, tx: &Tx) -> Duration {
        let stretch = self.running_since.map(|since| tx.clock.awake_since(since));
        self.progress.runtime(tx.now) + stretch.unwrap_or_default()
    }

    /// The asker, and everyone whose request led to this one.
    pub fn askers(&self) -> BTreeSet<MachineId> {
        self.cause.behalf.iter().copied().chain([self.asker]).collect()
    }

    /// Moves to `state`, stores that, and tells the asker.
    pub fn enter(&mut self, tx: &mut Tx, fleet: &Fleet, state: State) -> Result<()> {
        if self.progress.has_run() || state == State::Running {
            tx.touch(PROFILE);
            self.progress.ran_ms = Some(Period(self.runtime(tx)).millis());
            self.running_since = (state == State::Running).then(|| tx.clock.moment());
        }
        self.progress.step(state, tx.now).map_err(Error::internal)?;
        self.save(tx)?;
        tx.notify(RUNS, self.id);
        log::note(tx, self.id, format!("it is {state} on this machine"));
        self.send_receipt(tx, fleet)?;
        if self.asker != fleet.me {
            events::announce(tx.db, view::EVENT, &self.id.0, self.thread, &self.view(tx, fleet)?)?;
        }
        Ok(())
    }

    pub fn end(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        state: State,
        fault: Option<Fault>,
    ) -> Result<()> {
        if let Some(card) = self.progress.card {
            cards::settle(tx, fleet, card, Outcome::Withdrawn)?;
        }
        // The asker keeps the work, to retry it. Here it is only a place for secrets to linger.
        if self.asker != fleet.me {
            tx.db.run("DELETE FROM works WHERE task = ?", &[&self.id])?;
        }
        if self.progress.returns.is_some() {
            crate::code::transfer::pending::consign(tx, fleet, self.id, self.asker)?;
        }
        (self.progress.fault, self.session) = (fault, None);
        self.enter(tx, fleet, state)
    }

    pub fn save(&self, tx: &Tx) -> Result<()> {
        let sql = "INSERT INTO runs (id, open, run) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET open = ?2, run = ?3";
        tx.db.run(sql, &[&self.id, &!self.state().has_ended(), &Cbor(self)]).map(drop)
    }

    pub fn slot(&self) -> String {
        format!("receipt {}", self.id)
    }

    pub(super) fn send_receipt(&self, tx: &mut Tx, fleet: &Fleet) -> Result<()> {
        let receipt = fleet.sign(&Receipt { task: self.id, progress: self.progress.clone() })?;
        delivery::post(tx, fleet, self.asker, &self.slot(), &receipt, None)
    }
}

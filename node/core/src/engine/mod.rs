//! The one place where state changes.
//!
//! The engine runs queued steps in one transaction, commits, and only then releases what they
//! decided: replies, frames, events and process starts. So nothing that the outside world has seen
//! can be undone by a crash. It knows no job, no socket and no clock; [`thread`] gives it a clock.

mod clock;
pub mod events;
pub mod thread;
mod tx;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bedo_api::{Code, Error, Result, config::Config};
use bedo_proto::{Nonce, Time};
use bedo_sys::clocks::Clocks;
use rand::{SeedableRng, rngs::ChaCha20Rng};

use crate::store::Db;

pub use clock::{Moment, RECOVERY};
pub use tx::{Effect, Errand, Topic, Topics, Tx};

/// What the engine keeps in memory beside the store.
pub trait State {
    /// Reads again all that mirrors the store, after writes were rolled back.
    fn reload(&mut self, db: &Db) -> Result<()>;

    /// Does what follows from the steps of a batch, in the same transaction.
    fn settle(&mut self, tx: &mut Tx) -> Result<()>;
}

/// Called once the fate of the transaction is known.
type Done = Box<dyn FnOnce(Result<()>) + Send>;
type Body<S> = Box<dyn FnOnce(&mut Engine<S>) -> Done + Send>;

pub struct Step<S>(Body<S>);

impl<S: State + 'static> Step<S> {
    /// `done` gets the result of `run` once it is on disk, or else why it is not.
    pub fn new<T: Send + 'static>(
        run: impl FnOnce(&mut S, &mut Tx) -> Result<T> + Send + 'static,
        done: impl FnOnce(Result<T>) + Send + 'static,
    ) -> Self {
        Self(Box::new(move |engine| {
            let result = engine.attempt(run);
            // What only read the store as it is on disk stays true, also on a disk that is full.
            let stands =
                engine.db.writes() == engine.committed_writes && engine.pending.effects.is_empty();
            Box::new(move |committed| {
                done(if stands {
                    result
                } else {
                    result.and_then(|value| committed.map(|()| value))
                })
            })
        }))
    }
}

pub struct Engine<S> {
    db: Db,
    state: S,
    rng: ChaCha20Rng,
    clock: clock::Clock,
    config: Arc<Config>,
    pending: tx::Pending,
    deadline: Option<Time>,
    /// The store's count of writes when this batch began.
    committed_writes: u64,
    /// Memory may differ from the store, and must be read again before the next step.
    stale: bool,
}

impl<S: State + 'static> Engine<S> {
    pub fn new(db: Db, state: S, config: Config, seed: [u8; 32], now: Clocks) -> Self {
        let (rng, config) = (ChaCha20Rng::from_seed(seed), Arc::new(config));
        Self {
            db,
            state,
            rng,
            clock: clock::Clock::new(Nonce::derive("clock", &[&seed]), now),
            config,
            pending: tx::Pending::default(),
            deadline: None,
            committed_writes: 0,
            stale: false,
        }
    }

    /// When [`Engine::run`] must next be called, with or without steps.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// Tells it the time. If the wall clock was set, the next batch looks at every timer.
    pub fn advance(&mut self, now: Clocks) {
        if self.clock.advance(now) {
            self.deadline = Some(Time(i64::MIN));
        }
    }

    /// Runs one batch. `release` gets its effects if it was committed, before any step's `done`.
    pub fn run(&mut self, steps: Vec<Step<S>>, release: impl FnOnce(&Db, Vec<Effect>)) {
        let now = self.clock.wall();
        let begun = self.db.run("BEGIN", &[]);
        self.committed_writes = self.db.writes();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.pending.topics = Topics::ALL;
        }
        let done: Vec<Done> = steps.into_iter().map(|step| (step.0)(self)).collect();
        let settled = self.attempt(S::settle);
        let committed = begun.and_then(|_| self.commit());

        let pending = std::mem::take(&mut self.pending);
        self.deadline = self.deadline.into_iter().chain(pending.wake).min();
        if let Some(error) = committed.as_ref().err().or(settled.as_ref().err()) {
            tracing::error!(%error, "a batch failed, and its follow-up will be tried again");
            self.deadline = Some(now + std::time::Duration::from_secs(1));
        }
        match committed {
            Ok(()) => release(&self.db, pending.effects),
            Err(_) => {
                self.db.run("ROLLBACK", &[]).ok();
                self.stale = true;
            }
        }
        done.into_iter().for_each(|done| done(committed.clone()));
    }

    /// Runs one step and its follow-up, for a caller that is not on the engine's thread.
    pub fn step<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut S, &mut Tx) -> Result<T> + Send + 'static,
    ) -> (Result<T>, Vec<Effect>) {
        let (send, receive) = std::sync::mpsc::channel();
        let mut effects = Vec::new();
        let step = Step::new(run, move |result| _ = send.send(result));
        self.run(vec![step], |_, released| effects = released);
        (receive.recv().unwrap_or_else(|_| Err(Error::node_stopped())), effects)
    }

    fn commit(&self) -> Result<()> {
        self.require_transaction()?;
        self.db.commit()
    }

    /// SQLite ends a transaction by itself on some errors, a full disk among them.
    fn require_transaction(&self) -> Result<()> {
        if self.db.in_transaction() {
            return Ok(());
        }
        let hint = "check that the disk has room, then try again; nothing was stored";
        Err(Error::new(Code::StoreFailed, "a failed write ended this transaction", hint))
    }

    /// Runs one step so that an error or a panic in it undoes that step alone.
    fn attempt<T>(&mut self, run: impl FnOnce(&mut S, &mut Tx) -> Result<T>) -> Result<T> {
        self.require_transaction()?;
        if self.stale {
            self.state.reload(&self.db)?;
            self.stale = false;
        }
        self.db.run("SAVEPOINT step", &[])?;
        let (writes, mark) = (self.db.writes(), self.pending.mark());
        let mut tx =
            Tx::new(&self.db, &self.clock, &mut self.config, &mut self.rng, &mut self.pending);
        let result = catch_unwind(AssertUnwindSafe(|| run(&mut self.state, &mut tx)))
            .unwrap_or_else(|_| Err(Error::internal("a step panicked, and was undone")));
        if let Err(error) = &result {
            self.pending.rewind(mark);
            self.stale = error.is_failure() || self.db.writes() != writes;
            if self.db.run("ROLLBACK TO step", &[]).is_err() {
                self.db.run("ROLLBACK", &[]).ok();
                return result;
            }
        }
        self.db.run("RELEASE step", &[])?;
        result
    }

    #[cfg(feature = "simulation")]
    pub fn into_store(self) -> Db {
        self.db
    }

    #[cfg(feature = "simulation")]
    pub fn store(&self) -> &Db {
        &self.db
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use bedo_proto::TaskId;

    use super::*;

    /// Mirrors one stored number.
    struct Counter(u32);

    impl State for Counter {
        fn reload(&mut self, db: &Db) -> Result<()> {
            self.0 = db.meta("count")?.unwrap_or(0);
            Ok(())
        }

        fn settle(&mut self, _: &mut Tx) -> Result<()> {
            Ok(())
        }
    }

    /// Runs one batch of steps that each count up, ask for an effect, and then do `after`.
    fn batch(
        engine: &mut Engine<Counter>,
        after: &[fn(&mut Tx) -> Result<()>],
    ) -> (Vec<Option<u32>>, usize) {
        let (send, results) = mpsc::channel();
        let steps = after.iter().copied().map(|after| {
            let send = send.clone();
            let run = move |counter: &mut Counter, tx: &mut Tx| {
                counter.0 += 1;
                tx.db.set_meta("count", &counter.0)?;
                tx.effect(Effect::Stop(TaskId::default()));
                after(tx).map(|()| counter.0)
            };
            Step::new(run, move |result| send.send(result.ok()).unwrap())
        });
        let mut effects = 0;
        engine.run(steps.collect(), |_, released| effects = released.len());
        (results.try_iter().collect(), effects)
    }

    fn engine() -> Engine<Counter> {
        Engine::new(
            Db::in_memory().unwrap(),
            Counter(0),
            Config::default(),
            [0; 32],
            Clocks::default(),
        )
    }

    #[test]
    fn a_step_that_fails_or_panics_is_undone_alone() {
        let after: [fn(&mut Tx) -> Result<()>; 4] =
            [|_| Ok(()), |_| Err(Error::invalid("no", "no")), |_| panic!("on purpose"), |_| Ok(())];
        assert_eq!(batch(&mut engine(), &after), (vec![Some(1), None, None, Some(2)], 2));
    }

    #[test]
    fn a_failed_commit_acknowledges_and_releases_nothing() {
        let mut engine = engine();
        let unmet = "PRAGMA foreign_keys = ON; CREATE TABLE t (id PRIMARY KEY, other REFERENCES t DEFERRABLE INITIALLY DEFERRED)";
        engine.db.batch(unmet).unwrap();
        let after: [fn(&mut Tx) -> Result<()>; 2] =
            [|_| Ok(()), |tx| tx.db.batch("INSERT INTO t VALUES (1, 2)")];
        assert_eq!(batch(&mut engine, &after), (vec![None, None], 0));
        assert_eq!(batch(&mut engine, &after[..1]), (vec![Some(1)], 1));
    }

    #[test]
    fn a_full_disk_refuses_the_write_and_the_engine_goes_on() {
        let mut engine = engine();
        engine.db.batch("PRAGMA max_page_count = 200").unwrap();
        let (result, _) = engine.step(|_, tx| tx.db.set_meta("big", &"x".repeat(2 << 20)));
        assert_eq!(result.unwrap_err().code, Code::DiskFull);
        assert_eq!(batch(&mut engine, &[|_| Ok(())]), (vec![Some(1)], 1));
    }
}

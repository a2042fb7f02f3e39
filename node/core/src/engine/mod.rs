//! The one place where state changes.
//!
//! The engine runs queued steps and their follow-ups in one transaction, commits, and only then
//! releases what they decided: replies, frames, events and process starts. So nothing that the
//! outside world has seen can be undone by a crash. It knows no feature, no socket and no clock;
//! [`thread`] gives it a clock.

mod clock;
pub mod events;
mod follow_up;
mod notice;
#[cfg(test)]
mod tests;
pub mod thread;
mod tx;
mod waiters;

use std::{mem, sync::Arc, time::Duration};

use bedo_api::{Error, Result, config::Config};
use bedo_proto::{Nonce, Time, wire::Frame};
use bedo_sys::clocks::Clocks;
use rand::{SeedableRng, rngs::ChaCha20Rng};

use self::{
    follow_up::Owner,
    tx::{Context, require_transaction},
};
use crate::store::Db;

pub use self::{
    clock::{Moment, RECOVERY},
    follow_up::FollowUp,
    notice::{Changes, Notices, Topic},
    tx::{Effect, Tx},
    waiters::{Interest, Waiter, Waiters},
};

/// A chain of follow-ups is a handful long. Past this, the rest waits for the next batch.
const MAX_ROUNDS: usize = 64;
/// How long after a failed commit every follow-up runs again.
const RETRY: Duration = Duration::from_secs(1);

/// What the engine keeps in memory beside the store.
pub trait State: Sized + 'static {
    /// The follow-ups that apply now, in the order in which they run.
    fn follow_ups(&self) -> &'static [FollowUp<Self>];

    /// Reads again all that mirrors the store, after writes were rolled back.
    fn reload(&mut self, db: &Db) -> Result<()>;

    /// Takes in a frame that was given to [`Tx::loop_back`].
    fn receive_own(&mut self, tx: &mut Tx, frame: Frame) -> Result<()>;
}

/// Called with the result of the commit.
type Done = Box<dyn FnOnce(Result<()>) + Send>;
type Body<S> = Box<dyn FnOnce(&mut Engine<S>) -> Done + Send>;

pub struct Step<S>(Body<S>);

impl<S: State> Step<S> {
    /// `done` gets the result of `run` once it is on disk, or else why it is not.
    pub fn new<T: Send + 'static>(
        run: impl FnOnce(&mut S, &mut Tx) -> Result<T> + Send + 'static,
        done: impl FnOnce(Result<T>) + Send + 'static,
    ) -> Self {
        Self(Box::new(move |engine| {
            let (state, mut tx) = engine.split();
            let result = tx.attempt(state, run);
            // If the batch has no writes or effects so far, this result rests on committed data
            // alone. It then holds even if the commit fails, as on a full disk.
            let stands =
                engine.db.writes() == engine.committed_writes && engine.context.effects.is_empty();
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

/// What a batch has decided, now that it is on disk.
pub struct Committed {
    pub effects: Vec<Box<dyn Effect>>,
    pub notices: Notices,
}

pub struct Engine<S> {
    db: Db,
    state: S,
    clock: clock::Clock,
    config: Arc<Config>,
    context: Context,
    /// The store's count of writes when this batch began.
    committed_writes: u64,
}

impl<S: State> Engine<S> {
    pub fn new(db: Db, state: S, config: Config, seed: [u8; 32], now: Clocks) -> Self {
        Self {
            db,
            state,
            clock: clock::Clock::new(Nonce::derive("clock", &[&seed]), now),
            config: Arc::new(config),
            context: Context {
                rng: ChaCha20Rng::from_seed(seed),
                agenda: Default::default(),
                effects: Vec::new(),
                notices: Notices::default(),
                own_frames: Default::default(),
                owner: None,
                is_stale: false,
            },
            committed_writes: 0,
        }
    }

    /// When [`Engine::run`] must next be called, with or without steps.
    pub fn deadline(&self) -> Option<Time> {
        self.context.agenda.deadline()
    }

    /// Sets the engine's time. If the wall clock was set, the next batch reviews everything.
    pub fn advance(&mut self, now: Clocks) {
        if self.clock.advance(now) {
            self.context.agenda.start_over();
        }
    }

    /// Runs one batch. `release` is called if it was committed, and before any step's `done`.
    pub fn run(&mut self, steps: Vec<Step<S>>, release: impl FnOnce(&Db, Committed)) {
        let begun = self.db.run("BEGIN", &[]);
        self.committed_writes = self.db.writes();
        let done: Vec<Done> = steps.into_iter().map(|step| (step.0)(self)).collect();
        let stored = begun.and_then(|_| self.settle()).and_then(|notices| {
            require_transaction(&self.db)?;
            self.db.commit().map(|()| notices)
        });

        let effects = mem::take(&mut self.context.effects);
        self.context.own_frames.clear();
        let fate = stored.map(|notices| release(&self.db, Committed { effects, notices }));
        if let Err(error) = &fate {
            tracing::error!(%error, "a batch could not be stored");
            self.db.run("ROLLBACK", &[]).ok();
            self.context.is_stale = true;
            self.context.agenda.review_at(self.clock.wall() + RETRY);
        }
        for done in done {
            done(fate.clone());
        }
    }

    /// Runs one step and its follow-ups for a node that is not running, and so drops their effects.
    pub fn step<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut S, &mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (send, receive) = std::sync::mpsc::channel();
        self.run(vec![Step::new(run, move |result| _ = send.send(result))], |_, _| {});
        receive.recv().unwrap_or_else(|_| Err(Error::node_stopped()))
    }

    /// Runs rounds of follow-ups until nothing more changes. Gives the notices of all rounds.
    fn settle(&mut self) -> Result<Notices> {
        let (state, mut tx) = self.split();
        let mut all = Notices::default();
        for _ in 0..MAX_ROUNDS {
            while let Some(frame) = tx.context.own_frames.pop_front() {
                if let Err(error) = tx.attempt(state, |state, tx| state.receive_own(tx, frame)) {
                    tracing::warn!(%error, "a frame from this machine itself was refused");
                }
            }
            let mut notices = mem::take(&mut tx.context.notices);
            notices.everything = tx.context.agenda.take_review(tx.now);
            let mut due = tx.context.agenda.take_due(tx.now);
            if notices.is_empty() && due.is_empty() {
                return Ok(all);
            }
            for FollowUp { name, after, run } in state.follow_ups() {
                let changes = Changes::new(&notices, due.remove(name).unwrap_or_default());
                if !changes.concern(after) {
                    continue;
                }
                let owner = Owner { follow_up: name, item: None };
                if tx.attempt_as(owner, state, |state, tx| run(state, tx, &changes))?.is_some() {
                    tx.context.agenda.forgive(name, tx.now);
                }
            }
            all.merge(notices);
        }
        tx.review_at(tx.now + Duration::from_millis(1));
        Ok(all)
    }

    fn split(&mut self) -> (&mut S, Tx<'_>) {
        let Self { db, state, clock, config, context, .. } = self;
        (state, Tx { db, now: clock.wall(), clock, config, context })
    }

    #[cfg(any(test, feature = "simulation"))]
    pub fn setbacks(&self) -> impl Iterator<Item = &follow_up::Setback> {
        self.context.agenda.setbacks()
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

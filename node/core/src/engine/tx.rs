//! All that a step may touch.

use std::{
    any::Any,
    collections::VecDeque,
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use bedo_api::{Code, Error, Result, config::Config};
use bedo_proto::{Time, wire::Frame};
use rand::{Rng, rngs::ChaCha20Rng};

use super::{
    State,
    clock::Clock,
    follow_up::{Agenda, Owner, Setback},
    notice::{Key, Notices, Topic},
};
use crate::{node::Runtime, store::Db};

/// Something for the outside world, held back until its cause is on disk. Each feature has its
/// own kinds.
pub trait Effect: Any + Send {
    /// This runs on the engine's thread, so it spawns a task for whatever takes time.
    fn release(self: Box<Self>, runtime: &Arc<Runtime>);
}

/// The engine's part of a transaction, which steps reach only through [`Tx`].
pub(super) struct Context {
    pub rng: ChaCha20Rng,
    pub agenda: Agenda,
    pub effects: Vec<Box<dyn Effect>>,
    pub notices: Notices,
    pub own_frames: VecDeque<Frame>,
    /// The follow-up and item that are running. There is none during a step.
    pub owner: Option<Owner>,
    /// Memory may differ from the store, and must be read again before anything else runs.
    pub is_stale: bool,
}

pub struct Tx<'a> {
    pub db: &'a Db,
    /// By the wall clock, which may be set at any time. Spans are measured with `clock`.
    pub now: Time,
    pub clock: &'a Clock,
    pub config: &'a mut Arc<Config>,
    pub(super) context: &'a mut Context,
}

impl Tx<'_> {
    pub fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.context.rng.fill_bytes(&mut bytes);
        bytes
    }

    pub fn effect(&mut self, effect: impl Effect) {
        self.context.effects.push(Box::new(effect));
    }

    /// A frame from this machine to itself. It is handled in this same transaction.
    pub fn loop_back(&mut self, frame: Frame) {
        self.context.own_frames.push_back(frame);
    }

    /// Says that anything in `topic` may have changed.
    pub fn touch(&mut self, topic: Topic) {
        self.context.notices.add(topic, None);
    }

    /// Says that one thing in `topic` has changed.
    pub fn notify(&mut self, topic: Topic, id: impl Display) {
        self.context.notices.add(topic, Some(Key::of(id)));
    }

    /// Makes every follow-up look at everything at `moment`, or in this batch if that has come.
    pub fn review_at(&mut self, moment: Time) {
        self.context.agenda.review_at(moment);
    }

    /// Whether `moment` has come. If not, the follow-up and item that ask are run again then.
    pub fn reached(&mut self, moment: Time) -> bool {
        if moment > self.now {
            match &self.context.owner {
                Some(owner) => self.context.agenda.wake(owner, moment),
                None => self.review_at(moment),
            }
        }
        moment <= self.now
    }

    /// Whether data may be deleted for its age. This is false for some minutes after the wall clock
    /// has jumped ahead, since it may be set back. The engine wakes when that time is over.
    pub fn trusts_date(&mut self) -> bool {
        self.reached(self.now + self.clock.probation())
    }

    /// Whether `period` has passed since `last`, which it then renews. A clock that was set back
    /// counts as time passing, or the work would stop until it had caught up.
    pub fn every(&mut self, period: Duration, last: &mut Time) -> bool {
        let due = *last > self.now || self.reached(*last + period);
        if due {
            *last = self.now;
            self.reached(self.now + period);
        }
        due
    }

    /// The follow-ups and items that have failed, and wait to be tried again.
    pub fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.context.agenda.setbacks()
    }

    /// Whether the running follow-up has failed for `item`. Work on another item must leave that
    /// one alone, or it would fail too.
    pub fn has_setback(&self, item: impl Display) -> bool {
        let Some(Owner { follow_up, .. }) = self.context.owner else { return false };
        self.context.agenda.has_setback(&Owner { follow_up, item: Some(Key::of(item)) })
    }

    /// Whether the running follow-up must now try again something that failed. If it does not, the
    /// engine takes the failure to be over.
    pub fn is_retry(&self) -> bool {
        let owner = self.context.owner.as_ref();
        owner.is_some_and(|owner| self.context.agenda.has_retry(owner.follow_up, self.now))
    }

    /// Does a follow-up's `work` for one item, so that a failure undoes and delays that item alone.
    /// Gives `None` for an item that failed now or lately. The timers that `work` sets replace the
    /// item's earlier ones.
    pub fn isolate<S: State, T>(
        &mut self,
        state: &mut S,
        item: impl Display,
        work: impl FnOnce(&mut S, &mut Tx) -> Result<T>,
    ) -> Result<Option<T>> {
        let outer = self.context.owner.as_ref();
        let outer = outer.ok_or_else(|| Error::internal("only a follow-up has items"))?;
        let owner = Owner { follow_up: outer.follow_up, item: Some(Key::of(item)) };
        self.context.agenda.cancel(&owner);
        self.attempt_as(owner, state, work)
    }

    /// Runs `work` unless `owner` is set aside, and sets it aside if that fails. An error here
    /// means that the whole transaction is lost.
    pub(super) fn attempt_as<S: State, T>(
        &mut self,
        owner: Owner,
        state: &mut S,
        work: impl FnOnce(&mut S, &mut Tx) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.context.agenda.holds_back(&owner, self.now) {
            return Ok(None);
        }
        let outer = self.context.owner.replace(owner.clone());
        let result = self.attempt(state, work);
        self.context.owner = outer;
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if !self.db.in_transaction() => Err(error),
            Err(error) => {
                self.context.agenda.set_aside(&owner, error, self.now);
                self.refresh(state).map(|()| None)
            }
        }
    }

    /// Runs `work` so that an error or a panic in it undoes its writes and effects, and no others.
    pub(super) fn attempt<S: State, T>(
        &mut self,
        state: &mut S,
        work: impl FnOnce(&mut S, &mut Tx) -> Result<T>,
    ) -> Result<T> {
        require_transaction(self.db)?;
        self.refresh(state)?;
        let (db, writes) = (self.db, self.db.writes());
        let (effects, own_frames) = (self.context.effects.len(), self.context.own_frames.len());
        db.run("SAVEPOINT attempt", &[])?;
        let result = catch_unwind(AssertUnwindSafe(|| work(state, self)))
            .unwrap_or_else(|_| Err(Error::internal("a step panicked, and was undone")));
        if let Err(error) = &result {
            self.context.effects.truncate(effects);
            self.context.own_frames.truncate(own_frames);
            self.context.is_stale = error.is_failure() || db.writes() != writes;
            if db.run("ROLLBACK TO attempt", &[]).is_err() {
                db.run("ROLLBACK", &[]).ok();
                return result;
            }
        }
        db.run("RELEASE attempt", &[])?;
        result
    }

    fn refresh(&mut self, state: &mut impl State) -> Result<()> {
        if self.context.is_stale {
            state.reload(self.db)?;
            self.context.is_stale = false;
        }
        Ok(())
    }
}

/// SQLite ends a transaction by itself on some errors, a full disk among them.
pub(super) fn require_transaction(db: &Db) -> Result<()> {
    if db.in_transaction() {
        return Ok(());
    }
    let hint = "check that the disk has room, then try again; nothing was stored";
    Err(Error::failed(Code::StoreFailed, "a failed write ended this transaction", hint))
}

//! Follow-ups: the work that the engine runs after each batch of steps, and on timers.
//!
//! A follow-up looks at state, not at a log, so one that a crash dropped is simply found again.
//! Each runs in a savepoint of its own, and so does each item within one (see [`Tx::isolate`]).
//! What fails is set aside for a growing delay, and everything else goes on.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use bedo_api::{Error, Result};
use bedo_proto::Time;

use super::{
    notice::{Changes, Key, Topic},
    tx::Tx,
};

/// Short, since most failures are a disk that is full for a moment.
const FIRST_DELAY: Duration = Duration::from_secs(1);
/// The longest that work stays set aside after its cause has been put right.
const MAX_DELAY: Duration = Duration::from_secs(60);

pub struct FollowUp<S> {
    /// What the follow-up does, such as "starting tasks". It must be unique, and `doctor` shows it.
    pub name: &'static str,
    /// The follow-up runs after a change in one of these topics, and when one of its timers is due.
    pub after: &'static [Topic],
    pub run: fn(&mut S, &mut Tx, &Changes) -> Result<()>,
}

/// A follow-up, or one item within it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub follow_up: &'static str,
    pub item: Option<Key>,
}

/// A follow-up or item that has failed, and waits to be tried again.
pub struct Setback {
    owner: Owner,
    failures: u32,
    retry_at: Time,
    error: Error,
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has failed", self.owner.follow_up)?;
        if self.failures > 1 {
            write!(f, " {} times", self.failures)?;
        }
        if let Some(item) = &self.owner.item {
            write!(f, " for {item}")?;
        }
        write!(f, ": {}", self.error)
    }
}

/// The timers and the setbacks. Nothing here is stored: after a start every follow-up runs, and
/// asks for its timers again.
#[derive(Default)]
pub(super) struct Agenda {
    /// Each owner's earliest timer.
    timers: BTreeMap<Owner, Time>,
    by_time: BTreeSet<(Time, Owner)>,
    /// When every follow-up next looks at everything.
    review: Option<Time>,
    setbacks: BTreeMap<Owner, Setback>,
}

impl Agenda {
    pub fn deadline(&self) -> Option<Time> {
        self.by_time.first().map(|(at, _)| *at).into_iter().chain(self.review).min()
    }

    pub fn wake(&mut self, owner: &Owner, at: Time) {
        if self.timers.get(owner).is_none_or(|set| at < *set) {
            self.cancel(owner);
            self.timers.insert(owner.clone(), at);
            self.by_time.insert((at, owner.clone()));
        }
    }

    pub fn cancel(&mut self, owner: &Owner) {
        if let Some((owner, at)) = self.timers.remove_entry(owner) {
            self.by_time.remove(&(at, owner));
        }
    }

    pub fn review_at(&mut self, at: Time) {
        self.review = Some(self.review.map_or(at, |set| set.min(at)));
    }

    pub fn take_review(&mut self, now: Time) -> bool {
        self.review.take_if(|at| *at <= now).is_some()
    }

    /// Drops all timers and makes everything due at once. Setting the wall clock makes them wrong.
    pub fn start_over(&mut self) {
        self.timers.clear();
        self.by_time.clear();
        self.review = Some(Time(i64::MIN));
        for setback in self.setbacks.values_mut() {
            setback.retry_at = Time(i64::MIN);
        }
    }

    /// Takes out the timers that have come, and gives their items by follow-up.
    pub fn take_due(&mut self, now: Time) -> BTreeMap<&'static str, BTreeSet<Option<Key>>> {
        let mut due = BTreeMap::<_, BTreeSet<_>>::new();
        while let Some((_, owner)) = self.by_time.first().filter(|(at, _)| *at <= now).cloned() {
            self.cancel(&owner);
            due.entry(owner.follow_up).or_default().insert(owner.item);
        }
        due
    }

    /// Whether `owner` must wait before it is tried again. If so, it has a timer for that.
    pub fn holds_back(&mut self, owner: &Owner, now: Time) -> bool {
        let retry_at = self.setbacks.get(owner).map(|setback| setback.retry_at);
        let Some(retry_at) = retry_at.filter(|at| *at > now) else { return false };
        self.wake(owner, retry_at);
        true
    }

    pub fn set_aside(&mut self, owner: &Owner, error: Error, now: Time) {
        let earlier = self.setbacks.get(owner).map_or(0, |setback| setback.failures);
        let retry_at = now + FIRST_DELAY.saturating_mul(1 << earlier.min(16)).min(MAX_DELAY);
        let setback =
            Setback { owner: owner.clone(), failures: earlier.saturating_add(1), retry_at, error };
        tracing::error!("{setback}; it will be tried again");
        self.setbacks.insert(owner.clone(), setback);
        self.wake(owner, retry_at);
    }

    /// After `follow_up` has run: forgets its setbacks that were due and have not failed again.
    pub fn forgive(&mut self, follow_up: &str, now: Time) {
        self.setbacks
            .retain(|owner, setback| owner.follow_up != follow_up || setback.retry_at > now);
    }

    pub fn has_setback(&self, owner: &Owner) -> bool {
        self.setbacks.contains_key(owner)
    }

    /// Whether `follow_up`, or one of its items, has failed and may be tried again by `now`.
    pub fn has_retry(&self, follow_up: &str, now: Time) -> bool {
        self.setbacks().any(|it| it.owner.follow_up == follow_up && it.retry_at <= now)
    }

    pub fn setbacks(&self) -> impl Iterator<Item = &Setback> {
        self.setbacks.values()
    }
}

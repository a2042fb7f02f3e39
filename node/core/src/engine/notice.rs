//! Notices: how a step says what it has changed, so that only those who care look at it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

/// A kind of change. The feature that makes such changes declares it, under a name of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(pub &'static str);

/// Names one thing within a topic: its id, as text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(String);

impl Key {
    pub fn of(id: impl fmt::Display) -> Self {
        Self(id.to_string())
    }

    fn parse<T: FromStr>(&self) -> Option<T> {
        self.0.parse().ok()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What has changed. A notice with no key says that anything in its topic may have.
#[derive(Default)]
pub struct Notices {
    pub(super) everything: bool,
    pub(super) topics: BTreeMap<Topic, BTreeSet<Option<Key>>>,
}

impl Notices {
    pub(super) fn add(&mut self, topic: Topic, key: Option<Key>) {
        self.topics.entry(topic).or_default().insert(key);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.everything |= other.everything;
        for (topic, keys) in other.topics {
            self.topics.entry(topic).or_default().extend(keys);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.everything && self.topics.is_empty()
    }
}

/// Why a follow-up runs: what has changed, and which of its own timers have come.
pub struct Changes<'a> {
    notices: &'a Notices,
    due: BTreeSet<Option<Key>>,
}

impl<'a> Changes<'a> {
    pub(super) fn new(notices: &'a Notices, due: BTreeSet<Option<Key>>) -> Self {
        Self { notices, due }
    }

    pub(super) fn concern(&self, topics: &[Topic]) -> bool {
        !self.due.is_empty() || self.any(topics)
    }

    /// A timer with no key does not say what it was for, so it counts as a change to everything.
    fn is_everything(&self) -> bool {
        self.notices.everything || self.due.contains(&None)
    }

    /// Whether anything in one of `topics` may have changed.
    pub fn any(&self, topics: &[Topic]) -> bool {
        self.is_everything() || topics.iter().any(|topic| self.notices.topics.contains_key(topic))
    }

    /// The things in `topic` that have changed, or `None` if any of them may have.
    pub fn keys<T: FromStr + Ord>(&self, topic: Topic) -> Option<BTreeSet<T>> {
        if self.is_everything() {
            return None;
        }
        let keys = self.notices.topics.get(&topic).into_iter().flatten();
        keys.map(|key| key.as_ref()?.parse()).collect()
    }

    /// As [`Changes::keys`], plus the items whose timers are due.
    pub fn items<T: FromStr + Ord>(&self, topic: Topic) -> Option<BTreeSet<T>> {
        let mut items = self.keys(topic)?;
        items.extend(self.due.iter().flatten().filter_map(Key::parse));
        Some(items)
    }
}

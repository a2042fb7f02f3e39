//! Waking the operations that wait, each only for the changes that it has named.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::Notify;

use super::notice::{Key, Notices, Topic};

/// A topic, or one thing within it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interest(Topic, Option<Key>);

impl Topic {
    pub fn any(self) -> Interest {
        Interest(self, None)
    }

    pub fn of(self, id: impl std::fmt::Display) -> Interest {
        Interest(self, Some(Key::of(id)))
    }
}

type Table = BTreeMap<Topic, BTreeMap<Option<Key>, Vec<Arc<Notify>>>>;

#[derive(Clone, Default)]
pub struct Waiters(Arc<Mutex<Table>>);

impl Waiters {
    /// Subscribe before looking, so that no change can come between the look and the wait.
    pub fn subscribe(&self, interests: impl IntoIterator<Item = Interest>) -> Waiter {
        let mut waiter = Waiter { all: self.clone(), interests: Vec::new(), bell: Arc::default() };
        for interest in interests {
            waiter.add(interest);
        }
        waiter
    }

    pub fn wake(&self, notices: &Notices) {
        let table = self.table();
        let ring = |bells: &Vec<Arc<Notify>>| bells.iter().for_each(|bell| bell.notify_one());
        for (topic, by_key) in table.iter() {
            match notices.topics.get(topic) {
                Some(keys) if !notices.everything && !keys.contains(&None) => {
                    keys.iter().chain([&None]).filter_map(|key| by_key.get(key)).for_each(ring);
                }
                None if !notices.everything => {}
                _ => by_key.values().for_each(ring),
            }
        }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Waiter {
    all: Waiters,
    interests: Vec<Interest>,
    bell: Arc<Notify>,
}

impl Waiter {
    /// Adds `interest`, and says whether it is new. If so, the caller must look again, since a
    /// change may just have been missed.
    pub fn add(&mut self, interest: Interest) -> bool {
        if self.interests.contains(&interest) {
            return false;
        }
        let Interest(topic, key) = interest.clone();
        self.all.table().entry(topic).or_default().entry(key).or_default().push(self.bell.clone());
        self.interests.push(interest);
        true
    }

    /// Resolves when something of interest has changed since the last call.
    pub async fn changed(&self) {
        self.bell.notified().await;
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let mut table = self.all.table();
        for Interest(topic, key) in &self.interests {
            let Some(by_key) = table.get_mut(topic) else { continue };
            let Some(bells) = by_key.get_mut(key) else { continue };
            bells.retain(|bell| !Arc::ptr_eq(bell, &self.bell));
            if bells.is_empty() {
                by_key.remove(key);
            }
        }
    }
}

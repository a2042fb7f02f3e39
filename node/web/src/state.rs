//! What all requests to one port share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bedo_api::config::Home;
use tokio::sync::watch;

use crate::passes::Passes;

pub struct Shared {
    pub home: Home,
    pub port: u16,
    pub passes: Mutex<Passes>,
    pub open: watch::Receiver<()>,
}

impl Shared {
    /// Resolves when the port is closed.
    pub fn closed(&self) -> impl Future<Output = ()> + use<> {
        let mut open = self.open.clone();
        async move { _ = open.changed().await }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

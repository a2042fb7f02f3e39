//! What all requests to one port share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bedo_api::config::Home;
use bedo_proto::MachineId;
use tokio::sync::watch;

/// Whom a port serves.
#[derive(Clone, Copy)]
pub enum Site {
    /// The browsers of this machine's operator.
    Local,
    /// The same browsers, acting as the operator of another machine.
    Remote(MachineId),
    /// Paired devices, behind the person's HTTPS proxy.
    Device,
}

#[derive(Clone)]
pub struct Shared {
    pub home: Home,
    pub site: Site,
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

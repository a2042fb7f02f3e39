//! The limit on open files. Shells give 256 on macOS and 1,024 on Linux, and a busy node needs
//! more.

use std::{io, sync::OnceLock};

use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use crate::os::WANTED_OPEN_FILES;

pub const MORE_FILES: &str = "raise the hard limit of open files (`ulimit -Hn`, or LimitNOFILE \
    in a unit) and restart the node";

static USERS_OWN: OnceLock<Option<u64>> = OnceLock::new();

/// How a node shares out its open files, so that neither clients nor tasks can starve the store.
#[derive(Clone, Copy)]
pub struct OpenFiles(u64);

impl OpenFiles {
    /// For the store, the listeners and the links.
    const RESERVED: u64 = 48;
    /// A task's pipes, logs and sockets, counted at the moment when it starts.
    const PER_TASK: u64 = 11;

    /// Raises this process's soft limit as far as is useful and allowed.
    pub fn raise() -> Self {
        let before = getrlimit(Resource::Nofile).current;
        USERS_OWN.get_or_init(|| before);
        if before.is_some_and(|before| before < WANTED_OPEN_FILES) {
            set_open_files(WANTED_OPEN_FILES);
        }
        Self(
            getrlimit(Resource::Nofile).current.unwrap_or(WANTED_OPEN_FILES).min(WANTED_OPEN_FILES),
        )
    }

    pub fn max_clients(self) -> usize {
        (self.0 / 2) as usize
    }

    pub fn max_tasks(self) -> u32 {
        ((self.0 / 2).saturating_sub(Self::RESERVED) / Self::PER_TASK).max(1) as u32
    }
}

/// The soft limit with which the node was started. Tasks get that one back, since a
/// program that calls `select` fails on a descriptor past 1,023.
pub fn users_open_files() -> Option<u64> {
    USERS_OWN.get().copied().flatten()
}

/// Sets the soft limit, to at most the hard one.
pub fn set_open_files(count: u64) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.map_or(count, |maximum| maximum.min(count)));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
}

pub fn ran_out_of_files(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

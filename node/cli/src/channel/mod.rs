//! Channels to a running task, which are opened again for as long as only a link or a node is down.

mod backlog;

use std::{
    thread,
    time::{Duration, Instant},
};

use bedo_api::{Code, Error, Result};

pub use backlog::Backlog;

/// Between two attempts. The node itself waits for a link, so this only matters while the node is down.
const PAUSE: Duration = Duration::from_millis(200);

/// How long a command goes on trying.
pub struct Patience {
    limit: Duration,
    /// When the present run of failures began.
    since: Option<Instant>,
}

impl Patience {
    /// For a command at which no person may be looking.
    pub const UNATTENDED: Duration = Duration::from_secs(600);

    pub fn new(limit: Duration) -> Self {
        Self { limit, since: None }
    }

    /// Notes that something got through.
    pub fn renew(&mut self) {
        self.since = None;
    }

    /// Pauses before the next attempt, and says how long the failures have lasted. Gives `error` back if it will not
    /// pass by itself, or has lasted too long.
    pub fn bear(&mut self, error: Error) -> Result<Duration> {
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        let will_pass =
            matches!(error.code, Code::Unreachable | Code::NodeNotRunning | Code::NodeStopped);
        if !will_pass || lasted > self.limit {
            return Err(error);
        }
        thread::sleep(PAUSE);
        Ok(lasted)
    }
}

/// The error for a channel that has ended before its time.
pub fn broken(machine: &str) -> Error {
    Error::new(Code::Unreachable, format!("the connection to {machine} broke"), "see `bedo fleet`")
}

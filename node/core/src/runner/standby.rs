//! A supervisor that is started before its task is known.
//!
//! Starting this program takes several times as long as starting a small one, and commands tend to follow one another.
//! A sandbox and a scope for caps are made for one task, so only a task with neither can use it.

use std::{
    io,
    process::{Child, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bedo_sys::sockets::LocalStream;

use super::{Bounds, Runner, environment::Environment, lock, process};

/// How long it waits for a task. An idle node keeps no second process.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Standby(Arc<Mutex<Option<Ready>>>);

struct Ready {
    child: Child,
    control: LocalStream,
    since: Instant,
}

impl Standby {
    /// The supervisor, if there is one that suits `bounds`, and the socket on which it waits for its program.
    pub fn take(&self, bounds: &Bounds) -> Option<(Child, LocalStream)> {
        let Ready { mut child, control, .. } = lock(&self.0).take_if(|_| bounds.are_none())?;
        matches!(child.try_wait(), Ok(None)).then_some((child, control))
    }

    pub fn dismiss_if_unused(&self) {
        self.dismiss_if(|ready| ready.since.elapsed() > PATIENCE);
    }

    pub fn dismiss(&self) {
        self.dismiss_if(|_| true);
    }

    fn dismiss_if(&self, is_needless: impl FnOnce(&mut Ready) -> bool) {
        let needless = lock(&self.0).take_if(is_needless);
        if let Some(ready) = needless {
            dismiss(ready.child);
        }
    }
}

/// Ends a supervisor that has no program.
pub fn dismiss(mut child: Child) {
    child.kill().and_then(|()| child.wait()).ok();
}

impl Runner {
    /// Starts a supervisor for the next task, unless one is waiting. It blocks.
    pub fn prepare_for_next(&self) -> io::Result<()> {
        if lock(&self.standby.0).is_some() {
            return Ok(());
        }
        let (environment, (control, theirs)) = (Environment::bare()?, LocalStream::pair()?);
        let child = process::start_supervisor(self, None, &environment, theirs, Stdio::piped())?;
        // Another task may have ended at the same time.
        let other = lock(&self.standby.0).replace(Ready { child, control, since: Instant::now() });
        if let Some(other) = other {
            dismiss(other.child);
        }
        Ok(())
    }
}

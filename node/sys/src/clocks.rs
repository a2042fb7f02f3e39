//! The wall clock, which anyone may set, and the two clocks that nobody can.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use bedo_proto::Time;
use rustix::time::clock_gettime;
use serde::{Deserialize, Serialize};

use crate::os;

/// One reading of all three. Of `steady` and `awake` only differences mean anything.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Clocks {
    pub wall: Time,
    /// It goes on while the machine sleeps.
    pub steady: Duration,
    /// It stands still while the machine sleeps, as the machine's processes do.
    pub awake: Duration,
}

impl Clocks {
    pub fn read() -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self {
            wall: crate::now(),
            steady: clock_gettime(os::STEADY_CLOCK).try_into().unwrap_or_default(),
            awake: ORIGIN.elapsed(),
        }
    }
}

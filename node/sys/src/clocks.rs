//! The wall clock, which anyone may set, and the two clocks that nobody can.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use bedo_proto::Time;
use rustix::time::clock_gettime;
use serde::{Deserialize, Serialize};

use crate::os;

/// One reading of all three clocks. For `steady` and `awake`, only the difference between two
/// readings has a meaning.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Clocks {
    pub wall: Time,
    /// A monotonic clock that keeps running while the machine sleeps.
    pub steady: Duration,
    /// A monotonic clock that stops while the machine sleeps, as its processes do.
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

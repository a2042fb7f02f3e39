//! Measuring elapsed time, even if the wall clock is set or the machine sleeps.
//!
//! Dates that machines sign and show are by the wall clock. A job that measures a span keeps a
//! [`Moment`] beside its date, and asks what has happened to the clocks since.

use std::time::Duration;

use bedo_proto::{CLOCK_TOLERANCE, Nonce, Time};
use bedo_sys::clocks::Clocks;
use serde::{Deserialize, Serialize};

/// How long a wall clock that has leapt ahead must stay there to be believed.
const PROBATION: Duration = Duration::from_secs(300);
/// A running node has a timer more often than this, so a longer gap means that it was suspended.
const PAUSE: Duration = Duration::from_secs(15);
/// How long the mesh needs after a pause to find out which links have died.
pub const RECOVERY: Duration = Duration::from_secs(10);

/// A point in time that can be stored. After a restart of the node only its date is of use.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    start: Nonce,
    clocks: Clocks,
}

pub struct Clock {
    start: Nonce,
    now: Clocks,
    /// When the wall clock last leapt ahead, by the steady clock.
    leapt: Option<Duration>,
    /// The start and the end of the latest pause, by the steady clock.
    pause: Option<(Duration, Duration)>,
}

impl Clock {
    pub(super) fn new(start: Nonce, now: Clocks) -> Self {
        Self { start, now, leapt: None, pause: None }
    }

    /// Moves on to `now`. Says whether timers that were set by the wall clock are now wrong.
    pub(super) fn advance(&mut self, now: Clocks) -> bool {
        let before = self.now;
        if now.steady.saturating_sub(before.steady) > PAUSE {
            self.pause = Some((self.last_attentive(), now.steady));
        }
        self.now = now;
        let set_by = self.set_since(before);
        if set_by > CLOCK_TOLERANCE.as_millis() as i64 {
            self.leapt = Some(now.steady);
        }
        set_by != 0 || now.wall < before.wall
    }

    pub(super) fn wall(&self) -> Time {
        self.now.wall
    }

    pub fn moment(&self) -> Moment {
        Moment { start: self.start, clocks: self.now }
    }

    /// How long the machine has been awake since `moment`.
    pub fn awake_since(&self, moment: Moment) -> Duration {
        if moment.start == self.start {
            self.now.awake.saturating_sub(moment.clocks.awake)
        } else {
            self.now.wall.since(moment.clocks.wall)
        }
    }

    /// A `date` that was worked out at `moment`, moved as far as the wall clock has been set since.
    pub fn corrected(&self, date: Time, moment: Option<Moment>) -> Time {
        let moment = moment.filter(|moment| moment.start == self.start);
        Time(date.0.saturating_add(moment.map_or(0, |moment| self.set_since(moment.clocks))))
    }

    /// When the node's view of its links was last reliable: now or, if it has only just woken, the
    /// start of the pause.
    pub fn last_aware(&self) -> Time {
        self.now.wall - self.now.steady.saturating_sub(self.last_attentive())
    }

    /// How much longer the wall clock is doubted.
    pub(super) fn probation(&self) -> Duration {
        self.leapt.map_or(Duration::ZERO, |at| (at + PROBATION).saturating_sub(self.now.steady))
    }

    fn last_attentive(&self) -> Duration {
        let recent = self.pause.filter(|(_, end)| self.now.steady < *end + RECOVERY);
        recent.map_or(self.now.steady, |(start, _)| start)
    }

    /// How far the wall clock has been set since `then`, in milliseconds. This is rounded to whole
    /// seconds, since the clocks are not read at one instant.
    fn set_since(&self, then: Clocks) -> i64 {
        let expected = then.wall + self.now.steady.saturating_sub(then.steady);
        let difference = self.now.wall.0.saturating_sub(expected.0);
        difference.saturating_add(500).div_euclid(1000).saturating_mul(1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Each in seconds.
    fn clocks(wall: i64, steady: u64, awake: u64) -> Clocks {
        let (steady, awake) = (Duration::from_secs(steady), Duration::from_secs(awake));
        Clocks { wall: Time(wall * 1000), steady, awake }
    }

    fn started() -> (Clock, Moment) {
        let clock = Clock::new(Nonce::default(), clocks(0, 0, 0));
        let moment = clock.moment();
        (clock, moment)
    }

    #[test]
    fn setting_the_wall_clock_moves_dates_and_no_span() {
        for by in [3600, -3600] {
            let (mut clock, moment) = started();
            assert!(clock.advance(clocks(by + 1, 1, 1)));
            assert_eq!(clock.awake_since(moment), Duration::from_secs(1));
            assert_eq!(clock.corrected(Time(5000), Some(moment)), Time(by * 1000 + 5000));
            assert_eq!(clock.probation().is_zero(), by < 0);
        }
    }

    #[test]
    fn sleep_brings_a_deadline_nearer_and_is_no_running_time() {
        let (mut clock, moment) = started();
        clock.advance(clocks(3601, 3601, 1));
        assert_eq!(clock.awake_since(moment), Duration::from_secs(1));
        assert_eq!(clock.corrected(Time(5000), Some(moment)), Time(5000));
        assert_eq!((clock.last_aware(), clock.probation()), (Time(0), Duration::ZERO));
        clock.advance(clocks(3612, 3612, 12));
        assert_eq!(clock.last_aware(), clock.wall());
    }

    #[test]
    fn after_a_restart_only_the_date_counts() {
        let (_, moment) = started();
        let clock = Clock::new(Nonce::derive("start", &[]), clocks(3600, 7, 7));
        assert_eq!(clock.awake_since(moment), HOUR);
        assert_eq!(clock.corrected(Time(5000), Some(moment)), Time(5000));
    }
}

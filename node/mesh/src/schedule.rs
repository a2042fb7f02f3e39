//! The backoff for dialling a machine: short while there is no link, and much longer when the aim
//! is only a better route.

use std::{net::SocketAddr, time::Duration};

use bedo_proto::MachineId;
use tokio::time::Instant;

use crate::path::Grade;

const FIRST_WAIT: Duration = Duration::from_millis(500);
/// A machine that has just gone is likely to be back soon, as after a restart or a change of
/// network.
const RECENT: Duration = Duration::from_secs(90);
const RECENT_WAIT: Duration = Duration::from_secs(2);
const LAST_WAIT: Duration = Duration::from_secs(10);
const LAST_UPGRADE_WAIT: Duration = Duration::from_secs(300);

/// Everything that decides whether a dial could succeed. When it changes, the backoff restarts. So
/// both ends of a new relayed link dial each other at the same moments, which opens their NATs.
#[derive(Clone, PartialEq)]
pub struct Aim {
    pub addresses: Vec<String>,
    /// Where the local network or a relay has seen the machine.
    pub sightings: Vec<SocketAddr>,
    pub relays: Vec<MachineId>,
    /// The grade of the current link, if there is one.
    pub grade: Option<Grade>,
}

pub struct Schedule {
    aim: Aim,
    since: Instant,
    last: Option<Instant>,
    wait: Duration,
    pub rounds: usize,
}

impl Schedule {
    pub fn new(aim: Aim, now: Instant) -> Self {
        Self { aim, since: now, last: None, wait: FIRST_WAIT, rounds: 0 }
    }

    pub fn follow(&mut self, aim: &Aim, now: Instant) {
        if self.aim != *aim {
            // A link that closes as soon as it opens must not be redialled without pause.
            let is_same_place = (&self.aim.addresses, &self.aim.sightings, &self.aim.relays)
                == (&aim.addresses, &aim.sightings, &aim.relays);
            *self =
                Self { last: self.last.filter(|_| is_same_place), ..Self::new(aim.clone(), now) };
        }
    }

    pub fn next(&self) -> Instant {
        self.last.map_or(self.since, |last| last + self.wait)
    }

    /// Says whether a dial is due, which then counts as made.
    pub fn take_turn(&mut self, now: Instant) -> bool {
        if now < self.next() {
            return false;
        }
        let longest = match self.aim.grade {
            Some(_) => LAST_UPGRADE_WAIT,
            None if now < self.since + RECENT => RECENT_WAIT,
            None => LAST_WAIT,
        };
        if self.rounds > 0 {
            self.wait = (self.wait * 2).min(longest);
        }
        self.last = Some(now);
        self.rounds += 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_and_start_again_when_something_changes() {
        let aim =
            Aim { addresses: Vec::new(), sightings: Vec::new(), relays: Vec::new(), grade: None };
        let start = Instant::now();
        let mut schedule = Schedule::new(aim.clone(), start);
        let tenths = |count: u64| start + Duration::from_millis(count * 100);
        let dials: Vec<u64> = (0..1200).filter(|at| schedule.take_turn(tenths(*at))).collect();
        assert_eq!(dials[..5], [0, 5, 15, 35, 55]);
        assert_eq!(dials[dials.len() - 1] - dials[dials.len() - 2], 100);

        schedule.follow(&Aim { relays: vec![MachineId::default()], ..aim }, tenths(1200));
        assert!(schedule.take_turn(tenths(1200)));
    }
}

//! How many bytes of streams may be on their way over one link.
//!
//! A sender that writes as fast as it can fills every queue on the path: the transport's windows,
//! the socket buffers, a relay's copy and the slowest router. A message then waits behind all of
//! it. None of those queues can hold more than is in flight, so limiting that from end to end keeps
//! all of them short. The limit is what the path delivers in one round trip, plus a little.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The most bytes in one `Data` frame. Only a fast path gets pieces this large.
pub const MAX_PIECE: usize = 64 << 10;
/// What may be in flight before anything is known. It takes 13 ms at 10 Mbit/s.
const MIN_WINDOW: usize = 16_000;
/// Enough for 40 MB/s at a round trip of 100 ms.
const MAX_WINDOW: usize = 4 << 20;
/// How long pieces may wait in queues. Without any queue the path would sometimes stand idle. With
/// 10 ms, a busy relay moved about a third more, and messages took about 40% longer.
const QUEUE_TIME: Duration = Duration::from_millis(3);
/// How often the round trip is measured anew, since routes change and others' traffic adds delay.
const REMEASURE: Duration = Duration::from_secs(10);

pub struct Window {
    limit: usize,
    in_flight: usize,
    pieces: VecDeque<Sent>,
    /// The round trip when no piece waits behind another, and when that was last measured.
    base: Duration,
    measured: Instant,
    /// When the present round trip began, and the highest limit that a piece has justified in it.
    round: Instant,
    best: usize,
}

struct Sent {
    at: Instant,
    size: usize,
    /// The bytes in flight once it was sent, its own included.
    in_flight: usize,
}

impl Window {
    pub fn new(now: Instant) -> Self {
        Self {
            limit: MIN_WINDOW,
            in_flight: 0,
            pieces: VecDeque::new(),
            base: Duration::MAX,
            measured: now,
            round: now,
            best: 0,
        }
    }

    /// Whether another piece may be sent. When the round trip is due to be measured again, the next
    /// piece waits until nothing else is in flight.
    pub fn has_room(&self, now: Instant) -> bool {
        self.in_flight == 0 || (self.in_flight < self.limit && now < self.measured + REMEASURE)
    }

    /// The last piece may overshoot the limit, so a slow path gets small ones.
    pub fn piece_size(&self) -> usize {
        (self.limit / 8).min(MAX_PIECE)
    }

    pub fn sent(&mut self, size: usize, now: Instant) {
        self.in_flight += size;
        self.pieces.push_back(Sent { at: now, size, in_flight: self.in_flight });
    }

    pub fn pieces_in_flight(&self) -> usize {
        self.pieces.len()
    }

    /// Notes that the oldest piece in flight has arrived.
    pub fn arrived(&mut self, now: Instant) {
        let Some(piece) = self.pieces.pop_front() else { return };
        self.in_flight -= piece.size;
        let round_trip = (now - piece.at).max(Duration::from_micros(1));
        let travelled_alone = piece.in_flight == piece.size;
        if travelled_alone || round_trip < self.base {
            self.base = round_trip;
            self.measured = now;
        }

        // The path delivered `piece.in_flight` bytes in `round_trip`. A long path is allowed a
        // longer queue, or the limit would take too many round trips to grow.
        let wanted = self.base + QUEUE_TIME.max(self.base / 4);
        let growth = wanted.div_duration_f64(round_trip).min(2.0);
        let justified = ((piece.in_flight as f64 * growth) as usize).clamp(MIN_WINDOW, MAX_WINDOW);

        // The limit falls only if a whole round trip was slow, so jitter does not lower it. After a
        // pause it starts low again, since a full window at once would all wait at the bottleneck.
        self.best = if travelled_alone { justified } else { self.best.max(justified) };
        self.limit = self.limit.max(justified);
        if travelled_alone || piece.at >= self.round {
            self.limit = std::mem::take(&mut self.best);
            self.round = now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sender that always has more, on a path with one bottleneck and an endless queue before it.
    struct Path {
        window: Window,
        now: Instant,
        /// When the bottleneck will have passed all that is queued.
        free: Instant,
        acknowledgements: VecDeque<Instant>,
    }

    impl Path {
        fn new() -> Self {
            let now = Instant::now();
            Self { window: Window::new(now), now, free: now, acknowledgements: VecDeque::new() }
        }

        /// Runs for 30 s. Gives the share of the rate that was used, and the longest queue.
        fn run(&mut self, bytes_a_second: f64, round_trip_ms: u64) -> (f64, Duration) {
            let (span, start) = (Duration::from_secs(30), self.now);
            let (mut busy, mut longest) = (Duration::ZERO, Duration::ZERO);
            while self.now < start + span {
                while self.window.has_room(self.now) {
                    let size = self.window.piece_size();
                    let piece_time = Duration::from_secs_f64(size as f64 / bytes_a_second);
                    self.window.sent(size, self.now);
                    self.free = self.free.max(self.now) + piece_time;
                    let back = self.free + Duration::from_millis(round_trip_ms);
                    self.acknowledgements.push_back(back);
                    busy += piece_time;
                    longest = longest.max(self.free - self.now);
                }
                self.now = self.now.max(self.acknowledgements.pop_front().unwrap());
                self.window.arrived(self.now);
            }
            (busy.div_duration_f64(span), longest)
        }
    }

    #[test]
    fn slow_and_fast_paths_are_kept_busy_with_a_short_queue() {
        for (rate, round_trip_ms) in [(1.25e6, 20), (12.5e6, 1), (12.5e6, 100), (125e6, 5)] {
            let (used, queue) = Path::new().run(rate, round_trip_ms);
            assert!(
                used > 0.8 && queue < Duration::from_millis(45),
                "{rate} B/s, {round_trip_ms} ms: {used} used, {queue:?} queued"
            );
        }
    }

    #[test]
    fn the_limit_follows_a_path_that_changes() {
        let mut path = Path::new();
        path.run(50e6, 5);
        for (rate, round_trip_ms) in [(5e6, 5), (5e6, 30), (50e6, 5)] {
            path.run(rate, round_trip_ms);
            let (used, queue) = path.run(rate, round_trip_ms);
            assert!(
                used > 0.8 && queue < Duration::from_millis(45),
                "{rate} B/s, {round_trip_ms} ms: {used} used, {queue:?} queued"
            );
        }
    }
}

//! The exact bytes of a task's latest output, held in memory for its asker.
//!
//! While the asker is reading, a program that gets a whole window ahead is made to wait, as it
//! would on a pipe. Once the asker has been away for [`PATIENCE`], the program goes on and the
//! window slides.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bedo_proto::wire::Chunk;

const WINDOW: usize = 4 << 20;
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Live {
    state: Mutex<State>,
    read: Condvar,
}

struct State {
    windows: [Window; 2],
    /// When the reader was last heard from. `None` once nothing should wait for it.
    heard: Option<Instant>,
}

#[derive(Default)]
struct Window {
    start: u64,
    bytes: VecDeque<u8>,
    acknowledged: u64,
}

impl Live {
    pub fn new() -> Self {
        let state = State { windows: Default::default(), heard: Some(Instant::now()) };
        Self { state: Mutex::new(state), read: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Appends output. Blocks while that would evict bytes that an active reader has not
    /// acknowledged.
    pub fn push(&self, stream: usize, bytes: &[u8]) {
        let mut state = self.lock();
        let excess = (state.windows[stream].bytes.len() + bytes.len()).saturating_sub(WINDOW);
        while state.windows[stream].start + excess as u64 > state.windows[stream].acknowledged
            && let Some(left) = state.heard.and_then(|heard| PATIENCE.checked_sub(heard.elapsed()))
        {
            state = self.read.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        let window = &mut state.windows[stream];
        window.bytes.drain(..excess);
        window.start += excess as u64;
        window.bytes.extend(bytes);
    }

    /// Notes that the reader is there, and has everything before `at`.
    pub fn acknowledge(&self, at: [u64; 2]) {
        let mut state = self.lock();
        state.heard = state.heard.map(|_| Instant::now());
        for (window, at) in state.windows.iter_mut().zip(at) {
            window.acknowledged = window.acknowledged.max(at);
        }
        self.read.notify_all();
    }

    /// Blocks until the reader has acknowledged everything, or is no longer waited for.
    pub fn wait_until_read(&self) {
        let mut state = self.lock();
        while state
            .windows
            .iter()
            .any(|window| window.acknowledged < window.start + window.bytes.len() as u64)
            && let Some(left) = state.heard.and_then(|heard| PATIENCE.checked_sub(heard.elapsed()))
        {
            state = self.read.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Stops waiting for the reader.
    pub fn let_go(&self) {
        self.lock().heard = None;
        self.read.notify_all();
    }

    /// Up to `limit` bytes from `offset`, or from the start of the window if that is later.
    pub fn read(&self, stream: usize, offset: u64, limit: usize) -> Chunk {
        let window = &self.lock().windows[stream];
        let offset = offset.max(window.start);
        let from =
            usize::try_from(offset - window.start).unwrap_or(usize::MAX).min(window.bytes.len());
        let to = (from + limit).min(window.bytes.len());
        let (front, back) = window.bytes.as_slices();
        let split = front.len();
        let parts = [
            &front[from.min(split)..to.min(split)],
            &back[from.saturating_sub(split)..to.saturating_sub(split)],
        ];
        Chunk { offset, bytes: parts.concat() }
    }

    pub fn size(&self) -> usize {
        self.lock().windows.iter().map(|window| window.bytes.len()).sum()
    }
}

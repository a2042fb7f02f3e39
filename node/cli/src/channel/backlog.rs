//! The input that a program has yet to acknowledge. Each new channel is sent all of it again.

use std::{
    collections::VecDeque,
    io::Write,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use bedo_api::client::pipe;
use bedo_proto::channel::{MAX_BYTES, Size, ToProgram};

/// With this much on its way, no more input is read.
const WINDOW: usize = 4 << 20;

#[derive(Clone, Default)]
pub struct Backlog(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    /// The offset of the first of `bytes`.
    start: u64,
    bytes: VecDeque<u8>,
    is_complete: bool,
    size: Option<Size>,
    /// Counts the channels. The sender of an earlier one ends.
    channel: u64,
}

/// What one channel has been sent.
#[derive(Default)]
struct Sent {
    offset: u64,
    size: Option<Size>,
    end: bool,
}

impl Backlog {
    /// Waits while the window is full.
    pub fn push(&self, bytes: &[u8]) {
        self.wait_while(|state| state.bytes.len() >= WINDOW).bytes.extend(bytes);
        self.0.1.notify_all();
    }

    /// Marks the end of the input.
    pub fn finish(&self) {
        self.change(|state| state.is_complete = true);
    }

    pub fn resize(&self, size: Option<Size>) {
        self.change(|state| state.size = size);
    }

    pub fn acknowledge(&self, taken: u64) {
        self.change(|state| {
            let count = taken.saturating_sub(state.start).min(state.bytes.len() as u64);
            state.bytes.drain(..count as usize);
            state.start += count;
        });
    }

    /// Sends the backlog, and whatever is added, until `writer` fails or another takes its place.
    pub fn send_on(&self, mut writer: impl Write + Send + 'static) {
        let backlog = self.clone();
        let channel = self.change(|state| {
            state.channel += 1;
            state.channel
        });
        thread::spawn(move || {
            let mut sent = Sent::default();
            while let Some(message) = backlog.next(channel, &mut sent)
                && pipe::send(&mut writer, &message).is_ok()
            {}
        });
    }

    fn next(&self, channel: u64, sent: &mut Sent) -> Option<ToProgram> {
        let mut message = None;
        drop(self.wait_while(|state| {
            if state.channel != channel {
                return false;
            }
            message = state.after(sent);
            message.is_none()
        }));
        message
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.wait_while(|_| false));
        self.0.1.notify_all();
        result
    }

    fn wait_while(&self, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        let (state, changed) = &*self.0;
        let state = state.lock().unwrap_or_else(PoisonError::into_inner);
        changed.wait_while(state, condition).unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// The next value for a channel, which then counts as sent.
    fn after(&self, sent: &mut Sent) -> Option<ToProgram> {
        if let Some(size) = self.size.filter(|size| sent.size != Some(*size)) {
            sent.size = Some(size);
            return Some(ToProgram::Resize(size));
        }
        let offset = sent.offset.max(self.start);
        let first = (offset - self.start) as usize;
        let count = (self.bytes.len() - first).min(MAX_BYTES);
        if count == 0 {
            let is_due = self.is_complete && !std::mem::replace(&mut sent.end, true);
            return is_due.then_some(ToProgram::End);
        }
        sent.offset = offset + count as u64;
        let bytes = Vec::from_iter(self.bytes.range(first..first + count).copied());
        Some(ToProgram::Input { offset, bytes: bytes.into() })
    }
}

#[test]
fn a_new_channel_is_sent_what_was_not_acknowledged_and_then_the_end() {
    let input =
        |offset, bytes: &[u8]| Some(ToProgram::Input { offset, bytes: bytes.to_vec().into() });
    let (backlog, mut first, mut second) = (Backlog::default(), Sent::default(), Sent::default());
    backlog.push(b"one two");
    assert_eq!(backlog.next(0, &mut first), input(0, b"one two"));
    backlog.acknowledge(4);
    backlog.push(b"!");
    backlog.finish();
    assert_eq!(backlog.next(0, &mut first), input(7, b"!"));
    assert_eq!(backlog.next(0, &mut second), input(4, b"two!"));
    assert_eq!(backlog.next(0, &mut second), Some(ToProgram::End));
    assert_eq!(backlog.next(1, &mut second), None);
}

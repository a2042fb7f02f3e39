//! One end of one stream: its buffers, its credit in each direction, and how far it has come.

use std::task::Waker;

use bedo_proto::stream::INITIAL_CREDIT;

use super::{StreamError, pieces::Pieces, window::MAX_PIECE};

/// The most bytes that may wait for a reader. It also limits a stream to this many bytes per round
/// trip.
const MAX_UNREAD: u64 = 2 << 20;
/// The most that may wait for the link.
const MAX_UNSENT: usize = 4 * MAX_PIECE;

pub struct State {
    pub is_accepted: bool,
    /// Why nothing more can be sent or will arrive.
    pub ended: Option<StreamError>,
    pub inbound: Inbound,
    pub outbound: Outbound,
}

pub struct Inbound {
    pub unread: Pieces,
    pub is_finished: bool,
    pub reader: Option<Waker>,
    /// What the peer may still send.
    credit: u64,
    /// Credit that reading has earned, and that the peer has not been given yet.
    earned: u64,
    /// Grows with what is read, so a stream that nobody reads takes little memory.
    capacity: u64,
}

pub struct Outbound {
    pub unsent: Pieces,
    pub is_finished: bool,
    pub writer: Option<Waker>,
    pub credit: u64,
}

pub fn wake(waiting: &mut Option<Waker>) {
    if let Some(waker) = waiting.take() {
        waker.wake();
    }
}

impl State {
    pub fn new() -> Self {
        let inbound = Inbound {
            unread: Pieces::default(),
            is_finished: false,
            reader: None,
            credit: INITIAL_CREDIT,
            earned: 0,
            capacity: INITIAL_CREDIT,
        };
        let outbound = Outbound {
            unsent: Pieces::default(),
            is_finished: false,
            writer: None,
            credit: INITIAL_CREDIT,
        };
        Self { is_accepted: false, ended: None, inbound, outbound }
    }

    pub fn require_live(&self) -> Result<(), StreamError> {
        self.ended.clone().map_or(Ok(()), Err)
    }

    /// Ends the stream in both directions. Bytes that have already arrived can still be read.
    pub fn end(&mut self, why: StreamError) {
        self.ended.get_or_insert(why);
        wake(&mut self.inbound.reader);
        wake(&mut self.outbound.writer);
    }
}

impl Inbound {
    /// Buffers `bytes` for the reader. Returns `false` if the peer exceeded its credit or had
    /// already finished.
    pub fn take_in(&mut self, bytes: Vec<u8>) -> bool {
        let left = self.credit.checked_sub(bytes.len() as u64);
        let Some(left) = left.filter(|_| !self.is_finished) else { return false };
        self.credit = left;
        self.unread.push(bytes);
        wake(&mut self.reader);
        true
    }

    /// Drops `count` bytes that have been read. Returns new credit for the peer once there is
    /// enough to be worth a frame.
    pub fn consume(&mut self, count: usize) -> Option<u64> {
        self.unread.advance(count);
        let growth = (count as u64).min(MAX_UNREAD - self.capacity);
        self.capacity += growth;
        self.earned += count as u64 + growth;
        if self.earned < self.capacity / 8 {
            return None;
        }
        self.credit += self.earned;
        Some(std::mem::take(&mut self.earned))
    }
}

impl Outbound {
    /// Queues as much of `bytes` as the credit and the buffer allow, and says how much that was.
    pub fn queue(&mut self, bytes: &[u8]) -> usize {
        let credit = usize::try_from(self.credit).unwrap_or(usize::MAX);
        let count = bytes.len().min(credit).min(MAX_UNSENT - self.unsent.len());
        self.credit -= count as u64;
        bytes[..count].chunks(MAX_PIECE).for_each(|piece| self.unsent.push(piece.to_vec()));
        count
    }

    pub fn next_piece(&mut self, size: usize) -> Vec<u8> {
        let piece = self.unsent.pop(size);
        // The writer fills half of the buffer at a time, and not the little that each piece frees.
        if self.unsent.len() <= MAX_UNSENT / 2 {
            wake(&mut self.writer);
        }
        piece
    }
}

//! The streams of one link. It takes frames and the time, gives frames, and does no I/O.

use std::{
    collections::{BTreeMap, VecDeque},
    task::{Context, Poll, Waker},
    time::Instant,
};

use bedo_proto::{
    cbor::Nested,
    stream::{MAX_STREAMS, Purpose, Reset, StreamFrame, StreamId},
};
use tokio::io::ReadBuf;

use super::{
    StreamError,
    pieces::Pieces,
    state::{State, wake},
    window::Window,
};

/// Far more than the open streams can queue. Only a peer that opens streams and never reads the
/// answers reaches this limit.
const MAX_CONTROL_FRAMES: usize = 64 * MAX_STREAMS;

/// The peer broke the protocol, which ends the link.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the peer {0}")]
pub struct Violation(&'static str);

pub struct Table {
    next_id: u64,
    /// A stream stays here until its owner on this machine drops it.
    streams: BTreeMap<StreamId, State>,
    /// Frames without data, which do not wait for the window.
    control: VecDeque<StreamFrame>,
    /// The streams that have bytes to send. They take turns, one piece each.
    turns: VecDeque<StreamId>,
    window: Window,
    /// Pieces that have arrived since the peer was last told.
    arrived: usize,
    is_closed: bool,
    link: Option<Waker>,
}

/// What the link calls.
impl Table {
    pub fn new(dialled: bool, now: Instant) -> Self {
        Self {
            next_id: u64::from(!dialled),
            streams: BTreeMap::new(),
            control: VecDeque::new(),
            turns: VecDeque::new(),
            window: Window::new(now),
            arrived: 0,
            is_closed: false,
            link: None,
        }
    }

    pub fn poll_frame(&mut self, context: &Context, now: Instant) -> Poll<StreamFrame> {
        if self.arrived > 0 {
            return Poll::Ready(StreamFrame::Arrived(std::mem::take(&mut self.arrived)));
        }
        if let Some(frame) = self.control.pop_front() {
            return Poll::Ready(frame);
        }
        while self.window.has_room(now)
            && let Some(id) = self.turns.pop_front()
        {
            let size = self.window.piece_size();
            let Some(state) = self.live(id) else { continue };
            let piece = state.outbound.next_piece(size);
            if !state.outbound.unsent.is_empty() {
                self.turns.push_back(id);
            }
            self.window.sent(piece.len(), now);
            return Poll::Ready(StreamFrame::Data(id, piece));
        }
        self.link = Some(context.waker().clone());
        Poll::Pending
    }

    /// Gives the stream that `frame` opens, if it opens one. A frame for a stream that has been
    /// dropped here is ignored, since it may have crossed the reset.
    pub fn receive(
        &mut self,
        frame: StreamFrame,
        now: Instant,
    ) -> Result<Option<(StreamId, Purpose)>, Violation> {
        if self.is_closed {
            return Ok(None);
        }
        match frame {
            StreamFrame::Open(id, purpose) => return self.admit(id, &purpose),
            StreamFrame::Accept(id) => {
                if let Some(state) = self.live(id) {
                    state.is_accepted = true;
                    wake(&mut state.inbound.reader);
                }
            }
            StreamFrame::Data(id, bytes) => {
                if self.live(id).is_some_and(|state| !state.inbound.take_in(bytes)) {
                    return Err(Violation("sent more on a stream than it may"));
                }
                self.arrived += 1;
                wake(&mut self.link);
            }
            StreamFrame::Credit(id, more) => {
                if let Some(State { outbound, .. }) = self.live(id) {
                    outbound.credit = outbound.credit.saturating_add(more);
                    wake(&mut outbound.writer);
                }
            }
            StreamFrame::Finish(id) => {
                if let Some(State { inbound, .. }) = self.live(id) {
                    inbound.is_finished = true;
                    wake(&mut inbound.reader);
                }
            }
            StreamFrame::Reset(id, why) => {
                if let Some(state) = self.live(id) {
                    state.end(why.into());
                }
            }
            StreamFrame::Arrived(count) => {
                if count > self.window.pieces_in_flight() {
                    return Err(Violation("acknowledged data that was never sent"));
                }
                for _ in 0..count {
                    self.window.arrived(now);
                }
                wake(&mut self.link);
            }
        }
        Ok(None)
    }

    fn admit(
        &mut self,
        id: StreamId,
        purpose: &Nested<Purpose>,
    ) -> Result<Option<(StreamId, Purpose)>, Violation> {
        if self.is_ours(id) || self.streams.contains_key(&id) {
            return Err(Violation("opened a stream with a number that is not free"));
        }
        if self.control.len() > MAX_CONTROL_FRAMES {
            return Err(Violation("opens streams faster than it reads the answers"));
        }
        let refusal = match purpose.read() {
            Ok(purpose) if self.count(false) < MAX_STREAMS => {
                self.streams.insert(id, State::new());
                return Ok(Some((id, purpose)));
            }
            Ok(_) => Reset::TooMany,
            Err(_) => Reset::UnknownPurpose,
        };
        self.send(StreamFrame::Reset(id, refusal));
        Ok(None)
    }

    /// Ends every stream, because the link has ended. What has arrived can still be read.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.control.clear();
        for state in self.streams.values_mut() {
            state.end(StreamError::NoLink);
        }
    }

    /// Ends every stream, and discards what the peer sent and nobody has read yet.
    pub fn revoke(&mut self) {
        for state in self.streams.values_mut() {
            state.inbound.unread = Pieces::default();
            state.inbound.is_finished = false;
        }
        self.close();
    }

    fn is_ours(&self, id: StreamId) -> bool {
        id.0 % 2 == self.next_id % 2
    }

    fn count(&self, ours: bool) -> usize {
        self.streams.keys().filter(|id| self.is_ours(**id) == ours).count()
    }

    fn live(&mut self, id: StreamId) -> Option<&mut State> {
        self.streams.get_mut(&id).filter(|state| state.ended.is_none())
    }

    fn send(&mut self, frame: StreamFrame) {
        if !self.is_closed {
            self.control.push_back(frame);
            wake(&mut self.link);
        }
    }
}

/// What the owner of a stream calls.
impl Table {
    pub fn open(&mut self, purpose: &Purpose) -> Result<StreamId, StreamError> {
        if self.is_closed {
            return Err(StreamError::NoLink);
        }
        if self.count(true) >= MAX_STREAMS {
            return Err(StreamError::TooMany);
        }
        let id = StreamId(self.next_id);
        self.next_id += 2;
        self.streams.insert(id, State::new());
        self.send(StreamFrame::Open(id, Nested::new(purpose)));
        Ok(id)
    }

    pub fn accept(&mut self, id: StreamId) {
        self.send(StreamFrame::Accept(id));
    }

    pub fn remove(&mut self, id: StreamId, why: Reset) {
        self.turns.retain(|other| *other != id);
        if self.streams.remove(&id).is_some_and(|state| state.ended.is_none()) {
            self.send(StreamFrame::Reset(id, why));
        }
    }

    pub fn poll_accepted(&mut self, id: StreamId, context: &Context) -> Polled<()> {
        let state = self.state(id)?;
        if state.is_accepted {
            return Poll::Ready(Ok(()));
        }
        state.require_live()?;
        state.inbound.reader = Some(context.waker().clone());
        Poll::Pending
    }

    pub fn poll_read(&mut self, id: StreamId, context: &Context, into: &mut ReadBuf) -> Polled<()> {
        let state = self.state(id)?;
        if state.inbound.unread.is_empty() && !state.inbound.is_finished {
            state.require_live()?;
            state.inbound.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let mut credit = 0;
        while let count @ 1.. = state.inbound.unread.front().len().min(into.remaining()) {
            into.put_slice(&state.inbound.unread.front()[..count]);
            credit += state.inbound.consume(count).unwrap_or(0);
        }
        if credit > 0 {
            self.send(StreamFrame::Credit(id, credit));
        }
        Poll::Ready(Ok(()))
    }

    pub fn poll_write(&mut self, id: StreamId, context: &Context, bytes: &[u8]) -> Polled<usize> {
        let state = self.state(id)?;
        state.require_live()?;
        if state.outbound.is_finished {
            return Poll::Ready(Err(StreamError::Finished));
        }
        let has_turn = !state.outbound.unsent.is_empty();
        let count = state.outbound.queue(bytes);
        if count == 0 && !bytes.is_empty() {
            state.outbound.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        if count > 0 && !has_turn {
            self.turns.push_back(id);
            wake(&mut self.link);
        }
        Poll::Ready(Ok(count))
    }

    /// Ready once the link has taken all that was written.
    pub fn poll_flush(&mut self, id: StreamId, context: &Context) -> Polled<()> {
        let state = self.state(id)?;
        if state.outbound.unsent.is_empty() {
            return Poll::Ready(Ok(()));
        }
        state.require_live()?;
        state.outbound.writer = Some(context.waker().clone());
        Poll::Pending
    }

    pub fn poll_finish(&mut self, id: StreamId, context: &Context) -> Polled<()> {
        std::task::ready!(self.poll_flush(id, context))?;
        if !std::mem::replace(&mut self.state(id)?.outbound.is_finished, true) {
            self.send(StreamFrame::Finish(id));
        }
        Poll::Ready(Ok(()))
    }

    fn state(&mut self, id: StreamId) -> Result<&mut State, StreamError> {
        self.streams.get_mut(&id).ok_or(StreamError::Dropped)
    }
}

type Polled<T> = Poll<Result<T, StreamError>>;

//! Byte streams between two machines, for whatever is too large or too long-lived for a frame.
//!
//! One machine calls [`Mesh::open`] with a purpose. The other gets an [`Incoming`], and accepts or
//! refuses it. A stream travels in small pieces among the frames of its link, so it works the same
//! over QUIC, over TCP and through a relay of any release. Other frames go first, and the
//! [`window`] keeps the queues on the way short.

mod pieces;
#[cfg(feature = "simulation")]
pub mod script;
mod state;
mod table;
#[cfg(test)]
mod tests;
mod window;

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bedo_proto::{
    MachineId, Short, cbor,
    stream::{MAX_STREAMS, Purpose, Reset, StreamFrame, StreamId},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

use self::table::Table;
use crate::{Mesh, codec};

/// How long the peer has to accept or refuse. It may have to wait for a busy engine.
const OPEN_PATIENCE: Duration = Duration::from_secs(60);

/// Why a stream did not open, or ended early. Reads and writes give it inside an [`io::Error`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StreamError {
    #[error("there is no link to the other machine")]
    NoLink,
    #[error("the other machine neither accepted nor refused the stream")]
    NoAnswer,
    #[error("{0}")]
    Refused(String),
    #[error("{MAX_STREAMS} streams to the other machine are open already")]
    TooMany,
    #[error("the other machine does not know this kind of stream")]
    UnknownPurpose,
    #[error("the other machine has dropped the stream")]
    Dropped,
    #[error("the stream has been shut down for writing")]
    Finished,
}

impl From<Reset> for StreamError {
    fn from(reset: Reset) -> Self {
        match reset {
            Reset::Dropped => Self::Dropped,
            Reset::Refused(why) => Self::Refused(why.into()),
            Reset::TooMany => Self::TooMany,
            Reset::UnknownPurpose => Self::UnknownPurpose,
        }
    }
}

impl From<StreamError> for io::Error {
    fn from(error: StreamError) -> Self {
        let kind = match error {
            StreamError::NoLink => io::ErrorKind::NotConnected,
            _ => io::ErrorKind::ConnectionReset,
        };
        Self::new(kind, error)
    }
}

impl Mesh {
    /// Opens a stream, and waits until `peer` accepts it. If another link takes the place of the
    /// first meanwhile, it asks again on that one.
    ///
    /// A node without streams never answers, so first look for the feature in its profile.
    pub async fn open(&self, peer: MachineId, purpose: &Purpose) -> Result<Stream, StreamError> {
        let opening = async {
            loop {
                let streams = self.0.links.borrow().get(&peer).map(|link| link.streams.clone());
                match streams.ok_or(StreamError::NoLink)?.open(purpose).await {
                    Err(StreamError::NoLink) => tokio::task::yield_now().await,
                    opened => return opened,
                }
            }
        };
        tokio::time::timeout(OPEN_PATIENCE, opening).await.unwrap_or(Err(StreamError::NoAnswer))
    }
}

/// A stream that a peer wants to open. Check the peer's rights before accepting: nothing is checked
/// afterwards, except that the stream ends when the peer stops being a member.
pub struct Incoming {
    pub purpose: Purpose,
    stream: Stream,
}

impl Incoming {
    pub fn accept(self) -> Stream {
        self.stream.streams.lock().accept(self.stream.id);
        self.stream
    }

    /// The opener gets `why` as [`StreamError::Refused`].
    pub fn refuse(self, why: &str) {
        self.stream.streams.lock().remove(self.stream.id, Reset::Refused(Short::cut(why)));
    }
}

/// A two-way byte stream. A write waits while the other end is not reading.
///
/// Call `shutdown` after the last write: the other end then reads to a clean end. If the stream is
/// dropped without that, or its link ends, the other end reads what has arrived and then an error.
pub struct Stream {
    id: StreamId,
    streams: Streams,
}

/// Writes one value to a stream, or to its writing half, as a length and CBOR.
pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    value: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&codec::encode(value)).await
}

/// Reads one value of at most `max` bytes that [`send`] wrote.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    max: usize,
) -> io::Result<T> {
    let len = codec::checked_len(stream.read_u32().await?, max)?;
    let mut bytes = vec![0; len];
    stream.read_exact(&mut bytes).await?;
    cbor::decode(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Whether an encoded frame has the start and the size of a [`StreamFrame::Data`].
pub(crate) fn is_piece(frame: &[u8]) -> bool {
    const START: &[u8] = b"\xa1\x66stream\xa1\x64data";
    const MAX_HEADER: usize = 32;
    frame.starts_with(START) && frame.len() <= MAX_HEADER + window::MAX_PIECE
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.streams.lock().remove(self.id, Reset::Dropped);
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.streams.lock().poll_read(self.id, context, into).map_err(Into::into)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.streams.lock().poll_write(self.id, context, bytes).map_err(Into::into)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.streams.lock().poll_flush(self.id, context).map_err(Into::into)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.streams.lock().poll_finish(self.id, context).map_err(Into::into)
    }
}

/// The streams of one link, shared between the link and their owners.
#[derive(Clone)]
pub(crate) struct Streams(Arc<Mutex<Table>>);

impl Streams {
    pub fn new(dialled: bool) -> Self {
        Self(Arc::new(Mutex::new(Table::new(dialled, Instant::now()))))
    }

    async fn open(&self, purpose: &Purpose) -> Result<Stream, StreamError> {
        let id = self.lock().open(purpose)?;
        let stream = Stream { id, streams: self.clone() };
        poll_fn(|context| self.lock().poll_accepted(id, context)).await?;
        Ok(stream)
    }

    /// The next frame for the link to send. Cancelling the wait loses nothing.
    pub async fn next_frame(&self) -> StreamFrame {
        poll_fn(|context| self.lock().poll_frame(context, Instant::now())).await
    }

    /// Never waits, so a stream that is not being read cannot hold up the link. An error means that
    /// the peer broke the protocol.
    pub fn receive(&self, frame: StreamFrame) -> io::Result<Option<Incoming>> {
        let opened = self.lock().receive(frame, Instant::now()).map_err(io::Error::other)?;
        let incoming =
            |(id, purpose)| Incoming { purpose, stream: Stream { id, streams: self.clone() } };
        Ok(opened.map(incoming))
    }

    pub fn close(&self) {
        self.lock().close();
    }

    pub fn revoke(&self) {
        self.lock().revoke();
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Byte streams between two machines, which share a link with its other frames.
//!
//! Unlike other frames, these rely on arriving once and in order. So they mean something only on
//! the link that carries them, and every stream ends with its link.

use serde::{Deserialize, Serialize};

use crate::{Checksum, Short, TaskId, cbor::Nested, channel::Channel, wire::Read};

/// How many bytes each end may send on a new stream before it gets more credit. A keeper's sealed
/// chunk fits, so it needs no further round trip.
pub const INITIAL_CREDIT: u64 = 288 << 10;
/// How many streams one machine may have open to another.
pub const MAX_STREAMS: usize = 512;

/// The machine that dialled the link uses even numbers, and the other one odd numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamFrame {
    /// Answered with `Accept` or `Reset`. The purpose is nested so that a machine which does not
    /// know it can still answer.
    Open(StreamId, Nested<Purpose>),
    Accept(StreamId),
    Data(StreamId, #[serde(with = "serde_bytes")] Vec<u8>),
    /// The receiver of this frame may send this many more bytes.
    Credit(StreamId, u64),
    /// The sender has written its last byte, and may still read.
    Finish(StreamId),
    /// The sender will neither write nor read any more.
    Reset(StreamId, Reset),
    /// This many more `Data` frames have arrived, on any stream. They may not have been read yet.
    Arrived(usize),
}

/// Why a machine ends a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reset {
    /// The machine has no more use for the stream.
    Dropped,
    /// The machine does not allow the purpose. The text explains why to a person.
    Refused(Short<2048>),
    /// The opener has [`MAX_STREAMS`] open already.
    TooMany,
    UnknownPurpose,
}

/// What a stream is for. A value on a stream is a four-byte length and CBOR, like a frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Purpose {
    /// The executor sends each [`OutputPage`](crate::wire::OutputPage) of a task's output. A live
    /// reader sends back the two offsets that it has reached.
    Output(Read),
    /// The bytes of one of a task's files, from `offset` to its end.
    Blob { task: TaskId, blob: Checksum, offset: u64 },
    /// The opener sends one [`Query`](crate::wire::Query) and gets one
    /// [`Response`](crate::wire::Response). As frames, large ones would hold up messages.
    Call,
    /// The executor sends an [`Opening`](crate::channel::Opening), and then passes the channel's bytes on.
    Channel { task: TaskId, channel: Channel },
    /// The opener sends one call as JSON text, and gets the lines that the machine would give its operator.
    Visit,
}

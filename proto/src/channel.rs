//! Channels: the byte streams by which a person reaches into a task that runs.
//!
//! The nodes on the way only check who opens a channel, and then pass its bytes on. So these values go from the
//! command to whichever process holds the program, and that may be of an earlier release than its node.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{MachineId, Name, Nonce, TaskId, Time, task::State};

/// The most input or output in one value.
pub const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Channel {
    /// The task's terminal. It carries [`ToProgram`] and [`FromProgram`].
    Terminal(Viewer),
    /// The streamed stdin of a command, with the same values.
    Input,
    /// One TCP connection to this loopback port.
    Port(u16),
    /// One attempt at a [copy](crate::copy).
    Files,
}

/// One command that shows a terminal. It opens a new channel after each broken link.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Viewer {
    /// The offsets of input are counted for each viewer.
    pub id: Nonce,
    /// How much of the output it has shown. With `None`, the screen is drawn anew.
    pub reached: Option<u64>,
    pub size: Option<Size>,
    /// Its keys and its size are ignored.
    pub is_read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TerminalSize")]
pub struct Size {
    pub rows: NonZeroU16,
    pub columns: NonZeroU16,
}

impl Size {
    /// The executor holds each cell of the screen in memory.
    const MAX: NonZeroU16 = NonZeroU16::new(1000).unwrap();

    /// `None` for a terminal that does not know its size, and so reports zeros.
    pub fn new(rows: u16, columns: u16) -> Option<Self> {
        Some(Self { rows: rows.try_into().ok()?, columns: columns.try_into().ok()? })
    }

    pub fn bounded(self) -> Self {
        Self { rows: self.rows.min(Self::MAX), columns: self.columns.min(Self::MAX) }
    }
}

impl Default for Size {
    fn default() -> Self {
        const { Self { rows: NonZeroU16::new(24).unwrap(), columns: NonZeroU16::new(80).unwrap() } }
    }
}

/// The first value on a channel, from the executor.
pub type Opening = Result<(), Denial>;

/// Why a channel does not open, as the parts of an error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub code: String,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToProgram {
    /// Bytes that the program already has are dropped, so a sender repeats all that was not acknowledged.
    Input {
        offset: u64,
        bytes: ByteBuf,
    },
    /// The streamed input is complete. A channel that only breaks never ends the input.
    End,
    Resize(Size),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromProgram {
    /// The output up to the offset `reached`.
    Output { bytes: ByteBuf, reached: u64 },
    /// Stands in for all output up to `reached`. It is to be written to a terminal in its initial modes.
    Redraw { bytes: ByteBuf, reached: u64 },
    /// The program has been given this much of the sender's input.
    Taken(u64),
    /// The program takes no more input.
    InputClosed,
    /// All output has been sent. The exit status is missing if the program has none.
    Ended(Option<i32>),
}

/// A terminal or a kept job to which the machine that asks may attach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub task: TaskId,
    pub state: State,
    pub has_terminal: bool,
    pub name: Option<Name>,
    pub summary: String,
    pub asker: MachineId,
    pub started: Time,
    pub is_kept: bool,
}

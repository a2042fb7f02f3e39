//! Copying a task's output to this process's stdout and stderr.

use std::io::{self, IsTerminal, Write};

use bedo_api::{Error, Result, client::Client, text};
use bedo_proto::{TaskId, wire::ReadMode};

use crate::session::{self, Status};

/// When output is copied line by line, a line is broken at this many bytes.
const MAX_LINE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Copied {
    Whole,
    /// The executor no longer had all of it.
    WithGaps,
    ReaderGone,
}

impl Copied {
    /// The exit status: `otherwise`, unless the reader closed the pipe.
    pub fn status(self, otherwise: Status) -> Status {
        if self == Copied::ReaderGone { Status::READER_GONE } else { otherwise }
    }
}

pub struct Copier {
    prefix: Option<String>,
    /// For stdout and stderr: whether control codes are spelled out, and the line so far.
    streams: [(bool, Vec<u8>); 2],
}

impl Copier {
    /// Byte for byte.
    pub fn exact() -> Self {
        Self { prefix: None, streams: Default::default() }
    }

    /// Escapes control codes if the output goes to a terminal, and puts `machine` before each line.
    pub fn for_person(machine: Option<&str>) -> Self {
        let streams = [io::stdout().is_terminal(), io::stderr().is_terminal()]
            .map(|terminal| (terminal, Vec::new()));
        Self { prefix: machine.map(|name| format!("{name}: ")), streams }
    }

    pub fn copy(mut self, node: &mut Client, id: TaskId, mode: ReadMode) -> Result<Copied> {
        let (mut copied, mut written) = (Copied::Whole, Ok(()));
        let streamed = node.read_output(id, mode, |output, bytes| {
            if output.skipped > 0 {
                copied = Copied::WithGaps;
                session::warn(&format!(
                    "bedo: {} bytes of output are no longer kept, and are missing here",
                    output.skipped
                ));
            }
            written = self.write(usize::from(output.stderr), bytes);
            written.as_ref().map_err(|error| Error::internal(error.to_string())).copied()
        });
        match written.and_then(|()| self.finish()) {
            Ok(()) => streamed.map(|()| copied),
            Err(error) => session::unprintable(error).map(|_| Copied::ReaderGone),
        }
    }

    fn write(&mut self, stream: usize, bytes: &[u8]) -> io::Result<()> {
        let (harmless, pending) = &mut self.streams[stream];
        if self.prefix.is_none() && !*harmless {
            return put(stream, bytes);
        }
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            pending.extend(piece);
            if pending.len() >= MAX_LINE && !pending.ends_with(b"\n") {
                pending.push(b'\n');
            }
            if pending.ends_with(b"\n") {
                lines.extend(self.prefix.iter().flat_map(|prefix| prefix.bytes()));
                lines.append(pending);
            }
        }
        if *harmless {
            put(stream, text::harmless(&String::from_utf8_lossy(&lines)).as_bytes())
        } else {
            put(stream, &lines)
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        (0..2).try_for_each(|stream| {
            if self.streams[stream].1.is_empty() { Ok(()) } else { self.write(stream, b"\n") }
        })
    }
}

/// Writes to stdout, which is stream 0, or to stderr, and flushes.
pub fn put(stream: usize, bytes: &[u8]) -> io::Result<()> {
    let flushed = |out: &mut dyn Write| out.write_all(bytes).and_then(|()| out.flush());
    if stream == 0 { flushed(&mut io::stdout().lock()) } else { flushed(&mut io::stderr().lock()) }
}

//! The client's end of a connection that has become a two-way byte stream.
//!
//! A local socket cannot tell a clean end from a broken one, and a transfer that was cut short must not look
//! complete. So the bytes travel in pieces with a length before each, and a length of zero is the clean end.

use std::{
    io::{self, BufReader, Read, Write},
    net::Shutdown,
};

use bedo_proto::{cbor, wire::MAX_FRAME};
use bedo_sys::sockets::LocalStream;
use serde::{Serialize, de::DeserializeOwned};

use super::Client;
use crate::{Error, Result, tunnels::Connect};

/// The most bytes in one piece.
pub const MAX_PIECE: usize = 1 << 20;

impl Client {
    pub fn into_pipe(mut self, connect: &Connect) -> Result<(Reader, Writer)> {
        self.call(connect)?;
        let writer = self.socket.get_ref().try_clone().map_err(Error::internal)?;
        Ok((
            Reader { socket: self.socket, left: Some(0) },
            Writer { socket: writer, piece: Vec::new() },
        ))
    }
}

/// A read fails if the stream breaks. Dropping it breaks the stream, which also fails a write that waits.
pub struct Reader {
    socket: BufReader<LocalStream>,
    /// The rest of the present piece. `None` after the clean end.
    left: Option<usize>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == Some(0) {
            self.left = Some(read_length(&mut self.socket)?).filter(|length| *length > 0);
        }
        let Some(left) = self.left.as_mut().filter(|_| !buffer.is_empty()) else { return Ok(0) };
        let room = buffer.len().min(*left);
        let count = self.socket.read(&mut buffer[..room])?;
        *left -= count;
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.socket.get_ref().shutdown(Shutdown::Both).ok();
    }
}

pub struct Writer {
    socket: LocalStream,
    /// The latest piece with its length. Its memory is used again.
    piece: Vec<u8>,
}

impl Writer {
    /// Ends this direction cleanly. The other goes on.
    pub fn finish(mut self) -> io::Result<()> {
        self.socket.write_all(&[0; 4])
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(MAX_PIECE)];
        if !piece.is_empty() {
            self.piece.clear();
            self.piece.extend((piece.len() as u32).to_be_bytes());
            self.piece.extend(piece);
            self.socket.write_all(&self.piece)?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_length(reader: &mut impl Read) -> io::Result<usize> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    Ok(u32::from_be_bytes(length) as usize)
}

/// Writes one value of a channel, as a four-byte length and CBOR.
pub fn send(writer: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    writer.write_all(&cbor::with_length(value))
}

pub fn receive<T: DeserializeOwned>(reader: &mut impl Read) -> io::Result<T> {
    let length = read_length(reader)?;
    if length > MAX_FRAME {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "a value is over the limit of size",
        ));
    }
    let mut bytes = vec![0; length];
    reader.read_exact(&mut bytes)?;
    cbor::decode(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

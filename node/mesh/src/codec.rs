//! Frames on a stream: a four-byte length, then CBOR. An empty frame is a heartbeat.

use std::{io, time::Duration};

use bedo_proto::cbor;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use serde::{Serialize, de::DeserializeOwned};

/// A stream between two machines, direct or through a relay.
pub trait Wire: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Wire for T {}

/// A peer that sends not one byte for this long is taken to be gone.
pub const SILENCE: Duration = Duration::from_secs(4);

pub use cbor::with_length as encode;

pub async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    value: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&encode(value)).await?;
    stream.flush().await
}

pub async fn read<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    max: usize,
) -> io::Result<T> {
    cbor::decode(&read_bytes(stream, max).await?).map_err(io::Error::other)
}

pub async fn read_bytes(stream: &mut (impl AsyncRead + Unpin), max: usize) -> io::Result<Vec<u8>> {
    let mut header = [0; 4];
    fill(stream, &mut header).await?;
    let mut bytes = vec![0; checked_len(u32::from_be_bytes(header), max)?];
    fill(stream, &mut bytes).await?;
    Ok(bytes)
}

pub fn checked_len(len: u32, max: usize) -> io::Result<usize> {
    if len as usize > max {
        return Err(io::Error::other(format!("a frame of {len} bytes is over the limit of {max}")));
    }
    Ok(len as usize)
}

/// The time limit is for each read, so a large frame on a slow link is not taken for silence.
async fn fill(stream: &mut (impl AsyncRead + Unpin), mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        match tokio::time::timeout(SILENCE, stream.read(buffer)).await?? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => buffer = &mut buffer[count..],
        }
    }
    Ok(())
}

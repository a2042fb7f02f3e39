//! Two-way byte streams, and joining one to another.
//!
//! Each direction ends by itself, so a half-close passes through. A side that cannot be read breaks both. A side that
//! cannot be written is still read to its end, since it may have said why.

use std::io;

use bedo_api::client::pipe::MAX_PIECE;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};

const BUFFER: usize = 64 << 10;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub type Pipe = Box<dyn Duplex>;

/// Returns whether `to` has been given everything, and a clean end.
async fn pass_on(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<bool> {
    let mut buffer = vec![0; BUFFER];
    loop {
        match from.read(&mut buffer).await? {
            0 => return Ok(to.shutdown().await.is_ok()),
            count if to.write_all(&buffer[..count]).await.is_err() => return Ok(false),
            _ => {}
        }
    }
}

pub async fn join(one: impl Duplex, other: impl Duplex) -> io::Result<()> {
    let ((from_one, to_one), (from_other, to_other)) =
        (tokio::io::split(one), tokio::io::split(other));
    tokio::try_join!(pass_on(from_one, to_other), pass_on(from_other, to_one)).map(drop)
}

/// As [`join`]. Unless `socket` gets a clean end it is reset, so that its peer does not take a part for the whole.
pub async fn join_tcp(socket: TcpStream, pipe: Pipe) -> io::Result<()> {
    struct Guard {
        socket: TcpStream,
        is_whole: bool,
    }
    impl Drop for Guard {
        fn drop(&mut self) {
            if !self.is_whole {
                self.socket.set_zero_linger().ok();
            }
        }
    }
    let mut guard = Guard { socket, is_whole: false };
    let Guard { socket, is_whole } = &mut guard;
    socket.set_nodelay(true)?;
    let ((from_socket, to_socket), (from_pipe, to_pipe)) = (socket.split(), tokio::io::split(pipe));
    let deliver = async { pass_on(from_pipe, to_socket).await.map(|whole| *is_whole = whole) };
    tokio::try_join!(deliver, pass_on(from_socket, to_pipe)).map(drop)
}

/// As [`join`], for a client on the node's socket, which speaks in the pieces of [`bedo_api::client::pipe`].
pub async fn join_client(
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    pipe: Pipe,
) -> io::Result<()> {
    let (mut from_pipe, mut to_pipe) = tokio::io::split(pipe);
    let send = async {
        let mut piece = Vec::new();
        loop {
            match input.read_u32().await? as usize {
                0 => return to_pipe.shutdown().await.or(Ok(())),
                length @ ..=MAX_PIECE => piece.resize(length, 0),
                _ => return Err(io::Error::other("a piece is over the limit of size")),
            }
            input.read_exact(&mut piece).await?;
            if to_pipe.write_all(&piece).await.is_err() {
                return Ok(());
            }
        }
    };
    let receive = async {
        let mut piece = vec![0; 4 + BUFFER];
        loop {
            let count = from_pipe.read(&mut piece[4..]).await?;
            piece[..4].copy_from_slice(&(count as u32).to_be_bytes());
            if output.write_all(&piece[..4 + count]).await.is_err() || count == 0 {
                return Ok(());
            }
        }
    };
    tokio::try_join!(send, receive).map(drop)
}

//! Sockets between processes of this machine, and who is at their other end.

use std::{
    io,
    net::SocketAddr,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    process::Stdio,
};

use crate::{files, os, process};

pub type LocalStream = std::os::unix::net::UnixStream;
pub type AsyncLocalStream = tokio::net::UnixStream;
pub type LocalListener = tokio::net::UnixListener;

/// Creates an owner-only socket at `path`, where nothing may exist yet.
pub fn listen(path: &Path) -> io::Result<LocalListener> {
    let listener = LocalListener::bind(path)?;
    files::set_mode(path, 0o600)?;
    Ok(listener)
}

pub fn into_async(socket: LocalStream) -> io::Result<AsyncLocalStream> {
    socket.set_nonblocking(true)?;
    AsyncLocalStream::from_std(socket)
}

/// Makes `socket` the standard input or output of a child process.
pub fn into_stdio(socket: LocalStream) -> Stdio {
    OwnedFd::from(socket).into()
}

/// The socket that this process was given as its standard input.
pub fn from_stdin() -> io::Result<LocalStream> {
    io::stdin().as_fd().try_clone_to_owned().map(LocalStream::from)
}

/// The socket that this process was given as its standard output.
pub fn from_stdout() -> io::Result<LocalStream> {
    io::stdout().as_fd().try_clone_to_owned().map(LocalStream::from)
}

/// The process that connected to a local socket, as the kernel recorded it at that moment.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub user: u32,
    /// `None` if the process has no id that this one can see, as in another PID namespace.
    pub pid: Option<u32>,
}

impl Peer {
    pub fn of(client: &AsyncLocalStream) -> io::Result<Self> {
        let credentials = client.peer_cred()?;
        let pid = credentials.pid().and_then(|pid| u32::try_from(pid).ok());
        Ok(Self { user: credentials.uid(), pid: pid.filter(|pid| *pid != 0) })
    }

    /// Whether it runs as this process's user or as root.
    pub fn is_trusted_user(self) -> bool {
        process::is_trusted_user(self.user)
    }
}

/// Whether the loopback TCP client at `peer` is another user's, or a process below this one. Root
/// is trusted, as on the node's socket. A client that the system does not list is no stranger: it
/// came through a forwarder outside the system, as under WSL.
pub fn is_stranger(peer: SocketAddr, server_port: u16) -> bool {
    let below = process::descendants(std::process::id());
    os::sockets::is_stranger(peer.port(), server_port, &below)
}

/// Closes this process's stdout, so that its reader sees the end while the process goes on.
pub fn close_stdout() -> io::Result<()> {
    // Where stdin and stdout are one socket, closing one descriptor would not show.
    rustix::net::shutdown(io::stdout(), rustix::net::Shutdown::Write).ok();
    Ok(rustix::stdio::dup2_stdout(std::fs::File::create("/dev/null")?)?)
}

pub fn close_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(std::fs::File::create("/dev/null")?)?)
}

//! What `lsof` tells about TCP connections.

use std::process::Command;

/// Whether the connection between these two local ports is held by one of the processes in `below`.
/// `lsof` lists only this user's processes, so another user's client is not recognised.
pub fn is_stranger(from: u16, _to: u16, below: &[u32]) -> bool {
    let port = format!("-iTCP:{from}");
    let pids = super::printed(Command::new("/usr/sbin/lsof").args(["-nP", "-t", &port]));
    pids.lines().filter_map(|pid| pid.parse().ok()).any(|pid| below.contains(&pid))
}

/// macOS has no flag that keeps a received descriptor from child processes.
pub const RECEIVE_FLAGS: rustix::net::RecvFlags = rustix::net::RecvFlags::empty();

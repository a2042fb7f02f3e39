//! What `/proc` tells about TCP connections.

use std::fs;

use rustix::net::RecvFlags;

use crate::process;

/// A descriptor that is received must not reach a process that another thread starts at that moment.
pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;

/// Whether the connection between these two local ports was opened by another user, or is held by
/// one of the processes in `below`.
pub fn is_stranger(from: u16, to: u16, below: &[u32]) -> bool {
    // A socket of the IPv6 family can reach an IPv4 address too.
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| fs::read_to_string(table).unwrap_or_default());
    let mut sockets = tables.iter().flat_map(|table| connections(table, from, to));
    sockets.any(|(user, inode)| {
        !process::is_trusted_user(user) || below.iter().any(|pid| holds(*pid, inode))
    })
}

/// The user and the inode of each socket in `table` that goes from one port to the other.
fn connections(table: &str, from: u16, to: u16) -> impl Iterator<Item = (u32, u64)> {
    let port = |address: &str| u16::from_str_radix(address.rsplit(':').next()?, 16).ok();
    table.lines().filter_map(move |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, own, other, _, _, _, _, user, _, inode, ..]
            if (port(own), port(other)) == (Some(from), Some(to)) =>
        {
            user.parse().ok().zip(inode.parse().ok())
        }
        _ => None,
    })
}

fn holds(pid: u32, inode: u64) -> bool {
    let socket = format!("socket:[{inode}]");
    let mut open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    open.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == *socket))
}

#[test]
fn a_connection_is_told_from_its_other_end() {
    let table = "sl local_address rem_address st queues timer retrnsmt uid timeout inode\n\
        0: 0100007F:1F90 0100007F:C350 01 00000000:00000000 00:00000000 00000000 1000 0 71 1\n\
        1: 0100007F:C350 0100007F:1F90 01 00000000:00000000 00:00000000 00000000 1001 0 72 1\n";
    assert_eq!(Vec::from_iter(connections(table, 50_000, 8080)), [(1001, 72)]);
}

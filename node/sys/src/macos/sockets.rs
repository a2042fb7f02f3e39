//! What libproc tells about TCP connections.

use libproc::{
    bsd_info::BSDInfo,
    file_info::{ListFDs, ProcFDType, pidfdinfo},
    net_info::{SocketFDInfo, SocketInfoKind},
    proc_pid::{listpidinfo, pidinfo},
};

/// macOS has no flag that keeps a received descriptor from child processes.
pub const RECEIVE_FLAGS: rustix::net::RecvFlags = rustix::net::RecvFlags::empty();

/// Whether the connection between these two local ports is held by one of the processes in `below`.
/// macOS shows only this user's descriptors, so another user's client is not recognised.
pub fn is_stranger(from: u16, to: u16, below: &[u32]) -> bool {
    below.iter().any(|pid| connections(pid.cast_signed()).any(|ports| ports == (from, to)))
}

/// The own port and the other end's, for each TCP socket of a process.
fn connections(pid: i32) -> impl Iterator<Item = (u16, u16)> {
    let open = pidinfo::<BSDInfo>(pid, 0)
        .and_then(|info| listpidinfo::<ListFDs>(pid, info.pbi_nfiles as usize));
    (open.unwrap_or_default().into_iter())
        .filter(|file| matches!(file.proc_fdtype.into(), ProcFDType::Socket))
        .filter_map(move |file| ports(&pidfdinfo(pid, file.proc_fd).ok()?))
}

#[expect(unsafe_code)]
fn ports(socket: &SocketFDInfo) -> Option<(u16, u16)> {
    if !matches!(socket.psi.soi_kind.into(), SocketInfoKind::Tcp) {
        return None;
    }
    // SAFETY: the kind says that the kernel has filled this member of the union, which holds only integers.
    let ends = unsafe { socket.psi.soi_proto.pri_tcp.tcpsi_ini };
    Some((u16::from_be(ends.insi_lport as u16), u16::from_be(ends.insi_fport as u16)))
}

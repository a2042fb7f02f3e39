//! Process trees and signals.

use std::{collections::BTreeMap, future::Future, io};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions},
};
use tokio::signal::unix::{SignalKind, signal};

use crate::os::processes;

pub use crate::os::processes::{adopt_orphans, forbid_tracing, own_program, with_variable};

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whether `user` is this process's user or root, who can read all of its files anyway.
pub fn is_trusted_user(user: u32) -> bool {
    user == user_id() || user == 0
}

/// Asks a process to end. One that has already gone is no error.
pub fn terminate(pid: u32) {
    if let Some(pid) = to_pid(pid) {
        rustix::process::kill_process(pid, Signal::TERM).ok();
    }
}

/// Ends a process at once. One that has already gone is no error.
pub fn kill(pid: u32) {
    if let Some(pid) = to_pid(pid) {
        rustix::process::kill_process(pid, Signal::KILL).ok();
    }
}

/// Waits for the end of `pid` if that is a child of this process, so that it does not stay a zombie.
pub fn reap(pid: u32) {
    if let Some(pid) = to_pid(pid) {
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()))
            .ok();
    }
}

pub fn kill_group(leader: u32) {
    if let Some(pid) = to_pid(leader) {
        rustix::process::kill_process_group(pid, Signal::KILL).ok();
    }
}

pub(crate) fn to_pid(pid: u32) -> Option<Pid> {
    i32::try_from(pid).ok().and_then(Pid::from_raw)
}

/// Leaves the terminal's session, so that its signals and its closing no longer reach this process.
pub fn detach() {
    rustix::process::setsid().ok();
}

/// Resolves at the first SIGINT or SIGTERM. From this call on, neither ends the process.
pub fn interrupted() -> io::Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Calls `handle`, on another thread, at the first SIGINT or SIGTERM.
pub fn on_interrupt(handle: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let signal = runtime.block_on(async { interrupted() })?;
    std::thread::spawn(move || {
        runtime.block_on(signal);
        handle();
    });
    Ok(())
}

/// Every process below `root`.
pub fn descendants(root: u32) -> Vec<u32> {
    below(processes::table(), vec![root])
}

/// The processes below any of `roots`, in a table of processes with their parents.
pub(crate) fn below(table: Vec<(u32, u32)>, roots: Vec<u32>) -> Vec<u32> {
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for (pid, parent) in table {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut open) = (Vec::new(), roots);
    while let Some(pid) = open.pop() {
        let below = children.remove(&pid).unwrap_or_default();
        open.extend(&below);
        found.extend(below);
    }
    found
}

/// `pid`, its parent, and so on up to the first process.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| processes::parent(*pid).filter(|parent| *parent > 1))
        .take(4096)
}

/// Waits until any child of this process ends, and returns its id with its exit status as a shell
/// reports it. Returns `None` once no child is left.
pub fn wait_for_any_child() -> Option<(u32, i32)> {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) => {
                let signalled = status.terminating_signal().map(|signal| 128 + signal);
                let code = status.exit_status().or(signalled).unwrap_or(255);
                return Some((pid.as_raw_pid().cast_unsigned(), code));
            }
            Ok(None) | Err(Errno::INTR) => {}
            Err(_) => return None,
        }
    }
}

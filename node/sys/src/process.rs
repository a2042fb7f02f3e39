//! Process trees and signals.

use std::{collections::BTreeMap, future::Future, io, path::PathBuf};

use rustix::process::{Pid, Signal};
use tokio::signal::unix::{SignalKind, signal};

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Sends `signal` to one process. One that has already gone is no error.
pub fn signal_one(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        rustix::process::kill_process(pid, signal).ok();
    }
}

pub fn kill_group(leader: u32) {
    if let Some(pid) = i32::try_from(leader).ok().and_then(Pid::from_raw) {
        rustix::process::kill_process_group(pid, Signal::KILL).ok();
    }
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
    descendants_except(root, root)
}

/// Every process below `root`, but for `spared` and those below it.
pub fn descendants_except(root: u32, spared: u32) -> Vec<u32> {
    let mut children: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for (pid, parent) in platform::table().into_iter().filter(|(pid, _)| *pid != spared) {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut open) = (Vec::new(), vec![root]);
    while let Some(pid) = open.pop() {
        let below = children.remove(&pid).unwrap_or_default();
        open.extend(&below);
        found.extend(below);
    }
    found
}

/// `pid`, its parent, and so on up to the first process.
pub fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| platform::parent(*pid).filter(|parent| *parent > 1))
        .take(4096)
}

pub use platform::{adopt_orphans, own_program, with_variable};

#[cfg(target_os = "linux")]
mod platform {
    use std::fs;

    use super::*;

    /// Makes this process the parent of every orphan below it, so none can leave its tree.
    pub fn adopt_orphans() -> io::Result<()> {
        Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
    }

    /// This very program, even after an upgrade has replaced its file. The path is only for this
    /// process to start now; [`crate::program`] has those that can be handed on.
    pub fn own_program() -> io::Result<PathBuf> {
        let path = std::env::current_exe()?;
        Ok(if path.exists() { path } else { "/proc/self/exe".into() })
    }

    /// The processes that were started with `name=value` in their environment.
    pub fn with_variable(name: &str, value: &str) -> Vec<u32> {
        let wanted = format!("{name}={value}");
        let has = |environ: Vec<u8>| environ.split(|b| *b == 0).any(|v| v == wanted.as_bytes());
        pids().filter(|pid| fs::read(format!("/proc/{pid}/environ")).is_ok_and(has)).collect()
    }

    pub(super) fn parent(pid: u32) -> Option<u32> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name, in brackets, may hold any bytes.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        fields.split_whitespace().nth(1)?.parse().ok()
    }

    pub(super) fn table() -> Vec<(u32, u32)> {
        pids().filter_map(|pid| Some((pid, parent(pid)?))).collect()
    }

    fn pids() -> impl Iterator<Item = u32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;

    /// macOS gives orphans to launchd; [`with_variable`] finds them there.
    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn own_program() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    /// The processes that were started with `name=value` in their environment.
    pub fn with_variable(name: &str, value: &str) -> Vec<u32> {
        let wanted = format!("{name}={value}");
        let listing = ps(&["-axEww", "-o", "pid=,command="]);
        let lines = listing.lines().filter(|line| line.split(' ').any(|word| word == wanted));
        lines.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
    }

    pub(super) fn parent(pid: u32) -> Option<u32> {
        ps(&["-o", "ppid=", "-p", &pid.to_string()]).trim().parse().ok()
    }

    pub(super) fn table() -> Vec<(u32, u32)> {
        let row = |line: &str| {
            let (pid, parent) = line.trim().split_once(' ')?;
            Some((pid.parse().ok()?, parent.trim().parse().ok()?))
        };
        ps(&["-ax", "-o", "pid=,ppid="]).lines().filter_map(row).collect()
    }

    fn ps(args: &[&str]) -> String {
        let output = std::process::Command::new("/bin/ps").args(args).output();
        output
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            .unwrap_or_default()
    }
}

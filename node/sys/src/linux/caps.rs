//! Caps by way of a systemd scope, and what a process can do without one.

use std::{ffi::OsString, fs, process::Command, sync::LazyLock};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::{caps::Caps, spawn};

const SCOPE: [&str; 5] = ["systemd-run", "--user", "--scope", "--collect", "--quiet"];

/// A scope counts threads, and the cap is on processes. This leaves each as many as Node or a JVM starts.
const THREADS_PER_PROCESS: u64 = 32;

pub fn has_scopes() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let mut command = Command::new(SCOPE[0]);
        command.args(&SCOPE[1..]).args(["--property=TasksMax=64", "true"]);
        spawn::output(&mut command).is_ok_and(|output| output.status.success())
    });
    *WORKS
}

pub fn scope(caps: &Caps) -> Vec<OsString> {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let properties = [
        caps.memory_mb.map(|cap| format!("MemoryMax={cap}M")),
        caps.memory_mb.map(|_| "MemorySwapMax=0".to_owned()),
        caps.processes
            .map(|cap| format!("TasksMax={}", u64::from(cap.get()) * THREADS_PER_PROCESS)),
        caps.cpu_percent.map(|cap| format!("CPUQuota={}%", u64::from(cap.get()) * cores)),
    ];
    let flags = properties.into_iter().flatten().map(|it| format!("--property={it}").into());
    SCOPE.into_iter().map(OsString::from).chain(flags).chain(["--".into()]).collect()
}

pub fn apply(caps: &Caps) {
    if caps.memory_mb.is_some() {
        // If the machine runs out of memory first, the kernel then ends the task and not the node.
        fs::write("/proc/self/oom_score_adj", "500").ok();
    }
    if let Some((percent, allowed)) = caps.cpu_percent.zip(sched_getaffinity(None).ok()) {
        let share = (allowed.count() * percent.get()).div_ceil(100) as usize;
        let mut kept = CpuSet::new();
        for core in (0..CpuSet::MAX_CPU).rev().filter(|core| allowed.is_set(*core)).take(share) {
            kept.set(core);
        }
        sched_setaffinity(None, &kept).ok();
    }
}

/// The bytes that `pids` hold in memory, without the files that they have mapped.
pub fn memory_of(pids: &[u32]) -> u64 {
    let kib = |line: &str| {
        let value = line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:"))?;
        value.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    let statuses = pids.iter().filter_map(|pid| fs::read(format!("/proc/{pid}/status")).ok());
    statuses
        .map(|status| String::from_utf8_lossy(&status).lines().filter_map(kib).sum::<u64>())
        .sum::<u64>()
        << 10
}

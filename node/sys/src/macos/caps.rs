//! macOS has no way to cap a tree of processes, so the tree can only be watched.

use std::ffi::OsString;

use libproc::{proc_pid::pidinfo, task_info::TaskInfo};

use crate::caps::Caps;

pub fn has_scopes() -> bool {
    false
}

pub fn scope(_caps: &Caps) -> Vec<OsString> {
    Vec::new()
}

pub fn apply(_caps: &Caps) {}

/// The bytes that `pids` hold in memory.
pub fn memory_of(pids: &[u32]) -> u64 {
    let tasks = pids.iter().filter_map(|pid| pidinfo::<TaskInfo>(pid.cast_signed(), 0).ok());
    tasks.map(|task| task.pti_resident_size).sum()
}

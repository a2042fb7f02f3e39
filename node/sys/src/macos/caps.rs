//! macOS has no way to cap a tree of processes, so the tree can only be watched.

use std::{ffi::OsString, process::Command};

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
    let list = Vec::from_iter(pids.iter().map(u32::to_string)).join(",");
    let sizes = super::printed(Command::new("/bin/ps").args(["-o", "rss=", "-p", &list]));
    sizes.split_whitespace().filter_map(|kib| kib.parse::<u64>().ok()).sum::<u64>() << 10
}

//! Caps on the memory, processes and processor time of one tree of processes.
//!
//! Where the user has a systemd, the kernel enforces them on a scope. Everywhere, the tree's first
//! process also applies what it can by itself, and watches for the rest.

use std::{ffi::OsString, num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{os, tree::Tree};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    pub memory_mb: Option<NonZeroU32>,
    pub processes: Option<NonZeroU32>,
    /// Of all the machine's cores together.
    pub cpu_percent: Option<NonZeroU32>,
}

impl Caps {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the kernel enforces caps here. The first call starts a process to find out.
    pub fn are_strict() -> bool {
        os::caps::has_scopes()
    }

    /// The words that, put before a command line, have the kernel enforce the caps. There may be none.
    pub fn prefix(&self) -> Vec<OsString> {
        if self.is_empty() || !Self::are_strict() { Vec::new() } else { os::caps::scope(self) }
    }

    /// Makes this process and its children give way to others, and keeps them to their share of the cores.
    pub fn apply(&self) {
        if self.cpu_percent.is_some() {
            rustix::process::nice(10).ok();
        }
        os::caps::apply(self);
    }

    /// Whether [`Self::excess`] has anything to look for.
    pub fn need_watching(&self) -> bool {
        self.memory_mb.or(self.processes).is_some()
    }

    /// The cap that the processes of `tree` have passed, in words. The files in the file systems at
    /// `in_memory` count as their memory.
    pub fn excess(&self, tree: &Tree, in_memory: &[PathBuf]) -> Option<String> {
        let tree = tree.members();
        if let Some(cap) = self.processes.filter(|cap| tree.len() > cap.get() as usize) {
            return Some(format!("it had over {cap} processes, the machine's `limits.processes`"));
        }
        let disks = in_memory.iter().filter_map(|folder| rustix::fs::statvfs(folder).ok());
        let files: u64 = disks.map(|it| it.f_blocks.saturating_sub(it.f_bfree) * it.f_frsize).sum();
        let cap = self
            .memory_mb
            .filter(|cap| os::caps::memory_of(&tree) + files > u64::from(cap.get()) << 20)?;
        Some(format!("it used over {cap} MiB of memory, the machine's `limits.memory_mb`"))
    }
}

//! The asker's record of a task's code, and of what comes back.
//!
//! A task has not ended here until its branch and artifacts are on this machine, so its last
//! receipt is held back until they are.

use bedo_proto::{
    code::{Artifact, InnerPath},
    task::{Progress, State},
};
use serde::{Deserialize, Serialize};

use super::{Task, fault, origin, shorten};
use crate::{
    api::{
        Result,
        code::{Changes, Transfer},
    },
    engine::Tx,
    fleet::Fleet,
    git::source::Source,
    threads::Threads,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cargo {
    pub source: Option<Source>,
    pub globs: Vec<InnerPath>,
    pub sent_bytes: u64,
    pub transfer: Option<Transfer>,
    pub held: Option<Progress>,
    pub brought: Brought,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brought {
    pub changes: Option<Changes>,
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
    /// Why that is not all.
    pub shortfall: Option<String>,
}

impl Task {
    pub fn branch(&self) -> String {
        format!("bedo/{}", self.id.short())
    }
}

/// Ends the task as its held receipt says. Work that completed and whose results are not all here
/// has failed, for whoever asked.
pub fn release(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &mut Task,
    mut brought: Brought,
) -> Result<()> {
    let Some(mut progress) = task.cargo.held.take() else { return Ok(()) };
    let returns = progress.returns.take().unwrap_or_default();
    brought.warnings.extend(returns.warnings.iter().take(64).map(|warning| shorten(warning, 512)));
    let shortfall = brought.shortfall.take().or(returns.shortfall).map(|why| {
        fault(fault::NOT_BROUGHT_BACK, format!("its results did not all come back: {why}"))
    });
    if let Some(changes) = &mut brought.changes {
        let (branch, is_clean) = (
            task.branch(),
            task.cargo
                .source
                .as_ref()
                .is_some_and(|source| source.snapshot.head.as_ref() == Some(&changes.base)),
        );
        changes.commands = vec![
            format!("git diff {} {branch}", changes.base.short()),
            format!("bedo task apply {}", task.id.short()),
        ];
        changes.commands.extend(is_clean.then(|| format!("git merge {branch}")));
    }
    (task.cargo.brought, task.cargo.transfer) = (brought, None);
    origin::take_steps(tx, task, progress);
    match shortfall {
        Some(why) if task.state() == State::Completed => {
            origin::end(tx, fleet, threads, task, State::Failed, why)
        }
        _ => {
            task.cargo.brought.warnings.extend(shortfall.map(|why| why.message));
            origin::record(tx, fleet, threads, task)
        }
    }
}

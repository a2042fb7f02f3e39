//! The asker's record of a task's code, and of what comes back.
//!
//! A task has not ended here until its branch and artifacts are on this machine, so its last
//! receipt is held back until they are.

use bedo_api::{
    Code, Error, Result,
    code::{Changes, Transfer},
    tasks::TaskKind,
};
use bedo_proto::{
    code::{Artifact, Blob, InnerPath, Oid, Outputs},
    task::{Progress, State},
    workspace::Round,
};
use serde::{Deserialize, Serialize};

use super::workspaces::sent;
use crate::{
    engine::Tx,
    fleet::Fleet,
    git::{results::Returned, source::Source},
    store::Db,
    tasks::{Task, fault, origin, shorten},
    threads::Threads,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Files {
    pub source: Option<Source>,
    pub globs: Vec<InnerPath>,
    pub sent_bytes: u64,
    pub transfer: Option<Transfer>,
    pub held: Option<Progress>,
    pub brought: Brought,
    /// Whether the source's history stays behind, although it is recorded.
    #[serde(default)]
    pub omits_history: bool,
    /// Warnings about what was left out for this executor.
    #[serde(default)]
    pub omitted: Vec<String>,
    /// Set if its changes come from a workspace. `source` is then the checkout that they build on.
    #[serde(default)]
    pub round: Option<Round>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brought {
    pub changes: Option<Changes>,
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
    /// Why some of the outputs are missing.
    pub shortfall: Option<String>,
    /// A record of the first release has `changes` but no `landing`. Its branch is `bedo/TASK`, and
    /// holds the raw commits.
    #[serde(default)]
    pub landing: Option<Landing>,
    /// Changes that this machine could not take, and that the executor therefore still holds.
    #[serde(default)]
    pub left_behind: Option<(Oid, Blob)>,
}

/// Where a task's changes are on this machine.
#[derive(Clone, Serialize, Deserialize)]
pub struct Landing {
    /// The last commit as the executor made it, in the node's own repository.
    raw_tip: Oid,
    branch: Option<String>,
}

impl Task {
    /// The names to try for the task's branch, first those of its workspace. Git refuses `bedo/…` if a
    /// branch `bedo` exists.
    pub fn branch_names(&self) -> Vec<String> {
        let ids = self.files.round.iter().map(|round| round.workspace).chain([self.id]);
        ids.flat_map(|id| ["bedo/", "bedo-"].map(|prefix| format!("{prefix}{}", id.short())))
            .collect()
    }

    /// For a workspace's changes, takes over the checkout from the task that sent it to that machine.
    pub fn adopt_source(&mut self, db: &Db, outputs: Option<&Outputs>) -> Result<()> {
        let Some(round) = outputs.and_then(|outputs| outputs.round.clone()) else { return Ok(()) };
        if round.sending != self.id {
            let sending = Task::load(db, round.sending)?
                .filter(|it| it.machine() == self.machine() && it.kind == TaskKind::Handoff);
            self.files.source = sending.and_then(|it| it.files.source).map(Source::without_gaps);
        }
        self.files.round = Some(round);
        Ok(())
    }

    /// The task's source checkout, its changes, and the last of their raw commits.
    pub fn into_changes(self) -> Result<(Source, Changes, Oid)> {
        match (self.raw_tip().cloned(), self.files.source, self.files.brought.changes) {
            (Some(raw_tip), Some(source), Some(changes)) => Ok((source, changes, raw_tip)),
            _ => Err(Error::new(
                Code::NotFound,
                "the task brought no changes back",
                "only work with --repo that changes files does",
            )),
        }
    }

    /// The branch that holds its changes.
    pub fn branch(&self) -> Option<String> {
        let Brought { changes, landing, .. } = &self.files.brought;
        let usual = format!("bedo/{}", self.id.short());
        landing.as_ref().map_or(changes.as_ref().map(|_| usual), |it| it.branch.clone())
    }

    /// The last commit of its changes, with the files as they were on the executor's disk.
    pub fn raw_tip(&self) -> Option<&Oid> {
        let Brought { changes, landing, .. } = &self.files.brought;
        landing.as_ref().map(|it| &it.raw_tip).or(changes.as_ref().map(|it| &it.tip))
    }

    /// Records the changes in `brought`. Returns the reason if no branch could be made for them.
    pub fn note_changes(&self, brought: &mut Brought, returned: Returned) -> Option<String> {
        let Returned { mut changes, raw_tip, branch, warnings } = returned;
        let apply = format!("bedo task apply {}", self.id.short());
        changes.commands = vec![apply.clone()];
        if let Ok(branch) = &branch {
            let head = self.files.source.as_ref().and_then(|it| it.snapshot.head.as_ref());
            changes.commands.insert(0, format!("git diff {} {branch}", changes.base.short()));
            if head == Some(&changes.base) {
                changes.commands.push(format!("git merge {branch}"));
            }
        }
        brought.changes = Some(changes);
        brought.warnings.extend(warnings);
        brought.landing = Some(Landing { raw_tip, branch: branch.clone().ok() });
        brought.left_behind = None;
        let error = branch.err()?;
        Some(format!("`{apply}` takes its changes in, but no branch could be made: {error}"))
    }
}

/// Ends the task as its held receipt says. If the work completed but some of its outputs did not
/// arrive, the asker records the task as failed.
pub fn release(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &mut Task,
    mut brought: Brought,
) -> Result<()> {
    let Some(mut progress) = task.files.held.take() else { return Ok(()) };
    let mut outputs = progress.outputs.take().unwrap_or_default();
    brought.warnings.extend(outputs.warnings.iter().take(64).map(|warning| shorten(warning, 512)));
    // This machine's own reason goes first, since it says how to get what is missing.
    if let Some(theirs) = brought.shortfall.take().and_then(|own| outputs.shortfall.replace(own)) {
        outputs.fall_short(theirs);
    }
    let shortfall = outputs.shortfall.map(|why| {
        fault(fault::NOT_BROUGHT_BACK, format!("its results did not all come back: {why}"))
    });
    task.files.brought = brought;
    sent::note(tx.db, task)?;
    task.files.transfer = None;
    origin::take_steps(tx, task, progress);
    match shortfall {
        Some(why) if task.state() == State::Completed => {
            origin::end(tx, fleet, threads, task, State::Failed, why)
        }
        _ => {
            task.files.brought.warnings.extend(shortfall.map(|why| why.message));
            origin::record(tx, fleet, threads, task)
        }
    }
}

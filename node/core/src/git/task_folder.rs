//! Where a task runs: getting that folder ready, and what is taken from it afterwards.

use std::{io, path::PathBuf};

use bedo_api::{Result, config::Home, web::Diff};
use bedo_proto::{
    TaskId,
    code::{InnerPath, Oid, Outputs},
    step::Statistics,
};
use bedo_sys::{files, folder::Folder};

use super::{
    artifacts,
    collect::Collector,
    failed, folder, included,
    project::ProjectWorktree,
    rounds::{Rounds, Sending},
    some_of, tidy,
    worktree::Worktree,
};
use crate::sandbox::Sandbox;

#[derive(Clone)]
pub struct TaskFolder {
    pub home: Home,
    /// The task to which the outputs belong.
    pub task: TaskId,
    /// An earlier turn has set the folder up already.
    pub is_ready: bool,
    pub checkout: Checkout,
    pub folder: PathBuf,
    pub sandbox: Sandbox,
    /// The folder is made for this task, and deleted after it.
    pub is_scratch: bool,
    pub artifacts: Vec<InnerPath>,
    /// The message of the commit that holds its changes.
    pub title: String,
    pub blobs: PathBuf,
    /// A folder for what must be remembered from the start of the work to its end.
    pub notes: PathBuf,
    pub limit: u64,
}

#[derive(Clone)]
pub enum Checkout {
    /// Whatever is in the folder. Nobody asks what changes there.
    Unwatched,
    /// A folder of this machine's, in which a turn has a diff if git knows it.
    Watched,
    /// A sent checkout, for this task alone.
    Lent(Box<Worktree>),
    /// A sent checkout that is its thread's workspace.
    Kept {
        rounds: Rounds,
        sending: Option<Box<Sending>>,
        /// Whether the task's asker is the machine that the changes go back to.
        delivers: bool,
        /// The last commit that has got there.
        returned: Option<Oid>,
    },
    Project(ProjectWorktree),
}

#[derive(Clone, Default)]
pub struct Prepared {
    /// The files as the work finds them.
    start: Option<Oid>,
    /// The paths at which a checkout that was sent again collides with the workspace.
    pub conflicts: Vec<String>,
}

impl TaskFolder {
    pub fn prepare(&self) -> Result<Prepared> {
        let mut prepared = Prepared::default();
        match &self.checkout {
            Checkout::Lent(worktree) if !self.is_ready => {
                included::remove(&worktree.top);
                worktree.check_out(&worktree.snapshot.commit)?;
                included::place(
                    &worktree.top,
                    &worktree.snapshot.included,
                    &tidy::included(&self.home, self.task),
                )?;
            }
            Checkout::Kept { rounds, sending, .. } => {
                let (start, conflicts) = rounds.prepare(sending.as_deref())?;
                prepared = Prepared { start: Some(start), conflicts };
            }
            Checkout::Project(worktree) => worktree.prepare()?,
            Checkout::Unwatched | Checkout::Watched | Checkout::Lent(_) => {}
        }
        if self.is_scratch || !matches!(self.checkout, Checkout::Unwatched | Checkout::Watched) {
            self.create().map_err(failed("create", &self.folder))?;
        }
        if matches!(self.checkout, Checkout::Watched | Checkout::Project(_)) {
            prepared.start = folder::mark(&self.home, &self.folder, &self.sandbox, self.limit).ok();
        }
        if !self.is_ready {
            artifacts::note_earlier(self)?;
        }
        Ok(prepared)
    }

    /// Earlier work may have left a link on the way from the checkout's top to the folder.
    fn create(&self) -> io::Result<()> {
        let top = match &self.checkout {
            Checkout::Lent(worktree) => &worktree.top,
            Checkout::Kept { rounds, .. } => &rounds.top,
            Checkout::Project(worktree) => &worktree.top,
            Checkout::Unwatched | Checkout::Watched => {
                return files::create_private_dir(&self.folder);
            }
        };
        files::create_private_dir(top)?;
        Folder::open_unless_link(top)?
            .create_dir_all(self.folder.strip_prefix(top).map_err(io::Error::other)?)
    }

    /// Packs the changes and the artifacts. The files stay as they are, so this can be repeated.
    pub fn pack(&self, prepared: &Prepared) -> Outputs {
        let Self { title, blobs, limit, .. } = self;
        let mut outputs = match &self.checkout {
            Checkout::Lent(worktree) => Collector {
                worktree,
                previous: &worktree.snapshot.commit,
                title,
                blobs,
                limit: *limit,
            }
            .changes(),
            Checkout::Kept { rounds, delivers, returned, .. } => rounds
                .collect(
                    title,
                    prepared.start.as_ref(),
                    returned.as_ref(),
                    delivers.then_some(blobs),
                )
                .unwrap_or_else(|error| Outputs {
                    shortfall: Some(error.in_words()),
                    ..Outputs::default()
                }),
            Checkout::Unwatched | Checkout::Watched | Checkout::Project(_) => Outputs::default(),
        };
        if !prepared.conflicts.is_empty() {
            let names = some_of(&prepared.conflicts);
            outputs.warnings.push(format!(
                "your edits collided with the workspace's in {names}, \
                 and the Bedo was asked to resolve that"
            ));
        }
        artifacts::gather(self, &mut outputs);
        outputs
    }

    /// What the work has changed, once it is packed. `None` if that is not known.
    pub fn diff(&self, prepared: &Prepared) -> Option<(Statistics, Diff)> {
        let start = prepared.start.as_ref()?;
        let diff = match &self.checkout {
            Checkout::Kept { rounds, .. } => rounds.diff(Some(start)),
            _ => folder::diff(&self.home, &self.folder, &self.sandbox, start, self.limit),
        };
        diff.inspect_err(|error| tracing::warn!(%error, "cannot tell what the turn changed")).ok()
    }

    /// Deletes what was there for this task alone.
    pub fn clear_away(&self) {
        if let Checkout::Lent(worktree) = &self.checkout {
            included::remove(&worktree.top);
        }
        if self.is_scratch {
            files::remove_tree(&self.folder);
        }
    }
}

//! A sent checkout that a thread keeps. Each turn adds a round of changes on top of the last.
//!
//! The rounds are commits in a repository beside the worktree, out of reach of the work's own git.
//! They always stand on one snapshot. When the checkout is sent again, they are merged with it into
//! one commit on the new snapshot, so the asker checks and converts them as any task's changes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bedo_api::{Error, Result, web::Diff};
use bedo_proto::{
    TaskId, cbor,
    code::{Oid, Outputs, Snapshot},
    step::Statistics,
    workspace::{Round, WorkspaceId},
};
use bedo_sys::files;
use serde::{Deserialize, Serialize};

use super::{
    applied, blob,
    collect::Collector,
    diff, failed, included, merge,
    own::{self, Own},
    store::Store,
    worktree::Worktree,
};
use crate::sandbox::Sandbox;

#[derive(Clone)]
pub struct Rounds {
    pub id: WorkspaceId,
    pub top: PathBuf,
    pub sandbox: Sandbox,
    pub limit: u64,
}

/// A checkout that has arrived for the workspace.
#[derive(Clone)]
pub struct Sending {
    pub task: TaskId,
    pub store: Store,
    pub applied: Vec<Oid>,
    /// The folder of its included files.
    pub included: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct State {
    snapshot: Snapshot,
    sending: TaskId,
    tip: Oid,
    number: u64,
    /// False while the files may be other than those of `tip` and the work's later edits.
    has_files: bool,
}

/// The repository of the rounds, which is locked for as long as this is held.
struct Open<'a> {
    rounds: &'a Rounds,
    own: Own,
    state: State,
}

/// The repository of the rounds of the workspace at `top`.
pub fn repository_of(top: &Path) -> PathBuf {
    top.with_extension("rounds")
}

impl Rounds {
    fn dir(&self) -> PathBuf {
        repository_of(&self.top)
    }

    fn state(&self) -> Option<State> {
        cbor::decode(&fs::read(self.dir().join("state")).ok()?).ok()
    }

    fn repository(&self, snapshot: &Snapshot) -> Result<Own> {
        Own::open(&self.dir(), snapshot.commit.as_str().len() == 64, None, snapshot.head.as_ref())
    }

    fn open(&self) -> Result<Open<'_>> {
        let gone = || {
            Error::new(
                bedo_api::Code::NotFound,
                "the workspace has no files",
                "send the checkout again with --repo",
            )
        };
        let own = self.repository(&self.state().ok_or_else(gone)?.snapshot)?;
        // It is read again under the lock.
        Ok(Open { rounds: self, own, state: self.state().ok_or_else(gone)? })
    }

    /// Gets the files ready for a turn. Gives the commit at which they stand, and the paths at which
    /// `sending` collides with the earlier rounds.
    pub fn prepare(&self, sending: Option<&Sending>) -> Result<(Oid, Vec<String>)> {
        if let Some(sending) = sending {
            self.borrow_from(&sending.store)?;
        }
        let mut open = match sending.filter(|_| self.state().is_none()) {
            Some(Sending { task, store: Store { snapshot, .. }, .. }) => {
                let state = State {
                    snapshot: snapshot.clone(),
                    sending: *task,
                    tip: snapshot.commit.clone(),
                    number: 0,
                    has_files: false,
                };
                Open { rounds: self, own: self.repository(snapshot)?, state }
            }
            None => self.open()?,
        };
        let shortfall = open.capture("Changes between two turns")?.shortfall;
        let mut conflicts = Vec::new();
        if let Some(sending) = sending.filter(|it| it.task != open.state.sending) {
            if let Some(why) = shortfall {
                let message = format!("the workspace has changes that a merge would lose: {why}");
                return Err(Error::new(
                    bedo_api::Code::Conflict,
                    message,
                    "have them removed first",
                ));
            }
            conflicts = open.merge(sending)?;
        }
        if !open.state.has_files || !self.top.is_dir() {
            open.save(false)?;
            open.worktree().check_out(&open.state.tip)?;
            open.save(true)?;
        }
        if let Some(sending) = sending {
            included::place(&self.top, &sending.store.snapshot.included, &sending.included)?;
        }
        Ok((open.state.tip, conflicts))
    }

    /// Lets the repository read the objects of `store` too, and know where its snapshot's history ends.
    fn borrow_from(&self, store: &Store) -> Result<()> {
        let own = self.repository(&store.snapshot)?;
        let (list, line) = (
            own.objects_folder().join("info/alternates"),
            own::alternates_line(&store.objects_folder()),
        );
        let known = fs::read(&list).unwrap_or_default();
        if known.split(|byte| *byte == b'\n').any(|it| it == line) {
            return Ok(());
        }
        files::write_durably(&list, &[&known[..], &line, b"\n"].concat())
            .map_err(failed("write", &list))
    }

    /// Commits what has changed. Unless the changes end at `returned`, it packs them all into `blobs`.
    pub fn collect(
        &self,
        title: &str,
        from: Option<&Oid>,
        returned: Option<&Oid>,
        blobs: Option<&Path>,
    ) -> Result<Outputs> {
        let mut open = self.open()?;
        let mut outputs = open.capture(title)?;
        let State { snapshot, sending, tip, number, .. } = open.state;
        if let Some(blobs) = blobs.filter(|_| tip != snapshot.commit && Some(&tip) != returned) {
            let pack = open.own.pack(
                &["--thin"],
                &tip,
                std::slice::from_ref(&snapshot.commit),
                blobs,
                self.limit,
            )?;
            let from = from.cloned().unwrap_or(snapshot.commit);
            outputs.round = Some(Round { workspace: self.id, sending, number, from });
            outputs.changes = Some((tip, pack));
        }
        Ok(outputs)
    }

    /// The changes that are committed since `from`, or else since the snapshot.
    pub fn diff(&self, from: Option<&Oid>) -> Result<(Statistics, Diff)> {
        let Open { own, state, .. } = self.open()?;
        diff::both(&own.objects, from.unwrap_or(&state.snapshot.commit), &state.tip)
    }

    /// Deletes the files once their changes are committed. Gives the last commit, if there are changes.
    pub fn close(&self) -> Result<Option<Oid>> {
        if self.state().is_none() {
            return Ok(None);
        }
        let mut open = self.open()?;
        if let Some(why) = open.capture("Changes when the workspace was closed")?.shortfall {
            return Err(Error::new(
                bedo_api::Code::Conflict,
                format!("its changes cannot all be saved: {why}"),
                "have them removed first",
            ));
        }
        open.save(false)?;
        open.worktree().remove();
        Ok(Some(open.state.tip).filter(|tip| *tip != open.state.snapshot.commit))
    }

    /// Deletes the rounds of a closed workspace.
    pub fn forget(&self) {
        files::remove_tree(&self.dir());
    }
}

impl Open<'_> {
    fn worktree(&self) -> Worktree {
        Worktree {
            top: self.rounds.top.clone(),
            snapshot: self.state.snapshot.clone(),
            lender: self.own.objects_folder(),
            sandbox: self.rounds.sandbox.clone(),
        }
    }

    fn save(&mut self, has_files: bool) -> Result<()> {
        self.state.has_files = has_files;
        let path = self.own.dir.join("state");
        files::write_durably(&path, &cbor::encode(&self.state)).map_err(failed("write", &path))
    }

    /// Adds the worktree's changes as a round. The outputs say only what had to be left out.
    fn capture(&mut self, title: &str) -> Result<Outputs> {
        if !self.state.has_files || !self.rounds.top.is_dir() {
            return Ok(Outputs::default());
        }
        let (worktree, blobs) = (self.worktree(), self.own.dir.join("round"));
        let collector = Collector {
            worktree: &worktree,
            previous: &self.state.tip,
            title,
            blobs: &blobs,
            limit: self.rounds.limit,
        };
        let mut outputs = collector.changes();
        if let Some((tip, pack)) = outputs.changes.take() {
            own::unpack(
                &self.own.git,
                &self.own.objects_folder(),
                &blob::path(&blobs, pack.sha256),
                &[],
            )?;
            files::remove_tree(&blobs);
            self.state.tip = tip;
            self.state.number += 1;
            self.save(true)?;
        }
        Ok(outputs)
    }

    /// Moves the rounds onto the snapshot of `sending`. Gives the paths that conflict.
    fn merge(&mut self, sending: &Sending) -> Result<Vec<String>> {
        let (objects, State { snapshot: old, tip, .. }) = (&self.own.objects, &self.state);
        let new = &sending.store.snapshot;
        let base = applied::reached(objects, &sending.applied, &old.commit, tip, &new.commit)?;
        let (tree, conflicts) = merge::with_markers(objects, &base, tip, &new.commit)?;
        let tip = if tree == objects.tree_of(&new.commit)? {
            new.commit.clone()
        } else {
            objects.commit(
                &tree,
                Some(&new.commit),
                "Earlier changes of this workspace",
                bedo_sys::now().0 / 1000,
            )?
        };
        self.state = State {
            snapshot: new.clone(),
            sending: sending.task,
            tip,
            number: self.state.number + 1,
            has_files: false,
        };
        Ok(conflicts.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }
}

//! The files of a sent checkout on its executor.
//!
//! A worktree's `.git` is made anew for each checkout, and only borrows its objects. So ignored
//! files such as build caches survive, but no branch, hook or setting reaches the next task.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use bedo_api::{Code, Result};
use bedo_proto::{
    cbor,
    code::{InnerPath, Oid, Snapshot},
};
use bedo_sys::files;

use super::{Git, failed, history::Manifest, identity, included, own::Own};

#[derive(Clone)]
pub struct Worktree {
    pub top: PathBuf,
    pub snapshot: Snapshot,
    /// The folder of the objects that it borrows.
    pub lender: PathBuf,
}

/// Opens a repository for `snapshot`. Where history came with it, only git sees past its HEAD.
pub(super) fn open(dir: &Path, snapshot: &Snapshot, lender: Option<&Path>) -> Result<Own> {
    let Snapshot { commit, head, history, .. } = snapshot;
    let end = head.as_ref().filter(|_| history.is_none());
    let mut own = Own::open(dir, commit.as_str().len() == 64, lender, end)?;
    if let Some(head) = head {
        own.objects.end_history_at(head);
    }
    Ok(own)
}

/// The subfolder of `top` that matches the asker's working directory.
pub fn folder(top: &Path, snapshot: &Snapshot) -> PathBuf {
    let mut folder = top.to_owned();
    folder.extend(snapshot.folder.iter().map(InnerPath::as_str));
    folder
}

impl Worktree {
    /// A repository in `dir` that can read the worktree's objects.
    pub(super) fn borrower(&self, dir: &Path) -> Result<Own> {
        open(dir, &self.snapshot, Some(&self.lender))
    }

    /// The worktree's repository, and git on its files with the node's own index.
    pub(super) fn enter(&self) -> Result<(Own, Git)> {
        let (top, own) = (&self.top, self.borrower(&self.top.join(".git"))?);
        File::open(top)
            .and_then(|folder| folder.set_modified(SystemTime::now()))
            .map_err(failed("use", top))?;
        let git = own.on(top, &top.with_extension("index"));
        Ok((own, git))
    }

    /// Makes the files those of `commit`, and the repository that of the snapshot.
    pub(super) fn check_out(&self, commit: &Oid) -> Result<()> {
        // Earlier work may have left it in any state.
        let done = self.reset(commit).or_else(|error| {
            self.remove();
            if error.code == Code::DiskFull { Err(error) } else { self.reset(commit) }
        });
        done.inspect_err(|_| self.remove())
    }

    /// Deletes the branches that the node has made in it, as it does in any checkout that sends work.
    pub fn forget_node_branches(&self) {
        files::remove_tree(&self.top.join(".git/refs/heads/bedo"));
    }

    pub(super) fn remove(&self) {
        included::remove(&self.top);
        files::remove_tree(&self.top);
        fs::remove_file(self.top.with_extension("index")).ok();
    }

    fn reset(&self, commit: &Oid) -> Result<()> {
        let (top, snapshot, failed) = (&self.top, &self.snapshot, failed("set up", &self.top));
        files::remove_tree(&top.join(".git"));
        fs::remove_file(top.join(".git")).ok();
        let (own, git) = self.enter()?;
        git.run(&["read-tree", "--reset", "-u", commit.as_str()])?;
        let ignores = snapshot.ignores.clone() + &included::ignore_rules(top);
        fs::write(own.dir.join("info/exclude"), ignores).map_err(&failed)?;
        if let Some(repository) = &snapshot.clone_of {
            fs::write(own.dir.join(identity::NOTE), cbor::encode(repository)).map_err(&failed)?;
        }
        git.run(&["clean", "-d", "--force", "--force", "--quiet"])?;
        // Git judges by an index's date which of its entries it can trust.
        let (ours, theirs) = (top.with_extension("index"), own.dir.join("index"));
        let share = || {
            fs::copy(&ours, &theirs)?;
            File::open(&theirs)?.set_modified(ours.metadata()?.modified()?)?;
            fs::write(own.dir.join("HEAD"), format!("{}\n", snapshot.commit))
        };
        share().map_err(failed)?;
        let works_git = own.on(top, &theirs);
        match &snapshot.history {
            Some(history) => {
                Manifest::read(&own.objects, &history.manifest)?.restore(&own, &works_git)
            }
            None if *commit == snapshot.commit => Ok(()),
            None => works_git.run(&["read-tree", "--reset", snapshot.commit.as_str()]).map(drop),
        }
    }
}

//! The files of a sent checkout on its executor.
//!
//! A worktree's `.git` is made anew for each checkout, and only borrows its objects. So ignored
//! files such as build caches survive, but no branch, hook or setting reaches the next task.
//! The node builds that repository beside the worktree and then moves it in, and later reads a copy of it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use bedo_api::{Code, Error, Result};
use bedo_proto::{
    cbor,
    code::{InnerPath, Oid, Snapshot},
};
use bedo_sys::{files, folder::Folder};

use super::{Git, failed, history::Manifest, identity, import, included, own::Own, tidy};
use crate::sandbox::Sandbox;

const NODES_INDEX: &str = "nodes-index";

#[derive(Clone)]
pub struct Worktree {
    pub top: PathBuf,
    pub snapshot: Snapshot,
    /// The folder of the objects that it borrows.
    pub lender: PathBuf,
    pub sandbox: Sandbox,
}

/// Opens a repository for `snapshot`: a store, or with a `lender` that of a worktree. Where history came with it,
/// only git sees past its HEAD.
pub(super) fn open(dir: &Path, snapshot: &Snapshot, lender: Option<&Path>) -> Result<Own> {
    let Snapshot { commit, head, history, .. } = snapshot;
    let end = head.as_ref().filter(|_| history.is_none());
    let is_sha256 = commit.as_str().len() == 64;
    let mut own = match lender {
        Some(lender) => Own::open_disposable(dir, is_sha256, lender, end)?,
        None => Own::open(dir, is_sha256, None, end)?,
    };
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
    /// Where the node's repository is while it works on the worktree. No task sees that folder.
    fn apart(&self) -> PathBuf {
        tidy::beside(&self.top, "git")
    }

    /// The index in which the node remembers the files' dates between two uses.
    fn kept_index(&self) -> PathBuf {
        tidy::beside(&self.top, "index")
    }

    /// Calls `work` with a new repository that can read the worktree's objects, and with git on the
    /// worktree's files. `fill` first gets the repository's folder.
    fn enter<T>(
        &self,
        fill: impl FnOnce(&Path) -> Result<()>,
        work: impl FnOnce(&Own, &Git) -> Result<T>,
    ) -> Result<T> {
        let (top, apart) = (&self.top, self.apart());
        files::remove_tree(&apart);
        files::create_private_dir(top)
            .and_then(|()| Folder::open_unless_link(top))
            .and_then(|_| File::open(top)?.set_modified(SystemTime::now()))
            .map_err(failed("use", top))?;
        fill(&apart)?;
        let own = open(&apart, &self.snapshot, Some(&self.lender))?.within(&self.sandbox);
        // Git replaces an index by way of its folder, and in the sandbox it can write only this one.
        let index = apart.join(NODES_INDEX);
        fs::hard_link(self.kept_index(), &index).ok();
        let result = work(&own, &own.on(top, &index));
        fs::rename(&index, self.kept_index()).ok();
        fs::remove_file(index).ok();
        result
    }

    /// As [`Self::enter`], with the commits and refs that the work has made, up to `limit` bytes.
    pub(super) fn with_commits<T>(
        &self,
        limit: u64,
        work: impl FnOnce(&Own, &Git) -> Result<T>,
    ) -> Result<T> {
        let theirs = self.top.join(".git");
        let fill = |apart: &Path| {
            if theirs.symlink_metadata().is_ok_and(|meta| !meta.is_dir()) {
                return Err(Error::invalid(
                    "its .git is no folder any more",
                    "leave that folder in place",
                ));
            }
            import::copy(&self.sandbox.sight(), &theirs, apart, import::is_data, limit)
        };
        let result = self.enter(fill, work);
        files::remove_tree(&self.apart());
        result
    }

    /// As [`Self::enter`], with nothing of the work's repository.
    pub(super) fn with_files<T>(&self, work: impl FnOnce(&Own, &Git) -> Result<T>) -> Result<T> {
        let result = self.enter(|_| Ok(()), work);
        files::remove_tree(&self.apart());
        result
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
        Folder::open_unless_link(&self.top)
            .and_then(|top| top.remove_tree(".git/refs/heads/bedo".as_ref()))
            .ok();
    }

    pub(super) fn remove(&self) {
        included::remove(&self.top);
        files::remove_tree(&self.top);
        files::remove_tree(&self.apart());
        fs::remove_file(self.kept_index()).ok();
    }

    fn reset(&self, commit: &Oid) -> Result<()> {
        if self.top.is_symlink() {
            self.remove();
        }
        let theirs = self.top.join(".git");
        files::remove_tree(&theirs);
        fs::remove_file(&theirs).ok();
        self.enter(|_| Ok(()), |own, git| self.build(own, git, commit))?;
        fs::rename(self.apart(), &theirs).map_err(failed("set up", &self.top))
    }

    fn build(&self, own: &Own, git: &Git, commit: &Oid) -> Result<()> {
        let (top, snapshot, failed) = (&self.top, &self.snapshot, failed("set up", &self.top));
        git.run(&["read-tree", "--reset", "-u", commit.as_str()])?;
        let ignores = snapshot.ignores.clone() + &included::ignore_rules(top);
        fs::write(own.dir.join("info/exclude"), ignores).map_err(&failed)?;
        if let Some(repository) = &snapshot.clone_of {
            fs::write(own.dir.join(identity::NOTE), cbor::encode(repository)).map_err(&failed)?;
        }
        git.run(&["clean", "-d", "--force", "--force", "--quiet"])?;
        // Git judges by an index's date which of its entries it can trust.
        let (ours, theirs) = (own.dir.join(NODES_INDEX), own.dir.join("index"));
        let share = || {
            fs::copy(&ours, &theirs)?;
            File::open(&theirs)?.set_modified(ours.metadata()?.modified()?)?;
            fs::write(own.dir.join("HEAD"), format!("{}\n", snapshot.commit))
        };
        share().map_err(failed)?;
        let works_git = own.on(top, &theirs);
        match &snapshot.history {
            Some(history) => {
                Manifest::read(&own.objects, &history.manifest)?.restore(own, &works_git)
            }
            None if *commit == snapshot.commit => Ok(()),
            None => works_git.run(&["read-tree", "--reset", snapshot.commit.as_str()]).map(drop),
        }
    }
}

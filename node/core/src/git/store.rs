//! The executor's side: one store for each repository and asker, and the worktrees made from it.
//!
//! A worktree's `.git` is made anew for each task, and only borrows the store's objects. So ignored
//! files such as build caches survive, but no branch, hook or setting reaches the next task.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::SystemTime,
};

use bedo_api::{Code, Result};
use bedo_proto::{
    TaskId, cbor,
    code::{InnerPath, Oid, Outputs, Snapshot},
};
use bedo_sys::files;

use super::{
    Git, artifacts,
    collect::Collector,
    failed, identity,
    own::{self, Own},
};

/// How many earlier snapshots an asker is told of. Each costs the asker a walk of that tree.
pub const MAX_HAVE: usize = 4;

#[derive(Clone, Debug)]
pub struct Store {
    pub dir: PathBuf,
    pub snapshot: Snapshot,
}

impl Store {
    fn open(&self, dir: &Path, lender: Option<&Path>) -> Result<Own> {
        let Snapshot { commit, head, .. } = &self.snapshot;
        Own::open(dir, commit.as_str().len() == 64, lender, head.as_ref())
    }

    fn repository(&self) -> Result<Own> {
        self.open(&self.dir.join("store.git"), None)
    }

    /// The latest snapshots that the store has in full, or `None` if it has the wanted one already.
    pub fn have(&self) -> Result<Option<Vec<Oid>>> {
        // A ref's name starts with the time at which its snapshot arrived.
        let refs = self.repository()?.objects.refs()?;
        let all: Vec<Oid> = refs.into_iter().rev().map(|(_, commit)| commit).collect();
        Ok((!all.contains(&self.snapshot.commit)).then(|| all.into_iter().take(MAX_HAVE).collect()))
    }

    /// Adds the asker's pack, and records the snapshot once every object of it is here.
    pub fn take(&self, pack: &Path) -> Result<()> {
        let (own, commit) = (self.repository()?, &self.snapshot.commit);
        own::unpack(&own.git, &own.objects_folder(), pack, &[])?;
        own.git.run(&["rev-list", "--objects", "--quiet", commit.as_str(), "--not", "--all"])?;
        own.objects.set_ref(&format!("refs/heads/{:016}-{commit}", bedo_sys::now().0), commit)
    }

    pub fn worktree(&self, number: u32) -> PathBuf {
        self.dir.join(number.to_string())
    }

    /// The subfolder of worktree `number` that matches the asker's working directory.
    pub fn folder(&self, number: u32) -> PathBuf {
        let mut folder = self.worktree(number);
        folder.extend(self.snapshot.folder.iter().map(InnerPath::as_str));
        folder
    }

    /// A repository in `dir` that can read the store's objects.
    pub(super) fn borrower(&self, dir: &Path) -> Result<Own> {
        self.open(dir, Some(&self.dir.join("store.git/objects")))
    }

    pub(super) fn enter(&self, top: &Path) -> Result<(Own, Git)> {
        let own = self.borrower(&top.join(".git"))?;
        File::open(top)
            .and_then(|folder| folder.set_modified(SystemTime::now()))
            .map_err(failed("use", top))?;
        let git = own.on(top, &top.with_extension("index"));
        Ok((own, git))
    }

    fn check_out(&self, top: &Path) -> Result<()> {
        files::remove_tree(&top.join(".git"));
        fs::remove_file(top.join(".git")).ok();
        let ((own, git), commit) = (self.enter(top)?, self.snapshot.commit.as_str());
        git.run(&["read-tree", "--reset", "-u", commit])?;
        fs::write(own.dir.join("info/exclude"), &self.snapshot.ignores)
            .map_err(failed("set up", top))?;
        if let Some(repository) = &self.snapshot.clone_of {
            fs::write(own.dir.join(identity::NOTE), cbor::encode(repository))
                .map_err(failed("set up", top))?;
        }
        git.run(&["clean", "-d", "--force", "--force", "--quiet"])?;
        // Git judges by an index's date which of its entries it can trust.
        let (ours, theirs) = (top.with_extension("index"), own.dir.join("index"));
        let share = || {
            fs::copy(&ours, &theirs)?;
            File::open(&theirs)?.set_modified(ours.metadata()?.modified()?)?;
            fs::write(own.dir.join("HEAD"), format!("{commit}\n"))
        };
        share().map_err(failed("set up", top))
    }
}

/// Where a task with inputs runs, and what is taken from there afterwards.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The task to which the outputs belong.
    pub task: TaskId,
    /// An earlier turn has set the workspace up already.
    pub is_ready: bool,
    pub worktree: Option<(Store, u32)>,
    pub folder: PathBuf,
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

impl Workspace {
    pub fn prepare(&self) -> Result<()> {
        if self.is_ready {
            return Ok(());
        }
        if let Some((store, number)) = &self.worktree {
            let top = store.worktree(*number);
            let afresh = || {
                files::remove_tree(&top);
                fs::remove_file(top.with_extension("index")).ok();
            };
            // Earlier work may have left it in any state.
            let done = store.check_out(&top).or_else(|error| {
                afresh();
                if error.code == Code::DiskFull { Err(error) } else { store.check_out(&top) }
            });
            done.inspect_err(|_| afresh())?;
            files::create_private_dir(&store.folder(*number))
                .map_err(failed("create", &self.folder))?;
        }
        if self.is_scratch {
            files::create_private_dir(&self.folder).map_err(failed("create", &self.folder))?;
        }
        artifacts::note_earlier(self)
    }

    /// Packs the changes and the artifacts, and deletes a scratch folder.
    pub fn collect(&self) -> Outputs {
        let outputs = self.pack();
        self.clear_away();
        outputs
    }

    /// Packs the changes and the artifacts. The files stay as they are, so this can be repeated.
    pub fn pack(&self) -> Outputs {
        let mut outputs = match &self.worktree {
            Some((store, number)) => {
                Collector { store, top: &store.worktree(*number), workspace: self }.changes()
            }
            None => Outputs::default(),
        };
        artifacts::gather(self, &mut outputs);
        outputs
    }

    pub fn clear_away(&self) {
        if self.is_scratch {
            files::remove_tree(&self.folder);
        }
    }
}

//! The executor's side: one store for each repository and asker, and the worktrees that it lends.

use std::path::{Path, PathBuf};

use bedo_api::Result;
use bedo_proto::code::{Oid, Snapshot};

use super::{
    history::Manifest,
    own::{self, Own},
    worktree::{self, Worktree},
};
use crate::sandbox::Sandbox;

/// How many earlier snapshots an asker is told of. Each costs the asker a walk of that tree.
pub const MAX_HAVE: usize = 4;

/// Each snapshot adds a ref and a pack, and git opens them all. Past this many, the older ones are merged.
const MAX_SNAPSHOTS: usize = 32;

#[derive(Clone, Debug)]
pub struct Store {
    pub dir: PathBuf,
    pub snapshot: Snapshot,
    /// The folder that holds its worktrees, if it is a guarded worker's.
    pub workers_files: Option<PathBuf>,
}

impl Store {
    fn repository(&self) -> Result<Own> {
        worktree::open(&self.dir.join("store.git"), &self.snapshot, None)
    }

    /// The latest snapshots that the store has in full, or `None` if it has the wanted one already.
    pub fn have(&self) -> Result<Option<Vec<Oid>>> {
        // A ref's name starts with the time at which its snapshot arrived.
        let refs = self.repository()?.objects.refs()?;
        let all: Vec<Oid> = refs.into_iter().rev().map(|(_, commit)| commit).collect();
        Ok((!all.contains(self.snapshot.tip())).then(|| all.into_iter().take(MAX_HAVE).collect()))
    }

    /// Adds the asker's pack, and records the snapshot once every object of it is here.
    pub fn take(&self, pack: &Path) -> Result<()> {
        let (own, commit) = (self.repository()?, self.snapshot.tip());
        own::unpack(&own.git, &own.objects_folder(), pack, &[])?;
        if let Some(history) = &self.snapshot.history {
            Manifest::read(&own.objects, &history.manifest)?.end_history_in(&own.dir)?;
        }
        own.git.run(&["rev-list", "--objects", "--quiet", commit.as_str(), "--not", "--all"])?;
        own.objects.set_ref(&format!("refs/heads/{:016}-{commit}", bedo_sys::now().0), commit)?;
        // This is only upkeep, and the snapshot is whole without it.
        compact(&own)
            .inspect_err(|error| tracing::warn!(%error, "cannot compact a store of code"))
            .ok();
        Ok(())
    }

    pub fn objects_folder(&self) -> PathBuf {
        self.dir.join("store.git/objects")
    }

    /// The folder of the worktree with this number, which one task after another gets.
    pub fn top(&self, number: u32) -> PathBuf {
        match self.workers_files.as_ref().zip(self.dir.file_name()) {
            Some((folder, store)) => folder.join(format!("{}-{number}", store.display())),
            None => self.dir.join(number.to_string()),
        }
    }

    pub fn worktree(&self, number: u32, sandbox: Sandbox) -> Worktree {
        Worktree {
            sandbox,
            top: self.top(number),
            snapshot: self.snapshot.clone(),
            lender: self.objects_folder(),
        }
    }
}

/// Forgets the older snapshots, and joins the small packs. No object is deleted, since a worktree may borrow it.
fn compact(own: &Own) -> Result<()> {
    let refs = own.objects.refs()?;
    if refs.len() <= MAX_SNAPSHOTS {
        return Ok(());
    }
    refs[..refs.len() - MAX_SNAPSHOTS / 2]
        .iter()
        .try_for_each(|(name, _)| own.objects.delete_ref(name))?;
    own.git.run(&["repack", "--geometric=2", "-d", "-n", "-q"]).map(drop)
}

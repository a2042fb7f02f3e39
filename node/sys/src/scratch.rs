//! Temporary folders for unfinished files, which are cleaned up even if their process is killed.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};

use crate::{files, os};

/// A scratch folder is not hidden. Its name starts with this, and ends in the pid of the process
/// that uses it.
const PREFIX: &str = "bedo-partial-";

/// An owner-only folder that goes when this is dropped, or else at the next [`sweep`].
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new(parent: &Path) -> io::Result<Self> {
        sweep(parent);
        let mut builder = tempfile::Builder::new();
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let suffix = format!("-{}", std::process::id());
        builder.prefix(PREFIX).suffix(&suffix).tempdir_in(parent).map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }
}

/// Deletes the scratch folders in `parent` whose processes have gone.
pub fn sweep(parent: &Path) {
    let user = |path: &Path| {
        let (_, pid) = path.file_name()?.to_str()?.strip_prefix(PREFIX)?.rsplit_once('-')?;
        Pid::from_raw(pid.parse().ok()?)
    };
    for path in files::children(parent) {
        if user(&path).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
            fs::remove_dir_all(&path).ok();
        }
    }
}

/// Copies `source` to a new owner-only file at `path`, which appears whole or not at all.
///
/// On Linux the copy has no name until then, so even `kill -9` leaves nothing. Where the system or
/// the disk has no such files, it is made in a [`Scratch`] beside `path`.
pub fn create_whole(path: &Path, source: &mut File) -> io::Result<()> {
    let folder = files::folder_of(path);
    let mut fill = |draft: &mut File| io::copy(source, draft).and_then(|_| draft.sync_all());
    if os::files::create_unnamed(path, &mut fill)? {
        return files::sync_entry(path);
    }
    let scratch = Scratch::new(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(scratch.path())?;
    fill(draft.as_file_mut())?;
    draft.persist_noclobber(path)?;
    files::sync_entry(path)
}

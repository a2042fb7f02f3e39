//! Telling whether an open store is still the one in the home.
//!
//! The system lets a process go on writing to a file that was deleted, and SQLite does not notice.

use std::path::{Path, PathBuf};

use bedo_api::{Code, Error, Result};
use bedo_sys::files::FileId;

/// The files of a store, as they were when it was opened. A store in memory has none.
#[derive(Clone, Default)]
pub struct Anchor(Vec<(PathBuf, FileId)>);

impl Anchor {
    pub(super) fn of(store: &Path) -> Result<Self> {
        // If the store is a symlink, SQLite keeps the write-ahead log beside its target.
        let real = store.canonicalize().map_err(|error| Error::io("find", store, &error))?;
        let mut log = real.into_os_string();
        log.push("-wal");
        let identify = |path: PathBuf| match FileId::of(&path) {
            Ok(id) => Ok((path, id)),
            Err(error) => Err(Error::io("find", &path, &error)),
        };
        [store.to_owned(), log.into()].into_iter().map(identify).collect::<Result<_>>().map(Self)
    }

    pub fn check(&self) -> Result<()> {
        let has_gone = |(path, id): &&(PathBuf, FileId)| FileId::of(path).ok() != Some(*id);
        let Some((path, _)) = self.0.iter().find(has_gone) else { return Ok(()) };
        let message = format!(
            "{} was deleted, moved or replaced while the node ran, so the node stores nothing \
             more and stops",
            path.display()
        );
        let hint =
            "put it back and run `bedo up`, or else use `bedo doctor --repair` or `bedo restore`";
        Err(Error::failed(Code::StoreFailed, message, hint))
    }
}

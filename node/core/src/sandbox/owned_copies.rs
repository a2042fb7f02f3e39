//! The user's own copies of the system's files that must not seem to belong to a stranger.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bedo_api::config::Home;
use bedo_sys::{
    files,
    sandbox::{Access, MUST_BE_OWNED, View},
};

/// Each such folder, with the place of its copy.
fn folders(home: &Home) -> impl Iterator<Item = (&'static Path, PathBuf)> {
    let pair = |folder: &&'static str| {
        let folder = Path::new(*folder);
        Some((folder, home.task_sockets().ok()?.join(folder.file_name()?)))
    };
    MUST_BE_OWNED.iter().filter_map(pair)
}

/// Makes the copies. A file that the user cannot read is left out, as its program would not read it either.
pub(super) fn make(home: &Home) {
    for (folder, copy) in folders(home) {
        for file in files::children(folder) {
            let write = |bytes: &[u8]| {
                files::create_private_dir(&copy)?;
                files::write_durably(&copy.join(file.file_name().unwrap_or_default()), bytes)
            };
            fs::read(&file).and_then(|bytes| write(&bytes)).ok();
        }
    }
}

pub(super) fn show(view: &mut View, home: &Home) {
    for (folder, copy) in folders(home).filter(|(folder, copy)| folder.is_dir() && copy.is_dir()) {
        view.graft(&copy, folder, Access::Read);
    }
}

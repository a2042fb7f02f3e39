//! Copying what is only data out of a repository that a task can write.
//!
//! Such a repository is never opened in place. Its settings can name programs, its list of alternates can
//! name any other repository, and each of its files can be a link.

use std::{
    io::{self, Read},
    path::Path,
};

use bedo_api::Result;
use bedo_sys::files;

use super::{failed, too_large};
use crate::sandbox::Sight;

/// Whether `path`, within a folder of objects, holds loose objects or packs.
pub fn is_object(path: &Path) -> bool {
    path.iter().next().is_some_and(|folder| folder == "pack" || folder.len() == 2)
}

/// Whether `path`, within a `.git`, holds commits, refs, the index or the rules for ignoring files.
pub fn is_data(path: &Path) -> bool {
    ["HEAD", "packed-refs", "shallow", "index", "info/exclude"].iter().any(|name| path == *name)
        || path.starts_with("refs")
        || path.to_string_lossy().starts_with("sharedindex.")
        || path.strip_prefix("objects").is_ok_and(is_object)
}

/// Copies the plain files below `from` that are `wanted` and that `to` lacks, up to `limit` bytes.
pub fn copy(
    sight: &Sight,
    from: &Path,
    to: &Path,
    wanted: fn(&Path) -> bool,
    limit: u64,
) -> Result<()> {
    let mut names = Vec::new();
    files::walk(from, &mut |path, meta| {
        let name = path.strip_prefix(from).unwrap_or(path);
        names.extend((meta.is_file() && wanted(name)).then(|| name.to_owned()));
        true
    });
    let mut room = limit;
    for name in names.iter().filter(|name| !to.join(name).exists()) {
        let (source, target) = (from.join(name), to.join(name));
        let copy = || {
            let mut source = sight.open(&source)?.take(room);
            files::create_private_dir(files::folder_of(&target))?;
            io::copy(&mut source, &mut files::private().open(&target)?)
        };
        room -= copy().map_err(failed("copy", &source))?;
        if room == 0 {
            return Err(too_large("the work's own repository is", limit));
        }
    }
    Ok(())
}

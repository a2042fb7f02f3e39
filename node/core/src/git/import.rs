//! Copying what is only data out of a repository that a task can write.
//!
//! Such a repository is never opened in place. Its settings can name programs, its list of alternates can
//! name any other repository, and each of its files can be a link.

use std::{
    collections::BTreeSet,
    io::{self, Read},
    path::Path,
};

use bedo_api::{Code, Error, Result};
use bedo_sys::{files, sandbox::Access};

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

/// Refuses a folder of objects that takes some from beyond `sight`, by a link or as an alternate.
pub fn require_self_contained(sight: &Sight, objects: &Path) -> Result<()> {
    let (mut open, mut seen) = (vec![objects.to_owned()], BTreeSet::new());
    while let Some(folder) = open.pop() {
        let mut has_link = false;
        let real = sight.require(&folder, Access::Read).and_then(|()| folder.canonicalize()).ok();
        if real.as_ref().is_some_and(|real| !seen.insert(real.clone())) {
            continue;
        }
        real.iter().for_each(|real| {
            files::walk(real, &mut |_, meta| {
                has_link |= meta.is_symlink();
                !has_link
            })
        });
        if real.is_none() || has_link {
            let message = format!(
                "the repository takes objects from outside the sandbox, by way of {}",
                folder.display()
            );
            return Err(Error::new(
                Code::AgentForbidden,
                message,
                "make it whole with `git repack -a`, and remove that link or alternate",
            ));
        }
        let alternates = sight.read(&folder.join("info/alternates")).unwrap_or_default();
        let lines = alternates
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.is_empty() && line[0] != b'#');
        open.extend(lines.map(|line| folder.join(files::path_from_bytes(line))));
    }
    Ok(())
}

//! Ignored files that go with a checkout, such as `.env`. They travel beside its commits, so that no
//! repository holds them, and a list beside the worktree says which to delete again.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, Result};
use bedo_proto::code::{Artifact, InnerPath, MAX_ARTIFACTS};
use bedo_sys::{files, folder::Folder};

use super::{artifacts, blob, capture::Listing, failed, tidy, too_large};
use crate::sandbox::Sight;

/// The files under `folder` that `globs` name and that the snapshot lacks. A glob that names no file
/// is an error, since the work would fail later for want of it.
pub(super) fn find(
    sight: &Sight,
    top: &Path,
    folder: Option<&InnerPath>,
    globs: &[InnerPath],
    listing: &Listing,
    limit: u64,
) -> Result<Vec<Artifact>> {
    let folder = Path::new(folder.map_or("", InnerPath::as_str));
    let (mut included, mut room) = (Vec::<Artifact>::new(), limit);
    for glob in globs {
        let mut found = artifacts::find(sight, &top.join(folder), glob)?;
        if found.is_empty() {
            return Err(Error::new(
                Code::NotFound,
                format!("no file matches --include {glob}"),
                "nothing was sent; check its spelling",
            ));
        }
        found.retain(|(inner, _)| listing.leaves_out(&folder.join(inner)));
        for (inner, _) in found {
            let (inner, whole) = (folder.join(&inner), top.join(folder).join(&inner));
            // A link is followed, as `.env` often is one.
            let meta = whole.metadata().ok().filter(|meta| {
                meta.is_file() && whole.canonicalize().is_ok_and(|real| !listing.is_private(&real))
            });
            let Some((path, meta)) =
                inner.to_str().and_then(|it| it.parse::<InnerPath>().ok()).zip(meta)
            else {
                continue;
            };
            if included.iter().any(|known| known.path == path) {
                continue;
            }
            room = room
                .checked_sub(meta.len())
                .ok_or_else(|| too_large("the included files are", limit))?;
            let blob = sight.open(&whole).and_then(blob::of).map_err(failed("read", &whole))?;
            included.push(Artifact {
                path,
                size: blob.size,
                sha256: blob.sha256,
                executable: files::is_executable(&meta),
            });
        }
    }
    if included.len() > MAX_ARTIFACTS {
        return Err(Error::new(
            Code::LimitReached,
            format!("--include sends at most {MAX_ARTIFACTS} files"),
            "let a set-up command make the others",
        ));
    }
    Ok(included)
}

/// Copies the files from the checkout to `blobs`, from where the executor fetches them.
pub(super) fn offer(sight: &Sight, top: &Path, included: &[Artifact], blobs: &Path) -> Result<()> {
    for file in included {
        let whole = top.join(file.path.as_str());
        let kept = blob::keep(
            sight.open(&whole).map_err(failed("read", &whole))?,
            blobs,
            u64::MAX / 2,
            "it is",
        )?;
        if kept != file.blob() {
            return Err(Error::new(
                Code::Conflict,
                format!("{} has changed since the work was asked for", file.path),
                "send the work again",
            ));
        }
    }
    Ok(())
}

fn list_of(top: &Path) -> PathBuf {
    tidy::beside(top, "included")
}

/// The included files that the worktree at `top` holds.
pub(super) fn paths(top: &Path) -> BTreeSet<InnerPath> {
    fs::read(list_of(top))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

/// Rules that make git ignore them, whatever the asker's own rules were.
pub(super) fn ignore_rules(top: &Path) -> String {
    let escape =
        |c: char| if c.is_alphanumeric() || c == '/' { c.to_string() } else { format!("\\{c}") };
    paths(top)
        .iter()
        .map(|path| format!("/{}\n", path.as_str().chars().map(escape).collect::<String>()))
        .collect()
}

/// Moves the files from `blobs` into the worktree at `top`.
pub(super) fn place(top: &Path, included: &[Artifact], blobs: &Path) -> Result<()> {
    if included.is_empty() {
        return Ok(());
    }
    let mut all = paths(top);
    all.extend(included.iter().map(|file| file.path.clone()));
    files::write_durably(&list_of(top), &serde_json::to_vec(&all)?)
        .map_err(failed("set up", top))?;
    for file in included {
        let whole = top.join(file.path.as_str());
        let write = || {
            if let Some(link) = files::link_on_the_way(
                top,
                Path::new(file.path.as_str()).parent().unwrap_or(Path::new("")),
            ) {
                return Err(io::Error::other(format!("{} is a link", link.display())));
            }
            let (top, inner) = (Folder::open_unless_link(top)?, Path::new(file.path.as_str()));
            top.create_dir_all(files::folder_of(inner))?;
            top.remove_file(inner).ok();
            let mut copy = top.create_file(inner, if file.executable { 0o700 } else { 0o600 })?;
            io::copy(&mut File::open(blob::path(blobs, file.sha256))?, &mut copy)
        };
        write().map_err(failed("write", &whole))?;
    }
    files::remove_tree(blobs);
    Ok(())
}

/// Deletes the included files of the worktree at `top`.
pub fn remove(top: &Path) {
    for path in paths(top) {
        let inner = Path::new(path.as_str());
        if files::link_on_the_way(top, inner.parent().unwrap_or(Path::new(""))).is_none() {
            Folder::open_unless_link(top).and_then(|top| top.remove_file(inner)).ok();
        }
    }
    fs::remove_file(list_of(top)).ok();
}

//! Merging a task's changes into the user's files, so that a crash at any moment loses nothing.
//!
//! Each file is replaced in one step, so it is either old or new. Before the first write, a journal
//! records the trees before and after the merge. An apply that finds a journal treats the files
//! that the interrupted apply wrote as unwritten, and so reaches the same merge while keeping later
//! edits.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, Result, config::Home};
use bedo_proto::code::Oid;
use bedo_sys::{files, folder::Folder};
use serde::{Deserialize, Serialize};

use super::{
    MAX_NAMED, applied,
    change::{Change, Edit},
    failed,
    merge::{self, Merge},
    settings::Settings,
    some_of,
    source::{Opened, Source},
};

/// The trees of an apply that has begun to write.
#[derive(Serialize, Deserialize)]
struct Journal {
    before: Oid,
    merged: Oid,
}

impl Source {
    /// Merges the changes up to the raw commit `tip` into the files as they are now. On a conflict
    /// it changes nothing. Gives the paths that it changed.
    pub fn apply(&self, home: &Home, tip: &Oid, limit: u64) -> Result<Vec<String>> {
        self.merge_into_files(&self.open_result(home, tip)?, home, tip, &[], limit)
    }

    /// As [`Self::apply`], for a workspace. It leaves out the rounds that were applied before, so
    /// the user may have edited their lines since.
    pub fn apply_rounds(&self, home: &Home, tip: &Oid, limit: u64) -> Result<Vec<String>> {
        let opened = self.open_result(home, tip)?;
        self.merge_into_files(&opened, home, tip, &applied::all(&opened), limit)
    }

    fn merge_into_files(
        &self,
        opened: &Opened,
        home: &Home,
        tip: &Oid,
        earlier: &[Oid],
        limit: u64,
    ) -> Result<Vec<String>> {
        let (objects, base) = (&opened.own.objects, &self.snapshot.commit);
        let journal = opened.own_file(&format!("apply-{tip}"));
        let folder =
            self.sandbox.sight().folder(&self.top).map_err(failed("write to", &self.top))?;
        let writer = Writer { top: &self.top, folder, draft: format!(".bedo-{}.tmp", tip.short()) };

        let unfinished: Option<Journal> =
            fs::read(&journal).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let begun = match &unfinished {
            Some(Journal { before, merged }) => objects.changes(Some(before), merged)?,
            None => Vec::new(),
        };
        writer.remove_drafts(&begun);
        let (mut listing, settings) = (opened.list(home)?, Settings::of(&opened.user)?);
        listing.include(&objects.changes(Some(base), tip)?);
        listing.include(&begun);
        let now = opened.capture(&listing, &settings, limit)?;
        let before = match &unfinished {
            Some(Journal { merged, .. }) => opened.rewind(&now, merged, &begun)?,
            None => now.clone(),
        };

        let mut reached = applied::reached(objects, earlier, base, tip, &before)?;
        // Whoever applies the same changes twice in a row wants back the files that they have undone.
        if reached == *tip && earlier.first() == Some(tip) {
            reached = applied::without_undone(objects, base, tip, &before)?;
        }
        if reached == *tip && unfinished.is_none() {
            return Ok(Vec::new());
        }
        let merged = match merge::trees(objects, &reached, &before, tip)? {
            Merge::Clean(tree) => tree,
            Merge::Conflicts(names) => return Err(collision(names)),
        };
        let changes = objects.changes(Some(&now), &merged)?;
        merge::require_resolved(objects, &changes)?;
        let taken = in_the_way(&self.top, &changes);
        if !taken.is_empty() {
            return Err(collision(taken));
        }
        let mut scratch = opened.own.scratch(Some(&merged), &[])?;
        scratch.git = settings.with_modes(scratch.git);
        scratch.extract(changes.iter().filter(|it| it.new.is_some()).map(|it| &it.name))?;
        // This fails if the user has saved one of those files since it was read.
        let look = ["read-tree", "-m", "-u", "--dry-run", now.as_str(), merged.as_str()];
        settings.with_modes(opened.on_checkout()).run(&look)?;

        files::write_durably(&journal, &serde_json::to_vec(&Journal { before, merged })?)
            .map_err(failed("write", &journal))?;
        writer.write(&changes, &scratch.files).map_err(|error| {
            writer.remove_drafts(&changes);
            let hint = format!("{}. Some files may be changed; another apply finishes", error.hint);
            error.with_hint(hint)
        })?;
        fs::remove_file(&journal).map_err(failed("remove", &journal))?;
        applied::note(opened, tip)?;
        Ok(changes.iter().map(|change| change.path().to_string_lossy().into_owned()).collect())
    }
}

impl Opened {
    /// The tree `now`, with every change in `begun` that reached the disk undone. `merged` is the
    /// tree that the interrupted apply was writing.
    fn rewind(&self, now: &Oid, merged: &Oid, begun: &[Change]) -> Result<Oid> {
        let unlike: BTreeSet<Vec<u8>> =
            self.own.objects.changes(Some(now), merged)?.into_iter().map(|it| it.name).collect();
        let written = begun.iter().filter(|change| !unlike.contains(&change.name));
        let undo: Vec<Edit> = written.map(|change| (change.name.as_slice(), change.old)).collect();
        self.own.objects.edit(Some(now), &undo)
    }
}

/// The first paths under `top` at which `changes` would destroy something that git does not track,
/// such as an ignored file. Git itself overwrites those without a warning.
pub(super) fn in_the_way(top: &Path, changes: &[Change]) -> Vec<String> {
    let deleted: BTreeSet<&Path> =
        changes.iter().filter(|change| change.new.is_none()).map(Change::path).collect();
    let is_no_folder = |path: &PathBuf| path.symlink_metadata().is_ok_and(|meta| !meta.is_dir());
    let mut found = BTreeSet::new();
    for added in changes.iter().filter(|change| change.old.is_none()).map(Change::path) {
        // A file or a link may stand where the new file needs a folder. The outermost one counts.
        let folders = added.ancestors().skip(1).filter(|folder| *folder != "");
        let obstacle = folders.map(|folder| top.join(folder)).filter(is_no_folder).last();
        files::walk(&obstacle.unwrap_or_else(|| top.join(added)), &mut |path, meta| {
            let path = path.strip_prefix(top).unwrap_or(path);
            if !meta.is_dir() && !deleted.contains(path) {
                found.insert(path.display().to_string());
            }
            found.len() < MAX_NAMED
        });
    }
    found.into_iter().take(MAX_NAMED).collect()
}

fn collision(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Error {
    Error::new(
        Code::Conflict,
        format!("the changes collide with yours in {}", some_of(names)),
        "nothing was changed; move or undo what you have there, then apply it again",
    )
}

struct Writer<'a> {
    top: &'a Path,
    /// The same folder. Every change goes through this, since a task may be putting links there meanwhile.
    folder: Folder,
    /// The temporary name of a file while it is written, in the folder where it belongs.
    draft: String,
}

impl Writer<'_> {
    /// Takes the new files from the folder `staged`.
    fn write(&self, changes: &[Change], staged: &Path) -> Result<()> {
        // Deletions go first. A folder may take a file's place, or a name change only its case.
        let (deleted, written): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.new.is_none());
        for change in deleted.iter().chain(&written) {
            let whole = self.top.join(change.path());
            self.carry_out(change, &whole, &staged.join(change.path()))
                .map_err(failed("write", &whole))?;
        }
        let mut folders = BTreeSet::new();
        for change in changes {
            for folder in change.path().ancestors().skip(1) {
                let is_emptied = change.new.is_none() && folder != "";
                if !(is_emptied && self.folder.remove_empty_dir(folder).is_ok()) {
                    folders.insert(self.top.join(folder));
                }
            }
        }
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            File::open(folder).and_then(|it| it.sync_all()).map_err(failed("write", folder))?;
        }
        Ok(())
    }

    fn carry_out(&self, change: &Change, whole: &Path, staged: &Path) -> io::Result<()> {
        let parent = change.path().parent().unwrap_or(Path::new(""));
        if let Some(link) = files::link_on_the_way(self.top, parent) {
            return Err(io::Error::other(format!("{} is a link", link.display())));
        }
        let before = whole.symlink_metadata().ok();
        let is_folder = before.as_ref().is_some_and(fs::Metadata::is_dir);
        if is_folder {
            self.remove_empty_folders(change.path());
        }
        let is_submodule = change.new.is_some_and(|entry| entry.is_submodule());
        if change.new.is_none() || is_submodule {
            if before.is_some() && !is_folder {
                self.folder.remove_file(change.path())?;
            }
            return if is_submodule { self.folder.create_dir_all(change.path()) } else { Ok(()) };
        }
        self.folder.create_dir_all(parent)?;
        let (draft, new) = (self.draft_of(change), staged.symlink_metadata()?);
        if new.is_symlink() {
            self.folder.symlink(&fs::read_link(staged)?, &draft)?;
        } else {
            // Git knows only whether a file is executable, and a private one must stay private.
            let mut mode = files::mode(&new);
            if let Some(old) = before.filter(fs::Metadata::is_file).as_ref().map(files::mode) {
                mode = old & 0o666 | mode & (old >> 2) & 0o111;
            }
            let mut file = self.folder.create_file(&draft, mode)?;
            io::copy(&mut File::open(staged)?, &mut file)?;
            file.sync_all()?;
        }
        self.folder.rename(&draft, change.path())
    }

    fn draft_of(&self, change: &Change) -> PathBuf {
        change.path().with_file_name(&self.draft)
    }

    fn remove_drafts(&self, changes: &[Change]) {
        let drafts: BTreeSet<PathBuf> = changes.iter().map(|it| self.draft_of(it)).collect();
        for draft in drafts {
            self.folder.remove_file(&draft).ok();
        }
    }

    /// Removes the folder `inner` and those in it, as far as they hold no file.
    fn remove_empty_folders(&self, inner: &Path) {
        let mut folders = Vec::new();
        files::walk(&self.top.join(inner), &mut |path, meta| {
            folders.extend(
                path.strip_prefix(self.top).ok().filter(|_| meta.is_dir()).map(Path::to_owned),
            );
            true
        });
        for folder in folders.iter().rev() {
            self.folder.remove_empty_dir(folder).ok();
        }
    }
}

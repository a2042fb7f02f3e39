//! Reading a [`Listing`] into an index of the node's own, and making its tree.

use std::collections::BTreeSet;

use bedo_api::Result;
use bedo_proto::code::Oid;

use super::{
    Git, LARGE_FILE, as_path,
    capture::Listing,
    change::Entry,
    fields,
    objects::Objects,
    settings::Settings,
    stamps::{Compared, Comparison, Indexed, Standing},
    too_large,
};

/// With more files in doubt than this, git looks at all files instead of being given their names.
const MAX_NAMED_TO_GIT: usize = 64;

/// What became of a worktree's changes.
pub struct Written {
    pub tree: Oid,
    /// These changed files are in the tree as they were before.
    pub too_large: Vec<Vec<u8>>,
    pub unreadable: Vec<Vec<u8>>,
    /// Git allows no file of these names, such as `.GIT`.
    pub refused: Vec<Vec<u8>>,
}

impl Listing {
    /// Updates the index of `git` to these files, and returns its tree. Only changed files are
    /// read.
    pub fn write(
        &self,
        git: Git,
        objects: &Objects,
        settings: &Settings,
        limit: u64,
    ) -> Result<Oid> {
        if self.files.values().map(|found| found.size).sum::<u64>() > limit {
            return Err(too_large("the checkout's files are", limit));
        }
        let git = settings.with_modes(git);
        let indexed = Indexed::of(&git, objects)?;
        let Comparison { files, gone } = indexed.compare(&self.files);
        // Where git does not trust the disk, a file keeps the mode of its entry in the index. So
        // that entry must have the mode which the checkout's own index has.
        let trusts_modes = settings.trusts_modes();
        let has_wrong_entry = |file: &&Compared| {
            let mode = file.found.tracked.map_or(Entry::FILE, |tracked| tracked.mode);
            file.standing == Standing::HiddenChange
                || (!trusts_modes && file.mode.is_some_and(|indexed| indexed != mode))
        };
        let wrong = Vec::from_iter(files.iter().filter(has_wrong_entry));
        remove(&git, wrong.iter().map(|file| file.name).chain(gone))?;
        if !trusts_modes {
            let new = files.iter().filter(|file| file.standing == Standing::New).chain(wrong);
            set_entries(
                &git,
                new.filter_map(|file| Some((file.name, file.found.tracked.as_ref()?))),
            )?;
        }
        let to_read =
            files.iter().filter(|file| file.standing != Standing::Current || has_wrong_entry(file));
        self.finish(&git, to_read.map(|file| file.name))
    }

    /// Updates the index of `git` to these files. It holds `tree`, and the entries `indexed`. Unreadable files are left
    /// out, and so are the largest ones if the changed files together exceed `limit`.
    pub fn write_changes(
        &self,
        git: &Git,
        indexed: &Indexed,
        tree: Oid,
        limit: u64,
    ) -> Result<Written> {
        let is_hidden = |name: &[u8]| {
            self.unreadable.keys().any(|folder| as_path(name).starts_with(as_path(folder)))
        };
        let Comparison { files, mut gone } = indexed.compare(&self.files);
        gone.retain(|name| !is_hidden(name));
        let mut changed = changed_among(git, files)?;
        if gone.is_empty() && changed.is_empty() {
            return Ok(Written {
                tree,
                too_large: Vec::new(),
                unreadable: Vec::new(),
                refused: Vec::new(),
            });
        }
        remove(git, gone)?;

        changed.sort_by_key(|file| (file.found.size, file.name));
        let (mut taken, mut too_large, mut unreadable) = (BTreeSet::new(), Vec::new(), Vec::new());
        let (mut room, sight) = (limit, self.sandbox.sight());
        for Compared { name, found, .. } in &changed {
            if !found.is_link && sight.open(&self.top.join(as_path(name))).is_err() {
                unreadable.push(name.to_vec());
            } else if found.size > room {
                too_large.push(name.to_vec());
            } else {
                room -= found.size;
                taken.insert(name.to_vec());
            }
        }
        let hidden = changed.iter().filter(|file| file.standing == Standing::HiddenChange);
        remove(git, hidden.map(|file| file.name).filter(|name| taken.contains(*name)))?;
        let tree = self.finish(git, &taken)?;
        let refused = taken.difference(&list(git, &[])?).cloned().collect();
        Ok(Written { tree, too_large, unreadable, refused })
    }

    /// Reads `names` into the index, and gives its tree.
    fn finish<'a>(&self, git: &Git, names: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<Oid> {
        // With `core.fsyncMethod=batch`, git fails on a large file that follows a small one.
        let (large, small): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| self.files[*name].size > LARGE_FILE);
        for names in [large, small] {
            git.feed_each(
                &["update-index", "-z", "--add", "--remove", "--replace", "--stdin"],
                names,
            )?;
        }
        set_entries(git, &self.absent)?;
        git.oid(&["write-tree"])
    }
}

/// Those of `files` that git or their stamps show to differ from their entries in the index of `git`, or have none.
fn changed_among<'a>(git: &Git, files: Vec<Compared<'a>>) -> Result<Vec<Compared<'a>>> {
    let (in_doubt, mut changed): (Vec<_>, Vec<_>) = (files.into_iter())
        .filter(|file| file.standing != Standing::Current)
        .partition(|file| file.standing == Standing::InDoubt);
    if in_doubt.is_empty() {
        return Ok(changed);
    }
    let names: Option<Vec<_>> =
        in_doubt.iter().map(|file| str::from_utf8(file.name).ok()).collect();
    let names = names.filter(|names| names.len() <= MAX_NAMED_TO_GIT).unwrap_or_default();
    let git = git.clone().with("GIT_LITERAL_PATHSPECS", "1");
    let modified = list(&git, &[&["--modified", "--"], &names[..]].concat())?;
    changed.extend(in_doubt.into_iter().filter(|file| modified.contains(file.name)));
    Ok(changed)
}

fn list(git: &Git, flags: &[&str]) -> Result<BTreeSet<Vec<u8>>> {
    let listed = git.feed(&[&["ls-files", "-z"], flags].concat(), b"")?;
    Ok(fields(&listed).map(<[u8]>::to_vec).collect())
}

/// Puts entries into the index without reading their files.
fn set_entries<'a>(
    git: &Git,
    entries: impl IntoIterator<Item = (&'a Vec<u8>, &'a Entry)>,
) -> Result<()> {
    let lines =
        entries.into_iter().map(|(name, entry)| [format!("{entry}\t").as_bytes(), name].concat());
    git.feed_each(&["update-index", "-z", "--index-info"], lines).map(drop)
}

fn remove(git: &Git, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
    git.feed_each(&["update-index", "-z", "--force-remove", "--stdin"], names).map(drop)
}

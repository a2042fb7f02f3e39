//! Reading a [`Listing`] into an index of the node's own, and making its tree.

use std::collections::BTreeSet;

use bedo_api::Result;
use bedo_proto::code::Oid;

use super::{
    Git, LARGE_FILE, as_path,
    capture::{Found, Listing},
    change::Entry,
    fields,
    objects::Objects,
    settings::Settings,
    stamps::Indexed,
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
        let mut indexed = Indexed::of(&git, objects)?;
        // Where git does not trust the disk, a file keeps the mode of its entry in the index. So
        // that entry must have the mode which the checkout's own index has.
        let is_right = |name: &[u8], found: &Found| {
            let mode = found.tracked.as_ref().map_or(Entry::FILE, |tracked| tracked.mode);
            (settings.trusts_modes() || indexed.mode(name) == Some(mode))
                && !indexed.hides_change(name, found.stamp)
        };
        let is_wrong =
            |name: &&Vec<u8>| !self.files.get(*name).is_some_and(|found| is_right(name, found));
        let wrong = BTreeSet::from_iter(indexed.files.keys().filter(is_wrong).cloned());
        remove(&git, &wrong)?;
        indexed.files.retain(|name, _| !wrong.contains(name));
        if !settings.trusts_modes() {
            let new = self.files.iter().filter(|(name, _)| !indexed.files.contains_key(*name));
            set_entries(
                &git,
                new.filter_map(|(name, found)| Some((name, found.tracked.as_ref()?))),
            )?;
        }
        self.finish(&git, self.in_doubt(&indexed).map(|(name, _)| name))
    }

    /// The files that may differ from their entries in the index, or have none.
    fn in_doubt<'a>(
        &'a self,
        indexed: &'a Indexed,
    ) -> impl Iterator<Item = (&'a Vec<u8>, &'a Found)> {
        self.files.iter().filter(|(name, found)| !indexed.is_current(name, found.stamp))
    }

    /// The files that git or their stamps show to differ from their entries in the index of `git`, or have none.
    fn changed<'a>(
        &'a self,
        git: &Git,
        indexed: &'a Indexed,
    ) -> Result<Vec<(&'a Vec<u8>, &'a Found)>> {
        let (known, mut changed): (Vec<_>, Vec<_>) =
            self.in_doubt(indexed).partition(|(name, found)| {
                indexed.files.contains_key(*name) && !indexed.hides_change(name, found.stamp)
            });
        if known.is_empty() {
            return Ok(changed);
        }
        let names: Option<Vec<_>> =
            known.iter().map(|(name, _)| str::from_utf8(name).ok()).collect();
        let names = names.filter(|names| names.len() <= MAX_NAMED_TO_GIT).unwrap_or_default();
        let git = git.clone().with("GIT_LITERAL_PATHSPECS", "1");
        let modified = list(&git, &[&["--modified", "--"], &names[..]].concat())?;
        changed.extend(known.into_iter().filter(|(name, _)| modified.contains(*name)));
        Ok(changed)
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
        let is_gone = |name: &&Vec<u8>| !self.files.contains_key(*name) && !is_hidden(name);
        let gone = BTreeSet::from_iter(indexed.files.keys().filter(is_gone));
        let mut changed = self.changed(git, indexed)?;
        if gone.is_empty() && changed.is_empty() {
            return Ok(Written {
                tree,
                too_large: Vec::new(),
                unreadable: Vec::new(),
                refused: Vec::new(),
            });
        }
        remove(git, gone)?;

        changed.sort_by_key(|(name, found)| (found.size, *name));
        let (mut taken, mut too_large, mut unreadable) = (BTreeSet::new(), Vec::new(), Vec::new());
        let (mut room, sight) = (limit, self.sandbox.sight());
        for (name, found) in changed {
            if !found.is_link && sight.open(&self.top.join(as_path(name))).is_err() {
                unreadable.push(name.clone());
            } else if found.size > room {
                too_large.push(name.clone());
            } else {
                room -= found.size;
                taken.insert(name.clone());
            }
        }
        remove(
            git,
            taken.iter().filter(|name| indexed.hides_change(name, self.files[*name].stamp)),
        )?;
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

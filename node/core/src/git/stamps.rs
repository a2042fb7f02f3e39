//! Telling from an index of the node's own which files cannot have changed, so that git is asked only about the rest.
//!
//! The test is stricter than git's, since it compares times to the nanosecond. Like git, it trusts no file that was
//! written in the same second as the index.

use std::{collections::BTreeMap, iter};

use bedo_api::{Error, Result};
use bedo_proto::code::Oid;
use bedo_sys::{files::Inode, survey::Status};
use git2::{Index, IndexEntry, IndexTime};

use super::{
    Git,
    capture::Found,
    change::Entry,
    objects::{Objects, failure, to_oid},
};

/// What changes whenever a file does. The numbers are cut to 32 bits, as in an index.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    modified: (u32, u32),
    changed: (u32, u32),
    inode: u32,
    size: u32,
    mode: u32,
}

impl Stamp {
    pub fn of(status: &Status) -> Self {
        let mode = if status.is_link() {
            Entry::LINK
        } else if status.is_executable() {
            Entry::FILE | 0o111
        } else {
            Entry::FILE
        };
        let size = status.size() as u32;
        Self {
            modified: status.modified(),
            changed: status.changed(),
            inode: status.number(),
            size,
            mode,
        }
    }

    fn in_index(entry: &IndexEntry) -> Self {
        let time = |time: IndexTime| (time.seconds().cast_unsigned(), time.nanoseconds());
        let IndexEntry { mtime, ctime, ino: inode, file_size: size, mode, .. } = *entry;
        Self { modified: time(mtime), changed: time(ctime), inode, size, mode }
    }
}

/// What a file's stamp shows when it is compared with the file's entry in the index.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// The file is surely as the index has it.
    Current,
    /// Git must look at the file to tell.
    InDoubt,
    /// The file has changed, and git would not see that, since it compares whole seconds.
    HiddenChange,
    /// The index has no such entry.
    New,
}

/// A listed file, and what the index says of it.
pub struct Compared<'a> {
    pub name: &'a Vec<u8>,
    pub found: &'a Found,
    pub standing: Standing,
    /// The mode of its entry.
    pub mode: Option<u32>,
}

pub struct Comparison<'a> {
    pub files: Vec<Compared<'a>>,
    /// The entries that have no file.
    pub gone: Vec<&'a Vec<u8>>,
}

/// What an index file holds.
#[derive(Default)]
pub struct Indexed {
    /// The name and the stamp of each entry, in the order of the names.
    entries: Vec<(Vec<u8>, Stamp)>,
    /// The second in which it was written.
    written: u32,
    index: Option<Index>,
}

impl Indexed {
    /// Reads the index that `git` uses. A missing one is empty.
    pub fn of(git: &Git, objects: &Objects) -> Result<Self> {
        let path = git
            .index_file()
            .ok_or_else(|| Error::internal("only the node's own indexes are read"))?;
        let Ok(meta) = path.metadata() else { return Ok(Self::default()) };
        let index = Index::open_ext(path, objects.repo.object_format()).map_err(failure)?;
        let stamped = |entry: IndexEntry| {
            let stamp = Stamp::in_index(&entry);
            (entry.path, stamp)
        };
        Ok(Self {
            entries: index.iter().map(stamped).collect(),
            written: Inode::of(&meta).modified.0 as u32,
            index: Some(index),
        })
    }

    /// Goes through `files` and the entries side by side. Both are in the order of their bytes, and the node's indexes
    /// hold no conflicts, so each name comes once.
    pub fn compare<'a>(&'a self, files: &'a BTreeMap<Vec<u8>, Found>) -> Comparison<'a> {
        let (mut entries, mut gone) = (self.entries.iter().peekable(), Vec::new());
        let compare = |(name, found): (&'a Vec<u8>, &'a Found)| {
            gone.extend(
                iter::from_fn(|| entries.next_if(|(other, _)| other < name)).map(|(name, _)| name),
            );
            let known = entries.next_if(|(other, _)| other == name).map(|(_, stamp)| *stamp);
            let standing = known.map_or(Standing::New, |known| self.judge(known, found.stamp));
            Compared { name, found, standing, mode: known.map(|known| known.mode) }
        };
        let files = files.iter().map(compare).collect();
        gone.extend(entries.map(|(name, _)| name));
        Comparison { files, gone }
    }

    fn judge(&self, known: Stamp, now: Stamp) -> Standing {
        let in_seconds =
            |it: Stamp| Stamp { modified: (it.modified.0, 0), changed: (it.changed.0, 0), ..it };
        if known == now && now.modified.0.max(now.changed.0) < self.written {
            Standing::Current
        } else if known != now && in_seconds(known) == in_seconds(now) {
            Standing::HiddenChange
        } else {
            Standing::InDoubt
        }
    }

    /// The tree of all entries. It costs nothing if git has read or written that tree since it last changed an entry.
    pub fn tree(&mut self, objects: &Objects) -> Option<Oid> {
        self.index.as_mut()?.write_tree_to(&objects.repo).ok().map(to_oid)
    }
}

#[cfg(test)]
mod tests {
    use super::{Standing::*, *};

    #[test]
    fn each_file_meets_its_own_entry_and_the_other_entries_are_gone() {
        let at =
            |time| Stamp { modified: time, changed: time, inode: 1, size: 1, mode: Entry::FILE };
        let entries =
            [("a", 1), ("a-b", 1), ("a.b", 1), ("a/b", 1), ("a0", 1), ("racy", 9), ("z", 1)];
        let entries = entries.map(|(name, second)| (name.into(), at((second, 0)))).into();
        let indexed = Indexed { entries, written: 9, index: None };
        let files =
            [("a-b", (1, 0)), ("a/a", (1, 0)), ("a/b", (1, 5)), ("a0", (2, 0)), ("racy", (9, 0))];
        let found = |time| Found { size: 1, is_link: false, stamp: at(time), tracked: None };
        let files = BTreeMap::from(files.map(|(name, time)| (name.into(), found(time))));

        let Comparison { files, gone } = indexed.compare(&files);
        assert!(files.iter().map(|file| file.standing).eq([
            Current,
            New,
            HiddenChange,
            InDoubt,
            InDoubt
        ]));
        assert_eq!(gone, ["a", "a.b", "z"].map(str::as_bytes));
    }
}

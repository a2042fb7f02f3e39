//! Telling from an index of the node's own which files cannot have changed, so that git is asked only about the rest.
//!
//! The test is stricter than git's, since it compares times to the nanosecond. Like git, it trusts no file that was
//! written in the same second as the index.

use std::collections::HashMap;

use bedo_api::{Error, Result};
use bedo_proto::code::Oid;
use bedo_sys::{files::Inode, survey::Status};
use git2::{Index, IndexEntry, IndexTime};

use super::{
    Git,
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

/// What an index file holds.
#[derive(Default)]
pub struct Indexed {
    /// The stamp of each entry, by its name.
    pub files: HashMap<Vec<u8>, Stamp>,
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
        let files = index
            .iter()
            .map(|entry| (Stamp::in_index(&entry), entry.path))
            .map(|(stamp, name)| (name, stamp));
        Ok(Self {
            files: files.collect(),
            written: Inode::of(&meta).modified.0 as u32,
            index: Some(index),
        })
    }

    pub fn mode(&self, name: &[u8]) -> Option<u32> {
        self.files.get(name).map(|stamp| stamp.mode)
    }

    /// Whether the file with this `stamp` is surely as the index has it.
    pub fn is_current(&self, name: &[u8], stamp: Stamp) -> bool {
        self.files.get(name) == Some(&stamp) && stamp.modified.0.max(stamp.changed.0) < self.written
    }

    /// Whether the file with this `stamp` has changed, and git would not see that, since it compares whole seconds.
    pub fn hides_change(&self, name: &[u8], stamp: Stamp) -> bool {
        let in_seconds =
            |it: Stamp| Stamp { modified: (it.modified.0, 0), changed: (it.changed.0, 0), ..it };
        self.files
            .get(name)
            .is_some_and(|known| *known != stamp && in_seconds(*known) == in_seconds(stamp))
    }

    /// The tree of all entries. It costs nothing if git has read or written that tree since it last changed an entry.
    pub fn tree(&mut self, objects: &Objects) -> Option<Oid> {
        self.index.as_mut()?.write_tree_to(&objects.repo).ok().map(to_oid)
    }
}

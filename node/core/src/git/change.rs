//! The difference between two trees, path by path.

use std::{fmt, path::Path};

use bedo_api::{Error, Result};
use bedo_proto::code::Oid;

use super::{Git, as_path, fields};

/// What a tree or an index has at one path.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub oid: String,
}

impl Entry {
    pub const FILE: u32 = 0o100644;
    pub const SUBMODULE: u32 = 0o160000;

    pub fn parse(mode: &str, oid: &str) -> Option<Self> {
        Some(Self { mode: u32::from_str_radix(mode, 8).ok()?, oid: oid.to_owned() })
    }

    /// Reads a line of `git ls-files --stage` as a name and its entry.
    pub fn listed(line: &[u8]) -> Option<(&[u8], Self)> {
        let tab = line.iter().position(|byte| *byte == b'\t')?;
        let mut words = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some((&line[tab + 1..], Self::parse(words.next()?, words.next()?)?))
    }

    pub fn is_absent(&self) -> bool {
        self.mode == 0
    }

    /// Neither a link nor a submodule.
    pub fn is_file(&self) -> bool {
        self.mode & !0o111 == Self::FILE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == Self::SUBMODULE
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:o} {}", self.mode, self.oid)
    }
}

pub struct Change {
    pub name: Vec<u8>,
    pub old: Entry,
    pub new: Entry,
}

impl Change {
    pub fn path(&self) -> &Path {
        as_path(&self.name)
    }

    fn parse([header, name]: &[&[u8]; 2]) -> Option<Self> {
        let words: Vec<&str> = str::from_utf8(header.get(1..)?).ok()?.split(' ').collect();
        let [old_mode, new_mode, old, new, _] = words[..] else { return None };
        Some(Self {
            name: name.to_vec(),
            old: Entry::parse(old_mode, old)?,
            new: Entry::parse(new_mode, new)?,
        })
    }
}

impl Git {
    /// A rename counts as a deletion and an addition. With no `from`, every file is added.
    pub(super) fn changes(&self, from: Option<&Oid>, to: &Oid) -> Result<Vec<Change>> {
        let from = match from {
            Some(from) => from.clone(),
            None => self.oid(&["hash-object", "-t", "tree", "--stdin"])?,
        };
        let args = ["diff-tree", "-r", "-z", "--no-renames", from.as_str(), to.as_str()];
        let listed = self.feed(&args, b"")?;
        let fields: Vec<&[u8]> = fields(&listed).collect();
        let changes: Option<_> = fields.as_chunks().0.iter().map(Change::parse).collect();
        changes.ok_or_else(|| Error::internal("git listed changes in an unknown form"))
    }

    /// Makes the index hold `tree`, or nothing.
    pub(super) fn read_tree(&self, tree: Option<&Oid>) -> Result<()> {
        self.run(&["read-tree", tree.map_or("--empty", Oid::as_str)]).map(drop)
    }

    /// Puts entries into the index without reading a file. One that is absent takes its path out.
    pub(super) fn set_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a Vec<u8>, &'a Entry)>,
    ) -> Result<()> {
        let lines = entries
            .into_iter()
            .map(|(name, entry)| [format!("{entry}\t").as_bytes(), name].concat());
        self.feed_each(&["update-index", "-z", "--index-info"], lines).map(drop)
    }
}

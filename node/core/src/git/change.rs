//! The difference between two trees path by path, and trees made by changing paths.

use std::{collections::BTreeMap, fmt, fs, path::Path};

use bedo_api::{Code, Error, Result};
use bedo_proto::code::Oid;
use git2::{ErrorCode, Index, IndexEntry, IndexTime, Tree};

use super::{
    as_path,
    objects::{Objects, failure, format_of, to_oid},
};

/// How much memory the changes between two trees may take, which is enough for over a million
/// files. Without a limit, a few small trees that each name the next many times would exhaust it.
const MAX_CHANGES_BYTES: usize = 256 << 20;
/// Linux's `PATH_MAX`. It also bounds how deep libgit2 recurses into a tree.
const MAX_PATH: usize = 4096;

/// What a tree or an index has at one path.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub id: git2::Oid,
}

/// A path, and what a tree is to have there. `None` removes the path.
pub type Edit<'a> = (&'a [u8], Option<Entry>);

impl Entry {
    pub const FILE: u32 = 0o100644;
    pub const LINK: u32 = 0o120000;
    pub const SUBMODULE: u32 = 0o160000;
    const FOLDER: u32 = 0o040000;

    pub fn new(mode: u32, hex: &str) -> Option<Self> {
        Some(Self { mode, id: git2::Oid::from_str_ext(hex, format_of(hex)).ok()? })
    }

    /// Reads a line of `git ls-files --stage` as a name and its entry.
    pub fn listed(line: &[u8]) -> Option<(&[u8], Self)> {
        let tab = line.iter().position(|byte| *byte == b'\t')?;
        let mut words = str::from_utf8(&line[..tab]).ok()?.split(' ');
        let mode = u32::from_str_radix(words.next()?, 8).ok()?;
        Some((&line[tab + 1..], Self::new(mode, words.next()?)?))
    }

    /// Neither a link nor a submodule.
    pub fn is_file(&self) -> bool {
        self.mode & !0o111 == Self::FILE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == Self::SUBMODULE
    }

    /// An index's entry for a file that has not been looked at on disk.
    pub(super) fn in_index(self, name: &[u8]) -> IndexEntry {
        IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: self.mode,
            uid: 0,
            gid: 0,
            file_size: 0,
            id: self.id,
            flags: 0,
            flags_extended: 0,
            path: name.to_vec(),
        }
    }
}

/// As `git update-index --index-info` reads it.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:o} {}", self.mode, self.id)
    }
}

/// A file, link or submodule that differs. A side is `None` where the tree has none at this path.
pub struct Change {
    pub name: Vec<u8>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Change {
    pub fn path(&self) -> &Path {
        as_path(&self.name)
    }

    /// The blob that it writes, unless it is a deletion, a link or a submodule.
    pub fn new_file(&self) -> Option<git2::Oid> {
        self.new.filter(Entry::is_file).map(|entry| entry.id)
    }

    pub fn as_edit(&self) -> Edit<'_> {
        (&self.name, self.new)
    }
}

/// The change at one path. `changes` must be sorted by name.
pub fn find<'a>(changes: &'a [Change], name: &[u8]) -> Option<&'a Change> {
    changes.binary_search_by(|it| it.name.as_slice().cmp(name)).ok().map(|at| &changes[at])
}

impl Objects {
    /// The changes from one tree or commit to another, in the order of their names. A rename counts
    /// as a deletion and an addition. With no `from`, every file is added.
    ///
    /// libgit2's own comparison visits every file of both trees. This one skips equal folders.
    pub fn changes(&self, from: Option<&Oid>, to: &Oid) -> Result<Vec<Change>> {
        let from = from.map(|from| self.find_tree(from)).transpose()?;
        let mut folders = vec![(Vec::new(), [from, Some(self.find_tree(to)?)].map(id_of))];
        let mut changes = Vec::new();
        let mut room = MAX_CHANGES_BYTES;
        while let Some((prefix, trees)) = folders.pop() {
            for (name, sides) in self.differing_entries(trees)? {
                let name = [prefix.as_slice(), name.as_slice()].concat();
                let rest = room.checked_sub(size_of::<Change>() + name.len());
                room = rest.filter(|_| name.len() <= MAX_PATH).ok_or_else(too_many)?;

                let is_folder = |entry: &Entry| entry.mode == Entry::FOLDER;
                let subtrees = sides.map(|side| side.filter(is_folder).map(|entry| entry.id));
                if subtrees != [None, None] {
                    folders.push(([name.as_slice(), b"/"].concat(), subtrees));
                }
                let [old, new] = sides.map(|side| side.filter(|entry| !is_folder(entry)));
                if old != new {
                    changes.push(Change { name, old, new });
                }
            }
        }
        changes.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(changes)
    }

    /// What two trees have under each name at which they differ, without entering any folder.
    fn differing_entries(
        &self,
        trees: [Option<git2::Oid>; 2],
    ) -> Result<BTreeMap<Vec<u8>, [Option<Entry>; 2]>> {
        let mut entries = BTreeMap::<Vec<u8>, [Option<Entry>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree else { continue };
            for entry in &self.load_tree(tree)? {
                entries.entry(entry.name_bytes().to_vec()).or_default()[side] =
                    Some(Entry { mode: entry.filemode().cast_unsigned(), id: entry.id() });
            }
        }
        entries.retain(|_, [old, new]| old != new);
        Ok(entries)
    }

    /// Whether each side of a change that is a blob is a [small one](Self::small_blob).
    pub(super) fn can_load(&self, change: &Change, limit: u64) -> Result<bool> {
        for side in [change.old, change.new].into_iter().flatten() {
            if !side.is_submodule() && self.small_blob(side.id, limit)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes the tree that `edits` make of the tree or commit `base`, or of an empty tree.
    pub fn edit(&self, base: Option<&Oid>, edits: &[Edit]) -> Result<Oid> {
        if let (Some(base), []) = (base, edits) {
            return Ok(to_oid(self.find_tree(base)?.id()));
        }
        let mut index = self.new_index()?;
        self.fill(&mut index, base, edits)?;
        self.write_tree(&mut index)
    }

    /// Like [`Self::edit`], but the result is an index file at `path`, for the `git` program.
    pub fn write_index(&self, path: &Path, base: Option<&Oid>, edits: &[Edit]) -> Result<()> {
        fs::remove_file(path).ok();
        let mut index = Index::open_ext(path, self.repo.object_format()).map_err(failure)?;
        self.fill(&mut index, base, edits)?;
        index.write().map_err(failure)
    }

    /// An empty index that lives only in memory.
    pub(super) fn new_index(&self) -> Result<Index> {
        Index::new_ext(self.repo.object_format()).map_err(failure)
    }

    pub(super) fn write_tree(&self, index: &mut Index) -> Result<Oid> {
        self.written(index.write_tree_to(&self.repo))
    }

    fn fill(&self, index: &mut Index, base: Option<&Oid>, edits: &[Edit]) -> Result<()> {
        if let Some(base) = base {
            index.read_tree(&self.find_tree(base)?).map_err(failure)?;
        }
        apply_edits(index, edits)
    }
}

/// Removals go first, since a file may take the place of a folder, or a folder that of a file.
pub(super) fn apply_edits(index: &mut Index, edits: &[Edit]) -> Result<()> {
    for (name, _) in edits.iter().filter(|(_, entry)| entry.is_none()) {
        match index.remove(as_path(name), 0) {
            Err(error) if error.code() != ErrorCode::NotFound => return Err(failure(error)),
            _ => {}
        }
    }
    for (name, entry) in edits {
        if let Some(entry) = entry {
            index.add(&entry.in_index(name)).map_err(failure)?;
        }
    }
    Ok(())
}

fn id_of(tree: Option<Tree>) -> Option<git2::Oid> {
    tree.map(|tree| tree.id())
}

fn too_many() -> Error {
    Error::new(
        Code::TooLarge,
        format!("the changes name too many files, or a path of more than {MAX_PATH} bytes"),
        "leave generated files out by listing them in .gitignore",
    )
}

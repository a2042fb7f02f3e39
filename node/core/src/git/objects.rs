//! A repository's commits, trees and refs, read and written in this process by libgit2.
//!
//! Memory here is the node's own, and many objects come from another machine. So the size of an
//! object is checked before it is loaded.

use std::{
    collections::BTreeSet,
    ffi::c_int,
    fs::{self, File},
    path::Path,
    sync::Once,
};

use bedo_api::{Code, Error, Result};
use bedo_proto::code::Oid;
use git2::{Config, ObjectFormat, ObjectType, Odb, Repository, Tree};

use super::{change::Entry, commit_text::CommitText, failed, git_failed};

/// This takes the place of every configuration file: the system's, the user's and the repository's.
/// Despite its name, `fsyncObjectFiles` makes libgit2 flush refs too.
const SETTINGS: &str = "[core]\nfsyncObjectFiles = true\nattributesFile = /dev/null\n";
/// The largest commit or tree that is loaded. A folder of a million files takes about 50 MiB.
const MAX_PARSED: usize = 64 << 20;
/// The name and the address on the commits that the node makes.
pub(super) const AUTHOR: &str = "Bedo Mesh <bedo@localhost>";

pub struct Objects {
    pub(super) repo: Repository,
    /// The commits at which history ends, as in a shallow clone.
    boundary: BTreeSet<Oid>,
}

pub struct Commit {
    pub id: Oid,
    pub parents: Vec<Oid>,
}

impl Objects {
    /// Opens a repository of the node's own, which may also read the objects in the folder
    /// `lender`.
    pub fn open(dir: &Path, lender: Option<&Path>) -> Result<Self> {
        limit_unpacking();
        // Every other way to open a repository consults the user's settings or the folder's owner.
        // `open_bare` does not read the list of shallow commits, so that is done below.
        let repo = Repository::open_bare(dir).and_then(isolate).map_err(failure)?;
        if let Some(lender) = lender {
            // libgit2 skips a quoted line in `objects/info/alternates`, which git reads.
            let odb = repo.odb().map_err(failure)?;
            odb.add_disk_alternate(&lender.to_string_lossy()).map_err(failure)?;
        }
        let shallow = fs::read_to_string(dir.join("shallow")).unwrap_or_default();
        let boundary = shallow.lines().filter_map(|id| id.to_owned().try_into().ok()).collect();
        Ok(Self { repo, boundary })
    }

    /// A view that can only read the objects in `folders`, whose ids have the form of `sample`. It
    /// looks at nothing else of their repository, so it suits the user's own.
    pub fn reading(folders: &[&Path], sample: &Oid) -> Result<Self> {
        limit_unpacking();
        let odb = Odb::new_ext(format_of(sample.as_str())).map_err(failure)?;
        for folder in folders {
            odb.add_disk_alternate(&folder.to_string_lossy()).map_err(failure)?;
        }
        let repo = Repository::from_odb(odb).and_then(isolate).map_err(failure)?;
        Ok(Self { repo, boundary: BTreeSet::new() })
    }

    /// Makes walks of the history end at `commit`, in this process only.
    pub fn end_history_at(&mut self, commit: &Oid) {
        self.boundary.insert(commit.clone());
    }

    /// Writes `bytes` as a plain file's entry.
    pub(super) fn file(&self, bytes: &[u8]) -> Result<Entry> {
        Ok(Entry { mode: Entry::FILE, id: self.id(&self.written(self.repo.blob(bytes))?)? })
    }

    /// Whether this commit and its top tree are here.
    pub fn has(&self, commit: &Oid) -> bool {
        self.find_tree(commit).is_ok()
    }

    pub fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        self.read_commit(commit)?.tree()
    }

    /// The committer's date, in seconds since 1970.
    pub fn date_of(&self, commit: &Oid) -> Result<i64> {
        Ok(self.read_commit(commit)?.date())
    }

    /// The commits that lead to `tip` without passing through `stop`, each after its parents.
    pub fn history(&self, tip: &Oid, stop: Option<&Oid>) -> Result<Vec<Commit>> {
        enum Visit {
            Enter(Oid),
            Leave(Commit),
        }
        let mut seen = BTreeSet::from_iter(stop.cloned());
        let mut pending = vec![Visit::Enter(tip.clone())];
        let mut commits = Vec::new();
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(id) if seen.insert(id.clone()) => {
                    let parents = self.parents(&id)?;
                    pending.push(Visit::Leave(Commit { id, parents: parents.clone() }));
                    pending.extend(parents.into_iter().rev().map(Visit::Enter));
                }
                Visit::Enter(_) => {}
                Visit::Leave(commit) => commits.push(commit),
            }
        }
        Ok(commits)
    }

    /// Whether `tip` is `ancestor` or descends from it. False if the history cannot be read.
    pub fn leads_to(&self, ancestor: &Oid, tip: &Oid) -> bool {
        let is_child = |commit: &Commit| commit.parents.contains(ancestor);
        ancestor == tip
            || self.history(tip, Some(ancestor)).is_ok_and(|commits| commits.iter().any(is_child))
    }

    fn parents(&self, commit: &Oid) -> Result<Vec<Oid>> {
        if self.boundary.contains(commit) {
            return Ok(Vec::new());
        }
        self.read_commit(commit)?.parents()
    }

    /// Writes a commit by the node. `date` is in seconds since 1970.
    pub fn commit(
        &self,
        tree: &Oid,
        parent: Option<&Oid>,
        message: &str,
        date: i64,
    ) -> Result<Oid> {
        self.commit_on(tree, parent.cloned().as_slice(), message, date)
    }

    /// As [`Self::commit`], with any number of parents.
    pub fn commit_on(&self, tree: &Oid, parents: &[Oid], message: &str, date: i64) -> Result<Oid> {
        let author = format!("{AUTHOR} {date} +0000");
        let message = message.trim_end_matches('\n');
        let rest = format!("author {author}\ncommitter {author}\n\n{message}\n");
        self.write_commit(tree, parents, rest.as_bytes())
    }

    /// Writes a commit with the author, the dates and the message of `original`. A signature is
    /// left out, since it would no longer match.
    pub fn copy_commit(&self, original: &Oid, tree: &Oid, parents: &[Oid]) -> Result<Oid> {
        self.write_commit(tree, parents, &self.read_commit(original)?.authorship_and_message())
    }

    fn write_commit(&self, tree: &Oid, parents: &[Oid], rest: &[u8]) -> Result<Oid> {
        let mut text = format!("tree {tree}\n").into_bytes();
        for parent in parents {
            text.extend(format!("parent {parent}\n").bytes());
        }
        text.extend(rest);
        self.written(self.repo.odb().and_then(|odb| odb.write(ObjectType::Commit, &text)))
    }

    /// What HEAD points at, unless it is on a branch with no commit.
    pub fn head(&self) -> Option<Oid> {
        self.repo.refname_to_id("HEAD").ok().map(to_oid)
    }

    /// The full name and the target of every ref, in the order of their names.
    pub fn refs(&self) -> Result<Vec<(String, Oid)>> {
        let mut refs = Vec::new();
        for reference in self.repo.references().map_err(failure)? {
            let reference = reference.map_err(failure)?;
            if let Some(target) = reference.target() {
                let name = String::from_utf8_lossy(reference.name_bytes()).into_owned();
                refs.push((name, to_oid(target)));
            }
        }
        refs.sort();
        Ok(refs)
    }

    pub fn set_ref(&self, name: &str, target: &Oid) -> Result<()> {
        self.repo.reference(name, self.id(target)?, true, "").map_err(failure)?;
        self.flush("refs")
    }

    pub fn delete_ref(&self, name: &str) -> Result<()> {
        self.repo.find_reference(name).and_then(|mut reference| reference.delete()).map_err(failure)
    }

    /// The size of an object, which is not loaded for this.
    pub(super) fn size_of(&self, id: git2::Oid) -> Result<u64> {
        Ok(self.header(id)?.0 as u64)
    }

    /// The blob, unless it has more than `limit` bytes, or is packed as a delta on a huge one.
    pub(super) fn small_blob(&self, id: git2::Oid, limit: u64) -> Result<Option<git2::Blob<'_>>> {
        Ok((self.size_of(id)? <= limit).then(|| self.repo.find_blob(id).ok()).flatten())
    }

    /// The tree with this id, or else the tree of the commit with this id.
    pub(super) fn find_tree(&self, tree_or_commit: &Oid) -> Result<Tree<'_>> {
        let id = self.id(tree_or_commit)?;
        match self.header(id)? {
            (_, ObjectType::Commit) => self.load_tree(self.id(&self.tree_of(tree_or_commit)?)?),
            _ => self.load_tree(id),
        }
    }

    pub(super) fn load_tree(&self, id: git2::Oid) -> Result<Tree<'_>> {
        self.require_small(id)?;
        self.repo.find_tree(id).map_err(failure)
    }

    fn read_commit(&self, commit: &Oid) -> Result<CommitText> {
        let id = self.id(commit)?;
        self.require_small(id)?;
        let odb = self.repo.odb().map_err(failure)?;
        let object = odb.read(id).map_err(failure)?;
        if object.kind() != ObjectType::Commit {
            return Err(git_failed(format!("{commit} is not a commit")));
        }
        Ok(CommitText(object.data().to_vec()))
    }

    fn require_small(&self, id: git2::Oid) -> Result<()> {
        let (size, kind) = self.header(id)?;
        if size <= MAX_PARSED {
            return Ok(());
        }
        Err(Error::new(
            Code::TooLarge,
            format!("the {kind} {id} is larger than {} MiB", MAX_PARSED >> 20),
            "shorten that commit's message, or split that folder",
        ))
    }

    fn header(&self, id: git2::Oid) -> Result<(usize, ObjectType)> {
        self.repo.odb().and_then(|odb| odb.read_header(id)).map_err(failure)
    }

    pub(super) fn id(&self, oid: &Oid) -> Result<git2::Oid> {
        git2::Oid::from_str_ext(oid.as_str(), self.repo.object_format()).map_err(failure)
    }

    /// Completes the write of an object, which is durable when this returns.
    pub(super) fn written(&self, id: Result<git2::Oid, git2::Error>) -> Result<Oid> {
        let id = id.map_err(failure)?;
        self.flush("objects")?;
        Ok(to_oid(id))
    }

    /// libgit2 flushes each file and its folder, but not the entry of a folder that it has just
    /// created. On macOS it also leaves the data in the drive's cache, which `sync_all` empties.
    fn flush(&self, folder: &str) -> Result<()> {
        let folder = self.repo.path().join(folder);
        File::open(&folder).and_then(|open| open.sync_all()).map_err(failed("write to", &folder))
    }
}

/// A small object in a pack can be a delta on a huge one, which libgit2 would then load. This makes
/// it refuse. The git2 crate has no function for the setting.
#[expect(unsafe_code)]
fn limit_unpacking() {
    static LIMITED: Once = Once::new();
    LIMITED.call_once(|| {
        libgit2_sys::init();
        let option = libgit2_sys::GIT_OPT_SET_PACK_MAX_OBJECT_SIZE as c_int;
        // SAFETY: this option takes one `size_t`. It sets a global that is read only for packs, and
        // no thread opens one before this has returned.
        let status = unsafe { libgit2_sys::git_libgit2_opts(option, MAX_PARSED) };
        assert_eq!(status, 0, "the bundled libgit2 has this option");
    });
}

/// Replaces the repository's settings before libgit2 has had a reason to load any.
fn isolate(repo: Repository) -> Result<Repository, git2::Error> {
    repo.set_config(&Config::create_from_str(SETTINGS)?)?;
    Ok(repo)
}

/// The hash function that gives ids of this length.
pub fn format_of(hex: &str) -> ObjectFormat {
    if hex.len() == 64 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 }
}

pub(super) fn to_oid(id: git2::Oid) -> Oid {
    id.to_string().try_into().expect("libgit2 prints an id as 40 or 64 hex digits")
}

pub(super) fn failure(error: git2::Error) -> Error {
    git_failed(format!("git failed: {}", error.message()))
}

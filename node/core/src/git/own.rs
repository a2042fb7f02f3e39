//! A repository of the node's own: made, locked, and packed from and into.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bedo_api::Result;
use bedo_proto::code::{Oid, Parcel};
use bedo_sys::{files, spawn};
use tempfile::TempDir;

use super::{Git, blob, cannot_run, failed, quoted, succeeded, version};

/// Git streams a file of more bytes than this into a pack, and does not hold it in memory.
pub const LARGE_FILE: u64 = 4 << 20;
/// Packs are mapped in small windows, so memory does not grow with a repository. What git writes is
/// on disk when it returns.
const SETTINGS: [&str; 13] = [
    "core.packedGitWindowSize=8m",
    "core.packedGitLimit=32m",
    "core.deltaBaseCacheLimit=16m",
    "pack.windowMemory=16m",
    "pack.deltaCacheSize=16m",
    "pack.threads=2",
    "core.compression=1",
    "core.fsync=committed",
    "core.fsyncMethod=batch",
    "core.excludesFile=/dev/null",
    "core.fsmonitor=false",
    "gc.autoDetach=false",
    "safe.directory=*",
];
const AUTHOR: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Bedo Mesh"),
    ("GIT_AUTHOR_EMAIL", "bedo@localhost"),
    ("GIT_COMMITTER_NAME", "Bedo Mesh"),
    ("GIT_COMMITTER_EMAIL", "bedo@localhost"),
];

/// While this is held, nothing else of the node's changes the repository.
pub struct Own {
    pub dir: PathBuf,
    pub git: Git,
    _lock: File,
}

/// An index and a folder of their own, for files that must not be written in a checkout yet.
pub struct Scratch {
    pub git: Git,
    pub files: PathBuf,
    pub index: PathBuf,
    _folder: TempDir,
}

impl Scratch {
    /// Writes these files of the index, byte for byte.
    pub fn extract<'a>(&self, names: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<()> {
        self.git.feed_each(&["checkout-index", "--force", "-z", "--stdin"], names).map(drop)
    }
}

impl Own {
    /// `lender` is the objects folder of a repository whose objects it may read.
    pub fn open(dir: &Path, is_sha256: bool, lender: Option<&Path>) -> Result<Self> {
        version::require()?;
        let prepare = || {
            for folder in ["objects/info", "objects/pack", "refs", "info"] {
                files::create_private_dir(&dir.join(folder))?;
            }
            let lock = File::open(dir)?;
            lock.lock()?;
            lock.set_modified(SystemTime::now())?;
            let format = if is_sha256 { "sha256" } else { "sha1" };
            let config = format!(
                "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n"
            );
            let lender = lender.map(quoted).unwrap_or_default();
            let parts = [
                ("config", config.as_bytes()),
                ("info/attributes", b"* -text -filter -ident -working-tree-encoding\n"),
                ("objects/info/alternates", lender.as_bytes()),
                ("HEAD", b"ref: refs/heads/main\n"),
            ];
            for (name, bytes) in parts
                .into_iter()
                .filter(|(name, bytes)| !bytes.is_empty() && !dir.join(name).exists())
            {
                files::write_durably(&dir.join(name), bytes)?;
            }
            Ok(lock)
        };
        let lock = prepare().map_err(failed("set up", dir))?;
        let mut git = Git::at(dir)
            .without_hooks()
            .setting(format!("core.bigFileThreshold={LARGE_FILE}"))
            .with("GIT_DIR", dir)
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
            .with("GIT_CONFIG_NOSYSTEM", "1");
        git.settings.extend(SETTINGS.map(String::from));
        git.env.extend(AUTHOR.map(|(name, value)| (name, value.into())));
        Ok(Self { dir: dir.to_owned(), git, _lock: lock })
    }

    pub fn objects(&self) -> PathBuf {
        self.dir.join("objects")
    }

    /// Git on the files in `folder`, which `index` remembers between calls.
    pub fn on(&self, folder: &Path, index: &Path) -> Git {
        // A git that was killed leaves this behind.
        fs::remove_file(index.with_added_extension("lock")).ok();
        Git { dir: folder.to_owned(), ..self.git.clone() }
            .with("GIT_WORK_TREE", folder)
            .with("GIT_INDEX_FILE", index)
    }

    /// Its index holds `tree`, and its folder is empty.
    pub fn scratch(&self, tree: &Oid) -> Result<Scratch> {
        // Named like git's own drafts, so that one which a crash left goes with those.
        let folder = TempDir::with_prefix_in("tmp_", self.objects())
            .map_err(failed("write to", &self.dir))?;
        let (files, index) = (folder.path().join("files"), folder.path().join("index"));
        fs::create_dir(&files).map_err(failed("create", &files))?;
        let git = self.on(&files, &index);
        git.read_tree(Some(tree))?;
        Ok(Scratch { git, files, index, _folder: folder })
    }

    /// Makes history end at `head`, as in a shallow clone.
    pub fn cut_at(&self, head: Option<&Oid>) -> Result<()> {
        let path = self.dir.join("shallow");
        let known = fs::read_to_string(&path).unwrap_or_default();
        match head.filter(|head| !known.contains(head.as_str())) {
            Some(head) => files::write_durably(&path, format!("{known}{head}\n").as_bytes())
                .map_err(failed("write", &path)),
            None => Ok(()),
        }
    }

    pub fn has(&self, commit: &Oid) -> bool {
        self.git.tree(commit).is_ok()
    }

    /// Packs what leads to `tip` and to none of `known`, into a parcel in `folder`.
    pub fn pack(
        &self,
        flags: &[&str],
        tip: &Oid,
        known: &[Oid],
        folder: &Path,
        limit: u64,
    ) -> Result<Parcel> {
        let args =
            [&["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"], flags]
                .concat();
        let mut child = spawn::start(&mut self.git.command(&args)).map_err(cannot_run)?;
        let revisions =
            known.iter().fold(format!("{tip}\n"), |lines, commit| format!("{lines}^{commit}\n"));
        child.stdin.take().map(|mut stdin| stdin.write_all(revisions.as_bytes()));
        let parcel = child
            .stdout
            .take()
            .map(|pack| blob::keep(pack, folder, limit, "the pack is"))
            .transpose();
        let output = child.wait_with_output().map_err(cannot_run)?;
        let parcel = parcel?.expect("its stdout is a pipe");
        succeeded(&args, output).map(|_| parcel)
    }
}

impl Drop for Own {
    /// Deletes what a git that failed had half written.
    fn drop(&mut self) {
        drafts(&self.objects()).iter().for_each(|path| discard(path));
    }
}

fn drafts(objects: &Path) -> BTreeSet<PathBuf> {
    let all = files::children(objects).into_iter().chain(files::children(&objects.join("pack")));
    all.filter(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_"))
    })
    .collect()
}

fn discard(path: &Path) {
    if fs::remove_file(path).is_err() {
        files::remove_tree(path);
    }
}

/// Adds a pack to the repository whose objects are in `objects`, whole or not at all.
pub fn unpack(git: &Git, objects: &Path, pack: &Path, flags: &[&str]) -> Result<()> {
    let (args, before) =
        ([&["index-pack", "--stdin", "--fix-thin"], flags].concat(), drafts(objects));
    let pack = File::open(pack).map_err(failed("read", pack))?;
    let child = spawn::start(git.command(&args).stdin(pack)).map_err(cannot_run)?;
    let output = child.wait_with_output().map_err(cannot_run)?;
    succeeded(&args, output)
        .map(drop)
        .inspect_err(|_| drafts(objects).difference(&before).for_each(|path| discard(path)))
}

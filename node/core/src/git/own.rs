//! A repository that belongs to the node: creating and locking it, and moving packs in and out.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use bedo_api::Result;
use bedo_proto::code::{Blob, Oid};
use bedo_sys::{files, sandbox::Access};
use tempfile::TempDir;

use super::{
    Git, LARGE_FILE, blob, cannot_run, change::Edit, failed, import, objects::Objects, quoted,
    succeeded, version,
};
use crate::sandbox::Sandbox;

/// Packs are mapped in small windows, so memory does not grow with a repository. What git writes is
/// on disk when it returns.
const SETTINGS: [&str; 14] = [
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
    "core.precomposeUnicode=true",
    "gc.autoDetach=false",
    "safe.directory=*",
];
/// No file is converted on its way into or out of the repository.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding";

type WriteFile = fn(&Path, &[u8]) -> io::Result<()>;

/// A locked repository of the node's. No other part of the node changes it while this is held.
pub struct Own {
    pub dir: PathBuf,
    pub git: Git,
    pub objects: Objects,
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
    /// Creates what is missing of the repository, and waits for its lock. It may read the objects
    /// in the folder `lender`. Its history ends at `head`, as in a shallow clone.
    pub fn open(
        dir: &Path,
        is_sha256: bool,
        lender: Option<&Path>,
        head: Option<&Oid>,
    ) -> Result<Self> {
        Self::open_with(files::write_durably, dir, is_sha256, lender, head)
    }

    /// As [`Self::open`], for the repository of a worktree. It is made anew for each use, and so is not flushed.
    pub fn open_disposable(
        dir: &Path,
        is_sha256: bool,
        lender: &Path,
        head: Option<&Oid>,
    ) -> Result<Self> {
        let own = Self::open_with(
            |path, bytes| fs::write(path, bytes),
            dir,
            is_sha256,
            Some(lender),
            head,
        )?;
        fit_to_file_system(dir).map_err(failed("set up", dir))?;
        Ok(own)
    }

    fn open_with(
        write: WriteFile,
        dir: &Path,
        is_sha256: bool,
        lender: Option<&Path>,
        head: Option<&Oid>,
    ) -> Result<Self> {
        version::require()?;
        let lock = lock(dir).map_err(failed("set up", dir))?;
        create_missing_files(write, dir, is_sha256, lender).map_err(failed("set up", dir))?;
        if let Some(head) = head {
            end_history_at(write, dir, head).map_err(failed("set up", dir))?;
        }
        let mut git = Git::at(dir, &Sandbox::NONE)
            .sharing(dir, Access::Write)
            .without_hooks()
            .setting(format!("core.bigFileThreshold={LARGE_FILE}"))
            .with("GIT_DIR", dir)
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
            .with("GIT_CONFIG_NOSYSTEM", "1");
        git.settings.extend(SETTINGS.map(String::from));
        Ok(Self { dir: dir.to_owned(), git, objects: Objects::open(dir, lender)?, _lock: lock })
    }

    /// Has its git run in `sandbox`, because it will read files that a task can change meanwhile.
    pub fn within(mut self, sandbox: &Sandbox) -> Self {
        self.git.sandbox = sandbox.clone();
        self
    }

    /// Runs the user's `git` so that the objects which it writes end up here. In a sandbox it can only
    /// read this repository, since its filters may be a task's, and the objects are copied in afterwards.
    pub fn receiving<T>(&self, git: Git, run: impl FnOnce(&Git) -> Result<T>) -> Result<T> {
        let objects = self.objects_folder();
        if git.sandbox.is_none() {
            return run(&git.with("GIT_OBJECT_DIRECTORY", objects));
        }
        let apart =
            TempDir::with_prefix_in("tmp_", &objects).map_err(failed("write to", &self.dir))?;
        let git = git
            .sharing(&objects, Access::Read)
            .sharing(apart.path(), Access::Write)
            .with("GIT_OBJECT_DIRECTORY", apart.path())
            .with("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&objects));
        let result = run(&git)?;
        // Every process of that sandbox has ended with git, so nothing changes the folder any more.
        import::copy(&Sandbox::NONE.sight(), apart.path(), &objects, import::is_object, u64::MAX)
            .map(|()| result)
    }

    /// Makes diffs and merges here independent of `/etc/gitattributes`, which libgit2 always reads.
    /// A worktree's repository must not have this, since the work's own git would obey it too.
    pub fn override_system_attributes(&self) -> Result<()> {
        let path = self.dir.join("info/attributes");
        let wanted = format!("{ATTRIBUTES} !diff !merge\n");
        if fs::read_to_string(&path).is_ok_and(|present| present == wanted) {
            return Ok(());
        }
        files::write_durably(&path, wanted.as_bytes()).map_err(failed("write", &path))
    }

    pub fn objects_folder(&self) -> PathBuf {
        self.dir.join("objects")
    }

    /// Git with `folder` as its worktree, and `index` as its index file.
    pub fn on(&self, folder: &Path, index: &Path) -> Git {
        // A git that was killed leaves this behind.
        fs::remove_file(index.with_added_extension("lock")).ok();
        Git { dir: folder.to_owned(), ..self.git.clone() }
            .with("GIT_WORK_TREE", folder)
            .with("GIT_INDEX_FILE", index)
    }

    /// An empty temporary folder, with an index that holds `tree` with `edits`.
    pub fn scratch(&self, tree: Option<&Oid>, edits: &[Edit]) -> Result<Scratch> {
        // Named like git's own temporary files, so that it is cleaned up with them after a crash.
        let folder = TempDir::with_prefix_in("tmp_", self.objects_folder())
            .map_err(failed("write to", &self.dir))?;
        let (files, index) = (folder.path().join("files"), folder.path().join("index"));
        fs::create_dir(&files).map_err(failed("create", &files))?;
        self.objects.write_index(&index, tree, edits)?;
        Ok(Scratch { git: self.on(&files, &index), files, index, _folder: folder })
    }

    /// Packs the objects reachable from `tip` but from none of `known`, into a blob in `folder`.
    pub fn pack(
        &self,
        flags: &[&str],
        tip: &Oid,
        known: &[Oid],
        folder: &Path,
        limit: u64,
    ) -> Result<Blob> {
        let args =
            [&["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"], flags]
                .concat();
        let mut child = self.git.start(&args, |command| command)?;
        let revisions =
            known.iter().fold(format!("{tip}\n"), |lines, commit| format!("{lines}^{commit}\n"));
        child.stdin.take().map(|mut stdin| stdin.write_all(revisions.as_bytes()));
        let blob = child
            .stdout
            .take()
            .map(|pack| blob::keep(pack, folder, limit, "the pack is"))
            .transpose();
        let output = child.wait_with_output().map_err(cannot_run)?;
        let blob = blob?.expect("its stdout is a pipe");
        succeeded(&args, output).map(|_| blob)
    }
}

impl Drop for Own {
    /// Deletes what a git that failed had half written.
    fn drop(&mut self) {
        drafts(&self.objects_folder()).iter().for_each(|path| discard(path));
    }
}

fn lock(dir: &Path) -> io::Result<File> {
    files::create_private_dir(dir)?;
    let lock = File::open(dir)?;
    lock.lock()?;
    // The folder's date tells `tidy` when the repository was last used.
    lock.set_modified(SystemTime::now())?;
    Ok(lock)
}

fn create_missing_files(
    write: WriteFile,
    dir: &Path,
    is_sha256: bool,
    lender: Option<&Path>,
) -> io::Result<()> {
    for folder in ["objects/info", "objects/pack", "refs", "info"] {
        files::create_private_dir(&dir.join(folder))?;
    }
    let create = |name: &str, bytes: &[u8]| {
        let path = dir.join(name);
        if path.exists() { Ok(()) } else { write(&path, bytes) }
    };
    let format = if is_sha256 { "sha256" } else { "sha1" };
    let config =
        format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n");
    create("config", config.as_bytes())?;
    create("info/attributes", format!("{ATTRIBUTES}\n").as_bytes())?;
    if let Some(lender) = lender {
        create("objects/info/alternates", &alternates_line(lender))?;
    }
    create("HEAD", b"ref: refs/heads/main\n")
}

/// Adds the settings that `git init` finds by probing the file system. Without them, on the usual disk of a Mac, git
/// takes a tracked file for an untracked one if its name is spelled otherwise there, and `git clean` deletes it.
fn fit_to_file_system(dir: &Path) -> io::Result<()> {
    let ignores_case = dir.join("CoNfIg").exists();
    let mut config = File::options().append(true).open(dir.join("config"))?;
    write!(config, "[core]\nprecomposeunicode = true\nignorecase = {ignores_case}\n")
}

/// libgit2 reads only a plain line, so a path is quoted only if it must be.
pub fn alternates_line(lender: &Path) -> Vec<u8> {
    let plain = files::path_bytes(lender);
    if plain.iter().any(u8::is_ascii_control) { quoted(lender).into() } else { plain.to_vec() }
}

fn end_history_at(write: WriteFile, dir: &Path, head: &Oid) -> io::Result<()> {
    let path = dir.join("shallow");
    let known = fs::read_to_string(&path).unwrap_or_default();
    if known.contains(head.as_str()) {
        return Ok(());
    }
    write(&path, format!("{known}{head}\n").as_bytes())
}

/// The files and folders of writes that have not finished.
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
    let child = git.start(&args, |command| command.stdin(pack))?;
    let output = child.wait_with_output().map_err(cannot_run)?;
    succeeded(&args, output)
        .map(drop)
        .inspect_err(|_| drafts(objects).difference(&before).for_each(|path| discard(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worktree is as a Mac shows it after a task has renamed `README` to `Readme`, and a link has the probe
    /// answer as it does there.
    #[test]
    fn where_names_ignore_case_a_tracked_file_in_another_spelling_is_not_cleaned_away() {
        let folder = TempDir::new().unwrap();
        let [dir, top, lender] = ["git", "top", "lender"].map(|name| folder.path().join(name));
        [&dir, &top, &lender].into_iter().try_for_each(fs::create_dir).unwrap();
        if !folder.path().join("GIT").exists() {
            files::symlink("config".as_ref(), &dir.join("CoNfIg")).unwrap();
        }
        let own = Own::open_disposable(&dir, false, &lender, None).unwrap();
        let git = own.on(&top, &dir.join("index"));
        fs::write(top.join("README"), "kept").unwrap();
        git.run(&["add", "README"]).unwrap();
        fs::rename(top.join("README"), top.join("Readme")).unwrap();

        git.run(&["clean", "--force"]).unwrap();
        assert!(top.join("Readme").exists());
        assert_eq!(git.run(&["config", "--local", "core.precomposeunicode"]).unwrap(), "true");
    }
}

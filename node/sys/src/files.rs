//! Files that only their owner can read, and writes that survive a power cut.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File, Metadata, OpenOptions},
    io::{self, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether `path` is a real folder that nobody but this user can enter.
pub fn is_private_dir(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|meta| {
        meta.is_dir() && meta.uid() == crate::process::user_id() && meta.mode() & 0o077 == 0
    })
}

/// Which file a path leads to. It stays the same through a rename, and no other file has it while
/// this one is open.
#[derive(Clone, Copy, PartialEq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|file| Self(file.dev(), file.ino()))
    }
}

/// What the file system records about a file, beyond what [`Metadata`] tells on every system.
#[derive(Clone, Copy)]
pub struct Inode {
    pub number: u64,
    /// When its content was last written, as seconds and nanoseconds. Any program can set this.
    pub modified: (i64, i64),
    /// When its content or its metadata last changed. No program can set this.
    pub changed: (i64, i64),
    /// The bytes that it takes up on the disk.
    pub disk_usage: u64,
}

impl Inode {
    pub fn of(meta: &Metadata) -> Self {
        Self {
            number: meta.ino(),
            modified: (meta.mtime(), meta.mtime_nsec()),
            changed: (meta.ctime(), meta.ctime_nsec()),
            disk_usage: meta.blocks() * 512,
        }
    }
}

/// The permission bits of a file, as `chmod` takes them.
pub fn mode(meta: &Metadata) -> u32 {
    meta.mode() & 0o777
}

/// Whether its owner may run it.
pub fn is_executable(meta: &Metadata) -> bool {
    mode(meta) & 0o100 != 0
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// Creates a symbolic link at `link` that leads to `target`.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Writes `bytes` at `offset` without moving the file's position.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// The bytes of a path, which need not be UTF-8.
pub fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The reverse of [`path_bytes`].
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// Options that create a missing file owner-only.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600);
    options
}

/// Replaces `path` atomically with an owner-only file. After a crash it holds either the old bytes
/// or the new.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A symbolic link, such as one into a dotfiles repository, stays a link.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut draft = tempfile::NamedTempFile::new_in(folder_of(&path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    sync_entry(&path)
}

/// Makes the name of a file that was just created or renamed durable.
pub fn sync_entry(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// Deletes a folder, also where a build has made parts of it read-only.
pub fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).is_err() && path.exists() {
        walk(path, &mut |path, meta| meta.is_dir() && set_mode(path, 0o700).is_ok());
        fs::remove_dir_all(path).ok();
    }
}

/// Visits `path` and all below it by name, following no link. `visit` says whether to enter a
/// folder.
pub fn walk(path: &Path, visit: &mut dyn FnMut(&Path, &Metadata) -> bool) {
    let mut open = vec![path.to_owned()];
    while let Some(path) = open.pop() {
        if fs::symlink_metadata(&path).is_ok_and(|meta| visit(&path, &meta) && meta.is_dir()) {
            open.extend(children(&path).into_iter().rev());
        }
    }
}

/// The bytes that this user can still write to the disk that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A symbolic link among the components of `inner` below `base`, including `inner` itself. Of
/// several, the deepest is returned.
pub fn link_on_the_way(base: &Path, inner: &Path) -> Option<PathBuf> {
    inner
        .ancestors()
        .filter(|part| *part != "")
        .map(|part| base.join(part))
        .find(|path| path.is_symlink())
}

/// Copies `from` to `to` atomically, with the permissions that the user's umask gives a new file.
pub fn copy_durably(from: &Path, to: &Path, executable: bool) -> io::Result<()> {
    fs::create_dir_all(folder_of(to))?;
    let permissions = fs::Permissions::from_mode(if executable { 0o777 } else { 0o666 });
    let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder_of(to))?;
    io::copy(&mut File::open(from)?, draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(to)?;
    sync_entry(to)
}

pub fn are_same(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let mut files = [File::open(one)?, File::open(other)?];
        loop {
            let mut blocks = [Vec::new(), Vec::new()];
            for (file, block) in files.iter_mut().zip(&mut blocks) {
                io::Read::take(file, 1 << 20).read_to_end(block)?;
            }
            if blocks[0] != blocks[1] || blocks[0].is_empty() {
                return Ok(blocks[0] == blocks[1]);
            }
        }
    };
    other.is_file() && compare().unwrap_or(false)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Text as editors save it: UTF-8 with or without a byte order mark, or UTF-16 with one. The
/// error is the number of the first line that is neither.
pub fn decode_text(bytes: &[u8]) -> Result<String, usize> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty()).ok_or(1_usize)
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            bytes[..error.utf8_error().valid_up_to()].split(|b| *b == b'\n').count()
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Whether bytes wait on stdin that do not come from a terminal. None of them is consumed.
pub fn stdin_has_data() -> bool {
    let stdin = io::stdin();
    !io::IsTerminal::is_terminal(&stdin)
        && rustix::io::ioctl_fionread(&stdin).is_ok_and(|count| count > 0)
}

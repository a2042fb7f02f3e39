//! Changing files below a folder that another process may be changing too.
//!
//! Every path is relative, and none can lead out of the folder, whatever links are put in its way.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::PermissionsExt,
    },
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps};

pub struct Folder(Dir);

impl From<File> for Folder {
    fn from(folder: File) -> Self {
        Self(Dir::from_std_file(folder))
    }
}

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self::from)
    }

    /// As [`Self::open`], but it fails if `path` itself is a link.
    pub fn open_unless_link(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(File::from(rustix::fs::open(path, flags, Mode::empty())?).into())
    }

    /// An empty path is this folder itself.
    pub fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        self.0.create_dir_all(path)
    }

    /// Creates a file that must not exist yet with exactly this mode, whatever the umask is.
    pub fn create_file(&self, path: &Path, mode: u32) -> io::Result<File> {
        let mut options = OpenOptions::new();
        let file =
            self.0.open_with(path, options.write(true).create_new(true).mode(mode))?.into_std();
        // Some file systems have no modes, and refuse this.
        file.set_permissions(fs::Permissions::from_mode(mode)).ok();
        Ok(file)
    }

    /// Creates a symbolic link at `link` that leads to `target`, which may be anywhere.
    pub fn symlink(&self, target: &Path, link: &Path) -> io::Result<()> {
        self.0.symlink_contents(target, link)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, &self.0, to)
    }

    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.0.remove_file(path)
    }

    pub fn remove_empty_dir(&self, path: &Path) -> io::Result<()> {
        self.0.remove_dir(path)
    }

    pub fn remove_tree(&self, path: &Path) -> io::Result<()> {
        self.0.remove_dir_all(path)
    }

    /// Opens the folder `name` in this one. It fails if that is a link.
    pub fn enter(&self, name: &Path) -> io::Result<Self> {
        self.open_entry(name, OFlags::RDONLY | OFlags::DIRECTORY).map(Self::from)
    }

    /// Opens the file `name` in this folder for reading. It fails if that is a link.
    pub fn read_file(&self, name: &Path) -> io::Result<File> {
        self.open_entry(name, OFlags::RDONLY)
    }

    /// As [`Self::read_file`], and for writing too. A missing file is created owner-only.
    pub fn edit_file(&self, name: &Path) -> io::Result<File> {
        self.open_entry(name, OFlags::RDWR | OFlags::CREATE)
    }

    fn open_entry(&self, name: &Path, flags: OFlags) -> io::Result<File> {
        // Opening a named pipe would otherwise wait for its other end.
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(rustix::fs::openat(&self.0, only_name(name)?, flags, Mode::from_raw_mode(0o600))?.into())
    }

    /// What is at `name`, which may be a link. `None` if there is nothing.
    pub fn look_at(&self, name: &Path) -> io::Result<Option<Metadata>> {
        match self.0.symlink_metadata(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether `name` is the very file that `file` has open.
    pub fn holds(&self, name: &Path, file: &File) -> io::Result<bool> {
        let open = Metadata::from_file(file)?;
        Ok(self
            .look_at(name)?
            .is_some_and(|named| (named.dev(), named.ino()) == (open.dev(), open.ino())))
    }

    pub fn link_target(&self, link: &Path) -> io::Result<PathBuf> {
        self.0.read_link_contents(link)
    }

    /// Sets when the link `name` itself was modified, in seconds and nanoseconds.
    pub fn date_link(&self, name: &Path, modified: (i64, u32)) -> io::Result<()> {
        Ok(rustix::fs::utimensat(
            &self.0,
            only_name(name)?,
            &timestamps(modified),
            AtFlags::SYMLINK_NOFOLLOW,
        )?)
    }

    /// The bytes that this user can still write to its disk. `None` if the file system does not say.
    pub fn free_space(&self) -> Option<u64> {
        let disk = rustix::fs::fstatvfs(&self.0).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Gives an open file or folder its permission bits, and the time at which it was modified.
pub fn set_attributes(file: impl AsFd, mode: u32, modified: (i64, u32)) -> io::Result<()> {
    rustix::fs::futimens(&file, &timestamps(modified))?;
    Ok(rustix::fs::fchmod(&file, permissions(mode))?)
}

/// Leaves out the bits that would run a program as its owner.
fn permissions(mode: u32) -> Mode {
    Mode::from_raw_mode((mode & 0o777) as rustix::fs::RawMode)
}

fn timestamps((seconds, nanoseconds): (i64, u32)) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: seconds,
            tv_nsec: nanoseconds.min(999_999_999).into(),
        },
    }
}

/// Refuses a path that is more than one name, since the system would follow links on its way.
fn only_name(path: &Path) -> io::Result<&Path> {
    if path.file_name() == Some(path.as_os_str()) {
        Ok(path)
    } else {
        Err(io::ErrorKind::InvalidFilename.into())
    }
}

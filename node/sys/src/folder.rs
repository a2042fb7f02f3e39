//! Changing files below a folder that another process may be changing too.
//!
//! Every path is relative, and none can lead out of the folder, whatever links are put in its way.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{Mode, OFlags};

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
}

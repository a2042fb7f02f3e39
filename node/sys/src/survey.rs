//! Looking at very many files below one folder.

use std::{fs::File, io, path::Path};

use rustix::fs::{AtFlags, FileType, Stat};

/// An open folder. The system then need not walk the path to it again for each file.
pub struct Survey(File);

/// What a file's inode says. A link is not followed.
#[derive(Clone, Copy)]
pub struct Status(Stat);

impl Survey {
    pub fn of(folder: &Path) -> io::Result<Self> {
        File::open(folder).map(Self)
    }

    pub fn look_at(&self, inner: &Path) -> io::Result<Status> {
        Ok(Status(rustix::fs::statat(&self.0, inner, AtFlags::SYMLINK_NOFOLLOW)?))
    }
}

impl Status {
    pub fn is_file(&self) -> bool {
        FileType::from_raw_mode(self.0.st_mode).is_file()
    }

    pub fn is_link(&self) -> bool {
        FileType::from_raw_mode(self.0.st_mode).is_symlink()
    }

    /// Whether its owner may run it.
    pub fn is_executable(&self) -> bool {
        self.0.st_mode & 0o100 != 0
    }

    pub fn size(&self) -> u64 {
        self.0.st_size.unsigned_abs()
    }

    /// The inode's number, cut to 32 bits.
    pub fn number(&self) -> u32 {
        self.0.st_ino as u32
    }

    /// When its content was last written, as seconds and nanoseconds of 32 bits each.
    pub fn modified(&self) -> (u32, u32) {
        (self.0.st_mtime as u32, self.0.st_mtime_nsec as u32)
    }

    /// The same for when its content or its metadata last changed. No program can set this.
    pub fn changed(&self) -> (u32, u32) {
        (self.0.st_ctime as u32, self.0.st_ctime_nsec as u32)
    }
}

//! Files that have no name until they are complete, and opening a path that must have no link.

use std::{fs::File, io, os::fd::AsRawFd, path::Path};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, linkat, open, openat2};

use crate::files::folder_of;

/// Lets `fill` write an owner-only file that has no name, and then names it `path`, which must not
/// exist. Returns `false`, and does nothing, if the file system has no such files.
pub fn create_unnamed(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<bool> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let Ok(mut file) = open(folder_of(path), flags, Mode::RUSR | Mode::WUSR).map(File::from) else {
        return Ok(false);
    };
    fill(&mut file)?;
    let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
    linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW)?;
    Ok(true)
}

/// Opens a file or folder for reading, and fails if any part of `path` is a symbolic link.
pub fn open_without_links(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?.into())
}

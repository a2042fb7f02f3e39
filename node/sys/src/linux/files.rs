//! Files that have no name until they are complete.

use std::{fs::File, io, os::fd::AsRawFd, path::Path};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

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

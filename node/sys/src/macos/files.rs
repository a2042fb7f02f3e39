//! Files that have no name until they are complete, and opening a path that must have no link.

use std::{fs::File, io, path::Path};

use rustix::fs::{Mode, OFlags};

/// Returns `false`, since macOS has no such files.
pub fn create_unnamed(
    _path: &Path,
    _fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<bool> {
    Ok(false)
}

/// Opens a file or folder for reading, and fails if any part of `path` is a symbolic link.
pub fn open_without_links(path: &Path) -> io::Result<File> {
    const NOFOLLOW_ANY: OFlags = OFlags::from_bits_retain(0x2000_0000);
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC | NOFOLLOW_ANY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

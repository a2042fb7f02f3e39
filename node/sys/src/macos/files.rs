//! Files that have no name until they are complete.

use std::{fs::File, io, path::Path};

/// Returns `false`, since macOS has no such files.
pub fn create_unnamed(
    _path: &Path,
    _fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<bool> {
    Ok(false)
}

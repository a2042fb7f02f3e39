//! Files that only their owner can read, and writes that survive a power cut.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether `path` is a real folder that nobody but this user can enter.
pub fn is_private_dir(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|meta| {
        meta.is_dir() && meta.uid() == super::process::user_id() && meta.mode() & 0o077 == 0
    })
}

/// Options that create a missing file owner-only.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600);
    options
}

/// Replaces `path` in one step: after a crash it holds the old bytes or the new, owner-only.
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

fn folder_of(path: &Path) -> &Path {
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

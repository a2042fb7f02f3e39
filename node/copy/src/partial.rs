//! The hidden file in which a copy grows beside its target, until it is whole and takes that name.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
};

use bedo_proto::copy::Hash;
use bedo_sys::{files, folder::Folder};
use blake3::Hasher;

pub const PREFIX: &str = ".bedo-partial-";

/// It is the same in every attempt, and short whatever the length of `name`.
pub fn name_for(name: &Path) -> PathBuf {
    format!("{PREFIX}{:.16}", blake3::hash(files::path_bytes(name)).to_hex()).into()
}

/// Hashes the first `length` bytes of `file`, or all of a shorter one.
pub fn hash_start(file: &mut File, length: u64) -> io::Result<Hasher> {
    let mut hasher = Hasher::new();
    file.rewind()?;
    hasher.update_reader(file.take(length))?;
    Ok(hasher)
}

pub fn sum(hasher: &Hasher) -> Hash {
    Hash::new(hasher.finalize().into())
}

/// Opens the partial file `name`, and waits until no other copy writes to it.
pub fn lock(folder: &Folder, name: &Path) -> io::Result<File> {
    loop {
        let file = folder.edit_file(name)?;
        // On a file system without locks, the hash still shows if two copies got in each other's way.
        file.lock().ok();
        // The copy that held the lock may have finished, and so given the file its final name.
        if folder.holds(name, &file)? {
            return Ok(file);
        }
    }
}

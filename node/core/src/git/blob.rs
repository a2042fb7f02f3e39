//! Files that are named by their hash, and fetched in chunks.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use bedo_api::{Code, Error, Result};
use bedo_proto::{Checksum, code::Blob};
use bedo_sys::files;
use sha2::{Digest, Sha256};

use super::{failed, side_by_side, too_large};

/// Small enough that other frames on a slow link are not held up for long.
pub const CHUNK: u64 = 256 << 10;
/// Bytes between flushes. Flushing a large file all at once would stall the store's commits for
/// seconds.
const FLUSH_EVERY: u64 = 16 * CHUNK;

pub fn path(folder: &Path, sha256: Checksum) -> PathBuf {
    folder.join(sha256.to_string())
}

pub fn copy(from: impl Read, to: &mut impl Write) -> io::Result<Blob> {
    hash(from, to).map(|(hasher, size)| Blob { size, sha256: Checksum(hasher.finalize().into()) })
}

/// Copies everything, and gives the hash so far and the count of bytes.
fn hash(mut from: impl Read, to: &mut impl Write) -> io::Result<(Sha256, u64)> {
    let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 << 10]);
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok((hasher, size));
        }
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
    }
}

/// Stores all of `from` in `folder`. `what` starts the error for more than `limit` bytes.
pub fn keep(from: impl Read, folder: &Path, limit: u64, what: &str) -> Result<Blob> {
    let failed = failed("write to", folder);
    files::create_private_dir(folder).map_err(&failed)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(&failed)?;
    // From a file, the system copies by itself, or only shares the blocks.
    if io::copy(&mut from.take(limit + 1), draft.as_file_mut()).map_err(&failed)? > limit {
        return Err(too_large(what, limit));
    }
    let hash = || copy(draft.reopen()?, &mut io::sink());
    let (blob, flushed) = side_by_side(hash, || draft.as_file().sync_all());
    let blob = flushed.and(blob).map_err(&failed)?;
    let whole = path(folder, blob.sha256);
    draft
        .persist(&whole)
        .map_err(io::Error::from)
        .and_then(|_| files::sync_entry(&whole))
        .map_err(failed)?;
    Ok(blob)
}

pub fn chunk(folder: &Path, sha256: Checksum, offset: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path(folder, sha256))?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(CHUNK).read_to_end(&mut bytes).map(|_| bytes)
}

/// A blob on its way here. What has arrived stays on disk, so a later try goes on from there.
pub struct Arrival {
    blob: Blob,
    whole: PathBuf,
    part: PathBuf,
    file: File,
    /// Of the bytes up to `offset`.
    hasher: Sha256,
    pub offset: u64,
}

impl Arrival {
    /// Resumes at the last whole chunk on disk. `None` if the blob is complete already.
    pub fn resume(folder: &Path, blob: Blob) -> Result<Option<Self>> {
        let whole = path(folder, blob.sha256);
        if whole.exists() {
            return Ok(None);
        }
        let (part, failed) = (whole.with_extension("part"), failed("write to", folder));
        let file = files::create_private_dir(folder)
            .and_then(|()| files::private().read(true).open(&part))
            .map_err(&failed)?;
        // The last chunk may have been cut short.
        let offset = file.metadata().map_err(&failed)?.len().min(blob.size) / CHUNK * CHUNK;
        let hasher =
            file.set_len(offset).and_then(|()| hash(&file, &mut io::sink())).map_err(failed)?.0;
        Ok(Some(Self { blob, whole, part, file, hasher, offset }))
    }

    /// Deletes what has arrived of a blob that is given up on.
    pub fn discard(folder: &Path, blob: Blob) {
        fs::remove_file(path(folder, blob.sha256).with_extension("part")).ok();
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 != CHUNK.min(self.blob.size - self.offset) {
            return Err(damaged());
        }
        self.offset += bytes.len() as u64;
        self.hasher.update(bytes);
        let failed = failed("write", &self.part);
        self.file.write_all(bytes).map_err(&failed)?;
        if self.offset.is_multiple_of(FLUSH_EVERY) {
            self.file.sync_data().map_err(failed)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let failed = failed("write", &self.whole);
        if Checksum(self.hasher.finalize().into()) != self.blob.sha256 {
            return Err(damaged());
        }
        self.file
            .sync_all()
            .and_then(|()| fs::rename(&self.part, &self.whole))
            .and_then(|()| files::sync_entry(&self.whole))
            .map_err(failed)
    }
}

fn damaged() -> Error {
    Error::new(
        Code::Io,
        "a file arrived with other bytes than its hash says",
        "try again with `bedo task retry`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_resumes_at_its_last_whole_chunk_and_must_match_its_hash() {
        let (there, here) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let bytes: Vec<u8> = (0..CHUNK * 2 + 5).map(|at| (at % 251) as u8).collect();
        let blob = keep(&bytes[..], there.path(), u64::MAX / 2, "it is").unwrap();
        let part = path(here.path(), blob.sha256).with_extension("part");
        for (kept, arrives) in
            [(vec![7; CHUNK as usize + 9], false), (bytes[..CHUNK as usize + 9].to_vec(), true)]
        {
            fs::write(&part, kept).unwrap();
            let mut arrival = Arrival::resume(here.path(), blob).unwrap().unwrap();
            for offset in [CHUNK, CHUNK * 2] {
                assert_eq!(arrival.offset, offset);
                arrival.append(&chunk(there.path(), blob.sha256, offset).unwrap()).unwrap();
            }
            assert_eq!(arrival.finish().is_ok(), arrives);
        }
        assert_eq!(fs::read(path(here.path(), blob.sha256)).unwrap(), bytes);
    }
}

//! Files that are named by their hash, and fetched in chunks.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::mpsc,
};

use bedo_api::{Code, Error, Result};
use bedo_proto::{Checksum, code::Blob};
use bedo_sys::files;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{failed, flusher::Flusher, side_by_side, too_large};

/// Small enough that other frames on a slow link are not held up for long.
pub const CHUNK: u64 = 256 << 10;
/// Bytes between flushes. Flushing a large file all at once would stall the store's commits for
/// seconds.
const FLUSH_EVERY: u64 = 16 * CHUNK;

pub fn path(folder: &Path, sha256: Checksum) -> PathBuf {
    folder.join(sha256.to_string())
}

/// The hash and the count of the bytes so far.
#[derive(Default)]
struct Tally {
    hasher: Sha256,
    size: u64,
}

impl Tally {
    fn add(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }

    fn add_all(&mut self, mut from: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = from.read(&mut buffer)? {
            self.add(&buffer[..count]);
        }
        Ok(())
    }

    fn blob(self) -> Blob {
        Blob { size: self.size, sha256: Checksum(self.hasher.finalize().into()) }
    }
}

/// The size and the hash of all that `from` gives.
pub fn of(from: impl Read) -> io::Result<Blob> {
    let mut tally = Tally::default();
    tally.add_all(from).map(|()| tally.blob())
}

/// Stores all of `from` in `folder`. `what` starts the error for more than `limit` bytes.
pub fn keep(from: impl Read, folder: &Path, limit: u64, what: &str) -> Result<Blob> {
    let failed = failed("write to", folder);
    files::create_private_dir(folder).map_err(&failed)?;
    let draft = NamedTempFile::new_in(folder).map_err(&failed)?;
    let written = draft.reopen().map_err(&failed)?;
    let (tell, slices) = mpsc::channel();
    let hash = move || {
        let mut tally = Tally::default();
        slices
            .iter()
            .try_for_each(|size| tally.add_all((&written).take(size)))
            .map(|()| tally.blob())
    };
    let (copied, blob) = side_by_side(|| copy(from.take(limit + 1), &draft, tell), hash);
    let blob = copied.and(blob).map_err(&failed)?;
    if blob.size > limit {
        return Err(too_large(what, limit));
    }
    let whole = path(folder, blob.sha256);
    draft
        .persist(&whole)
        .map_err(io::Error::from)
        .and_then(|_| files::sync_entry(&whole))
        .map_err(failed)?;
    Ok(blob)
}

/// Copies and flushes everything, and tells the size of each slice once that can be read.
fn copy(mut from: impl Read, draft: &NamedTempFile, tell: mpsc::Sender<u64>) -> io::Result<()> {
    let mut to = draft.as_file();
    let mut flusher = Flusher::new(draft.path());
    loop {
        // From a file, the system copies by itself, or only shares the blocks.
        let size = io::copy(&mut from.by_ref().take(FLUSH_EVERY), &mut to)?;
        tell.send(size).ok();
        if size < FLUSH_EVERY {
            return flusher.finish(to);
        }
        flusher.begin(to)?;
    }
}

pub fn chunk(folder: &Path, sha256: Checksum, offset: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path(folder, sha256))?;
    let mut bytes = Vec::with_capacity(CHUNK as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(CHUNK).read_to_end(&mut bytes).map(|_| bytes)
}

/// A blob on its way here. What has arrived stays on disk, so a later try goes on from there.
pub struct Arrival {
    blob: Blob,
    whole: PathBuf,
    part: PathBuf,
    file: File,
    tally: Tally,
    flusher: Flusher,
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
        let mut tally = Tally::default();
        file.set_len(offset).and_then(|()| tally.add_all(&file)).map_err(failed)?;
        Ok(Some(Self { flusher: Flusher::new(&part), blob, whole, part, file, tally }))
    }

    pub fn offset(&self) -> u64 {
        self.tally.size
    }

    /// Deletes what has arrived of a blob that is given up on.
    pub fn discard(folder: &Path, blob: Blob) {
        fs::remove_file(path(folder, blob.sha256).with_extension("part")).ok();
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 != CHUNK.min(self.blob.size - self.offset()) {
            return Err(damaged());
        }
        self.tally.add(bytes);
        let failed = failed("write", &self.part);
        self.file.write_all(bytes).map_err(&failed)?;
        if self.offset().is_multiple_of(FLUSH_EVERY) {
            self.flusher.begin(&self.file).map_err(failed)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let failed = failed("write", &self.whole);
        if self.tally.blob().sha256 != self.blob.sha256 {
            return Err(damaged());
        }
        self.flusher
            .finish(&self.file)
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
    fn a_blob_of_several_slices_is_kept_whole_up_to_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        for size in [0, FLUSH_EVERY, FLUSH_EVERY * 2 + 5] {
            let bytes: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let blob = keep(&bytes[..], folder.path(), size, "it is").unwrap();
            assert_eq!((blob.size, blob.sha256), (size, Checksum(Sha256::digest(&bytes).into())));
            assert!(fs::read(path(folder.path(), blob.sha256)).unwrap() == bytes);
        }
        let refused = keep(io::repeat(7), folder.path(), FLUSH_EVERY, "it is").unwrap_err();
        assert_eq!((refused.code, files::children(folder.path()).len()), (Code::TooLarge, 3));
    }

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
                assert_eq!(arrival.offset(), offset);
                arrival.append(&chunk(there.path(), blob.sha256, offset).unwrap()).unwrap();
            }
            assert_eq!(arrival.finish().is_ok(), arrives);
        }
        assert_eq!(fs::read(path(here.path(), blob.sha256)).unwrap(), bytes);
    }
}

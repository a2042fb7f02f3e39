//! A task's output on disk: the end of each stream, with credentials masked.
//!
//! A stream is a few files, each named after the offset at which it starts. When a new one begins
//! the oldest is deleted, which caps the stream without ever rewriting it.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use bedo_proto::wire::Chunk;
use bedo_sys::files;

const STREAMS: [&str; 3] = ["stdout", "stderr", "order"];
const SEGMENTS: usize = 8;

pub struct Writer {
    dir: PathBuf,
    stream: usize,
    segment_len: u64,
    written: u64,
    starts: VecDeque<u64>,
    file: Option<File>,
}

impl Writer {
    pub fn new(dir: PathBuf, stream: usize, limit: u64) -> Self {
        let segment_len = (limit / SEGMENTS as u64).max(1);
        Self { dir, stream, segment_len, written: 0, starts: VecDeque::new(), file: None }
    }

    /// After an error the bytes are missing from the log, and later ones keep their offsets.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.written + bytes.len() as u64;
        let result = self.write(bytes);
        if result.is_err() {
            self.file = None;
            self.written = end;
        }
        result
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let used = self.written - self.starts.back().unwrap_or(&0);
            let Some(file) = self.file.as_mut().filter(|_| used < self.segment_len) else {
                self.begin_segment()?;
                continue;
            };
            let (now, later) = bytes.split_at(bytes.len().min((self.segment_len - used) as usize));
            file.write_all(now)?;
            self.written += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    fn begin_segment(&mut self) -> io::Result<()> {
        if self.starts.len() == SEGMENTS
            && let Some(oldest) = self.starts.pop_front()
        {
            fs::remove_file(segment(&self.dir, self.stream, oldest))?;
        }
        files::create_private_dir(&self.dir)?;
        self.file = Some(files::private().open(segment(&self.dir, self.stream, self.written))?);
        self.starts.push_back(self.written);
        Ok(())
    }
}

fn segment(dir: &Path, stream: usize, start: u64) -> PathBuf {
    dir.join(format!("{}.{start}", STREAMS[stream]))
}

/// The offsets at which a stream's files start, in order.
fn starts(dir: &Path, stream: usize) -> Vec<u64> {
    let start_of = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.strip_prefix(STREAMS[stream])?.strip_prefix('.')?.parse().ok()
    };
    let mut starts: Vec<u64> =
        fs::read_dir(dir).into_iter().flatten().flatten().filter_map(start_of).collect();
    starts.sort_unstable();
    starts
}

/// The offsets of a stream that are kept.
pub fn kept(dir: &Path, stream: usize) -> Range<u64> {
    let starts = starts(dir, stream);
    let end_of = |start: &u64| {
        start + fs::metadata(segment(dir, stream, *start)).map_or(0, |file| file.len())
    };
    starts.first().copied().unwrap_or(0)..starts.last().map_or(0, end_of)
}

/// All that is kept of `range`.
pub fn read_range(dir: &Path, stream: usize, mut range: Range<u64>) -> Vec<u8> {
    let mut all = Vec::new();
    while !range.is_empty() {
        let Chunk { offset, mut bytes } = read(dir, stream, range.start, range.end - range.start);
        bytes.truncate(range.end.saturating_sub(offset) as usize);
        if bytes.is_empty() {
            break;
        }
        range.start = offset + bytes.len() as u64;
        all.extend(bytes);
    }
    all
}

/// Up to `limit` bytes from `offset`, or from the next byte that is still kept.
pub fn read(dir: &Path, stream: usize, offset: u64, limit: u64) -> Chunk {
    let from = |start: u64| {
        let (offset, mut bytes) = (offset.max(start), Vec::new());
        let mut file = File::open(segment(dir, stream, start)).ok()?;
        file.seek(SeekFrom::Start(offset - start)).ok()?;
        file.take(limit).read_to_end(&mut bytes).ok()?;
        (!bytes.is_empty()).then_some(Chunk { offset, bytes })
    };
    starts(dir, stream).into_iter().find_map(from).unwrap_or(Chunk { offset, bytes: Vec::new() })
}

/// Deletes the oldest tasks' logs under `root` until all fit `limit` bytes.
pub fn prune(root: &Path, limit: u64, in_use: impl Fn(&str) -> bool) {
    const BLOCK: u64 = 4096;
    let entries = |dir: &Path| fs::read_dir(dir).into_iter().flatten().flatten();
    let weigh = |entry: fs::DirEntry| {
        let sizes = entries(&entry.path()).filter_map(|file| Some(file.metadata().ok()?.len()));
        let size: u64 = sizes.map(|len| len.next_multiple_of(BLOCK)).sum();
        Some((entry.metadata().ok()?.modified().ok()?, size + BLOCK, entry))
    };
    let mut logs: Vec<_> = entries(root).filter_map(weigh).collect();
    logs.sort_by_key(|(modified, ..)| std::cmp::Reverse(*modified));
    let mut total = 0;
    for (_, size, entry) in logs {
        total += size;
        if total > limit && !in_use(&entry.file_name().to_string_lossy()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_end_at_the_right_offsets() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("task");
        let all: Vec<u8> = (0..=255).cycle().take(10_050).collect();
        let mut writer = Writer::new(dir.clone(), 0, 800);
        all.chunks(333).for_each(|piece| writer.append(piece).unwrap());

        let first = read(&dir, 0, 0, 64).offset;
        let mut kept = Vec::new();
        while let Chunk { bytes, .. } = read(&dir, 0, first + kept.len() as u64, 64)
            && !bytes.is_empty()
        {
            kept.extend(bytes);
        }
        assert_eq!((first, kept), (9300, all[9300..].to_vec()));

        prune(root.path(), 0, |name| name == "task");
        assert!(dir.exists());
        prune(root.path(), 0, |_| false);
        assert!(!dir.exists());
    }
}

//! Flushing a large file while more is written to it.

use std::{
    fs::{self, File},
    io,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

/// One flush runs at a time, so a slow disk holds the writer back.
pub struct Flusher {
    path: PathBuf,
    running: Option<JoinHandle<io::Result<()>>>,
}

impl Flusher {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), running: None }
    }

    /// Starts to flush what has been written so far. If that fails, the file is deleted: the system reports a failed
    /// write only once, and by then nobody may be waiting for the result.
    pub fn begin(&mut self, file: &File) -> io::Result<()> {
        self.wait()?;
        let (file, path) = (file.try_clone()?, self.path.clone());
        let flush = move || file.sync_data().inspect_err(|_| _ = fs::remove_file(path));
        self.running = Some(thread::Builder::new().spawn(flush)?);
        Ok(())
    }

    /// Returns once the whole file is on disk.
    pub fn finish(mut self, file: &File) -> io::Result<()> {
        self.wait().and_then(|()| file.sync_all())
    }

    fn wait(&mut self) -> io::Result<()> {
        let Some(flush) = self.running.take() else { return Ok(()) };
        flush.join().unwrap_or_else(|panic| resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flush_that_fails_deletes_the_file_and_is_reported_at_the_end() {
        let draft = tempfile::NamedTempFile::new().unwrap();
        let mut flusher = Flusher::new(draft.path());
        let cannot_be_flushed = File::open("/dev/null").unwrap();
        flusher.begin(&cannot_be_flushed).unwrap();
        assert!(flusher.finish(draft.as_file()).is_err());
        assert!(!draft.path().exists());
    }
}

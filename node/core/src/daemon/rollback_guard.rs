//! A small file beside the store, by which a node can tell that its store has gone back in time.
//!
//! The file holds the latest event cursor, which reveals a store that has lost its last commits.
//! Its timestamps reveal a home that was restored from a copy, since no copy can preserve a file's
//! change time (ctime).

use std::{
    fs::{self, File},
    io,
};

use bedo_api::config::Home;
use bedo_sys::files::{self, Inode};

/// A write sets a file's ctime and mtime together, so they differ by less than this.
const SAME_MOMENT_MS: i64 = 50;
/// Far longer than it takes from reading the clock to writing the file.
const WRITTEN_WITHIN_MS: i64 = 10_000;

pub struct RollbackGuard(File);

impl RollbackGuard {
    pub fn open(home: &Home) -> io::Result<Self> {
        files::private().open(home.rollback_guard()).map(Self)
    }

    /// Records `cursor` without a flush. After a power cut the guard may lag the store, which is
    /// not taken for a rollback.
    pub fn set(&self, cursor: i64) {
        files::write_at(&self.0, &[cursor, 0].map(i64::to_le_bytes).concat(), 0).ok();
    }

    pub fn close(&self) {
        files::write_at(&self.0, &bedo_sys::now().0.to_le_bytes(), 8)
            .and_then(|()| self.0.sync_all())
            .ok();
    }

    pub fn shows_rollback(home: &Home, cursor: i64) -> bool {
        let (Ok(bytes), Ok(file)) =
            (fs::read(home.rollback_guard()), home.rollback_guard().metadata())
        else {
            return false;
        };
        let ([marked, closed], []) = bytes.as_chunks::<8>() else { return false };
        let (marked, closed) = (i64::from_le_bytes(*marked), i64::from_le_bytes(*closed));
        let in_ms = |(seconds, nanoseconds): (i64, i64)| seconds * 1000 + nanoseconds / 1_000_000;
        let inode = Inode::of(&file);
        let (changed, written) = (in_ms(inode.changed), in_ms(inode.modified));
        marked > cursor
            || changed - written > SAME_MOMENT_MS
            || (closed > 0 && written - closed > WRITTEN_WITHIN_MS)
    }
}

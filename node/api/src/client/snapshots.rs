//! Taking a snapshot of a checkout, also through a node that has not been restarted since an upgrade.

use super::Client;
use crate::{
    Code, Result,
    code::{TakeSnapshot, TakeSnapshotWith, Taken},
};

impl Client {
    /// A node of release 0.1.0 sends only the files, which is enough unless `take` asks for more.
    pub fn snapshot(&mut self, take: TakeSnapshotWith) -> Result<Taken> {
        let asks_for_more = take.history == Some(true) || !take.include.is_empty();
        match self.call(&take) {
            Err(error) if error.code == Code::Usage && !asks_for_more => {
                self.call(&TakeSnapshot(take.path))
            }
            taken => taken,
        }
    }
}

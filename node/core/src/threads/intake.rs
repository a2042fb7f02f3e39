//! How much of a thread a peer may make this machine store.
//!
//! A machine that is invited to a thread must take in the history before its invitation, and cannot
//! tell meanwhile whether an invitation will come. Members are trusted with that. Guests are not.

use std::collections::BTreeMap;

use bedo_proto::{MachineId, Record, ThreadId, Time};

use crate::fleet::{Fleet, RateLimit};

/// Bytes that one guest may send of threads that this machine is not in, until the node restarts.
const MAX_UNINVITED: usize = 16 << 20;

#[derive(Default)]
pub struct Intake {
    rate: RateLimit,
    uninvited: BTreeMap<MachineId, Uninvited>,
}

/// The bytes that are stored from one guest, of threads that this machine is not in.
#[derive(Default)]
struct Uninvited {
    total: usize,
    by_thread: BTreeMap<ThreadId, usize>,
}

impl Intake {
    /// Whether `peer` may add `record` now. Only what guests write is counted, so a guest can pass
    /// on a long history of members' changes at full speed.
    pub fn admits(&mut self, fleet: &Fleet, peer: MachineId, record: &Record, now: Time) -> bool {
        let is_counted =
            peer != fleet.me && fleet.is_guest(peer) && fleet.is_guest(record.author());
        !is_counted || self.rate.admits(peer, true, record, now)
    }

    /// Whether `peer` may add `record` to a thread that this machine has yet to be invited to.
    pub fn has_room_uninvited(&self, peer: MachineId, record: &Record) -> bool {
        let stored = self.uninvited.get(&peer).map_or(0, |uninvited| uninvited.total);
        stored + record.bytes().len() <= MAX_UNINVITED
    }

    /// Counts a record once it is stored, and not before: a guest sends a deferred page again.
    pub fn note_uninvited(
        &mut self,
        fleet: &Fleet,
        peer: MachineId,
        thread: ThreadId,
        record: &Record,
    ) {
        if peer != fleet.me && fleet.is_guest(peer) {
            let uninvited = self.uninvited.entry(peer).or_default();
            uninvited.total += record.bytes().len();
            *uninvited.by_thread.entry(thread).or_default() += record.bytes().len();
        }
    }

    /// This machine is now in `thread`, so its history no longer counts against any guest.
    pub fn note_invitation(&mut self, thread: ThreadId) {
        for uninvited in self.uninvited.values_mut() {
            uninvited.total -= uninvited.by_thread.remove(&thread).unwrap_or(0);
        }
    }
}

//! How much of a thread a peer may make this machine store.
//!
//! A machine that is invited to a thread must take in the history before its invitation, and cannot
//! tell meanwhile whether an invitation will come. Members are trusted with that. Guests are not.

use std::collections::BTreeMap;

use bedo_crdt::{Change, Content, Party};
use bedo_proto::{MachineId, Record, ThreadId, Time};

use crate::fleet::{Fleet, RateLimit};

/// Bytes that one guest may send of threads that this machine is not in, until the node restarts.
const MAX_UNINVITED: usize = 16 << 20;

#[derive(Default)]
pub struct Intake {
    rate: RateLimit,
    uninvited: BTreeMap<MachineId, BTreeMap<ThreadId, usize>>,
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
        let stored = self.uninvited.get(&peer).map_or(0, |threads| threads.values().sum());
        stored + record.bytes().len() <= MAX_UNINVITED
    }

    /// Only what was stored counts. An honest guest sends a page again when it was put off.
    pub fn note_uninvited(
        &mut self,
        fleet: &Fleet,
        peer: MachineId,
        thread: ThreadId,
        record: &Record,
    ) {
        if peer != fleet.me && fleet.is_guest(peer) {
            *self.uninvited.entry(peer).or_default().entry(thread).or_default() +=
                record.bytes().len();
        }
    }

    /// The history of `thread` was wanted after all.
    pub fn note_invitation(&mut self, thread: ThreadId) {
        for threads in self.uninvited.values_mut() {
            threads.remove(&thread);
        }
    }
}

/// Whether `change` claims to bring in this machine's person, or one of its Bedos.
pub fn invites_me(fleet: &Fleet, change: &Change) -> bool {
    change.read_entries().iter().any(|(_, entry)| match &entry.content {
        Content::Invite(Party::Person(person)) => *person == fleet.person_of(fleet.me),
        Content::Invite(Party::Bedo(bedo)) => bedo.machine == fleet.me,
        _ => false,
    })
}

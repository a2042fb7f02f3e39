//! Who is in a thread, as of some set of changes.
//!
//! Each change is judged by the participants in its causal past alone, so every machine judges it
//! the same and none has to take a verdict back.

use std::collections::{BTreeMap, BTreeSet};

use bedo_proto::{MachineId, MessageId, PersonId, RecordId};
use serde::{Deserialize, Serialize};

use crate::{Content, Entry, Invalid, Origin, Party, change::seat_id};

/// The most invitations that a thread can ever have, including removed ones.
const MAX_SEATS: usize = 512;

/// One invitation. A party is in the thread while it has a valid seat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub party: Party,
    /// The machine that signed the invitation; `None` for the seats that a thread starts with.
    pub by: Option<MachineId>,
    /// The seat that made the inviting machine a participant when it signed.
    sponsor: Option<MessageId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Participants {
    seats: BTreeMap<MessageId, Seat>,
    /// For each removed seat, the invitations by its holder that stay valid: those that every
    /// change which removed it had seen.
    removed: BTreeMap<MessageId, BTreeSet<MessageId>>,
}

fn hosts(party: &Party, machine: MachineId, person: PersonId) -> bool {
    match party {
        Party::Person(id) => *id == person,
        Party::Bedo(bedo) => bedo.machine == machine,
    }
}

impl Participants {
    pub fn at_start(origin: &Origin) -> Self {
        let parties = match origin.clone() {
            Origin::Group { founder, .. } => vec![founder],
            Origin::Direct { person, bedo } => vec![Party::Person(person), Party::Bedo(bedo)],
            Origin::Desk { bedo } => vec![Party::Bedo(bedo)],
        };
        let seats = (0..).zip(parties).map(|(index, party)| {
            (seat_id(RecordId::default(), index), Seat { party, by: None, sponsor: None })
        });
        Self { seats: seats.collect(), removed: BTreeMap::new() }
    }

    /// Merges the participants of two branches of history. The order and the number of merges do
    /// not matter.
    pub fn merge(&mut self, other: &Participants) {
        self.seats.extend(other.seats.clone());
        for (seat, known) in &other.removed {
            let both = self.removed.entry(*seat).or_insert_with(|| known.clone());
            both.retain(|sponsored| known.contains(sponsored));
        }
    }

    /// The valid seats: not removed, and not given concurrently with the removal of their giver.
    pub fn seats(&self) -> impl Iterator<Item = (MessageId, &Seat)> {
        let seats = self.seats.iter().map(|(id, seat)| (*id, seat));
        seats.filter(|(id, _)| !self.removed.contains_key(id) && self.was_sponsored(*id))
    }

    fn was_sponsored(&self, mut id: MessageId) -> bool {
        // A sponsor is in the causal past of the seat that it sponsors, so the loop ends.
        while let Some(sponsor) = self.seats.get(&id).and_then(|seat| seat.sponsor) {
            if self.removed.get(&sponsor).is_some_and(|known| !known.contains(&id)) {
                return false;
            }
            id = sponsor;
        }
        true
    }

    pub fn parties(&self) -> BTreeSet<&Party> {
        self.seats().map(|(_, seat)| &seat.party).collect()
    }

    pub fn contains(&self, party: &Party) -> bool {
        self.seats().any(|(_, seat)| seat.party == *party)
    }

    /// Whether `machine` receives the thread, because its person or one of its Bedos is a
    /// participant.
    pub fn reaches(&self, machine: MachineId, person: PersonId) -> bool {
        self.seats().any(|(_, seat)| hosts(&seat.party, machine, person))
    }

    /// Judges a change whose causal past has these participants. Gives the participants after it,
    /// if it invites or removes anyone.
    pub fn after(
        &self,
        origin: &Origin,
        change: RecordId,
        (author, person): (MachineId, PersonId),
        entries: &[(u16, Entry)],
    ) -> Result<Option<Participants>, Invalid> {
        let own = self.seats().filter(|(_, seat)| hosts(&seat.party, author, person));
        let sponsor = own.min_by_key(|(_, seat)| &seat.party).map(|(id, _)| id);
        // A desk is open to the whole fleet, which the machines that pass it on enforce.
        if sponsor.is_none() && !matches!(origin, Origin::Desk { .. }) {
            return Err(Invalid::Outsider);
        }
        let mut next: Option<Participants> = None;
        for (index, entry) in entries {
            let (Content::Invite(party) | Content::Remove(party)) = &entry.content else {
                continue;
            };
            if !matches!(origin, Origin::Group { .. }) {
                return Err(Invalid::FixedParticipants);
            }
            let changed = next.get_or_insert_with(|| self.clone());
            if matches!(entry.content, Content::Remove(_)) {
                changed.remove(party);
            } else if !changed.contains(party) {
                if changed.seats.len() >= MAX_SEATS {
                    return Err(Invalid::Full);
                }
                let seat = Seat { party: party.clone(), by: Some(author), sponsor };
                changed.seats.insert(seat_id(change, *index), seat);
            }
        }
        Ok(next)
    }

    fn remove(&mut self, party: &Party) {
        for (id, _) in self.seats.iter().filter(|(_, seat)| seat.party == *party) {
            let sponsored = self.seats.iter().filter(|(_, seat)| seat.sponsor == Some(*id));
            self.removed.entry(*id).or_insert_with(|| sponsored.map(|(id, _)| *id).collect());
        }
    }
}

//! Who is in the fleet, computed from the whole ledger.
//!
//! A key affects only lower ranks, so the ranks can be settled from the top down and the result
//! depends on the set of records alone, never on their order or dates.

mod compute;
mod persons;
mod records;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use records::{Admission, Founding, Person, Pin, Recovery, Removal, RoleChange};

use crate::{MachineId, Name, PersonId, Record, RecordId, Tag, Time, ledger::Ledger, rights::Role};

/// A machine with a standing admission. It may since have been removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: MachineId,
    pub name: Name,
    pub person: Person,
    pub role: Role,
    /// The highest role it has held. Only a higher one can remove it.
    pub peak: Role,
    pub until: Option<Time>,
    pub removed: Option<Removed>,
    admission: RecordId,
    role_change: Option<RecordId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removed {
    /// The key that signed the removal. For an owner that was replaced, it is the recovery key.
    pub by: MachineId,
    pub at: Time,
    pub reason: Option<String>,
    pub record: RecordId,
}

impl Member {
    pub fn is_active(&self, now: Time) -> bool {
        self.removed.is_none() && !self.has_lapsed(now)
    }

    pub fn has_lapsed(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    members: BTreeMap<MachineId, Member>,
    /// The rank at which each record counts. A record that is not here is void.
    authority: BTreeMap<RecordId, Role>,
    pins: BTreeMap<Tag, BTreeSet<MachineId>>,
    persons: persons::Persons,
}

impl Membership {
    pub fn of(ledger: &Ledger) -> Self {
        Self { persons: persons::of(ledger), ..compute::membership(ledger) }
    }

    pub fn get(&self, machine: MachineId) -> Option<&Member> {
        self.members.get(&machine)
    }

    pub fn active(&self, machine: MachineId, now: Time) -> Option<&Member> {
        self.get(machine).filter(|member| member.is_active(now))
    }

    /// Present and former members.
    pub fn all(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    /// Whether `machine` was admitted as one of `person`'s by a key that had the rank to do so at
    /// some time. Unlike membership this never turns false again, so a thread can judge old
    /// changes by it.
    pub fn ever_belonged(&self, machine: MachineId, person: PersonId) -> bool {
        self.persons.contains(&(machine, person))
    }

    /// The rank at which a ledger record counts, or `None` if it is void.
    pub fn authority(&self, record: RecordId) -> Option<Role> {
        self.authority.get(&record).copied()
    }

    /// The tags that count for a machine which says it has `claimed`.
    pub fn tags(&self, machine: MachineId, claimed: &BTreeSet<Tag>) -> BTreeSet<Tag> {
        let free = claimed.iter().filter(|tag| !self.pins.contains_key(tag));
        let pinned = self.pins.iter().filter(|(_, to)| to.contains(&machine)).map(|(tag, _)| tag);
        free.chain(pinned).cloned().collect()
    }

    pub fn pins(&self) -> &BTreeMap<Tag, BTreeSet<MachineId>> {
        &self.pins
    }

    /// The records by `author` that count now, each with its rank.
    pub fn standing<'a>(
        &'a self,
        ledger: &'a Ledger,
        author: MachineId,
    ) -> impl Iterator<Item = (RecordId, Role)> + 'a {
        let own = ledger.records().filter(move |record| record.author() == author);
        own.filter_map(|record| Some((record.id(), self.authority(record.id())?)))
    }

    /// The records that show `machine`'s admission, role and removal to a member that knows
    /// only the founding record.
    pub fn proof(&self, ledger: &Ledger, machine: MachineId) -> Vec<Record> {
        let mut needed: BTreeSet<RecordId> = ledger.recoveries.keys().copied().collect();
        let mut open = vec![machine];
        if self.get(machine).is_none() {
            // The records about its inviter show why its admission is void.
            let admissions = ledger.admissions().filter(|a| a.body.machine == machine);
            open.extend(admissions.map(|admission| admission.author));
        }
        while let Some(machine) = open.pop() {
            let Some(member) = self.get(machine) else { continue };
            let removal = member.removed.as_ref().map(|removed| removed.record);
            for id in [Some(member.admission), member.role_change, removal].into_iter().flatten() {
                if needed.insert(id) {
                    open.extend(ledger.get(id).map(Record::author));
                }
            }
        }
        ledger.records().filter(|record| needed.contains(&record.id())).cloned().collect()
    }

    /// The owner's record that gives `machine` a new role and leaves its past acts standing.
    pub fn role_change(&self, ledger: &Ledger, member: &Member, role: Role) -> RoleChange {
        // The member's grants to itself are not kept, or it would retain the rights that a demotion
        // takes away.
        let is_own = |id: &RecordId| {
            ledger.grants.get(id).is_some_and(|grant| grant.body.holder == member.id)
        };
        let at_peak = self
            .standing(ledger, member.id)
            .filter(|(id, rank)| *rank == member.peak && !is_own(id));
        let last = member.role_change.map_or(0, |id| ledger.role_changes[&id].body.counter);
        RoleChange {
            machine: member.id,
            role,
            counter: last.saturating_add(1),
            keep: at_peak.map(|(id, _)| id).collect(),
        }
    }

    pub fn pin(&self, ledger: &Ledger, tag: Tag, machines: BTreeSet<MachineId>) -> Pin {
        let standing =
            ledger.pins.values().filter(|pin| self.authority(pin.id) >= Some(Role::Admin));
        let last = standing.filter(|pin| pin.body.tag == tag).map(|pin| pin.body.counter).max();
        Pin { tag, machines, counter: last.unwrap_or(0).saturating_add(1) }
    }

    /// The recovery that makes `heir` the owner. Of the earlier owners' standing records it keeps
    /// those that `trusted` accepts.
    pub fn recovery(
        &self,
        ledger: &Ledger,
        heir: &Member,
        at: Time,
        trusted: impl Fn(RecordId) -> bool,
    ) -> Recovery {
        let owners = self.all().filter(|member| member.peak == Role::Owner && member.id != heir.id);
        let replaces: BTreeSet<MachineId> = owners.map(|member| member.id).collect();
        let standing = replaces.iter().flat_map(|owner| self.standing(ledger, *owner));
        let last = ledger.recoveries.values().map(|recovery| recovery.body.epoch).max();
        Recovery {
            epoch: last.unwrap_or(0).saturating_add(1),
            owner: heir.id,
            name: heir.name.clone(),
            person: heir.person.clone(),
            keep: standing.map(|(id, _)| id).filter(|id| trusted(*id)).collect(),
            replaces,
            at,
        }
    }
}

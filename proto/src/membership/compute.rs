//! The top-down pass that turns a ledger into a [`Membership`].

use std::collections::{BTreeMap, BTreeSet};

use super::{Admission, Member, Membership, Person, Removal, Removed};
use crate::{
    MachineId, Name, Record, RecordId,
    ledger::{Ledger, Signed},
    rights::Role,
};

pub(super) fn membership(ledger: &Ledger) -> Membership {
    let mut pass = Pass { ledger, fleet: Membership::default(), removals: BTreeMap::new() };
    pass.settle_owners();
    pass.apply_records_of(Role::Owner);
    for rank in [Role::Admin, Role::Member, Role::Guest] {
        pass.weigh_records_of(rank);
        pass.apply_records_of(rank);
    }
    pass.apply_pins();
    pass.fleet
}

struct Pass<'a> {
    ledger: &'a Ledger,
    fleet: Membership,
    /// Removals signed by keys whose rank is settled, by target.
    removals: BTreeMap<MachineId, Vec<&'a Signed<Removal>>>,
}

fn owner(id: MachineId, name: &Name, person: &Person, admission: RecordId) -> Member {
    Member {
        id,
        name: name.clone(),
        person: person.clone(),
        role: Role::Owner,
        peak: Role::Owner,
        until: None,
        removed: None,
        admission,
        role_change: None,
    }
}

impl<'a> Pass<'a> {
    /// Adds the present owner and the replaced ones, and decides which of their records count.
    fn settle_owners(&mut self) {
        let founding = &self.ledger.founding;
        let mut recoveries: Vec<_> = self.ledger.recoveries.values().collect();
        recoveries.sort_by_key(|recovery| (recovery.body.epoch, recovery.id));

        let first = owner(founding.author, &founding.body.name, &founding.body.person, founding.id);
        let heirs =
            recoveries.iter().map(|r| owner(r.body.owner, &r.body.name, &r.body.person, r.id));
        let latest = recoveries.last();
        let present = latest.map_or(founding.author, |recovery| recovery.body.owner);
        for mut member in std::iter::once(first).chain(heirs) {
            if member.id != present {
                // The heir of a recovery that lost to a concurrent one keeps its earlier role.
                let replaced = recoveries.iter().find(|r| r.body.replaces.contains(&member.id));
                let Some(recovery) = replaced else { continue };
                member.removed = Some(Removed {
                    by: recovery.author,
                    at: recovery.body.at,
                    reason: None,
                    record: recovery.id,
                });
            }
            self.fleet.members.insert(member.id, member);
        }
        for record in self.records_of(Role::Owner) {
            let kept = latest.is_some_and(|recovery| recovery.body.keep.contains(&record.id()));
            if record.author() == present || kept {
                self.fleet.authority.insert(record.id(), Role::Owner);
            }
        }
    }

    fn peak(&self, machine: MachineId) -> Option<Role> {
        self.fleet.get(machine).map(|member| member.peak)
    }

    fn records_of(&self, rank: Role) -> Vec<&'a Record> {
        self.ledger.records().filter(|record| self.peak(record.author()) == Some(rank)).collect()
    }

    /// Decides which members of peak `rank` are removed, and what their records count for.
    fn weigh_records_of(&mut self, rank: Role) {
        let mut cuts: BTreeMap<MachineId, Vec<&BTreeSet<RecordId>>> = BTreeMap::new();
        for member in self.fleet.members.values_mut().filter(|member| member.peak == rank) {
            let mut removals = self.removals.remove(&member.id).unwrap_or_default();
            removals.retain(|removal| self.fleet.authority[&removal.id] > rank);
            if removals.is_empty() {
                // A key's removal of itself counts only if no higher rank has removed it. Otherwise
                // a stolen key could void its own past records.
                let all = self.ledger.removals.values();
                removals
                    .extend(all.filter(|r| r.author == member.id && r.body.machine == member.id));
            }
            member.removed = removals.iter().min_by_key(|r| (r.body.at, r.id)).map(|r| Removed {
                by: r.author,
                at: r.body.at,
                reason: r.body.reason.clone(),
                record: r.id,
            });
            cuts.insert(member.id, removals.iter().map(|removal| &removal.body.keep).collect());
        }
        for record in self.records_of(rank) {
            let (id, author) = (record.id(), &self.fleet.members[&record.author()]);
            if cuts[&author.id].iter().all(|keep| keep.contains(&id)) {
                let change = author.role_change.map(|change| &self.ledger.role_changes[&change]);
                let kept = change.is_some_and(|change| change.body.keep.contains(&id));
                self.fleet.authority.insert(id, if kept { author.peak } else { author.role });
            }
        }
    }

    /// The standing records in `records` whose authors have peak `rank`, each with its authority.
    fn signed_by<B>(
        &self,
        rank: Role,
        records: &'a BTreeMap<RecordId, Signed<B>>,
    ) -> Vec<(&'a Signed<B>, Role)> {
        let own = records.values().filter(|record| self.peak(record.author) == Some(rank));
        own.filter_map(|record| Some((record, self.fleet.authority(record.id)?))).collect()
    }

    fn apply_records_of(&mut self, rank: Role) {
        // Of two admissions of one key, the higher inviter's counts, then the higher role.
        let mut admissions = self.signed_by(rank, &self.ledger.admissions);
        admissions.sort_by_key(|(a, by)| std::cmp::Reverse((*by, a.body.role, a.body.at, a.id)));
        for (admission, by) in admissions {
            if admission.body.role < by && self.may_name_person(admission, by) {
                self.admit(admission);
            }
        }
        for (removal, _) in self.signed_by(rank, &self.ledger.removals) {
            self.removals.entry(removal.body.machine).or_default().push(removal);
        }
    }

    /// Below admin, an inviter cannot add a machine to somebody else and so read their threads.
    fn may_name_person(&self, admission: &Signed<Admission>, by: Role) -> bool {
        by >= Role::Admin
            || admission.body.person.id == self.fleet.members[&admission.author].person.id
            || admission.body.names_new_person(admission.author)
    }

    fn admit(&mut self, admission: &Signed<Admission>) {
        let Admission { machine, name, person, role, until, .. } = admission.body.clone();
        if self.fleet.members.contains_key(&machine) {
            return;
        }
        let changes: Vec<_> = (self.ledger.role_changes.values())
            .filter(|change| change.body.machine == machine && change.body.role < Role::Owner)
            .filter(|change| self.fleet.authority(change.id) == Some(Role::Owner))
            .collect();
        // An admission expires no later than its inviter's, or a member could outlast its own term
        // on a second machine.
        let until = until.into_iter().chain(self.fleet.members[&admission.author].until).min();
        let latest = changes.iter().max_by_key(|change| (change.body.counter, change.id));
        let member = Member {
            id: machine,
            name,
            person,
            role: latest.map_or(role, |change| change.body.role),
            peak: changes.iter().map(|change| change.body.role).fold(role, Role::max),
            until,
            removed: None,
            admission: admission.id,
            role_change: latest.map(|change| change.id),
        };
        self.fleet.members.insert(machine, member);
    }

    fn apply_pins(&mut self) {
        let mut pins: Vec<_> = self.ledger.pins.values().collect();
        pins.retain(|pin| self.fleet.authority(pin.id) >= Some(Role::Admin));
        pins.sort_by_key(|pin| (pin.body.counter, pin.id));
        self.fleet.pins =
            pins.iter().map(|p| (p.body.tag.clone(), p.body.machines.clone())).collect();
        self.fleet.pins.retain(|_, machines| !machines.is_empty());
    }
}

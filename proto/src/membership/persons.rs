//! The persons for whom each machine may ever have written.
//!
//! A thread keeps its changes for good, so this set must only grow as records arrive. It therefore
//! ignores removals and demotions, and asks only whether the signer of an admission ever had the
//! rank to make it.

use std::collections::{BTreeMap, BTreeSet};

use super::Admission;
use crate::{
    MachineId, PersonId,
    ledger::{Ledger, Signed},
    rights::Role,
};

pub(super) type Persons = BTreeSet<(MachineId, PersonId)>;

pub(super) fn of(ledger: &Ledger) -> Persons {
    let founder = (ledger.founding.author, ledger.founding.body.person.id);
    let heirs = ledger.recoveries.values().map(|it| (it.body.owner, it.body.person.id));
    let mut persons: Persons = heirs.chain([founder]).collect();
    let ranks = highest_ranks(ledger, persons.iter().map(|(owner, _)| *owner).collect());

    let rank = |admission: &Signed<Admission>| ranks.get(&admission.author).copied();
    let mut open: Vec<_> = ledger.admissions().filter(|it| Some(it.body.role) < rank(it)).collect();
    // Repeat until nothing changes: a member can admit machines for its own person, and may get
    // that person from an admission later in the list.
    loop {
        let before = open.len();
        open.retain(|admission| {
            let Admission { machine, person, .. } = &admission.body;
            let counts = rank(admission) >= Some(Role::Admin)
                || admission.body.names_new_person(admission.author)
                || persons.contains(&(admission.author, person.id));
            if counts {
                persons.insert((*machine, person.id));
            }
            !counts
        });
        if open.len() == before {
            return persons;
        }
    }
}

/// The highest role that each key was given by a key that could give it. Guests admit nobody, so
/// they may be missing.
fn highest_ranks(ledger: &Ledger, owners: BTreeSet<MachineId>) -> BTreeMap<MachineId, Role> {
    let mut ranks: BTreeMap<_, _> = owners.iter().map(|owner| (*owner, Role::Owner)).collect();
    for role in [Role::Admin, Role::Member] {
        let admitted = ledger
            .admissions()
            .filter(|it| it.body.role == role && ranks.get(&it.author) > Some(&role))
            .map(|it| it.body.machine);
        let changed = (ledger.role_changes.values())
            .filter(|it| it.body.role == role && owners.contains(&it.author))
            .map(|it| it.body.machine);
        for machine in Vec::from_iter(admitted.chain(changed)) {
            ranks.entry(machine).or_insert(role);
        }
    }
    ranks
}

//! The signed statements from which a fleet's membership follows.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Body, Kind, MachineId, Name, PersonId, RecordId, Tag, Time, rights::Role};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    pub name: String,
}

impl Person {
    /// The person that a machine gets when its inviter names none.
    pub fn of_machine(machine: MachineId, name: String) -> Self {
        Self { id: PersonId::derive("person of machine", &[&machine.0]), name }
    }

    /// A new person whom `inviter` calls `name`. Two invitations for that name agree on the id.
    pub fn named_by(inviter: MachineId, name: String) -> Self {
        let id = PersonId::derive("named person", &[&inviter.0, name.to_lowercase().as_bytes()]);
        Self { id, name }
    }
}

/// Signed by the first owner under an all-zero fleet id. Its record id becomes the fleet's id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Founding {
    pub recovery: MachineId,
    pub name: Name,
    pub person: Person,
    pub at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Admission {
    pub machine: MachineId,
    pub name: Name,
    pub person: Person,
    pub role: Role,
    pub at: Time,
    /// When the membership lapses by itself.
    pub until: Option<Time>,
}

impl Admission {
    /// Whether its person is one that `inviter` may make up, and so cannot be somebody else.
    pub(super) fn names_new_person(&self, inviter: MachineId) -> bool {
        self.person.id == Person::of_machine(self.machine, String::new()).id
            || self.person.id == Person::named_by(inviter, self.person.name.clone()).id
    }
}

/// Ends a key's membership for good. A machine leaves by signing its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Removal {
    pub machine: MachineId,
    /// The removed key's records that still stand. Its others are void, whatever their date.
    pub keep: BTreeSet<RecordId>,
    pub at: Time,
    pub reason: Option<String>,
}

/// Only the owner signs these. For each machine the highest `(counter, record id)` counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoleChange {
    pub machine: MachineId,
    pub role: Role,
    pub counter: u64,
    /// The machine's records that go on counting at the highest rank it has held.
    pub keep: BTreeSet<RecordId>,
}

/// Signed by the recovery key. The highest `(epoch, record id)` names the owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recovery {
    pub epoch: u64,
    pub owner: MachineId,
    pub name: Name,
    pub person: Person,
    /// Every earlier owner. Each is removed.
    pub replaces: BTreeSet<MachineId>,
    /// The earlier owners' records that still stand.
    pub keep: BTreeSet<RecordId>,
    pub at: Time,
}

/// Reserves a tag for the named machines; with none, frees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    pub tag: Tag,
    pub machines: BTreeSet<MachineId>,
    pub counter: u64,
}

impl Body for Founding {
    const KIND: Kind = Kind::FOUNDING;
}

impl Body for Admission {
    const KIND: Kind = Kind::ADMISSION;
}

impl Body for Removal {
    const KIND: Kind = Kind::REMOVAL;
}

impl Body for RoleChange {
    const KIND: Kind = Kind::ROLE_CHANGE;
}

impl Body for Recovery {
    const KIND: Kind = Kind::RECOVERY;
}

impl Body for Pin {
    const KIND: Kind = Kind::PIN;
}

//! A fleet of numbered machines for this crate's tests. Machine 0 founds it.

use crate::{
    Body, FleetId, MachineId, Record, RecordId, SecretKey, Time,
    ledger::Ledger,
    membership::{Admission, Founding, Membership, Person, Removal},
    rights::Role,
};

pub const RECOVERY: u8 = 255;
pub const NOW: Time = Time(1_000_000);

pub fn key(n: u8) -> SecretKey {
    SecretKey::from_seed([n; 32])
}

pub fn id(n: u8) -> MachineId {
    key(n).id()
}

pub fn admission(n: u8, role: Role) -> Admission {
    Admission {
        machine: id(n),
        name: format!("m{n}").parse().unwrap(),
        person: Person::of_machine(id(n), format!("m{n}")),
        role,
        at: NOW,
        until: None,
    }
}

#[derive(Clone)]
pub struct World {
    pub ledger: Ledger,
}

impl World {
    /// Machine `n + 1` has `roles[n]`.
    pub fn new(roles: &[Role]) -> Self {
        let Admission { name, person, .. } = admission(0, Role::Owner);
        let founding = Founding { recovery: id(RECOVERY), name, person, at: NOW };
        let record = key(0).signer(FleetId::default()).sign(&founding).unwrap();
        let mut world = Self { ledger: Ledger::found(record).unwrap() };
        for (n, role) in (1..).zip(roles) {
            world.add(0, &admission(n, *role));
        }
        world
    }

    pub fn sign(&self, by: u8, body: &impl Body) -> Record {
        key(by).signer(self.ledger.fleet()).sign(body).unwrap()
    }

    pub fn add(&mut self, by: u8, body: &impl Body) -> RecordId {
        let record = self.sign(by, body);
        self.ledger.insert(&record).unwrap();
        record.id()
    }

    /// A removal that keeps all that stands now.
    pub fn removal(&self, n: u8) -> Removal {
        let keep = self.fleet().standing(&self.ledger, id(n)).map(|(id, _)| id).collect();
        Removal { machine: id(n), keep, at: NOW, reason: None }
    }

    pub fn fleet(&self) -> Membership {
        Membership::of(&self.ledger)
    }

    /// The role of machine `n`, if it is in the fleet.
    pub fn role(&self, n: u8) -> Option<Role> {
        self.fleet().active(id(n), NOW).map(|member| member.role)
    }
}

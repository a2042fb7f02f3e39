//! The grow-only set of records that every member keeps: membership, pins, grants and
//! revocations. It stores without judging; [`Membership`](crate::membership::Membership) and
//! [`grant`](crate::grant) decide what a record is worth.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Body, Digest, FleetId, Kind, MachineId, Record, RecordError, RecordId,
    grant::{Grant, Revocation},
    membership::{Admission, Founding, Pin, Recovery, Removal, RoleChange},
    rights::Role,
};

/// Bytes that one key may add: about 20,000 grants.
const QUOTA: usize = 8 << 20;
/// What a key may add beyond its quota to take rights away, which must stay possible.
const RESERVE: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Rejected {
    #[error("it belongs to another fleet, or not in the ledger")]
    Foreign,
    #[error("nobody has admitted its author")]
    UnknownAuthor,
    #[error("its author has used up its share of the ledger")]
    Quota,
}

/// A parsed record with the key that signed it.
#[derive(Clone, Debug)]
pub struct Signed<B> {
    pub id: RecordId,
    pub author: MachineId,
    pub body: B,
}

impl<B: Body> Signed<B> {
    pub fn open(record: &Record) -> Result<Self, RecordError> {
        Ok(Self { id: record.id(), author: record.author(), body: record.open()? })
    }
}

type Parsed<B> = BTreeMap<RecordId, Signed<B>>;

#[derive(Clone)]
pub struct Ledger {
    records: BTreeMap<RecordId, Record>,
    /// Each record comes after the admission of its author.
    arrival: Vec<RecordId>,
    digest: Digest,
    /// Every key that a stored record names as a member, with the bytes it has added.
    used: BTreeMap<MachineId, usize>,
    /// The keys that were ever given a role that can admit others, by a key that had one.
    admitters: BTreeSet<MachineId>,
    /// Maps a key that only guests have admitted to the guest whose quota it shares. Otherwise a
    /// guest could get a new quota with each void admission that it signs.
    charged_to: BTreeMap<MachineId, MachineId>,
    pub(crate) founding: Signed<Founding>,
    pub(crate) admissions: Parsed<Admission>,
    pub(crate) removals: Parsed<Removal>,
    pub(crate) role_changes: Parsed<RoleChange>,
    pub(crate) recoveries: Parsed<Recovery>,
    pub(crate) pins: Parsed<Pin>,
    pub(crate) grants: Parsed<Grant>,
    pub(crate) revokers: BTreeMap<RecordId, BTreeSet<MachineId>>,
}

impl Ledger {
    pub fn found(record: Record) -> Result<Self, RecordError> {
        let founding = Signed::<Founding>::open(&record)?;
        Ok(Self {
            arrival: vec![record.id()],
            records: [(record.id(), record)].into(),
            digest: Digest::default(),
            used: [(founding.author, 0), (founding.body.recovery, 0)].into(),
            admitters: [founding.author, founding.body.recovery].into(),
            charged_to: BTreeMap::new(),
            founding,
            admissions: Parsed::new(),
            removals: Parsed::new(),
            role_changes: Parsed::new(),
            recoveries: Parsed::new(),
            pins: Parsed::new(),
            grants: Parsed::new(),
            revokers: BTreeMap::new(),
        })
    }

    pub fn fleet(&self) -> FleetId {
        FleetId(self.founding.id.0)
    }

    pub fn recovery_key(&self) -> MachineId {
        self.founding.body.recovery
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn get(&self, id: RecordId) -> Option<&Record> {
        self.records.get(&id)
    }

    /// All records, in an order in which another ledger accepts them.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.arrival.iter().map(|id| &self.records[id])
    }

    pub fn grants(&self) -> impl Iterator<Item = &Signed<Grant>> {
        self.grants.values()
    }

    /// Every admission, standing or void.
    pub fn admissions(&self) -> impl Iterator<Item = &Signed<Admission>> {
        self.admissions.values()
    }

    /// Whether a record by `author` could be added.
    pub fn knows(&self, author: MachineId) -> bool {
        self.used.contains_key(&author)
    }

    /// Adds a record, and says whether it was new. One that this version cannot read is kept, so
    /// that it reaches the machines that can.
    pub fn insert(&mut self, record: &Record) -> Result<bool, Rejected> {
        if self.records.contains_key(&record.id()) {
            return Ok(false);
        }
        if record.fleet() != self.fleet() || !record.kind().is_ledger() {
            return Err(Rejected::Foreign);
        }
        let account = self.account_of(record.author());
        let used = self.used.get_mut(&account).ok_or(Rejected::UnknownAuthor)?;
        let quota = match record.kind() {
            Kind::REMOVAL | Kind::ROLE_CHANGE | Kind::REVOCATION => QUOTA + RESERVE,
            _ => QUOTA,
        };
        if *used + record.bytes().len() > quota {
            return Err(Rejected::Quota);
        }
        *used += record.bytes().len();
        self.index(record).ok();
        self.digest.mix(&[&record.id().0]);
        self.arrival.push(record.id());
        self.records.insert(record.id(), record.clone());
        Ok(true)
    }

    fn index(&mut self, record: &Record) -> Result<(), RecordError> {
        fn add<'a, B: Body>(to: &'a mut Parsed<B>, record: &Record) -> Result<&'a B, RecordError> {
            Ok(&to.entry(record.id()).or_insert(Signed::open(record)?).body)
        }
        let mut admitted = None;
        match record.kind() {
            Kind::ADMISSION => {
                let admission = add(&mut self.admissions, record)?;
                admitted = Some((admission.machine, admission.role));
            }
            Kind::RECOVERY if record.author() == self.recovery_key() => {
                let recovery = add(&mut self.recoveries, record)?;
                admitted = Some((recovery.owner, Role::Owner));
            }
            Kind::REMOVAL => _ = add(&mut self.removals, record)?,
            Kind::ROLE_CHANGE => {
                let RoleChange { machine, role, .. } = *add(&mut self.role_changes, record)?;
                self.note_role(record.author(), machine, role);
            }
            Kind::PIN => _ = add(&mut self.pins, record)?,
            Kind::GRANT => _ = add(&mut self.grants, record)?,
            Kind::REVOCATION => {
                let Revocation { grant } = record.open()?;
                self.revokers.entry(grant).or_default().insert(record.author());
            }
            _ => {}
        }
        if let Some((machine, role)) = admitted {
            if !self.knows(machine) {
                self.used.insert(machine, 0);
                self.charged_to.insert(machine, self.account_of(record.author()));
            }
            self.note_role(record.author(), machine, role);
        }
        Ok(())
    }

    fn note_role(&mut self, giver: MachineId, machine: MachineId, role: Role) {
        if self.admitters.contains(&giver) {
            self.charged_to.remove(&machine);
            if role > Role::Guest {
                self.admitters.insert(machine);
            }
        }
    }

    fn account_of(&self, author: MachineId) -> MachineId {
        self.charged_to.get(&author).copied().unwrap_or(author)
    }
}

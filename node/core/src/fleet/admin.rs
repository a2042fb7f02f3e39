//! Changing who is in the fleet: removal, roles, recovery and pins.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, listing};
use bedo_proto::{
    Kind, MachineId, Record, RecordId, SecretKey, Tag, Time,
    grant::Grant,
    membership::{Admission, Membership, Pin, Removal, RoleChange},
    rights::Role,
};

use super::Fleet;
use crate::engine::Tx;

fn forbidden(message: String) -> Error {
    Error::new(
        Code::Forbidden,
        message,
        "run it on a machine that may; `bedo fleet` shows the roles",
    )
}

impl Fleet {
    pub fn remove(
        &mut self,
        tx: &mut Tx,
        machine: MachineId,
        reason: Option<String>,
        distrust_since: Option<Time>,
        dry_run: bool,
    ) -> Result<bedo_api::fleet::Removal> {
        let own = self.own(tx.now)?;
        let peak = self.members.get(machine).map_or(Role::Guest, |member| member.peak);
        if peak == Role::Owner {
            let hint = "make another machine the owner first, with `bedo recover --key-file FILE` there; \
                        or remove all the others, after which `bedo leave` ends the fleet";
            return Err(Error::new(
                Code::Forbidden,
                "the owner's machine cannot leave or be removed",
                hint,
            ));
        }
        if machine != self.me && own.role <= peak {
            let name = self.names.machine(machine);
            return Err(forbidden(format!(
                "{name} is or was of role {peak}; only a higher role removes it"
            )));
        }
        let distrusted = Self::heard_since(tx.db, distrust_since)?;
        let standing = self.members.standing(&self.ledger, machine).map(|(id, _)| id);
        let keep = standing.filter(|id| !distrusted.contains(id)).collect();
        let removal = Removal { machine, keep, at: tx.now, reason };
        let report = self.foresee(&self.sign(&removal)?, machine, tx.now, dry_run);
        if !dry_run {
            self.publish(tx, &removal)?;
        }
        Ok(report)
    }

    /// Makes this machine the owner, and removes the one that was.
    pub fn recover(
        &mut self,
        tx: &mut Tx,
        key: &SecretKey,
        distrust_since: Option<Time>,
        dry_run: bool,
    ) -> Result<bedo_api::fleet::Removal> {
        if key.id() != self.ledger.recovery_key() {
            let hint = "use the recovery key that `bedo init` showed when this fleet was founded";
            return Err(Error::new(
                Code::WrongFleet,
                "that is the recovery key of another fleet",
                hint,
            ));
        }
        // Whoever stole the owner's machine may have removed every other, so a removed one may
        // recover.
        let heir = self
            .members
            .get(self.me)
            .ok_or_else(|| forbidden("this machine's admission is void".to_owned()))?;
        let owner = self
            .active(tx.now)
            .find(|member| member.role == Role::Owner)
            .map_or(self.me, |owner| owner.id);
        if owner == self.me {
            let hint = "run it on the machine that should take over";
            return Err(Error::new(Code::WrongState, "this machine is the owner already", hint));
        }
        let distrusted = Self::heard_since(tx.db, distrust_since)?;
        // Every record older than this machine's admission arrived together with the founding
        // record, so distrusting that one would distrust them all.
        if distrusted.contains(&RecordId(self.id().0)) {
            let message = "this machine joined after that time, so it would distrust all that \
                           the owner ever signed";
            return Err(Error::invalid(
                message,
                "nothing was changed; recover on a machine that joined earlier, \
                 or name a later time",
            ));
        }
        let recovery =
            self.members.recovery(&self.ledger, heir, tx.now, |id| !distrusted.contains(&id));
        let record = key.signer(self.id()).sign(&recovery)?;
        let report = self.foresee(&record, owner, tx.now, dry_run);
        if !dry_run {
            self.add_records(tx, &[record], self.me)?;
        }
        Ok(report)
    }

    pub fn set_role(&mut self, tx: &mut Tx, name: &str, role: Role) -> Result<MachineId> {
        if self.own(tx.now)?.role != Role::Owner {
            return Err(forbidden("only the owner changes roles".to_owned()));
        }
        let member = self.find_machine(name, tx.now)?;
        if role == Role::Owner || member.id == self.me {
            let hint =
                "to hand the fleet over, run `bedo recover --key-file FILE` on the new owner";
            return Err(Error::invalid(
                "the role of owner is neither given nor given up this way",
                hint,
            ));
        }
        let change = self.members.role_change(&self.ledger, member, role);
        self.publish(tx, &change)?;
        Ok(change.machine)
    }

    pub fn pin(&mut self, tx: &mut Tx, tag: Tag, machines: BTreeSet<MachineId>) -> Result<()> {
        if self.own(tx.now)?.role < Role::Admin {
            return Err(forbidden("only an admin or the owner pins tags".to_owned()));
        }
        self.publish(tx, &self.members.pin(&self.ledger, tag, machines)).map(drop)
    }

    /// What adding `record`, which removes `machine`, does to the fleet.
    fn foresee(
        &self,
        record: &Record,
        machine: MachineId,
        now: Time,
        dry_run: bool,
    ) -> bedo_api::fleet::Removal {
        let mut ledger = self.ledger.clone();
        ledger.insert(record).ok();
        let after = Membership::of(&ledger);
        let gone = self.active(now).filter(|member| after.active(member.id, now).is_none());
        let mut report = bedo_api::fleet::Removal {
            removed: gone.map(|member| member.name.to_string()).collect(),
            kept: Vec::new(),
            voided: Vec::new(),
            dry_run,
        };
        for (id, _) in self.members.standing(&self.ledger, machine) {
            let Some(record) = self.ledger.get(id) else { continue };
            let words = self.describe(record, now);
            match after.authority(id) {
                Some(_) => report.kept.extend(words),
                None if record.kind() == Kind::REMOVAL => report.voided.extend(
                    words.map(|words| words + ", which an admin who applied it signs again"),
                ),
                None => report.voided.extend(words),
            }
        }
        report
    }

    fn describe(&self, record: &Record, now: Time) -> Option<String> {
        let name = |machine| self.names.machine(machine);
        Some(match record.kind() {
            Kind::ADMISSION => {
                let admission: Admission = record.open().ok()?;
                format!("the admission of {} as {}", admission.name, admission.role)
            }
            Kind::REMOVAL => {
                format!("the removal of {}", name(record.open::<Removal>().ok()?.machine))
            }
            Kind::ROLE_CHANGE => {
                let change: RoleChange = record.open().ok()?;
                format!("the role {} for {}", change.role, name(change.machine))
            }
            Kind::PIN => format!("the pin of the tag {}", record.open::<Pin>().ok()?.tag),
            Kind::GRANT => {
                let grant = record.open::<Grant>().ok().filter(|grant| grant.expires > now)?;
                format!(
                    "grant {} of {} to {}",
                    record.id().short(),
                    listing(grant.rights),
                    name(grant.holder)
                )
            }
            _ => return None,
        })
    }
}

//! Keeping the ledger: storing records, passing them on, and following what they change.

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::{Code, Error, Result};
use bedo_mesh::{LinkPlan, MAX_ADDRESSES};
use bedo_proto::{
    Body, Digest, MachineId, Record, RecordId, Time,
    ledger::Ledger,
    membership::Removal,
    wire::{FleetFrame, Frame, Greeting, Refusal},
};

use super::{Fleet, LEDGER};
use crate::{engine::Tx, store::Db};

/// The most bytes of records in one frame, besides the last record.
const BATCH: usize = 2 << 20;

/// The `meta` key of the addresses that a person gave with `connect`.
const LEADS: &str = "leads";

pub(super) type Planned = (Digest, BTreeMap<MachineId, Vec<String>>);

pub(super) fn read(db: &Db) -> Result<Ledger> {
    let mut records =
        db.all::<Record>("SELECT record FROM ledger ORDER BY number", &[])?.into_iter();
    let founding = records.next().ok_or_else(|| Error::damaged("it holds no fleet"))?;
    let mut ledger = Ledger::found(founding)?;
    records.for_each(|record| _ = ledger.insert(&record));
    Ok(ledger)
}

pub(super) fn write(db: &Db, record: &Record, now: Time) -> Result<()> {
    db.run("INSERT INTO ledger (id, heard, record) VALUES (?, ?, ?)", &[&record.id(), &now, record])
        .map(drop)
}

/// The first of `records` that fit one frame.
pub(super) fn first_batch<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<Record> {
    let mut size = 0;
    let fits = |record: &&Record| {
        size += record.bytes().len();
        size - record.bytes().len() < BATCH
    };
    records.take_while(fits).cloned().collect()
}

impl Fleet {
    /// Signs a ledger record, applies it and sends it to every linked machine.
    pub fn publish(&mut self, tx: &mut Tx, body: &impl Body) -> Result<RecordId> {
        let record = self.sign(body)?;
        self.add_records(tx, std::slice::from_ref(&record), self.me)?;
        self.ledger.get(record.id()).map(Record::id).ok_or_else(|| {
            let message = "this machine has signed as many admissions and grants as one key may";
            Error::new(Code::LimitReached, message, "use another machine with the same role")
        })
    }

    pub fn add_records(
        &mut self,
        tx: &mut Tx,
        records: &[Record],
        source: MachineId,
    ) -> Result<()> {
        let mut added = Vec::new();
        for record in records {
            match self.ledger.insert(record) {
                Ok(true) => {
                    write(tx.db, record, tx.now)?;
                    added.push(record.clone());
                }
                Ok(false) => {}
                Err(reason) => tracing::debug!(?record, %reason, "a record was not added"),
            }
        }
        if added.is_empty() {
            return Ok(());
        }
        let removed_before = self.members.all().filter_map(|m| Some((m.id, m.removed.clone()?)));
        let removed_before: Vec<_> = removed_before.collect();
        self.recompute();
        tx.touch(LEDGER);
        for peer in self.beyond(source) {
            self.send(tx, peer, Frame::Fleet(FleetFrame::Ledger(added.clone())));
        }
        // If the new records void a removal, its machine would silently be a member again. So this
        // machine signs the removal anew, if it is an admin or the owner and outranks that one.
        for (machine, removed) in removed_before {
            let own_role = self.members.active(self.me, tx.now).map(|own| own.role);
            let returned = self.members.get(machine).filter(|member| member.removed.is_none());
            if returned.is_some_and(|member| {
                own_role > Some(member.peak.max(bedo_proto::rights::Role::Member))
            }) && let Some(Ok(void)) =
                self.ledger.get(removed.record).map(Record::open::<Removal>)
            {
                let again = self.sign(&Removal { at: tx.now, ..void })?;
                self.add_records(tx, &[again], self.me)?;
            }
        }
        Ok(())
    }

    /// The records that reached this machine at or after `since`. Their own dates
    /// prove nothing, since whoever holds a key chooses them.
    pub(super) fn heard_since(db: &Db, since: Option<Time>) -> Result<BTreeSet<RecordId>> {
        Ok(db.all("SELECT id FROM ledger WHERE heard >= ?", &[&since])?.into_iter().collect())
    }

    pub(super) fn send_missing(&self, tx: &mut Tx, peer: MachineId, held: &BTreeSet<RecordId>) {
        let missing =
            first_batch(self.ledger.records().filter(|record| !held.contains(&record.id())));
        if !missing.is_empty() {
            self.send(tx, peer, Frame::Fleet(FleetFrame::Ledger(missing)));
        }
    }

    /// Whether this machine dials its peers. After leaving the fleet it keeps dialling until a peer
    /// refuses it as removed, which shows that the news has spread.
    pub(super) fn dials(&self, now: Time) -> bool {
        let told = self.refusals.values().any(|refusal| matches!(refusal, Refusal::Removed { .. }));
        self.is_active(self.me, now) || !told
    }

    /// Dials `machine` at `address` from now on, as well as at the addresses in its profile.
    pub fn add_lead(&mut self, tx: &mut Tx, machine: MachineId, address: String) -> Result<()> {
        let mut leads: BTreeMap<MachineId, String> = tx.db.meta(LEADS)?.unwrap_or_default();
        leads.insert(machine, address);
        self.need(tx, machine);
        tx.db.set_meta(LEADS, &leads)
    }

    /// Where this machine dials `machine`.
    pub fn addresses(&self, machine: MachineId) -> &[String] {
        self.planned.as_ref().and_then(|(_, peers)| peers.get(&machine)).map_or(&[], Vec::as_slice)
    }

    /// Tells the mesh whom to link with, if that has changed.
    pub fn plan_links(&mut self, tx: &mut Tx) -> Result<()> {
        for until in self.members.all().filter_map(|member| member.until) {
            if until > tx.now {
                tx.review_at(until);
            }
        }
        for peer in self.linked().filter(|peer| !self.is_active(*peer, tx.now)).collect::<Vec<_>>()
        {
            self.set_link(tx, peer, false)?;
        }
        let leads: BTreeMap<MachineId, String> = tx.db.meta(LEADS)?.unwrap_or_default();
        let addresses = |machine| {
            let own = self.profile(machine).into_iter().flat_map(|profile| &profile.addresses);
            leads
                .get(&machine)
                .filter(|lead| own.clone().all(|own| own != *lead))
                .into_iter()
                .chain(own.clone())
                .take(MAX_ADDRESSES)
                .cloned()
                .collect()
        };
        let others = self.active(tx.now).filter(|member| member.id != self.me);
        let planned = (
            self.ledger.digest(),
            others.map(|member| (member.id, addresses(member.id))).collect(),
        );
        if self.planned.as_ref() != Some(&planned) {
            let proof = self.members.proof(&self.ledger, self.me);
            let hello = Greeting::Hello { fleet: self.id(), start: self.start, proof };
            tx.effect(LinkPlan { hello: Some(hello), peers: planned.1.clone() });
            self.planned = Some(planned);
        }
        Ok(())
    }
}

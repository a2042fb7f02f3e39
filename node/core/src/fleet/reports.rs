//! The machines that have a live link to this one, and the links that each of them reports.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use bedo_proto::MachineId;

#[derive(Default)]
pub struct Links {
    reports: BTreeMap<MachineId, BTreeSet<MachineId>>,
    /// How many of the reports name each machine.
    witnesses: BTreeMap<MachineId, usize>,
    /// A link has come or gone since the peers were last told.
    pub has_news: bool,
}

impl Links {
    pub fn has(&self, peer: MachineId) -> bool {
        self.reports.contains_key(&peer)
    }

    pub fn of(&self, peer: MachineId) -> Option<&BTreeSet<MachineId>> {
        self.reports.get(&peer)
    }

    pub fn all(&self) -> impl Iterator<Item = (&MachineId, &BTreeSet<MachineId>)> {
        self.reports.iter()
    }

    pub fn is_reported(&self, machine: MachineId) -> bool {
        self.witnesses.contains_key(&machine)
    }

    /// Sets what `peer` reports, or with `None` ends its link. Gives what it reported before.
    pub fn replace(
        &mut self,
        peer: MachineId,
        report: Option<BTreeSet<MachineId>>,
    ) -> BTreeSet<MachineId> {
        self.has_news |= self.has(peer) != report.is_some();
        let before = self.reports.remove(&peer).unwrap_or_default();
        for machine in report.iter().flatten() {
            *self.witnesses.entry(*machine).or_default() += 1;
        }
        for machine in &before {
            if let Entry::Occupied(mut count) = self.witnesses.entry(*machine) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        self.reports.extend(report.map(|report| (peer, report)));
        before
    }
}

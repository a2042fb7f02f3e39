//! When each machine was last seen, by this one or by any other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo_api::{Period, Result};
use bedo_proto::{
    MachineId, Time,
    wire::{FleetFrame, Frame},
};

use super::{Fleet, PRESENCE};
use crate::engine::{RECOVERY, Tx};

/// A sighting is sent as an age, so network delay makes it look more recent. One that is newer by
/// no more than this is ignored, or two machines would advance it by telling each other.
const SAME: Duration = Duration::from_secs(2);
/// A sighting is forwarded only if it is this much newer than the known one, so that it cannot
/// circle a slow network for ever.
const NEWS: Duration = Duration::from_secs(60);

impl Fleet {
    /// When `machine` was last seen. Dates in the future come from a wrong clock, and are ignored.
    pub(super) fn last_seen(&self, machine: MachineId, now: Time) -> Option<Time> {
        let signed = self.profile(machine).map(|profile| profile.at);
        self.sightings
            .get(&machine)
            .copied()
            .into_iter()
            .chain(signed)
            .filter(|at| *at <= now)
            .max()
    }

    /// Stores a sighting of each online machine, so that "last seen" survives a restart.
    pub fn note_online(&mut self, tx: &mut Tx) -> Result<()> {
        let witnesses = self.links.all().filter(|(peer, _)| self.is_witness(tx, **peer));
        let online = witnesses.flat_map(|(_, links)| links).copied().chain(self.linked());
        self.note_sightings(tx, online.collect())
    }

    /// Records a sighting of `peer`, whose link to this machine has just ended.
    pub(super) fn note_lost(&mut self, tx: &mut Tx, peer: MachineId) -> Result<()> {
        self.note_sightings(tx, [peer].into())?;
        // Newly linked peers do not yet infer sightings from this machine's links, so tell them.
        let doubters = self.linked().filter(|other| !self.is_witness(tx, *other));
        for other in Vec::from_iter(doubters) {
            self.send_ages(tx, other, [peer].into_iter());
        }
        Ok(())
    }

    /// Records a sighting of each machine in `links`, the former links of `peer`, that is now
    /// offline.
    pub(super) fn note_lost_through(
        &mut self,
        tx: &mut Tx,
        peer: MachineId,
        mut links: BTreeSet<MachineId>,
    ) -> Result<()> {
        links.retain(|machine| self.is_witness(tx, peer) && !self.is_online(*machine));
        self.note_sightings(tx, links)
    }

    /// Whether the links that `peer` reports count as sightings. A newly linked peer may have just
    /// woken, and still list links that died hours ago.
    fn is_witness(&self, tx: &Tx, peer: MachineId) -> bool {
        self.linked_since.get(&peer).is_some_and(|since| tx.clock.awake_since(*since) >= RECOVERY)
    }

    /// Records `machines` as seen now or, if this node has just woken, at the time it went to
    /// sleep.
    fn note_sightings(&mut self, tx: &mut Tx, machines: BTreeSet<MachineId>) -> Result<()> {
        let at = tx.clock.last_aware();
        for machine in machines {
            if self.last_seen(machine, tx.now) < Some(at) {
                self.keep_sighting(tx, machine, at)?;
            }
        }
        Ok(())
    }

    fn keep_sighting(&mut self, tx: &Tx, machine: MachineId, at: Time) -> Result<()> {
        tx.db.run("REPLACE INTO sightings VALUES (?, ?)", &[&machine, &at])?;
        self.sightings.insert(machine, at);
        Ok(())
    }

    pub(super) fn send_sightings(&self, tx: &mut Tx, peer: MachineId) {
        let now = tx.now;
        let offline = self
            .sightings
            .keys()
            .copied()
            .filter(|id| self.is_active(*id, now) && !self.is_online(*id));
        self.send_ages(tx, peer, offline);
    }

    fn send_ages(&self, tx: &mut Tx, peer: MachineId, machines: impl Iterator<Item = MachineId>) {
        let age = |machine| {
            let seen = self.sightings.get(&machine).filter(|at| **at <= tx.now)?;
            Some((machine, Period(tx.now.since(*seen)).millis()))
        };
        let ages: BTreeMap<_, _> = machines.filter_map(age).collect();
        if !ages.is_empty() {
            self.send(tx, peer, Frame::Fleet(FleetFrame::Sightings(ages)));
        }
    }

    pub(super) fn hear_sightings(
        &mut self,
        tx: &mut Tx,
        peer: MachineId,
        ages: BTreeMap<MachineId, u64>,
    ) -> Result<()> {
        let mut news = BTreeMap::new();
        for (machine, age) in ages {
            let at = tx.now - Duration::from_millis(age);
            let gain = at.since(self.last_seen(machine, tx.now).unwrap_or_default());
            if gain > SAME && self.is_active(machine, tx.now) {
                self.keep_sighting(tx, machine, at)?;
                tx.touch(PRESENCE);
                news.extend((gain > NEWS).then_some((machine, age)));
            }
        }
        for other in self.beyond(peer).filter(|_| !news.is_empty()) {
            self.send(tx, other, Frame::Fleet(FleetFrame::Sightings(news.clone())));
        }
        Ok(())
    }
}

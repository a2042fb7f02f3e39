//! Which machines to keep links with, and through whom.
//!
//! A small fleet links every pair. A large one links each machine with about twice the square root
//! of its size, chosen so that any two are at most two links apart, and dials the rest on demand.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use bedo_api::{
    Result,
    fleet::{Link, LinkKind},
};
use bedo_mesh::{Path, Route, Routes};
use bedo_proto::{MachineId, Time, join_key::Helpers, presence::Profile, rights::Role};

use super::{Fleet, PRESENCE};
use crate::engine::Tx;

/// Up to this many machines, each links with all others.
pub const SMALL: usize = 32;
/// How long a link stays after it was last needed.
const LINGER: Duration = Duration::from_secs(30);
/// After a start, the neighbours have this long to say who is online before the rest is dialled.
const FIRST_NEWS: Duration = Duration::from_secs(3);
/// Relays and keepers that every machine of a large fleet stays linked with.
const MAX_SERVERS: usize = 4;
/// The most helpers in a join key. Each makes the key about a hundred characters longer.
const MAX_HELPERS: usize = 2;

#[derive(Default)]
pub(super) struct Routing {
    /// What the mesh last said of each link. A failed commit does not undo it.
    pub paths: BTreeMap<MachineId, Path>,
    needed: BTreeMap<MachineId, Time>,
    started: Option<Time>,
    pub told: Option<Routes>,
}

/// The indexes that `at` links with in a ring of `size`: the nearest few on each side, and then
/// every `stride`th.
fn neighbours(at: usize, size: usize) -> impl Iterator<Item = usize> {
    let stride = size.isqrt() | 1;
    let hops = (1..=stride / 2).chain((stride..=size / 2 + stride / 2).step_by(stride));
    hops.flat_map(move |hop| [(at + hop) % size, (at + size - hop) % size])
}

/// Whether a machine on another network could dial `address`.
pub fn is_public(address: &str) -> bool {
    match address.parse::<SocketAddr>().map(|socket| socket.ip()) {
        Ok(IpAddr::V4(ip)) => {
            let is_carrier_nat = ip.octets()[0] == 100 && ip.octets()[1] >> 6 == 1;
            !(ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_carrier_nat)
        }
        Ok(IpAddr::V6(ip)) => !(ip.is_loopback() || ip.is_unique_local()),
        Err(_) => !address.starts_with("localhost:"),
    }
}

impl Fleet {
    pub fn is_large(&self, now: Time) -> bool {
        self.active(now).nth(SMALL).is_some()
    }

    /// Whether `machine` offers `service`. A guest is never used as a relay, keeper or helper.
    fn offers(&self, machine: MachineId, now: Time, service: fn(&Profile) -> bool) -> bool {
        self.members.active(machine, now).is_some_and(|member| member.role >= Role::Member)
            && self.profile(machine).is_some_and(service)
    }

    pub fn is_relay(&self, machine: MachineId, now: Time) -> bool {
        self.offers(machine, now, |profile| profile.relay)
    }

    pub fn is_keeper(&self, machine: MachineId, now: Time) -> bool {
        self.offers(machine, now, |profile| profile.keeper)
    }

    pub fn path(&self, machine: MachineId) -> Option<Path> {
        self.routing.paths.get(&machine).copied().filter(|_| self.reaches(machine))
    }

    pub fn set_path(&mut self, tx: &mut Tx, peer: MachineId, path: Option<Path>) {
        let before = match path {
            Some(path) => self.routing.paths.insert(peer, path),
            None => self.routing.paths.remove(&peer),
        };
        if before.map(|path| path.route) != path.map(|path| path.route) {
            tx.touch(PRESENCE);
        }
    }

    pub fn note_measures(&mut self, peer: MachineId, path: Option<Path>) {
        if let Some((known, path)) = self.routing.paths.get_mut(&peer).zip(path) {
            known.measured = path.measured;
        }
    }

    /// The links that are up in the mesh but missing here, because a step that was later rolled
    /// back dropped them.
    pub fn forgotten_links(&self, now: Time) -> Vec<(MachineId, Path)> {
        let live = self.routing.paths.iter().map(|(peer, path)| (*peer, *path));
        live.filter(|(peer, _)| !self.reaches(*peer) && self.is_active(*peer, now)).collect()
    }

    pub(super) fn link(&self, machine: MachineId) -> Option<Link> {
        let Path { route, measured } = self.path(machine)?;
        let via = if let Route::Relayed(relay) = route { Some(relay) } else { None };
        let first_hop = via.and_then(|relay| self.path(relay)).map_or(route, |path| path.route);
        Some(Link {
            kind: if via.is_some() { LinkKind::Relayed } else { LinkKind::Direct },
            transport: if matches!(first_hop, Route::Quic(_)) { "quic" } else { "tcp" }.to_owned(),
            via: via.map(|relay| self.names.name(relay)),
            rtt_ms: measured.map(|measured| measured.round_trip.as_micros() as f64 / 1000.0),
        })
    }

    /// The members through which a newcomer may reach this machine, relays first.
    pub(super) fn helpers(&self, now: Time) -> Helpers {
        let helper = |peer: MachineId| {
            let dialled = self.path(peer)?.route.remote()?.to_string();
            let mut addresses = self.profile(peer)?.addresses.clone();
            addresses.retain(|address| {
                is_public(address) || *address == dialled && self.is_relay(peer, now)
            });
            addresses.truncate(2);
            (!addresses.is_empty()).then_some((peer, addresses))
        };
        let mut helpers: Helpers = self
            .linked()
            .filter(|peer| self.offers(*peer, now, |_| true))
            .filter_map(helper)
            .collect();
        helpers.sort_by_key(|(peer, _)| !self.is_relay(*peer, now));
        helpers.truncate(MAX_HELPERS);
        helpers
    }

    /// Keeps a link to `machine` for a while, if the fleet is one that dials on demand.
    pub fn need(&mut self, tx: &mut Tx, machine: MachineId) {
        self.routing.needed.insert(machine, tx.now);
        tx.touch(PRESENCE);
    }

    /// Whether this machine has no link to `machine` only because it has not needed one.
    pub fn is_on_call(&self, machine: MachineId) -> bool {
        self.routing.told.as_ref().is_some_and(|routes| routes.spare.contains(&machine))
            && !self.reaches(machine)
            && self.is_online(machine)
    }

    /// Tells the mesh whom to dial, if that has changed. `needed` are those that work waits on.
    pub fn plan_routes(&mut self, tx: &mut Tx, needed: BTreeSet<MachineId>) -> Result<()> {
        let mut routes = Routes { relays: tx.config.relay, ..Routes::default() };
        for (relay, links) in self.links.all().filter(|(relay, _)| self.is_relay(**relay, tx.now)) {
            links.iter().for_each(|peer| routes.through.entry(*peer).or_default().push(*relay));
        }
        if !self.dials(tx.now) {
            routes.spare = self.active(tx.now).map(|member| member.id).collect();
        } else if self.is_large(tx.now) {
            routes.spare = self.spare(tx, needed);
        }
        if self.routing.told.as_ref() != Some(&routes) {
            tx.effect(routes.clone());
            self.routing.told = Some(routes);
        }
        Ok(())
    }

    fn spare(&mut self, tx: &mut Tx, mut needed: BTreeSet<MachineId>) -> BTreeSet<MachineId> {
        let now = tx.now;
        let mut spare: BTreeSet<MachineId> = self.active(now).map(|member| member.id).collect();
        let ring = Vec::from_iter(spare.iter().copied());
        let beside = |machine: &MachineId| {
            let places = ring.binary_search(machine).into_iter();
            places.flat_map(|at| neighbours(at, ring.len())).map(|at| ring[at])
        };
        // Count a machine as seen only through ring links, which both ends always keep. Otherwise
        // the last two machines linked to it could each rely on the other, and both drop the link.
        let mut seen = BTreeSet::new();
        for near in beside(&self.me) {
            spare.remove(&near);
            let links = self.links.of(near);
            seen.extend(beside(&near).filter(|far| links.is_some_and(|links| links.contains(far))));
        }
        let started = self.routing.started.map_or(now, |started| started.min(now));
        self.routing.started = Some(started);
        if tx.reached(started + FIRST_NEWS) {
            needed.extend(spare.difference(&seen));
        }
        let serves =
            |machine: &&MachineId| self.is_relay(**machine, now) || self.is_keeper(**machine, now);
        needed.extend(ring.iter().filter(serves).take(MAX_SERVERS));

        self.routing.needed.extend(needed.into_iter().map(|machine| (machine, now)));
        self.routing.needed.retain(|_, at| *at <= now && now < *at + LINGER);
        spare.retain(|machine| !self.routing.needed.contains_key(machine));
        spare
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_machines_are_at_most_two_mutual_links_apart() {
        for size in SMALL + 1..400 {
            let near: BTreeSet<usize> = neighbours(0, size).collect();
            let far: BTreeSet<usize> = near.iter().flat_map(|at| neighbours(*at, size)).collect();
            assert_eq!((&near | &far).len(), size);
            assert!(near.iter().all(|at| neighbours(*at, size).any(|back| back == 0)));
            assert!(near.len() <= 2 * size.isqrt() + 4, "{} links among {size}", near.len());
        }
    }

    #[test]
    fn private_addresses_are_told_from_public_ones() {
        let private = ["10.0.0.2:1", "192.168.1.4:1", "100.64.0.9:1", "[fd00::1]:1", "localhost:1"];
        assert!(!private.into_iter().any(is_public));
        assert!(["203.0.113.5:1", "[2001:db8::1]:1", "relay.example:1"].into_iter().all(is_public));
    }
}

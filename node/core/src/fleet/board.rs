//! The fleet as people see it, and choosing machines from it.

use std::collections::BTreeSet;

use bedo_api::{
    Code, Error, Result, Stamp,
    bedos::{Bedo, LastRun, Routine},
    fleet::{Machine, Where},
    listing, mentions,
};
use bedo_proto::{
    BedoRef, Digest, MachineId, Tag, Time, cbor,
    presence::{BedoProfile, Profile, RoutineProfile, Selector},
    rights::Role,
    sandbox::{Isolation, SandboxLevel},
};

use super::Fleet;
use crate::engine::{Tx, events};

/// The kind of event that announces a row of the board.
pub const EVENT: &str = "machine";

/// Enough of a row of the board to tell whether it has changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Announced {
    digest: Digest,
    is_removed: bool,
}

impl Fleet {
    pub fn tags(&self, machine: MachineId) -> BTreeSet<Tag> {
        self.members
            .tags(machine, self.profile(machine).map_or(&BTreeSet::new(), |profile| &profile.tags))
    }

    pub fn selector(&self, place: Where, now: Time) -> Result<Selector> {
        let platform = place.platform.map(|platform| match platform.as_str() {
            "mac" | "darwin" | "osx" => "macos".parse().unwrap_or(platform),
            _ => platform,
        });
        Ok(Selector {
            machine: place
                .machine
                .map(|name| self.find_machine(&name, now).map(|m| m.id))
                .transpose()?,
            tags: place.tags.into_iter().collect(),
            platform,
            tools: place.tools.into_iter().collect(),
            harnesses: place.harnesses.into_iter().collect(),
            ..Selector::default()
        })
    }

    /// The machines that match, online or not, by name.
    pub fn matching(&self, selector: &Selector, now: Time) -> Vec<MachineId> {
        let silent = Profile::default();
        let mut members: Vec<_> = (self.active(now))
            .filter(|member| selector.machine.is_none_or(|only| only == member.id))
            .filter(|m| {
                selector.matches(m.id, self.profile(m.id).unwrap_or(&silent), &self.tags(m.id))
            })
            .collect();
        members.sort_by_key(|member| &member.name);
        members.into_iter().map(|member| member.id).collect()
    }

    /// The matching machines that may be given work. Work carries code and secrets, and a guest can
    /// claim any tag, so a guest qualifies only if the selector names it or uses a pinned tag.
    pub fn candidates(&self, selector: &Selector, now: Time) -> Vec<MachineId> {
        let is_vouched_for = selector.machine.is_some()
            || selector.tags.iter().any(|tag| self.members.pins().contains_key(tag));
        let mut found = self.matching(selector, now);
        found.retain(|id| is_vouched_for || *id == self.me || !self.is_guest(*id));
        found
    }

    /// As [`Fleet::candidates`], but finding none is an error that lists what the fleet does have.
    pub fn require_match(&self, selector: &Selector, now: Time) -> Result<Vec<MachineId>> {
        let found = self.candidates(selector, now);
        if !found.is_empty() {
            return Ok(found);
        }
        if let Some(guest) = self.matching(selector, now).first() {
            let guest = self.names.machine(*guest);
            return Err(Error::new(
                Code::NoMatch,
                format!("only a guest, {guest}, says that it has {selector}"),
                format!(
                    "choose it with `--machine {guest}`, or pin a tag to it with `bedo tags pin`"
                ),
            ));
        }
        let is_unheard = |it: &MachineId| self.is_active(*it, now) && self.profile(*it).is_none();
        if let Some(machine) = selector.machine.filter(is_unheard) {
            let name = self.names.machine(machine);
            return Err(Error::new(
                Code::NoMatch,
                format!("{name} has joined, but has not yet told this machine what it can do"),
                "try again once `bedo fleet` shows it online",
            ));
        }
        let tags: BTreeSet<Tag> =
            self.active(now).flat_map(|member| self.tags(member.id)).collect();
        let lacks = match selector.machine {
            Some(machine) => format!("{} does not have", self.names.machine(machine)),
            None => "no machine of the fleet has".to_owned(),
        };
        let message = format!("{lacks} {selector}; the tags that exist are: {}", listing(tags));
        let hint = "see what each machine has with `bedo fleet`; add to one there with \
                    `bedo tags add` or `bedo project add`";
        Err(Error::new(Code::NoMatch, message, hint))
    }

    pub fn machine(&self, id: MachineId, now: Time) -> Machine {
        let (profile, active) =
            (self.profile(id).cloned().unwrap_or_default(), self.is_active(id, now));
        let online = active && self.is_online(id);
        let person = self.names.person(self.person_of(id));
        Machine {
            name: self.names.name(id),
            id,
            mention: format!("@{}", mentions::word_for(&person)),
            person,
            role: self.members.get(id).map_or(Role::Guest, |member| member.role),
            online,
            last_seen: if online { Some(now) } else { self.last_seen(id, now) }.map(Stamp),
            tags: self.tags(id),
            bedos: profile.bedos.iter().map(|bedo| self.bedo(id, bedo)).collect(),
            platform: profile.platform,
            wsl: profile.wsl,
            arch: profile.arch,
            tools: profile.tools,
            harnesses: profile.harnesses,
            sandboxes: SandboxLevel::ALL
                .iter()
                .copied()
                .filter(|it| *it <= profile.sandbox.level())
                .collect(),
            version: profile.release,
            running: if online { profile.running } else { 0 },
            projects: profile.projects,
            local: id == self.me,
            linked: active && self.reaches(id),
            link: self.link(id).filter(|_| active),
            relay: self.is_relay(id, now),
            keeper: self.is_keeper(id, now),
            removed: !active,
        }
    }

    pub fn bedo(&self, machine: MachineId, bedo: &BedoProfile) -> Bedo {
        let online = self.is_online(machine);
        let handle = self.names.handle(&BedoRef { machine, id: bedo.id.clone() });
        Bedo {
            id: bedo.id.clone(),
            sandbox: bedo.sandbox.is_demand().then(|| bedo.sandbox.level()),
            no_network: bedo.sandbox == Isolation::Offline,
            name: bedo.name.to_string(),
            job: bedo.job.to_string(),
            status: bedo.status.clone().map(String::from),
            status_at: bedo.status_at.map(Stamp),
            working: bedo.working && online,
            waiting: bedo.waiting && online,
            turns: if online { bedo.turns.clone() } else { Some(Vec::new()) },
            routines: bedo.routines.iter().map(|each| routine(&handle, each)).collect(),
            handle,
            icon: bedo.icon.clone().map(String::from),
            colour: bedo.colour.clone().map(String::from),
            loadout: bedo.loadout.clone().map(String::from),
            origin: bedo.origin,
            owner: match bedo.owner.clone() {
                Some(id) => self.names.handle(&BedoRef { machine, id }),
                None => self.names.person(self.person_of(machine)),
            },
            pane: bedo.pane.clone().map(String::from),
            ready: !bedo.starting,
            idle_since: bedo.active_at.filter(|_| !bedo.working && !bedo.waiting).map(Stamp),
            machine: self.names.name(machine),
            online,
        }
    }

    /// Logs an event for each machine whose row on the board has changed.
    pub fn announce_changes(&mut self, tx: &mut Tx) -> Result<()> {
        let mut ids: BTreeSet<MachineId> = self.active(tx.now).map(|member| member.id).collect();
        ids.extend(
            self.announced.iter().filter(|(_, announced)| !announced.is_removed).map(|(id, _)| id),
        );
        for id in ids {
            let mut timeless = self.machine(id, tx.now);
            timeless.last_seen.take_if(|_| timeless.online);
            if let Some(link) = &mut timeless.link {
                link.rtt_ms = None;
            }
            let row = Announced {
                digest: Digest::derive("row", &[&cbor::encode(&timeless)]),
                is_removed: timeless.removed,
            };
            if self.announced.get(&id) != Some(&row) {
                events::announce(tx.db, EVENT, &id.0, None, &self.machine(id, tx.now))?;
                self.announced.insert(id, row);
            }
        }
        Ok(())
    }
}

pub fn routine(handle: &str, routine: &RoutineProfile) -> Routine {
    Routine {
        bedo: handle.to_owned(),
        label: routine.label.to_string(),
        clock: routine.clock.to_string(),
        next: routine.next.map(Stamp),
        last: routine.last.map(|(at, state)| LastRun { at: Stamp(at), state }),
        paused: routine.paused,
        attended: routine.attended,
    }
}

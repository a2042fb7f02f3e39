//! What a machine says of itself, and how work selects machines by it.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    Body, Kind, MachineId, Name, Nonce, Tag, Time, reservation::Reservation, sealed::Mailbox,
    skill::Published,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// The highest `(version, record id)` replaces all others.
    pub version: u64,
    /// The start of the node that signed this.
    pub start: Nonce,
    /// Another start of the same key, whose higher version this one jumped past. A node that
    /// finds its own start here is running twice.
    pub passed: Option<Nonce>,
    /// The machine is running twice, and takes no tasks.
    pub twinned: bool,
    pub at: Time,
    /// `HOST:PORT`, each for both TCP and QUIC.
    pub addresses: Vec<String>,
    pub tags: BTreeSet<Tag>,
    pub platform: String,
    pub arch: String,
    pub tools: BTreeSet<Tag>,
    pub harnesses: BTreeSet<Tag>,
    pub projects: BTreeSet<Name>,
    /// The release of `bedo` that runs there.
    pub release: String,
    pub running: u32,
    pub max_running: u32,
    pub bedos: Vec<BedoProfile>,
    pub skills: Vec<Published>,
    pub reservations: Vec<Reservation>,
    pub relay: bool,
    pub keeper: bool,
    pub mailbox: Option<Mailbox>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BedoProfile {
    pub id: Name,
    pub name: String,
    pub job: String,
    pub status: Option<String>,
    pub status_at: Option<Time>,
    pub working: bool,
    pub icon: Option<String>,
    /// What it runs on, in words.
    pub loadout: Option<String>,
    pub routines: Vec<RoutineProfile>,
    #[serde(default)]
    pub origin: Option<BedoOrigin>,
    /// The Bedo that spawned it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pane: Option<String>,
    /// It was spawned, and has yet to report that it is ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_at: Option<Time>,
}

/// How a Bedo came to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BedoOrigin {
    Recruited,
    Declared,
    Registered,
    Spawned,
    #[serde(other)]
    Unknown,
}

impl BedoProfile {
    /// It runs in a terminal, and takes its work from an inbox.
    pub fn has_inbox(&self) -> bool {
        matches!(self.origin, Some(BedoOrigin::Registered | BedoOrigin::Spawned))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoutineProfile {
    pub label: String,
    /// When it runs, in words.
    pub clock: String,
    pub next: Option<Time>,
}

impl Body for Profile {
    const KIND: Kind = Kind::PROFILE;
}

impl Profile {
    pub fn bedo(&self, id: &Name) -> Option<&BedoProfile> {
        self.bedos.iter().find(|bedo| bedo.id == *id)
    }
}

/// Conditions on a machine, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selector {
    pub machine: Option<MachineId>,
    pub tags: BTreeSet<Tag>,
    pub platform: Option<Tag>,
    pub tools: BTreeSet<Tag>,
    pub harnesses: BTreeSet<Tag>,
    pub bedo: Option<Name>,
    pub project: Option<Name>,
}

impl Selector {
    pub fn only(machine: MachineId) -> Self {
        Self { machine: Some(machine), ..Self::default() }
    }

    /// `tags` are the machine's tags after pins, not the ones its profile claims.
    pub fn matches(&self, machine: MachineId, profile: &Profile, tags: &BTreeSet<Tag>) -> bool {
        self.machine.is_none_or(|only| only == machine)
            && self.tags.is_subset(tags)
            && self.platform.as_ref().is_none_or(|platform| platform.as_str() == profile.platform)
            && self.tools.is_subset(&profile.tools)
            && self.harnesses.is_subset(&profile.harnesses)
            && self.bedo.as_ref().is_none_or(|id| profile.bedo(id).is_some())
            && self.project.as_ref().is_none_or(|name| profile.projects.contains(name))
    }
}

/// Every condition but the machine, whose name a selector does not know.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions: Vec<String> = (self.tags.iter().map(|tag| format!("the tag {tag}")))
            .chain(self.platform.iter().map(|platform| format!("the platform {platform}")))
            .chain(self.tools.iter().map(|tool| format!("the tool {tool}")))
            .chain(self.harnesses.iter().map(|harness| format!("the harness {harness}")))
            .chain(self.bedo.iter().map(|bedo| format!("the Bedo {bedo}")))
            .chain(self.project.iter().map(|project| format!("the project {project}")))
            .collect();
        f.write_str(&conditions.join(" and "))
    }
}

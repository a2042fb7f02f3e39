//! What a machine says of itself, and how work selects machines by it.

use std::{collections::BTreeSet, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Body, Kind, MachineId, Name, Nonce, Short, Tag, TaskId, Time, cbor,
    market::{Category, Published},
    notification::Subscription,
    reservation::Reservation,
    sandbox::Isolation,
    sealed::Mailbox,
    task::State,
};

/// Bytes of a Bedo's name, icon or loadout, and of a routine's label.
pub const MAX_LABEL: usize = 128;
pub const MAX_JOB: usize = 512;
pub const MAX_STATUS: usize = 256;
pub const MAX_CLOCK: usize = 256;

/// How many of each thing a machine lists. An [abridged](Profile::abridge) profile fits one record
/// with all of these at once.
pub const MAX_BEDOS: usize = 128;
pub const MAX_ROUTINES: usize = 192;
/// The limit on tags, and also on each of the tools, harnesses and projects in the settings.
pub const MAX_TAGS: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    /// The highest `(version, record id)` replaces all others.
    pub version: u64,
    /// The nonce that identifies the run of the node that signed this profile.
    pub start: Nonce,
    /// The `start` of another run with the same key, whose higher version this node saw and
    /// overtook. A node that finds its own `start` here knows that its key is running twice.
    pub passed: Option<Nonce>,
    /// The machine is running twice, and takes no tasks.
    pub twinned: bool,
    pub at: Time,
    /// `HOST:PORT`, each for both TCP and QUIC.
    pub addresses: Vec<String>,
    pub tags: BTreeSet<Tag>,
    pub platform: String,
    /// The platform is Linux within Windows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wsl: bool,
    pub arch: String,
    pub tools: BTreeSet<Tag>,
    pub harnesses: BTreeSet<Tag>,
    pub projects: BTreeSet<Name>,
    /// The strongest sandbox that worked when the node started.
    #[serde(skip_serializing_if = "Isolation::is_none")]
    pub sandbox: Isolation,
    /// The release of `bedo` that runs there.
    pub release: String,
    /// Empty for release 0.1.0.
    pub features: BTreeSet<Feature>,
    pub running: u32,
    pub max_running: u32,
    pub bedos: Vec<BedoProfile>,
    pub skills: Vec<Published>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub apps: Vec<Published>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub crews: BTreeSet<Name>,
    pub reservations: Vec<Reservation>,
    pub relay: bool,
    pub keeper: bool,
    pub mailbox: Option<Mailbox>,
    /// The setting `web.url`, to which notifications link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<Short<512>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscriptions: Vec<Subscription>,
}

/// Something that a node can do and an older one cannot. Other machines look for it in the node's
/// profile before they rely on it, and never compare release numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    /// It accepts [streams](crate::stream).
    Streams,
    /// A stop ends only the turns that were asked for before it, however late it arrives.
    DatedStops,
    /// It can pick one task's lines from its log.
    TaskLogs,
    /// It records the steps of its agents' turns, and keeps those of other machines' agents.
    Steps,
    /// It takes a loadout for one thread.
    ThreadLoadouts,
    /// Its cards take patterns, reasons and answers to questions.
    CardRemarks,
    /// What a model asks of it needs a card, as its settings say.
    ModelCards,
    /// It keeps workspaces and the diffs of turns, and takes history and ignored files.
    Workspaces,
    /// It fetches the attachments of messages, and gives them to its Bedos.
    Attachments,
    /// It pauses routines, reports its disk, and shows its lists and changes its tags on request.
    RemoteCare,
    /// It carries another machine's workflows.
    CarriesWorkflows,
    /// It reads the sandbox that work or a grant demands, and declines what it cannot give.
    Sandboxes,
    /// It serves [channels](crate::channel), keeps programs, shows workers' screens, and knows the right `forward`.
    Channels,
    /// It accepts a stream of output before the task has started, and then waits for the start.
    EarlyOutput,
    /// It takes calls in its operator's name from machines that may run any command there.
    Visits,
    /// It keeps targets, and sends notifications to them.
    Notifications,
    /// Its recruits take an icon, a colour and kits, and can demand that the Bedo is new or is not.
    RecruitDetails,
    /// It reads a task's output from its end, with both streams in order.
    OutputExcerpts,
    /// It serves the copies that it holds of what the fleet publishes, by their hashes.
    Market,
    /// It has apps, and reads the entries that share one or edit its state.
    Apps,
    /// It has crews, and takes turns for those of other machines.
    Crews,
    /// A feature of a newer release.
    #[serde(other)]
    Unknown,
}

impl Feature {
    /// The features of this release.
    pub const ALL: &[Self] = &[
        Self::Streams,
        Self::DatedStops,
        Self::TaskLogs,
        Self::Steps,
        Self::ThreadLoadouts,
        Self::CardRemarks,
        Self::ModelCards,
        Self::Workspaces,
        Self::Attachments,
        Self::RemoteCare,
        Self::CarriesWorkflows,
        Self::Sandboxes,
        Self::Channels,
        Self::EarlyOutput,
        Self::Visits,
        Self::Notifications,
        Self::RecruitDetails,
        Self::OutputExcerpts,
        Self::Market,
        Self::Apps,
        Self::Crews,
    ];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BedoProfile {
    pub id: Name,
    pub name: Short<MAX_LABEL>,
    pub job: Short<MAX_JOB>,
    pub status: Option<Short<MAX_STATUS>>,
    pub status_at: Option<Time>,
    pub working: bool,
    /// A card holds its turn, or work that it has asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
    /// The tasks of the turns that it is taking. `None` where the machine does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turns: Option<Vec<TaskId>>,
    pub icon: Option<Short<MAX_LABEL>>,
    /// A [`Colour`](crate::task::Colour), as text, so that a later release can add one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub colour: Option<Short<16>>,
    /// Its harness and model, as text for a person.
    pub loadout: Option<Short<MAX_LABEL>>,
    pub routines: Vec<RoutineProfile>,
    #[serde(default)]
    pub origin: Option<BedoOrigin>,
    /// The Bedo that spawned it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pane: Option<Short<16>>,
    /// It was spawned, and has yet to report that it is ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active_at: Option<Time>,
    /// The sandbox that it was recruited with.
    #[serde(default, skip_serializing_if = "Isolation::is_none")]
    pub sandbox: Isolation,
}

/// How a Bedo came to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    pub label: Short<MAX_LABEL>,
    /// When it runs, in words.
    pub clock: Short<MAX_CLOCK>,
    pub next: Option<Time>,
    /// When its latest run began, and how that stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<(Time, State)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// Its agent's commands or edits wait for a person to answer a card.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub attended: bool,
}

impl Body for Profile {
    const KIND: Kind = Kind::PROFILE;
}

impl Profile {
    /// A record's limit, less room for its envelope and for the version and dates, which are set
    /// after the size is checked.
    pub const MAX_SIZE: usize = Kind::PROFILE.max_len() - 1024;

    /// The size of the encoded profile, in bytes.
    pub fn size(&self) -> usize {
        cbor::encode(self).len()
    }

    /// Shrinks the profile by dropping text that only people read, and skills and apps past their limits.
    /// Everything that selects a machine for a task stays.
    pub fn abridge(&mut self) {
        for bedo in &mut self.bedos {
            bedo.job = Short::default();
            bedo.status = None;
            bedo.status_at = None;
            bedo.icon = None;
            bedo.colour = None;
            bedo.turns = None;
            for routine in &mut bedo.routines {
                routine.clock = Short::default();
                routine.last = None;
                routine.attended = false;
            }
        }
        for reservation in &mut self.reservations {
            reservation.work = None;
        }
        self.skills.truncate(Category::Skill.max_count());
        self.apps.truncate(Category::App.max_count());
        for listed in self.skills.iter_mut().chain(&mut self.apps) {
            listed.description = Short::default();
        }
    }

    pub fn published(&self, category: Category) -> &[Published] {
        match category {
            Category::Skill => &self.skills,
            Category::App => &self.apps,
        }
    }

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
    /// What the work's flags need of the machine's release.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<Feature>,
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
            && self.features.is_subset(&profile.features)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Digest, FleetId,
        notification::{MAX_SUBSCRIPTIONS, Occasion},
        reservation::{MAX_RESERVATIONS, Repository},
        testing::key,
    };

    fn longest<const MAX: usize>() -> Short<MAX> {
        Short::cut(&"x".repeat(MAX))
    }

    /// `count` different names, each of 64 letters that take four bytes.
    fn widest<T: std::str::FromStr>(count: usize) -> impl Iterator<Item = T> {
        let letters = ('\u{20000}'..).take(count);
        letters.filter_map(|letter| letter.to_string().repeat(64).parse().ok())
    }

    #[test]
    fn a_profile_with_a_feature_of_a_newer_release_is_still_read() {
        let newer = std::collections::BTreeMap::from([("features", ["holograms", "streams"])]);
        let profile: Profile = cbor::decode(&cbor::encode(&newer)).unwrap();
        assert_eq!(profile.features, [Feature::Streams, Feature::Unknown].into());
    }

    #[test]
    fn the_fullest_profile_can_be_signed_once_it_is_abridged() {
        let late = Time(i64::MAX);
        let bedo = |id: Name| BedoProfile {
            sandbox: Isolation::Confined,
            owner: Some(id.clone()),
            id,
            name: longest(),
            job: longest(),
            status: Some(longest()),
            status_at: Some(late),
            working: true,
            waiting: true,
            turns: Some(vec![TaskId::default(); 8]),
            icon: Some(longest()),
            colour: Some(longest()),
            loadout: Some(longest()),
            routines: Vec::new(),
            origin: Some(BedoOrigin::Registered),
            pane: Some(longest()),
            starting: true,
            active_at: Some(late),
        };
        let reservation = |bedo: Name| Reservation {
            repository: Repository {
                name: longest(),
                keys: [Digest([1; 16]), Digest([2; 16])].into(),
            },
            scope: "x".repeat(256).try_into().unwrap(),
            bedo: Some(bedo),
            work: Some(longest()),
            since: late,
            until: late,
        };
        let skill = |name| Published { name, description: longest(), version: Digest::default() };
        let subscription = Subscription {
            target: Default::default(),
            sender: Default::default(),
            on: Occasion::ALL.iter().map(|it| Short::cut(it.as_str())).collect(),
            with_text: true,
            since: late,
        };
        let mut profile = Profile {
            addresses: vec!["x".repeat(260); 8],
            features: Feature::ALL.iter().copied().collect(),
            tags: widest(MAX_TAGS).collect(),
            // Four extra long names take more room than all the built-in tools and harnesses.
            tools: widest(MAX_TAGS + 4).collect(),
            harnesses: widest(MAX_TAGS).collect(),
            projects: widest(MAX_TAGS).collect(),
            bedos: widest(MAX_BEDOS).map(bedo).collect(),
            skills: widest(2 * Category::Skill.max_count()).map(skill).collect(),
            apps: widest(2 * Category::App.max_count()).map(skill).collect(),
            reservations: widest(MAX_RESERVATIONS).map(reservation).collect(),
            page: Some(longest()),
            subscriptions: vec![subscription; MAX_SUBSCRIPTIONS],
            ..Profile::default()
        };
        let routine = RoutineProfile {
            last: Some((Time(i64::MAX), State::Completed)),
            paused: true,
            attended: true,
            label: longest(),
            clock: longest(),
            next: Some(late),
        };
        profile.bedos[0].routines = vec![routine; MAX_ROUTINES];
        let signer = key(1).signer(FleetId::default());
        assert!(signer.sign(&profile).is_err());

        profile.abridge();
        assert!(profile.size() <= Profile::MAX_SIZE, "{}", profile.size());
        let signed: Profile = signer.sign(&profile).unwrap().open().unwrap();
        assert_eq!((signed.bedos.len(), signed.reservations.len()), (MAX_BEDOS, MAX_RESERVATIONS));
    }
}

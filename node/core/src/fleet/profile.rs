//! This machine's profile: what goes into it, and keeping it within one record.

use std::time::Duration;

use bedo_api::{Code, Error, Result, VERSION, config::Config};
use bedo_mesh::MAX_ADDRESSES;
use bedo_proto::{
    Digest, Name, Short,
    market::{Category, MAX_DESCRIPTION, Published},
    presence::{Feature, Profile},
};
use bedo_sys::host;

use crate::{agents, engine::Tx, node::Node, reservations, tasks::Run};

/// A task counts in the profile only after it has run this long, or if the machine is at its task
/// limit. Otherwise each short task would make every machine verify and store two profiles.
const BRIEF: Duration = Duration::from_millis(250);
/// The size in bytes up to which commands may grow a profile. The rest of the record is reserved
/// for dates and counts, which change without a command.
const FULL: usize = 500 << 10;
const MAKE_ROOM: &str = "retire Bedos, or remove routines, reservations, tags or published skills";

/// The profile as it would be with the settings `config`.
fn own_profile(node: &Node, tx: &mut Tx, config: &Config) -> Result<Profile> {
    let mut running = Run::running(tx.db)?;
    let mut bedos = agents::profiles(tx, &running)?;
    for bedo in &mut bedos {
        crate::agents::ops::bedos::complete(tx, &node.fleet, bedo)?;
    }
    let max_running = node.max_running(config);
    running.retain(|run| run.kind.takes_a_place());
    let is_full = running.len() >= max_running as usize;
    let shows = |run: &&Run| is_full || tx.reached(tx.now + BRIEF.saturating_sub(run.runtime(tx)));
    let lasting = running.iter().filter(shows).count();
    let advertised = config.advertise.iter().map(ToString::to_string);
    Ok(Profile {
        addresses: advertised
            .chain(node.facts.addresses.iter().cloned())
            .take(MAX_ADDRESSES)
            .collect(),
        tags: node.own_tags(config),
        platform: host::PLATFORM.to_owned(),
        wsl: host::is_wsl(),
        arch: host::ARCH.to_owned(),
        tools: node.facts.tools.clone(),
        harnesses: config.found_harnesses(),
        projects: config.projects.keys().cloned().collect(),
        sandbox: node.sandboxes.best,
        release: VERSION.to_owned(),
        features: Feature::ALL.iter().copied().collect(),
        running: lasting as u32,
        max_running,
        bedos,
        reservations: reservations::own(tx.db)?,
        skills: node.skills.iter().filter_map(|skill| skill.published.clone()).collect(),
        apps: node.published_apps.clone(),
        crews: crate::automation::crews::names(tx.db)?,
        relay: config.relay,
        keeper: config.keeper,
        mailbox: Some(node.fleet.mailbox()),
        page: config.web.url.as_ref().map(|url| Short::cut(url.as_str())),
        subscriptions: crate::notifications::subscriptions::own(tx.db)?,
        ..Profile::default()
    })
}

/// Publishes this machine's profile. An edited file can make the profile too large, with no command
/// to refuse. It is then abridged, since a machine that cannot sign its profile can do nothing.
pub fn publish_profile(node: &mut Node, tx: &mut Tx) -> Result<()> {
    let mut profile = own_profile(node, tx, &tx.config.clone())?;
    node.is_profile_abridged = profile.size() > Profile::MAX_SIZE;
    if node.is_profile_abridged {
        profile.abridge();
    }
    node.fleet.publish_profile(tx, profile)
}

pub fn profile_warning(node: &Node) -> Option<String> {
    node.is_profile_abridged.then(|| {
        format!(
            "this machine says more of itself than its profile can hold, so the board leaves \
             out its jobs, status lines, icons and other descriptions; {MAKE_ROOM}"
        )
    })
}

fn profile_size(node: &Node, tx: &mut Tx) -> Result<usize> {
    Ok(own_profile(node, tx, &tx.config.clone())?.size())
}

/// Makes a `change` to the store, and takes it back if it overfills the profile.
pub fn within_profile<T>(
    node: &Node,
    tx: &mut Tx,
    change: impl FnOnce(&mut Tx) -> Result<T>,
) -> Result<T> {
    let before = profile_size(node, tx)?;
    tx.db.all_or_nothing(|| {
        let changed = change(tx)?;
        require_room(before, profile_size(node, tx)?).map(|()| changed)
    })
}

pub fn require_room_for_settings(node: &Node, tx: &mut Tx, config: &Config) -> Result<()> {
    require_room(profile_size(node, tx)?, own_profile(node, tx, config)?.size())
}

pub fn require_room_to_publish(
    node: &Node,
    tx: &mut Tx,
    category: Category,
    name: &Name,
) -> Result<()> {
    let mut profile = own_profile(node, tx, &tx.config.clone())?;
    let before = profile.size();
    let listed = match category {
        Category::Skill => &mut profile.skills,
        Category::App => &mut profile.apps,
    };
    if listed.iter().all(|it| it.name != *name) {
        let description = Short::cut(&" ".repeat(MAX_DESCRIPTION));
        listed.push(Published { name: name.clone(), description, version: Digest::default() });
    }
    require_room(before, profile.size())
}

/// A change that does not grow the profile is always allowed, so that a full profile can be shrunk.
fn require_room(before: usize, after: usize) -> Result<()> {
    if after <= before.max(FULL) {
        return Ok(());
    }
    let message = format!(
        "this machine's profile, which lists its Bedos, routines, reservations, tags and skills \
         for the fleet, would pass {} KiB",
        FULL >> 10
    );
    Err(Error::new(Code::LimitReached, message, format!("nothing was changed; first {MAKE_ROOM}")))
}

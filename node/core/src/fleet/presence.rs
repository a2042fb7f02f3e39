//! Profiles and links: spreading them, repairing them, and who counts as online.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo_api::{Error, Result};
use bedo_proto::{
    Digest, MachineId, Nonce, Record, RecordId, Time,
    presence::{Feature, Profile, Selector},
    wire::{FleetFrame, Frame},
};

use super::{Fleet, LINKS, PRESENCE, PROFILE};
use crate::{engine::Tx, store::Db};

/// Two nodes that run from copies of one home each supersede the other's profile this often, which
/// keeps both aware of the conflict.
const TWIN_INTERVAL: Duration = Duration::from_secs(2);
/// A copy that has not been heard for this long is taken to be gone.
const TWIN_MEMORY: Duration = Duration::from_secs(15);

pub(super) struct Heard {
    pub record: Record,
    pub profile: Profile,
}

impl Heard {
    fn rank(&self) -> (u64, RecordId) {
        (self.profile.version, self.record.id())
    }
}

/// What this node knows of other runs with its key: an earlier run, or a copy that is still
/// running.
#[derive(Default)]
pub(super) struct Twin {
    /// The version of another run's profile, which this node's next profile must exceed.
    ahead: Option<u64>,
    passed: Option<Nonce>,
    jumped: Time,
    /// When another run last answered this run's profile, which proves that both are running.
    alive: Option<Time>,
}

impl Fleet {
    pub(super) fn read_presence(&mut self, db: &Db) -> Result<()> {
        let records = db.all::<Record>("SELECT record FROM profiles", &[])?.into_iter();
        let heard = records.filter_map(|record| {
            Some((record.author(), Heard { profile: record.open().ok()?, record }))
        });
        self.profiles = heard.collect();
        self.profiles_digest.set(None);
        self.sightings = db.all("SELECT machine, at FROM sightings", &[])?.into_iter().collect();
        Ok(())
    }

    pub fn profile(&self, machine: MachineId) -> Option<&Profile> {
        self.profiles.get(&machine).map(|heard| &heard.profile)
    }

    pub fn has_feature(&self, machine: MachineId, feature: Feature) -> bool {
        self.profile(machine).is_some_and(|profile| profile.features.contains(&feature))
    }

    /// Refuses `flag` for a machine whose release lacks the feature that it needs.
    pub fn require_feature(&self, machine: MachineId, feature: Feature, flag: &str) -> Result<()> {
        let Some(profile) = self.profile(machine).filter(|it| !it.features.contains(&feature))
        else {
            return Ok(());
        };
        let (name, release) = (self.names().machine(machine), &profile.release);
        Err(Error::invalid(
            format!("{name} runs bedo {release}, which cannot honour {flag}"),
            format!("upgrade bedo there, or leave out {flag}"),
        ))
    }

    /// Keeps `selector` to the machines that have `feature`, which `flag` needs. If no matching machine
    /// has it, the error names the release of one of them.
    pub fn narrow(
        &self,
        selector: &mut Selector,
        feature: Feature,
        flag: &str,
        now: Time,
    ) -> Result<()> {
        let machines = self.candidates(selector, now);
        if !machines.iter().any(|machine| self.has_feature(*machine, feature))
            && let Some(old) = machines.first()
        {
            self.require_feature(*old, feature, flag)?;
        }
        selector.features.insert(feature);
        Ok(())
    }

    /// Whether this machine or a linked peer has a link to `machine`. Peers report only the links
    /// that they have, so one with a bad network cannot mark others as down.
    pub fn is_online(&self, machine: MachineId) -> bool {
        self.reaches(machine) || self.links.is_reported(machine)
    }

    pub fn is_twinned(&self, machine: MachineId, now: Time) -> bool {
        if machine == self.me {
            self.twin.alive.is_some_and(|alive| now < alive + TWIN_MEMORY)
        } else {
            self.is_online(machine) && self.profile(machine).is_some_and(|profile| profile.twinned)
        }
    }

    /// Signs and spreads `profile` if it says anything new. Its version and dates are set here.
    pub fn publish_profile(&mut self, tx: &mut Tx, mut profile: Profile) -> Result<()> {
        // A clock that was set back must not make these waits longer.
        self.twin.alive = self.twin.alive.map(|alive| alive.min(tx.now));
        self.twin.jumped = self.twin.jumped.min(tx.now);
        if let Some(alive) = self.twin.alive
            && tx.reached(alive + TWIN_MEMORY)
        {
            self.twin.alive = None;
            tx.review_at(tx.now);
        }
        let own = self.profile(self.me).cloned().unwrap_or_default();
        profile.twinned = self.twin.alive.is_some();
        profile.start = self.start;
        profile.passed = self.twin.passed;
        profile.version = own.version;
        profile.at = own.at;
        let must_jump = self.twin.ahead.is_some()
            && (!profile.twinned || tx.reached(self.twin.jumped + TWIN_INTERVAL));
        if profile == own && !must_jump {
            return Ok(());
        }
        if let Some(ahead) = self.twin.ahead.take() {
            profile.version = own.version.max(ahead);
            self.twin.jumped = tx.now;
        }
        profile.version = profile.version.saturating_add(1);
        profile.at = tx.now;
        let record = self.sign(&profile)?;
        self.keep_profile(tx, Heard { record, profile }, self.me)
    }

    pub(super) fn hear_profile(
        &mut self,
        tx: &mut Tx,
        record: &Record,
        source: MachineId,
    ) -> Result<()> {
        let author = record.author();
        let Ok(profile) = record.open::<Profile>() else { return Ok(()) };
        let heard = Heard { record: record.clone(), profile };
        let is_news = self.profiles.get(&author).is_none_or(|known| known.rank() < heard.rank());
        if record.fleet() != self.id() || !self.is_active(author, tx.now) || !is_news {
            return Ok(());
        }
        if author != self.me {
            // A profile that is over the rate limit is dropped, and comes again in a later repair.
            if !self.profile_rate.admits(author, self.is_guest(author), record, tx.now) {
                return Ok(());
            }
            return self.keep_profile(tx, heard, source);
        }
        if heard.profile.passed == Some(self.start) {
            self.twin.alive = Some(tx.now);
        }
        self.twin.ahead = self.twin.ahead.max(Some(heard.profile.version));
        self.twin.passed = Some(heard.profile.start);
        tx.touch(PROFILE);
        Ok(())
    }

    fn keep_profile(&mut self, tx: &mut Tx, heard: Heard, source: MachineId) -> Result<()> {
        let author = heard.record.author();
        tx.db.run("REPLACE INTO profiles VALUES (?, ?)", &[&author, &heard.record])?;
        for peer in self.beyond(source) {
            self.send(tx, peer, Frame::Fleet(FleetFrame::Profile(heard.record.clone())));
        }
        self.profiles.insert(author, heard);
        self.profiles_digest.set(None);
        tx.touch(PRESENCE);
        Ok(())
    }

    fn current_profiles(&self, now: Time) -> impl Iterator<Item = (MachineId, &Heard)> {
        self.active(now).filter_map(|member| Some((member.id, self.profiles.get(&member.id)?)))
    }

    pub(super) fn profiles_digest(&self, now: Time) -> Digest {
        if let Some((_, digest)) = self.profiles_digest.get().filter(|(at, _)| *at == now) {
            return digest;
        }
        let mut digest = Digest::default();
        self.current_profiles(now).for_each(|(_, heard)| digest.mix(&[&heard.record.id().0]));
        self.profiles_digest.set(Some((now, digest)));
        digest
    }

    pub(super) fn send_versions(&self, tx: &mut Tx, peer: MachineId) {
        let versions =
            self.current_profiles(tx.now).map(|(machine, heard)| (machine, heard.rank()));
        self.send(tx, peer, Frame::Fleet(FleetFrame::Versions(versions.collect())));
    }

    pub(super) fn send_newer(
        &self,
        tx: &mut Tx,
        peer: MachineId,
        held: &BTreeMap<MachineId, (u64, RecordId)>,
    ) {
        for (machine, heard) in self.current_profiles(tx.now) {
            if held.get(&machine).is_none_or(|rank| *rank < heard.rank()) {
                self.send(tx, peer, Frame::Fleet(FleetFrame::Profile(heard.record.clone())));
            }
        }
    }

    pub fn set_link(&mut self, tx: &mut Tx, peer: MachineId, up: bool) -> Result<()> {
        let up = up && self.is_active(peer, tx.now);
        if up == self.links.has(peer) {
            return Ok(());
        }
        if up {
            self.refusals.remove(&peer);
            self.links.replace(peer, Some(BTreeSet::new()));
            self.linked_since.insert(peer, tx.clock.moment());
        } else {
            let its_links = self.links.replace(peer, None);
            self.note_lost_through(tx, peer, its_links)?;
            self.note_lost(tx, peer)?;
        }
        tx.touch(PRESENCE);
        tx.touch(LINKS);
        Ok(())
    }

    /// Tells the peers of this machine's links, once for all that have come and gone in a batch.
    pub fn report_links(&mut self, tx: &mut Tx) {
        if std::mem::take(&mut self.links.has_news) {
            let links = BTreeSet::from_iter(self.linked());
            for peer in &links {
                self.send(tx, *peer, Frame::Fleet(FleetFrame::Links(links.clone())));
            }
        }
    }

    pub(super) fn hear_links(
        &mut self,
        tx: &mut Tx,
        peer: MachineId,
        mut links: BTreeSet<MachineId>,
    ) -> Result<()> {
        links.retain(|machine| self.is_active(*machine, tx.now));
        if self.links.of(peer).is_none_or(|known| *known == links) {
            return Ok(());
        }
        let before = self.links.replace(peer, Some(links));
        tx.touch(PRESENCE);
        tx.touch(LINKS);
        self.note_lost_through(tx, peer, before)
    }
}

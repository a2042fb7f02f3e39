//! Settings and tags. The file is the truth; the engine holds the last good copy.

use std::sync::Arc;

use serde_json::Value;

use super::{Caller, Node, table::Step};
use crate::{
    api::{
        Code, Error, Result,
        fleet::{ChangeTags, GetTags, PinTag, Tags},
        node::{SetConfig, Setting, ShowConfig},
    },
    bedos,
    config::{
        self, Config, TAGS_VARIABLES,
        roster::{self, Place, Roster},
    },
    engine::{Topic, Tx},
    routines,
};

impl Node {
    /// Takes up the settings and the roster as their files are now.
    pub fn refresh(&mut self, tx: &mut Tx) -> Result<()> {
        self.take_up_skills(tx);
        match Config::load(&self.home) {
            Ok(config) => self.adopt(tx, config),
            Err(error) => {
                tracing::warn!(%error, "keeping the last good settings");
                self.config_error = Some(error);
                self.take_up_roster(tx)
            }
        }
    }

    fn adopt(&mut self, tx: &mut Tx, config: Config) -> Result<()> {
        (*tx.config, self.config_error) = (Arc::new(config), None);
        [Topic::Runs, Topic::Presence].into_iter().for_each(|topic| tx.touch(topic));
        self.take_up_roster(tx)
    }

    pub(super) fn take_up_roster(&mut self, tx: &mut Tx) -> Result<()> {
        tx.touch(Topic::Profile);
        let place = Place::of(tx.config, &self.fleet.names().machine(self.fleet.me));
        let read = tx
            .config
            .roster_file(&self.home)
            .map_or(Ok(Roster::default()), |file| roster::read(&file, &place));
        let warnings = match read {
            Ok(Roster { bedos, mut warnings }) => {
                bedos::declare(tx, &bedos)?;
                for bedo in &bedos {
                    let no_loadout = bedo
                        .loadout
                        .as_ref()
                        .filter(|name| tx.config.loadout(name).is_none())
                        .map(|name| format!("loadout `{name}`"));
                    let no_folder = bedo
                        .project
                        .as_ref()
                        .filter(|folder| !folder.is_dir())
                        .map(|folder| format!("folder {}", folder.display()));
                    warnings.extend(no_loadout.into_iter().chain(no_folder).map(|what| {
                        format!(
                            "the roster gives @{} the {what}, which this machine lacks",
                            bedo.id
                        )
                    }));
                }
                match routines::declare(tx, &bedos) {
                    Err(error) if !error.is_failure() => {
                        warnings.push(format!("the roster: {error}"))
                    }
                    result => result?,
                }
                warnings
            }
            Err(error) => vec![format!("{error}; the last good roster is in use")],
        };
        warnings
            .iter()
            .filter(|warning| !self.roster_warnings.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
        self.roster_warnings = warnings;
        Ok(())
    }

    pub(super) fn settings(&self, tx: &Tx) -> Result<Value> {
        if let Some(error) = &self.config_error {
            return Err(error.clone());
        }
        Ok(serde_json::to_value(Config {
            tags: self.own_tags(tx.config),
            ..Config::clone(tx.config)
        })?)
    }

    pub(super) fn set_config(
        &mut self,
        tx: &mut Tx,
        key: &str,
        value: Option<&str>,
    ) -> Result<Setting> {
        let key = key.to_lowercase();
        if key == "tags" && self.facts.locked_tags.is_some() {
            let message = format!(
                "this machine's tags are set by {} in its node's environment",
                TAGS_VARIABLES[0]
            );
            return Err(Error::new(
                Code::TagsLocked,
                message,
                "change or unset that variable, and restart the node",
            ));
        }
        let has_room = |config: &Config| self.require_room_for_settings(tx, config);
        let config = config::set_if(&self.home, &[(&key, value)], has_room)?;
        let needs_restart = config.read_at_start() != tx.config.read_at_start();
        self.adopt(tx, config)?;
        Ok(Setting {
            warnings: if key == "roster" { self.roster_warnings.clone() } else { Vec::new() },
            value: config::get(&self.settings(tx)?, &key).unwrap_or_default(),
            key,
            needs_restart,
        })
    }

    fn tags(&self) -> Tags {
        let names = |machines: &std::collections::BTreeSet<_>| {
            machines.iter().map(|m| self.fleet.names().machine(*m)).collect()
        };
        let pins = self
            .fleet
            .members()
            .pins()
            .iter()
            .map(|(tag, machines)| (tag.clone(), names(machines)));
        Tags { tags: self.fleet.tags(self.fleet.me), pins: pins.collect() }
    }
}

impl Step for ShowConfig {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Value> {
        node.refresh(tx)?;
        node.settings(tx)
    }
}

impl Step for SetConfig {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Setting> {
        node.set_config(tx, &self.key, self.value.as_deref())
    }
}

impl Step for GetTags {
    fn run(self, node: &mut Node, _: &mut Tx, _: &Caller) -> Result<Tags> {
        Ok(node.tags())
    }
}

impl Step for ChangeTags {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Tags> {
        let mut tags = Config::load(&node.home)?.tags;
        match self {
            ChangeTags::Set(new) => tags = new.into_iter().collect(),
            ChangeTags::Add(new) => tags.extend(new),
            ChangeTags::Remove(old) => tags.retain(|tag| !old.contains(tag)),
        }
        let list: Vec<&str> = tags.iter().map(|tag| tag.as_str()).collect();
        node.set_config(tx, "tags", Some(&list.join(",")))?;
        node.publish_profile(tx)?;
        Ok(node.tags())
    }
}

impl Step for PinTag {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Tags> {
        let machines = self
            .machines
            .iter()
            .map(|name| node.fleet.find_machine(name, tx.now).map(|member| member.id));
        let machines = machines.collect::<Result<_>>()?;
        node.fleet.pin(tx, self.tag, machines)?;
        Ok(node.tags())
    }
}

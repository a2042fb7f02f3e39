//! Recruiting Bedos, and their status lines.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, bedos::*, config::harnesses::Known};
use bedo_proto::{Name, presence::BedoProfile};

use crate::{
    access::Caller,
    agents::{
        self,
        inbox::registry::{self, Agent},
    },
    automation::routines,
    engine::Tx,
    fleet::{Fleet, profile::within_profile},
    node::{
        Node,
        operation::{Transact, register},
    },
    tasks::Run,
};

/// Adds the Bedo's routines and its registration details to its profile.
pub fn complete(tx: &Tx, fleet: &Fleet, profile: &mut BedoProfile) -> Result<()> {
    profile.routines = routines::profiles(tx, fleet, &profile.id)?;
    registry::complete(tx.db, profile)
}

pub fn own_bedo(node: &Node, tx: &Tx, bedo: &agents::Bedo) -> Result<Bedo> {
    let mut profile = bedo.profile(tx, &Run::running(tx.db)?)?;
    complete(tx, &node.fleet, &mut profile)?;
    Ok(node.fleet.bedo(node.fleet.me, &profile))
}

pub fn retire(node: &Node, tx: &mut Tx, id: &Name) -> Result<Bedo> {
    if Agent::load(tx.db, id)?.is_some_and(|agent| agent.worker.is_some()) {
        let hint = format!("end it with `bedo evict {id}` or `bedo despawn {id}`, on its machine");
        return Err(Error::new(Code::WrongState, format!("@{id} is a worker in a pane"), hint));
    }
    dismiss(node, tx, id)
}

pub fn dismiss(node: &Node, tx: &mut Tx, id: &Name) -> Result<Bedo> {
    let bedo = agents::retire(tx, id)?;
    routines::drop_orphans(tx)?;
    let last_seen = own_bedo(node, tx, &bedo)?;
    registry::forget(tx, &node.fleet, id).map(|()| last_seen)
}

register!(Transact for ListBedos);
impl Transact for ListBedos {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedos> {
        let machines = node.fleet.matching(&Default::default(), tx.now).into_iter();
        Ok(Bedos {
            bedos: machines.flat_map(|machine| node.fleet.machine(machine, tx.now).bedos).collect(),
        })
    }
}

register!(Transact for Recruit);
impl Transact for Recruit {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedo> {
        node.sandboxes.admit(&self.0)?;
        let bedo = within_profile(node, tx, |tx| agents::recruit(tx, self.0))?;
        own_bedo(node, tx, &bedo)
    }
}

register!(Transact for Retire);
impl Transact for Retire {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedo> {
        retire(node, tx, &self.0)
    }
}

register!(Transact for SetStatusLine);
impl Transact for SetStatusLine {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Bedo> {
        let id = caller.cause().bedo.as_ref().ok_or_else(|| {
            Error::new(
                Code::Usage,
                "a status line belongs to a Bedo",
                "name one: `bedo --as ID status-line TEXT`",
            )
        })?;
        let bedo = within_profile(node, tx, |tx| agents::set_status(tx, id, &self.0))?;
        own_bedo(node, tx, &bedo)
    }
}

register!(Transact for FindBedo);
impl Transact for FindBedo {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedo> {
        let found = node.fleet.find_bedo(&self.0, tx.now)?;
        let profile = node.fleet.profile(found.machine).and_then(|profile| profile.bedo(&found.id));
        profile
            .map(|bedo| node.fleet.bedo(found.machine, bedo))
            .ok_or_else(|| node.fleet.unknown_bedo(&self.0, tx.now))
    }
}

register!(Transact for ListLoadouts);
impl Transact for ListLoadouts {
    fn run(self, _: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Loadouts> {
        loadouts(tx, "this machine")
    }
}

/// `here` is what the reader calls this machine.
pub fn loadouts(tx: &Tx, here: &str) -> Result<Loadouts> {
    let harnesses = tx.config.all_harnesses().into_iter().map(|(name, _)| name);
    let names: BTreeSet<Name> = harnesses.chain(tx.config.loadouts.keys().cloned()).collect();
    let mut loadouts = Vec::new();
    for name in names {
        let Some(terms) = tx.config.loadout(&name) else { continue };
        let equipped = tx.config.equip(Some(&name), None, &[]);
        let mut loadout = Loadout {
            name,
            harness: terms.harness,
            model: terms.model,
            kits: terms.kits,
            lacks: None,
            version: None,
            warning: None,
            reports_cost: None,
            fallback: terms.fallback,
            continue_after_limit: terms.continue_after_limit,
        };
        let known = loadout.harness.as_ref().and_then(|name| Known::of(name, &[name.to_string()]));
        loadout.reports_cost =
            equipped.as_ref().map_or(known, |it| it.known).map(Known::reports_cost);
        match equipped {
            Ok(equipment) => {
                loadout.version = agents::harnesses::version(tx.db, &equipment.harness)?;
                loadout.warning = agents::harnesses::warning(tx.db, &equipment)?;
                loadout.harness = Some(equipment.harness);
            }
            Err(lack) => loadout.lacks = Some(format!("{here} {lack}")),
        }
        loadouts.push(loadout);
    }
    let mut warnings = agents::harnesses::warnings(tx)?;
    warnings.retain(|warning| loadouts.iter().all(|it| it.warning.as_ref() != Some(warning)));
    Ok(Loadouts { loadouts, warnings })
}

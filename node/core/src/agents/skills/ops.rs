//! Skills: installing and changing them as a task, and listing the fleet's.

use bedo_api::{
    Code, Error, Result,
    code::{ListSkills, Offered, ShareSkill, Skills},
    listing,
    threads::Message,
};
use bedo_crdt::Content;
use bedo_proto::{
    MachineId, Name, TaskId,
    skill::{Action, Bundle, Published, Source},
    wire::{Query, Response},
};
use serde_json::{Value, to_value};

use super::{Shelf, bundle};
use crate::{
    access::Caller,
    daemon::queries,
    engine::Tx,
    fleet::{PROFILE, profile::require_room_to_publish},
    node::{
        Node, Runtime, blocking,
        operation::{Transact, register},
    },
    tasks::{shorten, work::manage},
    threads::ops::messages::remark,
};

pub fn take_up_skills(node: &mut Node, tx: &mut Tx) {
    node.skills = Shelf::of(&node.home).all();
    for source in node.skills.iter_mut().filter_map(|skill| skill.source.as_mut()) {
        if let Some((name, Ok(machine))) =
            source.split_once('@').map(|(name, machine)| (name, machine.parse()))
        {
            *source = format!("{name}@{}", node.fleet.names().machine(machine));
        }
    }
    tx.touch(PROFILE);
}

fn offered_skills(node: &Node, tx: &Tx) -> Vec<(MachineId, Published)> {
    let profiles = node
        .fleet
        .active(tx.now)
        .filter_map(|member| Some((member.id, node.fleet.profile(member.id)?)));
    profiles
        .flat_map(|(machine, profile)| {
            profile.skills.iter().map(move |skill| (machine, skill.clone()))
        })
        .collect()
}

fn all_skills(node: &mut Node, tx: &mut Tx) -> Skills {
    take_up_skills(node, tx);
    let fleet = offered_skills(node, tx)
        .into_iter()
        .map(|(machine, skill)| Offered { skill, machine: node.fleet.names().machine(machine) });
    Skills { skills: node.skills.clone(), fleet: fleet.collect() }
}

fn publisher_of(
    node: &Node,
    tx: &Tx,
    name: &Name,
    machine: Option<&str>,
) -> Result<(MachineId, Published)> {
    let only = machine
        .map(|machine| node.fleet.find_machine(machine, tx.now).map(|member| member.id))
        .transpose()?;
    let (all, label) = (offered_skills(node, tx), |(machine, skill): &(MachineId, Published)| {
        format!("{}@{}", skill.name, node.fleet.names().machine(*machine))
    });
    let found = all
        .iter()
        .filter(|(machine, skill)| skill.name == *name && only.is_none_or(|only| only == *machine));
    bedo_api::only(name.as_str(), found.cloned(), label, || {
        Error::new(
            Code::NotFound,
            format!("no skill `{name}` is published there"),
            format!("the fleet's are: {}", listing(all.iter().map(label))),
        )
    })
}

/// Returns the skill's files, the name that it gives itself, and its source. A fleet source names
/// its machine by id.
async fn fetch(runtime: &Runtime, source: Source) -> Result<(Bundle, Option<Name>, Source)> {
    let (name, machine) = match source.clone() {
        Source::Git { url, path } => {
            return blocking(move || {
                bundle::fetch(&url, path.as_ref()).map(|(files, name)| (files, name, source))
            })
            .await;
        }
        Source::Fleet { name, machine } => (name, machine),
    };
    let find = move |node: &mut Node, tx: &mut Tx| {
        let (peer, skill) = publisher_of(node, tx, &name, machine.as_deref())?;
        Ok((node.fleet.me, peer, node.fleet.names().machine(peer), skill.name))
    };
    let (me, peer, machine, name) = runtime.engine.run(find).await?;
    match queries::ask(runtime, me, peer, Query::Skill(name.clone())).await? {
        Some(Response::Skill(files)) => {
            Ok((files, Some(name.clone()), Source::Fleet { name, machine: Some(peer.to_string()) }))
        }
        _ => Err(Error::new(
            Code::Unreachable,
            format!("{machine} publishes the skill, and is out of reach"),
            "try again when it is back",
        )),
    }
}

async fn act(runtime: &Runtime, action: Action) -> Result<Value> {
    let (_alone, shelf) = (runtime.shelf.lock().await, Shelf::of(&runtime.home));
    let fetched = match &action {
        Action::List => {
            return Ok(to_value(runtime.engine.run(|node, tx| Ok(all_skills(node, tx))).await?)?);
        }
        Action::Install(source, _) => Some(fetch(runtime, source.clone()).await?),
        Action::Update(name) | Action::Merge(name) => {
            Some(fetch(runtime, shelf.source(name)?).await?)
        }
        Action::Publish(name) => {
            let name = name.clone();
            runtime.engine.run(move |node, tx| require_room_to_publish(node, tx, &name)).await?;
            None
        }
        _ => None,
    };
    blocking(move || {
        let name = match (action, fetched) {
            (Action::Install(_, chosen), Some((files, own, source))) => {
                let name = chosen.or(own).ok_or_else(|| {
                    Error::invalid(
                        "the skill has no name that can be used",
                        "give it one with --name",
                    )
                })?;
                shelf.install(&name, source, &files).map(|()| name)?
            }
            (Action::Update(name), Some((files, ..))) => {
                shelf.follow(&name, &files, false).map(|()| name)?
            }
            (Action::Merge(name), Some((files, ..))) => {
                shelf.follow(&name, &files, true).map(|()| name)?
            }
            (Action::Fork(name, copy), _) => {
                shelf.fork(&name, copy.as_ref()).map(|()| copy.unwrap_or(name))?
            }
            (Action::Write(name, path, text), _) => {
                shelf.write(&name, path, text).map(|()| name)?
            }
            (Action::Publish(name), _) => shelf.publish(&name).map(|()| name)?,
            (Action::Unpublish(name), _) => shelf.unpublish(&name).map(|()| name)?,
            (Action::Remove(name), _) => {
                let skill = shelf.require(&name)?;
                return shelf.remove(&name).and_then(|()| Ok(to_value(skill)?));
            }
            _ => return Err(Error::internal("a skill was not fetched")),
        };
        Ok(to_value(shelf.require(&name)?)?)
    })
    .await
}

pub async fn carry_out(runtime: &Runtime, task: TaskId, action: Action) -> Result<()> {
    let result = act(runtime, action).await;
    runtime
        .engine
        .run(|node, tx| {
            take_up_skills(node, tx);
            Ok(())
        })
        .await?;
    // Wait for linked machines to sync, so that they can install a skill that was just published.
    runtime.spread(1).await;
    manage::conclude(runtime, task, result).await
}

register!(Transact for ListSkills);
impl Transact for ListSkills {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Skills> {
        Ok(all_skills(node, tx))
    }
}

register!(Transact for ShareSkill);
impl Transact for ShareSkill {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Message> {
        let Source::Fleet { name, machine } = Source::read(&self.skill, None) else {
            return Err(Error::invalid(
                "only a published skill can be shared",
                "name it as NAME or NAME@MACHINE",
            ));
        };
        let (machine, skill) = publisher_of(node, tx, &name, machine.as_deref())?;
        let handle = format!("{name}@{}", node.fleet.names().machine(machine));
        let title = format!(
            "The skill {name}: {}\nInstall it with `bedo skill install {handle}`.",
            shorten(&skill.description, 512)
        );
        remark(
            node,
            tx,
            caller,
            &self.thread,
            Content::Link { url: format!("skill:{handle}"), title },
        )
    }
}

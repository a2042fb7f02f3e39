//! What people asked of the fleet and were told, and what must therefore be true.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo_proto::{TaskId, ThreadId, Time};
use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};

use super::world::{World, name};
use crate::harness::{list, text};

#[derive(Debug, PartialEq)]
pub struct Asked {
    pub id: TaskId,
    pub origin: usize,
    pub at: Time,
    /// For a command: its call, and when it must have started.
    pub exec: Option<(Value, Time)>,
    pub is_approved: bool,
}

/// From the owner, for one machine to run commands on another.
#[derive(Debug, PartialEq)]
pub struct Grant {
    id: String,
    pub holder: usize,
    pub on: usize,
    pub uses: usize,
    pub revoked: Option<Time>,
}

/// A machine went back to what it knew at `to`.
#[derive(Debug, PartialEq)]
pub struct Rollback {
    pub machine: usize,
    pub to: Time,
    pub at: Time,
    pub resumed: bool,
}

#[derive(Debug, PartialEq)]
pub struct Model {
    pub thread: ThreadId,
    /// Every message that was acknowledged, with those that its author could read at the time.
    pub said: BTreeMap<String, Vec<String>>,
    /// The messages that each machine has been seen to hold.
    pub held: Vec<BTreeSet<String>>,
    pub invited: BTreeSet<usize>,
    pub tasks: Vec<Asked>,
    pub grants: Vec<Grant>,
    /// The machines that the owner removed, and when.
    pub removed: BTreeMap<usize, Time>,
    pub rollbacks: Vec<Rollback>,
    pub clocks_jumped: bool,
    /// The states in which tasks ended.
    pub ends: BTreeSet<String>,
    acts: usize,
}

pub fn role(machine: usize) -> &'static str {
    if machine % 3 == 2 { "member" } else { "admin" }
}

impl Model {
    pub fn new(world: &mut World) -> Self {
        let thread =
            world.call(0, "thread.new", json!({ "title": "first", "with": [name(1)] })).unwrap();
        world.call(1, "recruit", json!({ "id": "bot", "program": ["bot"] })).unwrap();
        world.run(Duration::from_secs(1));
        Self {
            thread: text(&thread["id"]).parse().unwrap(),
            said: BTreeMap::new(),
            held: vec![BTreeSet::new(); world.len()],
            invited: [0, 1].into(),
            tasks: Vec::new(),
            grants: Vec::new(),
            removed: BTreeMap::new(),
            rollbacks: Vec::new(),
            clocks_jumped: false,
            ends: BTreeSet::new(),
            acts: 0,
        }
    }

    /// Somebody at `machine` does something.
    pub fn act(&mut self, world: &mut World, machine: usize) {
        let (thread, others) = (self.thread, world.neighbours(machine));
        let other = *others.choose(&mut world.rng).unwrap();
        let edit = |world: &mut World, edit: Value| {
            world.call(machine, "thread.edit", json!({ "thread": thread, "edit": edit }))
        };
        self.acts += 1;
        match world.rng.random_range(0..32) {
            0..=8 => _ = self.say(world, machine),
            9 => _ = edit(world, json!({ "title": format!("title {}", self.acts) })),
            // The last machine stays outside, and the first inside.
            10 | 11 if other + 1 < world.len() => {
                self.invited.extend(edit(world, json!({ "invite": [name(other)] })).map(|_| other))
            }
            12 if other > 0 => _ = edit(world, json!({ "remove": [name(other)] })),
            13 => {
                _ = world.call(
                    machine,
                    "recruit",
                    json!({ "id": "chief", "job": format!("job {}", self.acts) }),
                )
            }
            14 | 15 => self.ask_bedo(world, machine),
            16..=18 => self.govern(world, machine, other),
            19 | 20 => self.answer_card(world, machine),
            21..=23 => self.meddle(world),
            _ => {
                _ = self.exec(world, machine, Some(other).filter(|_| !self.acts.is_multiple_of(3)))
            }
        }
    }

    pub fn say(&mut self, world: &mut World, machine: usize) -> Option<String> {
        let (thread, words) = (self.thread, format!("words {} {}", self.said.len(), self.acts));
        let seen = world.look(machine, |running| running.texts(thread))?;
        world.call(machine, "say", json!({ "thread": thread, "texts": [words] }))?;
        self.held[machine].insert(words.clone());
        self.said.insert(words.clone(), seen);
        Some(words)
    }

    pub fn exec(
        &mut self,
        world: &mut World,
        origin: usize,
        place: Option<usize>,
    ) -> Option<TaskId> {
        let seconds = world.rng.random_range(1..15);
        let args = json!({
            "place": { "machine": place.map(name) },
            "terms": { "start_within": format!("{seconds}s") },
            "argv": ["work"],
        });
        let ids = world
            .on(origin, |running| {
                running.call("exec", args.clone(), Some(self.tasks.len().to_string()))
            })?
            .ok()?;
        let (id, exec) = (
            text(&ids[0]).parse().unwrap(),
            Some((args, world.now + Duration::from_secs(seconds))),
        );
        self.tasks.push(Asked { id, origin, at: world.now, exec, is_approved: false });
        Some(id)
    }

    fn ask_bedo(&mut self, world: &mut World, origin: usize) {
        let said = world.call(
            origin,
            "say",
            json!({ "thread": "@bot", "texts": ["hello"], "start_within": "10s" }),
        );
        for id in said.iter().flat_map(|said| list(&said[0]["tasks"])) {
            self.tasks.push(Asked {
                id: text(id).parse().unwrap(),
                origin,
                at: world.now,
                exec: None,
                is_approved: false,
            });
        }
    }

    /// The owner grants, revokes or removes.
    fn govern(&mut self, world: &mut World, holder: usize, on: usize) {
        let (now, uses) = (world.now, world.rng.random_range(1..3));
        match (world.rng.random_range(0..6), self.grants.last_mut()) {
            (0, _) if holder > 1 && self.removed.is_empty() => {
                let removal = world.call(
                    0,
                    "machine.remove",
                    json!({ "name": name(holder), "dry_run": false }),
                );
                self.removed.extend(removal.map(|_| (holder, now)));
            }
            (1 | 2, Some(grant)) => {
                grant.revoked = grant
                    .revoked
                    .or(world.call(0, "grant.revoke", json!({ "id": grant.id })).map(|_| now))
            }
            _ => {
                let holder = (holder / 3 * 3 + 2).min(world.len() - 1);
                let terms = json!({
                    "to": name(holder),
                    "allow": ["exec"],
                    "on": [name(on)],
                    "on_all": false,
                    "commands": [],
                    "uses": uses,
                    "expires": "7d",
                    "delegate": false,
                });
                self.grants.extend(world.call(0, "grant.new", terms).map(|grant| Grant {
                    id: text(&grant["id"]),
                    holder,
                    on,
                    uses,
                    revoked: None,
                }));
            }
        }
    }

    pub fn answer_card(&mut self, world: &mut World, machine: usize) {
        let Some(card) = world
            .ask(machine, "approvals", json!({ "all": false }))
            .and_then(|mut data| data["cards"].as_array_mut()?.pop())
        else {
            return;
        };
        let allow = world.rng.random_bool(0.7);
        let counts = world
            .call(machine, "card.answer", json!({ "id": card["id"], "allow": allow }))
            .is_some()
            && allow;
        let is_entitled = role(machine) == "admin" || card["machine"] == name(machine);
        self.tasks
            .iter_mut()
            .filter(|task| card["task"] == json!(task.id))
            .for_each(|task| task.is_approved |= counts && is_entitled);
    }

    /// Cancels, abandons or repeats one of the latest tasks.
    fn meddle(&self, world: &mut World) {
        let recent: Vec<_> = self.tasks.iter().enumerate().rev().take(3).collect();
        let Some((number, task)) = recent.choose(&mut world.rng) else { return };
        match (world.rng.random_range(0..4), &task.exec) {
            (2, _) => _ = world.call(task.origin, "task.abandon", json!(task.id)),
            (3, Some((args, _))) if !self.is_forgotten(task) => {
                let repeated = world.look(task.origin, |running| {
                    running.call("exec", args.clone(), Some(number.to_string()))
                });
                assert!(
                    repeated.is_none_or(|ids| ids == Ok(json!([task.id]))),
                    "a repeated --idem made a new task"
                );
            }
            _ => _ = world.call(task.origin, "task.cancel", json!(task.id)),
        }
    }

    /// Its origin has gone back to before it was made.
    pub fn is_forgotten(&self, task: &Asked) -> bool {
        self.rollbacks
            .iter()
            .any(|back| back.machine == task.origin && (back.to..=back.at).contains(&task.at))
    }
}

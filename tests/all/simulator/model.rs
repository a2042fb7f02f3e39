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
struct Asked {
    id: TaskId,
    origin: usize,
    args: Value,
    deadline: Time,
}

#[derive(Debug, PartialEq)]
pub struct Model {
    thread: ThreadId,
    participants: BTreeSet<usize>,
    /// Every message that was acknowledged, with those that its author could read at the time.
    said: BTreeMap<String, Vec<String>>,
    tasks: Vec<Asked>,
    /// The states in which tasks ended.
    pub ends: BTreeSet<String>,
}

impl Model {
    pub fn new(world: &mut World) -> Self {
        let thread = world
            .call(0, "thread.new", json!({ "title": "first", "with": [name(1)] }), None)
            .unwrap();
        let thread = text(&thread["id"]).parse().unwrap();
        Self {
            thread,
            participants: [0, 1].into(),
            said: BTreeMap::new(),
            tasks: Vec::new(),
            ends: BTreeSet::new(),
        }
    }

    /// Somebody at `machine` does something.
    pub fn act(&mut self, world: &mut World, machine: usize) {
        let (thread, other) = (self.thread, world.pick());
        match world.rng.random_range(0..16) {
            0..=5 => {
                let (words, seen) = (format!("message {}", self.said.len()), world.on(machine, |running| running.texts(thread)));
                if world.call(machine, "say", json!({ "thread": thread, "texts": [words] }), None).is_some() {
                    self.said.insert(words, seen.unwrap());
                }
            }
            6 => _ = world.call(machine, "thread.edit", json!({ "thread": thread, "edit": { "title": format!("by {machine} at {}", world.now.0) } }), None),
            // The last machine stays outside.
            7 if other + 1 < world.len() => {
                let invited = world.call(machine, "thread.edit", json!({ "thread": thread, "edit": { "invite": [name(other)] } }), None);
                self.participants.extend(invited.map(|_| other));
            }
            7..=12 => self.exec(world, machine, other),
            _ => self.meddle(world),
        }
    }

    fn exec(&mut self, world: &mut World, origin: usize, other: usize) {
        let (seconds, place) =
            (world.rng.random_range(1..40), world.rng.random_bool(0.5).then(|| name(other)));
        let args = json!({ "place": { "machine": place }, "terms": { "start_within": format!("{seconds}s") }, "argv": ["work"] });
        if let Some(ids) =
            world.call(origin, "exec", args.clone(), Some(self.tasks.len().to_string()))
        {
            let deadline = world.now + Duration::from_secs(seconds);
            self.tasks.push(Asked { id: text(&ids[0]).parse().unwrap(), origin, args, deadline });
        }
    }

    /// Cancels, abandons or repeats one of the latest tasks.
    fn meddle(&self, world: &mut World) {
        let recent: Vec<_> = self.tasks.iter().enumerate().rev().take(3).collect();
        let Some((number, task)) = recent.choose(&mut world.rng) else { return };
        match world.rng.random_range(0..4) {
            0 | 1 => _ = world.call(task.origin, "task.cancel", json!(task.id), None),
            2 => _ = world.call(task.origin, "task.abandon", json!(task.id), None),
            _ => {
                let repeated = world.on(task.origin, |running| {
                    running.call("exec", task.args.clone(), Some(number.to_string()))
                });
                assert!(
                    repeated.is_none_or(|ids| ids == Ok(json!([task.id]))),
                    "a repeated --idem made a new task"
                );
            }
        }
    }

    /// Compares what each origin says of its tasks with what their processes really did.
    pub fn check_now(&self, world: &mut World) -> Vec<String> {
        let mut states = Vec::new();
        for task in &self.tasks {
            let Some(shown) = world.call(task.origin, "task.show", json!(task.id), None) else {
                continue;
            };
            let (state, process) = (text(&shown["state"]), world.processes.get(&task.id));
            let is_true = match (state.as_str(), process) {
                ("queued" | "expired" | "denied", process) => process.is_none(),
                ("running", process) => process.is_some(),
                ("completed", process) => {
                    process.is_some_and(|process| process.exit_code == Some(0))
                }
                ("failed", process) => process.is_some_and(|process| process.exit_code == Some(1)),
                ("cancelled", process) => process.is_none_or(|process| !process.alive),
                (state, _) => ["sent", "delivered", "lost"].contains(&state),
            };
            assert!(is_true, "this is surer than the truth: {shown:#}");
            assert!(
                process.is_none_or(|process| process.started <= task.deadline),
                "this started after its deadline: {shown:#}"
            );
            assert!(
                process.is_none_or(|process| shown["machine"] == name(process.machine)),
                "this ran elsewhere: {shown:#}"
            );
            states.push(state);
        }
        states
    }

    /// For when every fault has ended, and the fleet has had time.
    pub fn check_end(&mut self, world: &mut World) {
        let states = self.check_now(world);
        assert_eq!(states.len(), self.tasks.len(), "an acknowledged task is gone");
        self.ends.extend(states);
        let open = self
            .ends
            .iter()
            .find(|state| ["queued", "sent", "delivered", "running"].contains(&state.as_str()));
        assert_eq!(open, None, "a task never ended");

        let view = |world: &mut World, machine| {
            let threads = world.call(machine, "threads", json!({}), None).unwrap();
            (
                world.on(machine, |running| running.texts(self.thread)).unwrap(),
                list(&threads["threads"]).first().map(|thread| thread["title"].clone()),
            )
        };
        let first = view(world, 0);
        for machine in 0..world.len() {
            let expected = if self.participants.contains(&machine) {
                first.clone()
            } else {
                (Vec::new(), None)
            };
            assert_eq!(view(world, machine), expected, "on {}", name(machine));
            assert_eq!(
                world.call(machine, "status", Value::Null, None).unwrap()["outbox"],
                0,
                "on {}",
                name(machine)
            );
        }
        let (texts, _) = first;
        assert_eq!(
            (texts.len(), BTreeSet::from_iter(&texts)),
            (self.said.len(), self.said.keys().collect())
        );
        for (at, words) in texts.iter().enumerate() {
            assert!(
                self.said[words].iter().all(|seen| texts[..at].contains(seen)),
                "{words} comes before what its author had read"
            );
        }
    }
}

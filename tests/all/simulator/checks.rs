//! The promises, as checks of the machines against the model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    model::{Asked, Model, role},
    world::{Process, World, name},
};
use crate::harness::{list, text};

impl Model {
    /// A machine that was resumed from a snapshot is a second copy of its home, which may repeat a
    /// task that it had a part in. The docs state that limit.
    fn may_repeat(&self, task: &Asked, starts: &[Process], shown: &Value) -> bool {
        let has_part = |machine| {
            machine == task.origin
                || starts.iter().any(|process| process.machine == machine)
                || shown["machine"] == name(machine)
        };
        self.rollbacks
            .iter()
            .any(|back| back.resumed && back.at >= task.at && has_part(back.machine))
    }

    /// Promise 3: what the origin says of a task, against what its processes really did.
    fn check_task(&self, world: &mut World, task: &Asked) -> Option<String> {
        let shown = world.ask(task.origin, "task.show", json!(task.id)).unwrap_or_default();
        let starts = |id| world.processes.get(&id).map_or(&[][..], Vec::as_slice);
        let lead = shown["joined"].as_str().map_or(task.id, |lead| lead.parse().unwrap());
        if self.may_repeat(task, starts(task.id), &shown) {
            return shown["state"].as_str().map(String::from);
        }
        assert!(
            starts(task.id).len() <= usize::from(lead == task.id),
            "task {} ran twice",
            task.id
        );
        let (state, process) = (shown["state"].as_str()?, starts(lead).first());
        // An origin that was restored is behind until it has asked.
        let is_behind = self.rollbacks.iter().any(|back| back.machine == task.origin);
        let fits = |process: Option<&Process>| match state {
            "queued" | "expired" | "denied" => process.is_none(),
            "running" => process.is_some() || world.unstarted.contains(&lead),
            "completed" => process.is_some_and(|process| process.exit_code == Some(0)),
            "failed" => process.is_some_and(|process| process.exit_code == Some(1)),
            "cancelled" => process.is_none_or(|process| !process.alive),
            _ => true,
        };
        // A turn may have joined one that a resumed machine then repeated.
        let mut repeats = starts(lead).iter().skip(1).filter(|again| again.started >= task.at);
        let is_true = fits(process) || repeats.any(|again| fits(Some(again)));
        assert!(is_true, "this is surer than the truth: {shown}");
        assert!(
            is_behind || process.is_none_or(|process| shown["machine"] == name(process.machine)),
            "this ran elsewhere: {shown}"
        );
        if let (Some(process), Some((_, deadline)), false) =
            (process, &task.exec, self.clocks_jumped || task.is_approved)
        {
            assert!(process.started <= *deadline, "this started after its deadline: {shown}");
        }
        Some(state.to_owned())
    }

    /// Promise 1, and that nothing is forged: a machine keeps what it had, and has only what was said.
    pub fn check_messages(&mut self, world: &mut World, machine: usize) -> Option<Vec<String>> {
        let texts = world.look(machine, |running| running.texts(self.thread))?;
        let held: BTreeSet<String> = texts.iter().cloned().collect();
        assert!(held.is_superset(&self.held[machine]), "{} lost a message", name(machine));
        assert_eq!(held.len(), texts.len(), "{} shows a message twice", name(machine));
        for (at, words) in texts
            .iter()
            .enumerate()
            .filter(|(_, words)| !self.held[machine].contains(*words) || held.len() < 30)
        {
            let seen = self
                .said
                .get(words)
                .unwrap_or_else(|| panic!("nobody was told that they said `{words}`"));
            assert!(
                seen.iter().all(|seen| texts[..at].contains(seen)),
                "`{words}` comes before what its author had read"
            );
        }
        // Promise 5.
        assert!(
            texts.is_empty() || self.invited.contains(&machine),
            "{} is outside the thread",
            name(machine)
        );
        self.held[machine] = held;
        Some(texts)
    }

    pub fn check_now(&mut self, world: &mut World, machine: usize) {
        self.check_messages(world, machine);
        self.tasks.iter().rev().take(2).for_each(|task| _ = self.check_task(world, task));
    }

    /// Promise 4: a member's command ran only by a card or a grant, and no grant too often.
    fn check_rights(&self, world: &World) {
        let mut spent = BTreeMap::<(usize, usize), usize>::new();
        for task in &self.tasks {
            for process in world
                .processes
                .get(&task.id)
                .into_iter()
                .flatten()
                .filter(|process| process.machine != task.origin)
            {
                // The owner's machine knows of its own removals and revocations at once.
                let heeds = |when| process.machine != 0 || process.started <= when;
                assert!(
                    self.removed.get(&task.origin).is_none_or(|at| heeds(*at)),
                    "task {} ran for a removed machine",
                    task.id
                );
                if task.exec.is_none() || role(task.origin) == "admin" || task.is_approved {
                    continue;
                }
                let grants: Vec<_> = self
                    .grants
                    .iter()
                    .filter(|grant| (grant.holder, grant.on) == (task.origin, process.machine))
                    .collect();
                assert!(
                    grants.iter().any(|grant| grant.revoked.is_none_or(heeds)),
                    "task {} ran with no right",
                    task.id
                );
                let count = spent.entry((task.origin, process.machine)).or_default();
                *count +=
                    usize::from(self.rollbacks.iter().all(|back| back.machine != process.machine));
                assert!(
                    *count <= grants.iter().map(|grant| grant.uses).sum(),
                    "a grant was used too often"
                );
            }
        }
    }

    /// Ends every fault, and checks all promises once the fleet has fallen silent.
    pub fn check_end(&mut self, world: &mut World) {
        world.settle();
        // A resumed machine takes its lost future for a copy of itself, and an asker may hear
        // of what it forgot only at the next inquiry.
        if self.rollbacks.iter().any(|back| back.resumed) {
            world.await_inquiries();
        }
        let members: Vec<usize> =
            (0..world.len()).filter(|machine| !self.removed.contains_key(machine)).collect();
        // What waits for a person, or for a machine that this one cannot reach, is called off.
        let tasks: Vec<&Asked> =
            self.tasks.iter().filter(|task| members.contains(&task.origin)).collect();
        let mut waiting = tasks.clone();
        waiting.retain(|task| {
            matches!(self.check_task(world, task).as_deref(), Some("queued" | "waiting"))
        });
        if !waiting.is_empty() {
            waiting
                .iter()
                .for_each(|task| _ = world.call(task.origin, "task.cancel", json!(task.id)));
            world.settle();
        }
        let is_open = |state: Option<&str>| {
            state.is_some_and(|state| {
                ["queued", "sent", "delivered", "running", "waiting"].contains(&state)
            })
        };
        if !self.rollbacks.is_empty()
            && tasks.iter().any(|task| is_open(self.check_task(world, task).as_deref()))
        {
            world.await_inquiries();
        }
        // A turn whose message was refused waits for its deadline. If it went by keeper, that date
        // is as far off as the two clocks are apart.
        if self.clocks_jumped
            && tasks.iter().any(|task| self.check_task(world, task).as_deref() == Some("delivered"))
        {
            world.await_deadlines();
        }
        for task in tasks {
            let state = self.check_task(world, task);
            assert!(
                state.is_some() || self.is_forgotten(task),
                "task {} was acknowledged, and is gone",
                task.id
            );

            assert!(
                !is_open(state.as_deref())
                    || is_stranded(world, task)
                    || self.is_cut_off(world, task),
                "this never ended: {:?} after {:?}",
                world.ask(task.origin, "task.show", json!(task.id)).map(|shown| shown.to_string()),
                self.rollbacks
            );
            self.ends.extend(state);
        }
        self.check_rights(world);
        self.check_agreement(world, &members);
    }

    /// Whether its asker can never reach its executor, and the keeper between them was removed.
    fn is_cut_off(&self, world: &mut World, task: &Asked) -> bool {
        let shown = world.ask(task.origin, "task.show", json!(task.id)).unwrap();
        let mut in_reach = world.neighbours(task.origin).into_iter().chain([task.origin]);
        self.removed.keys().any(|machine| world.is_keeper(*machine))
            && shown["machine"].is_string()
            && !in_reach.any(|machine| shown["machine"] == name(machine))
    }

    /// Promise 2, for the thread and for the board.
    fn check_agreement(&mut self, world: &mut World, members: &[usize]) {
        let thread = self.thread;
        let view = |world: &mut World, machine| {
            let mut view = world.ask(machine, "thread.show", json!(thread)).unwrap_or_default();
            view["unread"].take();
            view
        };
        let (first, texts) = (view(world, 0), self.check_messages(world, 0));
        assert_eq!(
            world.look(0, |running| running.merged_texts(thread)),
            texts,
            "the document and the index differ"
        );
        let board = |world: &mut World, machine| {
            let rows = world.ask(machine, "fleet", json!({})).unwrap()["machines"].take();
            let jobs = |row: &Value| {
                list(&row["bedos"]).iter().map(|bedo| text(&bedo["job"])).collect::<Vec<_>>()
            };
            list(&rows).iter().map(|row| (text(&row["name"]), jobs(row))).collect::<Vec<_>>()
        };
        let (first_board, is_full_mesh) =
            (board(world, 0), world.neighbours(0).len() + 1 == world.len());
        assert_eq!(first_board.len(), members.len());
        // A thread travels only between its own machines.
        let mut connected = vec![0];
        for at in 0..world.len() {
            let others =
                connected.get(at).map(|machine| world.neighbours(*machine)).unwrap_or_default();
            let new: Vec<usize> = others
                .into_iter()
                .filter(|other| {
                    !connected.contains(other)
                        && list(&first["machines"]).contains(&name(*other).into())
                })
                .collect();
            connected.extend(new);
        }
        for machine in members.iter().copied() {
            let held = self.check_messages(world, machine);
            if connected.contains(&machine) {
                assert_eq!(
                    (held, view(world, machine)),
                    (texts.clone(), first.clone()),
                    "on {}",
                    name(machine)
                );
            }
            assert_eq!(board(world, machine), first_board, "on {}", name(machine));
            let status = world.ask(machine, "status", Value::Null).unwrap();
            assert_eq!(status["warnings"], json!([]), "on {}", name(machine));
            assert!(
                !is_full_mesh || (status["outbox"] == 0 && status["online"] == members.len()),
                "{status}"
            );
        }
    }
}

/// Whether it lies with a keeper, and neither that nor its asker can ever reach its executor.
fn is_stranded(world: &mut World, task: &Asked) -> bool {
    let shown = world.ask(task.origin, "task.show", json!(task.id)).unwrap();
    let [executor, keeper] = ["machine", "held_by"]
        .map(|field| (0..world.len()).find(|machine| shown[field] == name(*machine)));
    executor.zip(keeper).is_some_and(|(executor, keeper)| {
        let in_reach = |other| other == executor || world.neighbours(executor).contains(&other);
        shown["state"] == "sent"
            && keeper != task.origin
            && !in_reach(keeper)
            && !in_reach(task.origin)
    })
}

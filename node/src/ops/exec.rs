//! Asking for work: `exec`, `handoff`, and changes to another machine.

use std::collections::BTreeSet;

use bedo_crdt::{Content, Origin, Party, Setting};
use bedo_proto::{
    BedoRef, Name, TaskId,
    presence::Selector,
    task::{Command, Turn, Work},
};
use serde_json::Value;

use super::{Caller, Node, table::Step, threads::title};
use crate::{
    api::{
        Code, Error, Result,
        tasks::{Exec, Handoff, MAX_STDIN, ManageMachine},
    },
    engine::Tx,
    tasks::{
        dispatch,
        origin::{self, Order},
        shorten, summary,
    },
    threads::{
        self, Draft, Thread,
        view::{chief, not_a_group},
    },
};

impl Step for Exec {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<TaskId>> {
        let Exec { place, terms, all, argv, cwd, env, stdin, live } = self;
        node.fleet.own(tx.now)?;
        if argv.first().is_none_or(String::is_empty) {
            return Err(Error::new(
                Code::Usage,
                "no program was named",
                "write it after two dashes: `-- PROGRAM ARG...`",
            ));
        }
        if stdin.as_ref().is_some_and(|stdin| stdin.0.len() > MAX_STDIN) {
            let hint = "nothing was sent; let the command fetch larger input itself";
            return Err(Error::new(
                Code::TooLarge,
                format!("--stdin sends at most {} MiB", MAX_STDIN >> 20),
                hint,
            ));
        }
        let selector =
            Selector { project: terms.project.clone(), ..node.fleet.selector(place, tx.now)? };
        let matches = node.fleet.require_match(&selector, tx.now)?;
        let selectors = match all {
            true => matches
                .into_iter()
                .map(|machine| Selector { machine: Some(machine), ..Selector::default() })
                .collect(),
            false => vec![selector],
        };
        let command = Command {
            argv,
            project: terms.project,
            cwd,
            env,
            stdin: stdin.map(|stdin| stdin.0.into()),
        };
        let create = |selector| {
            let order = Order::new(Work::Command(command.clone()), selector, caller.cause.clone());
            origin::create(
                tx,
                &node.fleet,
                Order {
                    start_within: terms.start_within,
                    max_runtime: terms.max_runtime,
                    live,
                    ..order
                },
            )
        };
        selectors.into_iter().map(create).collect()
    }

    fn essence(args: &mut Value) {
        args.as_object_mut().and_then(|args| args.remove("live"));
    }
}

impl Node {
    /// The Bedo that a handoff is for, and the machines that keep one of that id.
    fn handoff_target(&self, tx: &Tx, handoff: &Handoff) -> Result<(Name, Selector)> {
        let fleet = &self.fleet;
        let mut selector = Selector {
            project: handoff.terms.project.clone(),
            ..fleet.selector(handoff.place.clone(), tx.now)?
        };
        let places = fleet.require_match(&selector, tx.now)?;
        let handle = handoff.to.clone().unwrap_or_else(|| format!("@{}", chief()));
        let mut bedos: Vec<BedoRef> =
            fleet.bedos(tx.now).filter(|bedo| places.contains(&bedo.machine)).collect();
        // With no WHERE the handle must choose; with one, any machine there that has the Bedo will do.
        if handoff.place == Default::default() || handle.contains('.') {
            bedos = vec![fleet.find_bedo_among(&handle, bedos, tx.now)?];
            selector.machine = Some(bedos[0].machine);
        }
        let Some(bedo) = bedos.into_iter().find(|bedo| fleet.handle_fits(&handle, bedo)) else {
            let unknown = fleet.unknown_bedo(&handle, tx.now);
            let message = format!("no matching machine has a Bedo `{handle}`");
            return Err(Error::new(
                unknown.code,
                message,
                format!("name one with --to; {}", unknown.hint),
            ));
        };
        selector.bedo = Some(bedo.id.clone());
        Ok((bedo.id, selector))
    }

    /// The people whose request a Bedo is working on, who should see the work that it hands on.
    fn people_behind(&self, caller: &Caller, thread: &Thread) -> Vec<Content> {
        let own = (caller.cause.bedo.is_some() && caller.cause.behalf.is_empty())
            .then_some(self.fleet.me);
        let machines = caller.cause.behalf.iter().copied().chain(own);
        let people: BTreeSet<Party> =
            machines.map(|machine| Party::Person(self.fleet.person_of(machine))).collect();
        people
            .into_iter()
            .filter(|person| !thread.roster.contains(person))
            .map(Content::Invite)
            .collect()
    }
}

impl Step for Handoff {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        node.fleet.own(tx.now)?;
        let text = threads::text(&self.text)?;
        let (bedo, selector) = node.handoff_target(tx, &self)?;
        let topic =
            title(&shorten(summary(&self.text).trim().lines().next().unwrap_or_default(), 72))?;
        let mut thread = match &self.thread {
            Some(name) => caller.viewer(node).find(tx, name)?,
            None => node.new_group(tx, caller)?,
        };
        if !matches!(thread.origin, Origin::Group { .. }) {
            return Err(not_a_group());
        }

        // Where the machine is yet to be chosen, its Bedo is brought in when the task is sent.
        let known = selector.machine.map(|machine| BedoRef { machine, id: bedo.clone() });
        let mut draft = known.and_then(|bedo| dispatch::seat(&thread, bedo)).unwrap_or_default();
        draft.bedo = caller.cause.bedo.clone();
        if self.thread.is_none() {
            draft.settings.push(Setting::Title(topic.clone()));
            draft.entries.extend(node.people_behind(caller, &thread));
        }
        draft.entries.push(text);
        let ids = node.threads.post(tx, &node.fleet, &mut thread, draft)?;

        let card = format!("Handed to @{bedo}: {topic}");
        let turn = Turn {
            bedo,
            thread: thread.id,
            message: ids[ids.len() - 1],
            project: self.terms.project,
        };
        let order = Order {
            handoff: true,
            summary: Some(self.text),
            start_within: self.terms.start_within,
            max_runtime: self.terms.max_runtime,
            ..Order::new(Work::Turn(turn), selector, caller.cause.clone())
        };
        let task = origin::create(tx, &node.fleet, order)?;
        let draft = Draft::of(caller.cause.bedo.clone(), vec![Content::Task { task, text: card }]);
        node.threads.post(tx, &node.fleet, &mut thread, draft)?;
        Ok(task)
    }
}

impl Step for ManageMachine {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        let selector = Selector {
            machine: Some(node.fleet.find_machine(&self.machine, tx.now)?.id),
            ..Selector::default()
        };
        origin::create(
            tx,
            &node.fleet,
            Order::new(Work::Manage(self.action), selector, caller.cause.clone()),
        )
    }
}

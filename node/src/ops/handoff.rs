//! Giving work to a Bedo, in a group with the people who should see it.

use std::collections::BTreeSet;

use bedo_crdt::{Content, Party, Setting};
use bedo_proto::{
    BedoRef, Name, TaskId,
    presence::Selector,
    task::{Turn, Work},
};

use super::{Caller, Node, groups::title, table::Step};
use crate::{
    api::{
        Error, Result,
        tasks::{Handoff, TaskKind},
    },
    engine::Tx,
    tasks::{
        card, dispatch,
        origin::{self, Order},
        shorten, summary,
    },
    threads::{
        self, Thread,
        view::{chief, not_a_group},
    },
};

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
        if (handoff.place == Default::default() && selector.project.is_none())
            || handle.contains('.')
        {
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

    /// What opens the group of a Bedo's handoff: the people of the thread that it works in, and
    /// where it comes from. A desk has no people, so there they are those who woke it.
    fn opening(&self, caller: &Caller, bedo: &BedoRef, first: Option<&Thread>) -> Vec<Content> {
        let parties = first.iter().flat_map(|thread| thread.roster.parties());
        let mut people: BTreeSet<Party> =
            parties.filter(|party| matches!(party, Party::Person(_))).cloned().collect();
        if people.is_empty() {
            let askers = &caller.cause.behalf - &[self.fleet.me].into();
            let machines = if askers.is_empty() { [self.fleet.me].into() } else { askers };
            people.extend(
                machines.into_iter().map(|machine| Party::Person(self.fleet.person_of(machine))),
            );
        }
        // The title of the first thread is not for the machine that joins this one.
        let source = first.map_or_else(
            || self.fleet.names().machine(self.fleet.me),
            |thread| format!("thread {}", thread.id.short()),
        );
        let notice = Content::Notice(format!(
            "Started by {} from {source}",
            self.fleet.names().handle(bedo)
        ));
        people.into_iter().map(Content::Invite).chain([notice]).collect()
    }
}

impl Step for Handoff {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        node.fleet.own(tx.now)?;
        let text = threads::text(&self.text)?;
        let (luggage, source) = Node::luggage(tx, &self.terms)?;
        let (bedo, selector) = node.handoff_target(tx, &self)?;
        let topic =
            title(&shorten(summary(&self.text).trim().lines().next().unwrap_or_default(), 72))?;
        let first = caller.current_thread(tx)?;
        let in_routine = matches!(caller.turn, Some((_, TaskKind::Routine)));
        let reused = match &self.thread {
            Some(name) => Some(caller.viewer(node).find(tx, name)?),
            None => first.clone().filter(|thread| in_routine && thread.is_group()),
        };
        let is_new = reused.is_none();
        let mut thread = reused.map_or_else(|| node.new_group(tx, caller), Ok)?;
        if !thread.is_group() {
            return Err(not_a_group());
        }

        // Where the machine is yet to be chosen, its Bedo is brought in when the task is sent.
        let known = selector.machine.map(|machine| BedoRef { machine, id: bedo.clone() });
        let mut draft = known.and_then(|bedo| dispatch::seat(&thread, bedo)).unwrap_or_default();
        draft.bedo = caller.cause.bedo.clone();
        if is_new {
            draft.settings.push(Setting::Title(topic.clone()));
            draft.entries.extend(
                caller.bedo(node).iter().flat_map(|own| node.opening(caller, own, first.as_ref())),
            );
        }
        draft.entries.push(text);
        let ids = node.threads.post(tx, &node.fleet, &mut thread, draft)?;

        // An agent in a terminal may be busy for hours, and its inbox is there to wait in.
        let has_inbox = |machine| node.fleet.profile(machine)?.bedo(&bedo).map(|it| it.has_inbox());
        let may_wait = node
            .fleet
            .matching(&selector, tx.now)
            .into_iter()
            .all(|it| has_inbox(it) == Some(true));
        let heading = format!("Handed to @{bedo}: {topic}");
        let turn = Turn {
            luggage,
            project: self.terms.project,
            ..Turn::new(bedo, thread.id, ids[ids.len() - 1])
        };
        let order = Order {
            handoff: true,
            source,
            summary: Some(self.text),
            start_within: self
                .terms
                .start_within
                .or(may_wait.then_some(tx.config.tasks.turn_within)),
            max_runtime: self.terms.max_runtime,
            ..caller.order(Work::Turn(turn), selector)
        };
        let task = origin::create(tx, &node.fleet, order)?;
        // Every member reads a desk, and the card shows the end of the answer.
        let first = first.filter(|first| first.id != thread.id && !first.is_desk());
        card::post(
            tx,
            &node.fleet,
            &mut node.threads,
            [thread].into_iter().chain(first).collect(),
            task,
            &heading,
        )?;
        if !self.terms.no_notify {
            caller.expect_report(node, tx, task)?;
        }
        Ok(task)
    }
}

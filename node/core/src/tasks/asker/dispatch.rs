//! Finding a machine for each queued task.
//!
//! A task is sent only to a machine that has just answered a probe. A link can look alive for
//! seconds after its machine has gone, and a request sent into that silence could go nowhere else.
//! If no other machine and no keeper could take the task, the answer to an earlier probe will do while it is [`FRESH`].

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    ops::ControlFlow,
    time::Duration,
};

use bedo_api::{Period, Result, tasks::TaskKind};
use bedo_crdt::{Content, Origin, Party, Setting};
use bedo_proto::{
    BedoRef, MachineId, Nonce, Time,
    cbor::Nested,
    presence::Feature,
    task::{Request, State, Work},
    wire::{Frame, Offer},
};

use super::{
    origin, review,
    task::{TASKS, Task},
    tasks::{self, Load, Queued},
    vetting,
};
use crate::{
    access::grants,
    code::{inputs, transfer::pending},
    delivery::{self, keeper},
    engine::{FollowUp, Topic, Tx},
    fleet::{Fleet, LEDGER, PRESENCE},
    node::Node,
    tasks::work::stored::load_work,
    threads::{Draft, Thread, Threads},
};

/// After this long without an offer the machine is passed over, and asked again.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// How long an offer serves for later tasks that have only that one candidate.
const FRESH: Duration = Duration::from_secs(1);
/// The most open tasks that are sent to one executor. An executor declines at twice as many.
pub const MAX_SENT: i64 = 1024;

/// How long to wait for a link to a machine that is online, before sending its task by keeper.
const LINK_PATIENCE: Duration = Duration::from_secs(5);
/// How many of the machines that match a queued task are dialled in a large fleet.
const DIALLED_MATCHES: usize = 4;

pub const DISPATCH: FollowUp<Node> = FollowUp {
    name: "sending tasks",
    after: &[TASKS, OFFERS, LEDGER, PRESENCE],
    run: |node, tx, _| dispatch(node, tx),
};

/// A machine has answered a probe.
const OFFERS: Topic = Topic("offers");

#[derive(Default)]
pub struct Dispatcher {
    /// Whether a keeper can be reached.
    pub has_keeper: bool,
    probes: BTreeMap<MachineId, Probe>,
    /// The answers to probes. Each is valid only for the batch in which it came.
    offers: BTreeMap<MachineId, Answered>,
    /// The latest offer over each link, and when it came.
    recent: BTreeMap<MachineId, (Offer, Time)>,
    /// The probes that no task waits for. Their answers keep `recent` fresh while tasks follow one another.
    renewals: BTreeMap<MachineId, Nonce>,
}

struct Probe {
    nonce: Nonce,
    first: Time,
    last: Time,
    /// The number of the newest task when the probe was made. Later tasks need another probe.
    covers: i64,
}

struct Answered {
    offer: Offer,
    at: Time,
    covers: i64,
}

type Loads = BTreeMap<MachineId, Load>;

/// Dispatches the queued tasks, oldest first. A queue is left at its first task that cannot go.
fn dispatch(node: &mut Node, tx: &mut Tx) -> Result<()> {
    let mut firsts = tasks::first_of_each_queue(tx.db)?;
    let Node { dispatcher, fleet, .. } = node;
    dispatcher.offers.retain(|_, answered| answered.at == tx.now);
    dispatcher.renewals.retain(|machine, _| {
        dispatcher.recent.get(machine).is_some_and(|(_, at)| tx.now < *at + FRESH)
    });
    dispatcher.probes.retain(|machine, _| fleet.reaches(*machine) && !firsts.is_empty());

    let mut loads = if firsts.is_empty() { Loads::new() } else { tasks::loads(tx.db)? };
    while let Some(queued) = firsts.pop_first() {
        let place = |node: &mut Node, tx: &mut Tx| place(node, tx, queued, &mut loads);
        if tx.isolate(node, queued.id, place)? != Some(ControlFlow::Break(())) {
            firsts.extend(queued.next_in_queue(tx.db)?);
        }
    }

    node.dispatcher.offers.clear();
    for (machine, probe) in &mut node.dispatcher.probes {
        probe.first = probe.first.min(tx.now);
        if tx.every(PROBE_PATIENCE, &mut probe.last) {
            node.fleet.send(tx, *machine, Frame::Probe(probe.nonce));
        }
    }
    Ok(())
}

/// Sends one task, or probes the machine that it should go to. Returns `Break` if the rest of its
/// queue need not be tried.
fn place(
    node: &mut Node,
    tx: &mut Tx,
    queued: Queued,
    loads: &mut Loads,
) -> Result<ControlFlow<()>> {
    let Node { dispatcher, fleet, threads, .. } = node;
    let Some(mut task) = Task::load(tx.db, queued.id)? else {
        return Ok(ControlFlow::Continue(()));
    };
    if let Some((state, why)) = review::dead_end(tx, fleet, &task) {
        return origin::end(tx, fleet, threads, &mut task, state, why).map(ControlFlow::Continue);
    }
    let mut candidates = fleet.candidates(&task.selector, tx.now);
    candidates.retain(|machine| !task.declined.contains(machine));
    let Some(machine) = dispatcher.choose(tx.now, fleet, &task, &candidates, loads) else {
        let Some((machine, life)) = dispatcher.mailbox_for(tx, fleet, &task, loads) else {
            return Ok(ControlFlow::Break(()));
        };
        loads.entry(machine).or_default().held += 1;
        return send(tx, fleet, threads, &mut task, machine, (life, tx.now))
            .map(ControlFlow::Continue);
    };
    let load = loads.entry(machine).or_default();
    load.held += 1;
    load.starting += 1;
    load.working += 1;
    let answered = dispatcher.offers.get(&machine);
    if let Some(Answered { offer, .. }) = answered.filter(|it| queued.number <= it.covers) {
        let clock = (offer.start, offer.now);
        return send(tx, fleet, threads, &mut task, machine, clock).map(ControlFlow::Continue);
    }
    if candidates.len() == 1
        && !dispatcher.may_use_keeper(&task)
        && let Some(clock) = dispatcher.use_recent_offer(tx, fleet, machine)
    {
        return send(tx, fleet, threads, &mut task, machine, clock).map(ControlFlow::Continue);
    }
    if let Entry::Vacant(unprobed) = dispatcher.probes.entry(machine) {
        let covers = tasks::newest_number(tx.db)?;
        unprobed.insert(Probe { nonce: Nonce(tx.random()), first: tx.now, last: Time(0), covers });
    }
    Ok(if candidates.len() == 1 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
}

impl Dispatcher {
    pub fn receive_offer(&mut self, tx: &mut Tx, from: MachineId, offer: Offer) {
        if let Entry::Occupied(probe) = self.probes.entry(from)
            && probe.get().nonce == offer.probe
        {
            self.offers.insert(from, Answered { offer, at: tx.now, covers: probe.remove().covers });
            self.recent.insert(from, (offer, tx.now));
            tx.touch(OFFERS);
        } else if self.renewals.get(&from) == Some(&offer.probe) {
            self.renewals.remove(&from);
            self.recent.insert(from, (offer, tx.now));
        }
    }

    #[cfg(test)]
    pub fn probe_for(&self, machine: MachineId) -> Option<Nonce> {
        self.probes.get(&machine).map(|probe| probe.nonce)
    }

    /// The link to `machine` has changed, so another start of its node may be at the other end.
    pub fn forget_offers(&mut self, machine: MachineId) {
        self.recent.remove(&machine);
        self.renewals.remove(&machine);
    }

    /// The start and the present clock of `machine`, if its latest offer is fresh. An ageing one is renewed.
    fn use_recent_offer(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        machine: MachineId,
    ) -> Option<(Nonce, Time)> {
        let (offer, at) =
            self.recent.get(&machine).filter(|(_, at)| (*at..*at + FRESH).contains(&tx.now))?;
        let age = tx.now.since(*at);
        if age > FRESH / 4
            && let Entry::Vacant(renewal) = self.renewals.entry(machine)
        {
            let nonce = *renewal.insert(Nonce(tx.random()));
            fleet.send(tx, machine, Frame::Probe(nonce));
        }
        Some((offer.start, offer.now + age))
    }

    fn may_use_keeper(&self, task: &Task) -> bool {
        self.has_keeper && !task.live && !task.needs_link
    }

    /// The executor and its mailbox's `life`, if `task` should go by keeper. That needs exactly one
    /// matching machine: with several, the task stays here for the first that wakes. A command
    /// whose output is read live never goes by keeper.
    fn mailbox_for(
        &self,
        tx: &mut Tx,
        fleet: &Fleet,
        task: &Task,
        loads: &Loads,
    ) -> Option<(MachineId, Nonce)> {
        if !self.may_use_keeper(task) {
            return None;
        }
        let [machine] = fleet.candidates(&task.selector, tx.now)[..] else { return None };
        let is_due = keeper::client::is_away(fleet, machine, tx.now)
            && loads.get(&machine).is_none_or(|load| load.held < MAX_SENT)
            && (!fleet.is_online(machine) || tx.reached(task.asked(tx) + LINK_PATIENCE));
        Some((machine, fleet.profile(machine)?.mailbox.filter(|_| is_due)?.life))
    }

    /// The least loaded of `candidates` that can take a task now.
    fn choose(
        &self,
        now: Time,
        fleet: &Fleet,
        task: &Task,
        candidates: &[MachineId],
        loads: &Loads,
    ) -> Option<MachineId> {
        // With only one candidate, the task queues there even if it is busy, so the asker may
        // sleep.
        let has_no_choice = candidates.len() == 1;
        let is_silent = |machine| {
            self.probes.get(&machine).is_some_and(|probe| now.since(probe.first) >= PROBE_PATIENCE)
        };
        let usage = |machine: MachineId| {
            let load = loads.get(&machine).copied().unwrap_or_default();
            let profile = fleet.profile(machine)?;
            let busy = (i64::from(profile.running) + load.starting).max(load.working);
            let permille = busy * 1000 / i64::from(profile.max_running.max(1));
            (load.held < MAX_SENT
                && (has_no_choice || permille < 1000 || !task.kind.takes_a_place()))
            .then_some((permille, machine))
        };
        let awake = candidates
            .iter()
            .copied()
            .filter(|it| fleet.reaches(*it) && !is_silent(*it) && !fleet.is_twinned(*it, now));
        awake.filter_map(usage).min_by_key(|(permille, _)| *permille).map(|(_, machine)| machine)
    }
}

/// The machines that this machine's tasks were sent to, or could go to.
pub fn awaited(tx: &Tx, fleet: &Fleet) -> Result<BTreeSet<MachineId>> {
    let executors = tasks::loads(tx.db)?.into_keys();
    let mut awaited: BTreeSet<_> = executors.filter(|machine| fleet.is_online(*machine)).collect();
    for queued in tasks::first_of_each_queue(tx.db)? {
        let Some(task) = Task::load(tx.db, queued.id)? else { continue };
        let mut machines = fleet.candidates(&task.selector, tx.now);
        machines.retain(|machine| fleet.is_online(*machine) && !task.declined.contains(machine));
        machines.sort_by_key(|machine| {
            (fleet.profile(*machine).map(|profile| profile.running), !fleet.reaches(*machine))
        });
        awaited.extend(machines.into_iter().take(DIALLED_MATCHES));
    }
    Ok(awaited)
}

/// Posts the task's request. `start` and `their_now` are the executor's start nonce and its clock,
/// as far as this machine knows them.
fn send(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &mut Task,
    executor: MachineId,
    (start, their_now): (Nonce, Time),
) -> Result<()> {
    if vetting::hold(tx, fleet, threads, task, executor)? {
        return Ok(());
    }
    if task.kind == TaskKind::Handoff
        && let (Some(thread), Some(id)) = (task.thread, task.bedo.clone())
        && let Some(thread) = Thread::load(tx.db, thread)?
        && let Some(draft) = seat(&thread, BedoRef { machine: executor, id })
    {
        threads.try_post(
            tx,
            fleet,
            Some(thread),
            Draft { bedo: task.cause.bedo.clone(), ..draft },
        )?;
    }
    let mut work = load_work(tx.db, task.id)?;
    inputs::fit(fleet, task, executor, &mut work);
    if let Work::Command(command) = &mut work {
        command.by_model =
            task.cause.model.is_some() && fleet.has_feature(executor, Feature::ModelCards);
    }
    let request = Request {
        task: task.id,
        executor,
        start,
        handoff: task.kind == TaskKind::Handoff,
        deadline: their_now + task.deadline(tx).since(tx.now),
        asked: Some(their_now - tx.now.since(task.asked(tx))),
        clock_offset: their_now.0.saturating_sub(tx.now.0),
        max_runtime_ms: Period::millis(task.max_runtime),
        live: task.live,
        cause: task.cause.clone(),
        grants: grants::to_attach(tx, fleet, executor, &work),
        work: Nested::new(&work),
    };
    delivery::post(tx, fleet, executor, &task.slot(), &fleet.sign(&request)?, None)?;
    if task.files.source.is_some() {
        pending::hold_for(tx, fleet, task.id, executor)?;
    }
    task.executor = Some((executor, start));
    task.history.push((State::Sent, tx.now, fleet.me));
    task.save(tx, fleet)
}

/// A draft that invites `bedo` to the thread of its handoff, and makes it the lead if there is none
/// and no other Bedo but the founder. `None` if neither is needed.
pub fn seat(thread: &Thread, bedo: BedoRef) -> Option<Draft> {
    let is_founder = |other: BedoRef| match &thread.origin {
        Origin::Group { founder, .. } => *founder == Party::Bedo(other),
        _ => false,
    };
    let leads = thread.lead().is_none() && thread.bedos().into_iter().all(is_founder);
    let is_new = !thread.has(&bedo);
    (is_new || leads).then(|| Draft {
        settings: Vec::from_iter(leads.then(|| Setting::Lead(Some(bedo.clone())))),
        entries: Vec::from_iter(is_new.then_some(Content::Invite(Party::Bedo(bedo)))),
        ..Draft::default()
    })
}

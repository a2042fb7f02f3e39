//! Finding a machine for each queued task.
//!
//! A task is sent only to a machine that has just answered a probe. A link can look alive for
//! seconds after its machine has gone, and a request sent into that silence could go nowhere else.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo_api::{Period, Result, tasks::TaskKind};
use bedo_crdt::{Content, Origin, Party, Setting};
use bedo_proto::{
    BedoRef, MachineId, Nonce, Time,
    cbor::Nested,
    task::{Request, State},
    wire::{Frame, Offer},
};

use super::{TASKS, Task, fault, load_work, origin};
use crate::{
    access::grants,
    code::transfer::{fetch, pending},
    delivery::{self, keeper},
    engine::{FollowUp, Tx},
    fleet::{Fleet, LEDGER, PRESENCE},
    node::Node,
    tasks::Errand,
    threads::{Draft, Thread, Threads},
};

pub const DISPATCH: FollowUp<Node> = FollowUp {
    name: "sending tasks",
    after: &[LEDGER, PRESENCE, TASKS],
    run: |node, tx, _| node.dispatcher.advance(tx, &node.fleet, &mut node.threads),
};

/// After this long without an offer the machine is passed over, and asked again.
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
/// Tasks that one machine holds for this one. It declines at twice as many.
pub(super) const MAX_SENT: u32 = 1024;

/// How long a machine that others see has to become linked, before its task goes by keeper.
const LINK_PATIENCE: Duration = Duration::from_secs(5);
/// How many of a queued task's matches a large fleet dials.
const DIALLED_MATCHES: usize = 4;

#[derive(Default)]
pub struct Dispatcher {
    /// Whether a keeper can be reached.
    pub has_keeper: bool,
    probes: BTreeMap<MachineId, Probe>,
}

struct Probe {
    nonce: Nonce,
    first: Time,
    last: Time,
    /// The newest task that was queued before it. An offer says nothing for later ones.
    covers: i64,
}

/// How busy a machine is, as far as this one knows.
#[derive(Clone, Copy, Default)]
struct Load {
    /// This machine's tasks that it holds.
    held: u32,
    /// Of those, the ones that will take a place and that its profile does not count yet.
    starting: u32,
    /// Those that take a place or will, whatever its profile says yet.
    working: u32,
}

impl Dispatcher {
    pub fn receive_offer(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        threads: &mut Threads,
        from: MachineId,
        offer: &Offer,
    ) -> Result<()> {
        if self.probes.get(&from).is_none_or(|probe| probe.nonce != offer.probe) {
            return Ok(());
        }
        let covers = self.probes.remove(&from).map_or(0, |probe| probe.covers);
        self.assign(tx, fleet, threads, Some((from, offer, covers)))
    }

    pub fn advance(&mut self, tx: &mut Tx, fleet: &Fleet, threads: &mut Threads) -> Result<()> {
        self.assign(tx, fleet, threads, None)
    }

    fn assign(
        &mut self,
        tx: &mut Tx,
        fleet: &Fleet,
        threads: &mut Threads,
        offer: Option<(MachineId, &Offer, i64)>,
    ) -> Result<()> {
        let open = Task::open(tx.db)?;
        let newest = open.last().map_or(0, |(number, _)| *number);
        let (mut loads, mut queued) = (BTreeMap::<MachineId, Load>::new(), Vec::new());
        for (number, mut task) in open {
            match (task.machine(), dead_end(tx, fleet, &task)) {
                (_, Some((state, why))) => origin::end(tx, fleet, threads, &mut task, state, why)?,
                (None, None) => queued.push((number, task)),
                (Some(machine), None) if task.cargo.held.is_some() => {
                    if pending::can_fetch(tx.db, fleet, machine, task.id)? {
                        tx.effect(Errand::new(task.id, move |runtime| async move {
                            fetch::fetch_returns(&runtime, task.id).await
                        }));
                    }
                }
                (Some(machine), None) => {
                    let load = loads.entry(machine).or_default();
                    load.held += 1;
                    load.working +=
                        u32::from(task.state() != State::Waiting && task.progress.joined.is_none());
                    load.starting +=
                        u32::from(matches!(task.state(), State::Sent | State::Delivered));
                }
            }
        }
        self.probes.retain(|machine, _| fleet.reaches(*machine) && !queued.is_empty());

        for (number, mut task) in queued {
            let Some(machine) = self.choose(tx.now, fleet, &task, &loads) else {
                if let Some((machine, life)) = self.mailbox_for(tx, fleet, &task, &loads) {
                    loads.entry(machine).or_default().held += 1;
                    send(tx, fleet, threads, &mut task, machine, (life, tx.now))?;
                }
                continue;
            };
            let load = loads.entry(machine).or_default();
            *load = Load {
                held: load.held + 1,
                starting: load.starting + 1,
                working: load.working + 1,
            };
            match offer {
                Some((from, offer, covers)) if from == machine && number <= covers => {
                    send(tx, fleet, threads, &mut task, machine, (offer.start, offer.now))?
                }
                _ => {
                    _ = self.probes.entry(machine).or_insert_with(|| Probe {
                        nonce: Nonce(tx.random()),
                        first: tx.now,
                        last: Time(0),
                        covers: newest,
                    })
                }
            }
        }
        for (machine, probe) in &mut self.probes {
            probe.first = probe.first.min(tx.now);
            if tx.every(PROBE_PATIENCE, &mut probe.last) {
                fleet.send(tx, *machine, Frame::Probe(probe.nonce));
            }
        }
        Ok(())
    }

    /// The one machine that can do `task`, if it should go there by keeper. With several matches it
    /// stays here for the first that wakes, and so does a command whose output somebody waits for.
    fn mailbox_for(
        &self,
        tx: &mut Tx,
        fleet: &Fleet,
        task: &Task,
        loads: &BTreeMap<MachineId, Load>,
    ) -> Option<(MachineId, Nonce)> {
        if !self.has_keeper || task.live {
            return None;
        }
        let [machine] = fleet.candidates(&task.selector, tx.now)[..] else { return None };
        let is_due = keeper::client::is_away(fleet, machine, tx.now)
            && loads.get(&machine).is_none_or(|load| load.held < MAX_SENT)
            && (!fleet.is_online(machine) || tx.reached(task.asked(tx) + LINK_PATIENCE));
        Some((machine, fleet.profile(machine)?.mailbox.filter(|_| is_due)?.life))
    }

    /// The least loaded machine that can take `task` now.
    fn choose(
        &self,
        now: Time,
        fleet: &Fleet,
        task: &Task,
        loads: &BTreeMap<MachineId, Load>,
    ) -> Option<MachineId> {
        let mut candidates = fleet.candidates(&task.selector, now);
        candidates.retain(|machine| !task.declined.contains(machine));
        // Work that only one machine can do waits there, so that this one is free to sleep.
        let has_no_choice = candidates.len() == 1;
        let is_silent = |machine| {
            self.probes.get(&machine).is_some_and(|probe| now.since(probe.first) >= PROBE_PATIENCE)
        };
        let usage = |machine: MachineId| {
            let (load, profile) =
                (loads.get(&machine).copied().unwrap_or_default(), fleet.profile(machine)?);
            let busy =
                (u64::from(profile.running) + u64::from(load.starting)).max(load.working.into());
            let permille = busy * 1000 / u64::from(profile.max_running.max(1));
            (load.held < MAX_SENT && (has_no_choice || permille < 1000))
                .then_some((permille, machine))
        };
        let awake = candidates
            .into_iter()
            .filter(|m| fleet.reaches(*m) && !is_silent(*m) && !fleet.is_twinned(*m, now));
        awake.filter_map(usage).min_by_key(|(permille, _)| *permille).map(|(_, machine)| machine)
    }
}

/// The machines that this one's tasks wait on, or could go to.
pub fn awaited(tx: &Tx, fleet: &Fleet) -> Result<BTreeSet<MachineId>> {
    let mut awaited = BTreeSet::new();
    for (_, task) in Task::open(tx.db)? {
        let mut machines = task
            .machine()
            .map_or_else(|| fleet.candidates(&task.selector, tx.now), |only| vec![only]);
        machines.retain(|machine| fleet.is_online(*machine) && !task.declined.contains(machine));
        machines.sort_by_key(|machine| {
            (fleet.profile(*machine).map(|profile| profile.running), !fleet.reaches(*machine))
        });
        awaited.extend(machines.into_iter().take(DIALLED_MATCHES));
    }
    Ok(awaited)
}

/// How a task must end because nothing more can come of it.
fn dead_end(tx: &mut Tx, fleet: &Fleet, task: &Task) -> Option<(State, bedo_proto::task::Fault)> {
    let gone = [Some(fleet.me), task.machine(), task.selector.machine]
        .into_iter()
        .flatten()
        .find(|m| !fleet.is_active(*m, tx.now));
    if let Some(machine) = gone {
        let state = if task.executor.is_some() { State::Lost } else { State::Cancelled };
        return Some((
            state,
            fault(
                fault::REMOVED,
                format!("{} is no longer in the fleet", fleet.names().machine(machine)),
            ),
        ));
    }
    if task.executor.is_some() {
        return None;
    }
    if let Some(refusal) = &task.last_refusal
        && fleet
            .candidates(&task.selector, tx.now)
            .iter()
            .all(|machine| task.declined.contains(machine))
    {
        return Some((State::Failed, refusal.clone()));
    }
    let late = format!("no machine could take it within {}", task.start_within);
    tx.reached(task.deadline(tx)).then(|| (State::Expired, fault(fault::DEADLINE, late)))
}

/// `start` and `their_now` are the executor's, as far as this machine knows them.
fn send(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &mut Task,
    executor: MachineId,
    (start, their_now): (Nonce, Time),
) -> Result<()> {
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
    let work = load_work(tx.db, task.id)?;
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
        grants: grants::to_carry(tx, fleet, executor, &work),
        work: Nested::new(&work),
    };
    delivery::post(tx, fleet, executor, &task.slot(), &fleet.sign(&request)?, None)?;
    if task.cargo.source.is_some() {
        pending::consign(tx, fleet, task.id, executor)?;
    }
    task.executor = Some((executor, start));
    task.history.push((State::Sent, tx.now, fleet.me));
    task.save(tx, fleet)
}

/// What brings the Bedo that was handed work into its thread, if it is not there yet.
pub fn seat(thread: &Thread, bedo: BedoRef) -> Option<Draft> {
    let is_founder = |other: BedoRef| matches!(&thread.origin, Origin::Group { founder, .. } if *founder == Party::Bedo(other));
    let leads = thread.lead().is_none() && thread.bedos().into_iter().all(is_founder);
    let is_new = !thread.has(&bedo);
    (is_new || leads).then(|| Draft {
        settings: Vec::from_iter(leads.then(|| Setting::Lead(Some(bedo.clone())))),
        entries: Vec::from_iter(is_new.then_some(Content::Invite(Party::Bedo(bedo)))),
        ..Draft::default()
    })
}

//! Reading steps, from this machine's store or from the Bedo's machine, and adding up usage.

use std::{collections::BTreeMap, sync::Arc};

use bedo_api::{
    Code, Error, Result, Stamp,
    steps::{self as api, BedoUsage, GetUsage, ListTurns, ReadSteps, Steps, Turns, UsageReport},
};
use bedo_proto::{
    BedoRef, MachineId, TaskId, ThreadId,
    presence::Feature,
    step::{MAX_STEPS, Step, Usage},
    wire::{Query, Response},
};

use super::{STEPS, Turn};
use crate::{
    access::Caller,
    daemon::queries,
    engine::Tx,
    fleet::LINKS,
    node::{
        Node, Runtime,
        operation::{Inspect, Items, Reading, Wait, register},
    },
    store::Db,
    tasks::view::{self, Either},
    threads::{self, Thread, ops::reading::with_thread},
};

/// Bytes of steps in one answer to another machine.
const PAGE: i64 = 1 << 20;
/// More pages than the largest turn fills.
const MAX_PAGES: usize = 256;
const LISTED_TURNS: i64 = 200;

/// What this machine knows of a turn that a caller has named.
#[derive(Clone)]
pub struct Named {
    /// The task that holds the steps, which for a merged message is the turn that answered it.
    pub task: TaskId,
    /// `None` while the task has no machine yet.
    pub bedo: Option<BedoRef>,
    pub thread: Option<ThreadId>,
    pub has_ended: bool,
    usage: Usage,
}

/// Finds a task of this machine's, or else a turn that somebody else asked for in one of the
/// caller's threads.
pub fn find(node: &Node, tx: &Tx, caller: &Caller, id: &str) -> Result<Named> {
    let (task, machine, bedo, thread, progress, state) = match caller.task(node, tx, id) {
        Ok(Either::Asked(it)) => {
            (it.id, it.machine(), it.bedo.clone(), it.thread, it.progress.clone(), it.state())
        }
        Ok(Either::Executed(it)) => (
            it.id,
            Some(node.fleet.me),
            it.bedo.clone(),
            it.thread,
            it.progress.clone(),
            it.state(),
        ),
        Err(error) if error.code == Code::NotFound => {
            return find_turn(node, tx, caller, id, error);
        }
        Err(error) => return Err(error),
    };
    Ok(Named {
        task: progress.joined.unwrap_or(task),
        bedo: machine.zip(bedo).map(|(machine, id)| BedoRef { machine, id }),
        thread,
        has_ended: state.has_ended(),
        usage: progress.usage.unwrap_or_default(),
    })
}

fn find_turn(node: &Node, tx: &Tx, caller: &Caller, id: &str, missing: Error) -> Result<Named> {
    let mut visible = Vec::new();
    for turn in Turn::starting_with(tx.db, id)? {
        let thread = Thread::load(tx.db, turn.thread)?;
        if thread.is_some_and(|it| caller.viewer(node).sees(&it, tx.now) && it.has(&turn.bedo)) {
            visible.push(turn);
        }
    }
    let turn = bedo_api::only(id, visible, |turn| turn.task.to_string(), || missing)?;
    Ok(Named {
        task: turn.task,
        bedo: Some(turn.bedo),
        thread: Some(turn.thread),
        has_ended: turn.summary.is_some(),
        usage: turn.summary.unwrap_or_default().usage,
    })
}

register!(Wait for ReadSteps);
impl Wait for ReadSteps {
    async fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        items: Items<api::Step>,
    ) -> Result<Steps> {
        let asker = caller.clone();
        let look = move |node: &mut Node, tx: &mut Tx| {
            Ok(asker.viewer(node).scope(tx.now).serves_a_guest())
        };
        let is_bare = runtime.engine.run(look).await?;
        let mut watch = runtime.watch([LINKS.any()], None);
        let (mut steps, mut revision) = (BTreeMap::new(), 0);
        loop {
            let (caller, id) = (caller.clone(), self.id.clone());
            let named = runtime.engine.run(move |node, tx| find(node, tx, &caller, &id)).await?;
            let mut may_have_missed = false;
            for interest in view::interests(named.task).into_iter().chain([STEPS.of(named.task)]) {
                may_have_missed |= watch.waiter.add(interest);
            }
            let (mut changed, note) = changes(&runtime, &named, revision).await?;
            changed.sort_by_key(|step| step.number);
            for step in changed {
                revision = revision.max(step.revision);
                let step = api::Step::from(if is_bare { step.bare() } else { step });
                if self.follow {
                    items.send(step.clone()).await?;
                }
                steps.insert(step.number, step);
            }
            if named.has_ended || !self.follow {
                let names = runtime.names().await?;
                let Named { task: id, thread, usage, .. } = named;
                let bedo = named.bedo.map(|bedo| names.handle(&bedo));
                return Ok(Steps {
                    id,
                    thread,
                    bedo,
                    steps: steps.into_values().collect(),
                    usage,
                    note,
                });
            }
            if !may_have_missed {
                watch.next().await;
            }
        }
    }
}

/// The steps that have changed since revision `after`, and why they are not whole.
async fn changes(
    runtime: &Arc<Runtime>,
    named: &Named,
    after: u32,
) -> Result<(Vec<Step>, Option<String>)> {
    let (task, Some(machine)) = (named.task, named.bedo.as_ref().map(|bedo| bedo.machine)) else {
        return Ok((Vec::new(), None));
    };
    let look = move |node: &mut Node, _: &mut Tx| {
        let fleet = &node.fleet;
        Ok((
            fleet.me,
            fleet.names().machine(machine),
            fleet.has_feature(machine, Feature::Steps),
            fleet.is_guest(fleet.me),
        ))
    };
    let (me, name, has_steps, is_guest) = runtime.engine.run(look).await?;
    let mut note = None;
    if machine != me {
        if !has_steps {
            return Ok((
                Vec::new(),
                Some(format!("the bedo on {name} is too old to record steps")),
            ));
        }
        if is_guest {
            note = Some("a guest gets only each step's kind, state and exit status".to_owned());
        }
        match fetch(runtime, me, machine, task, after).await {
            Ok(Some(steps)) => return Ok((steps, note)),
            Ok(None) => note = note.or(Some(format!(
                "{name} is out of reach, so this is the short form of the steps that it has sent"
            ))),
            Err(refusal) => {
                note = note.or(Some(format!("this is the short form, because {refusal}")))
            }
        }
    }
    let read = move |db: &Db| match Turn::load(db, machine, task)? {
        Some(turn) => turn.changes(db, after, i64::MAX),
        None => Ok(Vec::new()),
    };
    Ok((runtime.read(read).await?, note))
}

/// Gives `None` if the machine is out of reach.
async fn fetch(
    runtime: &Runtime,
    me: MachineId,
    machine: MachineId,
    task: TaskId,
    mut after: u32,
) -> Result<Option<Vec<Step>>> {
    let mut steps = BTreeMap::new();
    for _ in 0..MAX_PAGES {
        let Some(Response::Steps(page)) =
            queries::ask_briefly(runtime, me, machine, Query::Steps { task, after }).await?
        else {
            return Ok(None);
        };
        let Some(last) = page.last() else { break };
        after = last.revision;
        steps
            .extend(page.into_iter().filter(|it| it.number <= MAX_STEPS).map(|it| (it.number, it)));
    }
    Ok(Some(steps.into_values().collect()))
}

/// A turn of this machine's Bedo, if `peer` is in its thread.
pub fn shared_turn(node: &Node, tx: &Tx, peer: MachineId, task: TaskId) -> Result<Option<Turn>> {
    let Some(turn) = Turn::load(tx.db, node.fleet.me, task)? else { return Ok(None) };
    let thread = Thread::load(tx.db, turn.thread)?;
    if !thread.is_some_and(|thread| threads::goes_to(&node.fleet, &thread, peer, tx.now)) {
        return Err(queries::not_kept("that turn for this machine"));
    }
    Ok(Some(turn))
}

/// The answer to [`Query::Steps`].
pub async fn serve(
    runtime: &Runtime,
    peer: MachineId,
    task: TaskId,
    after: u32,
) -> Result<Response> {
    let page = move |node: &mut Node, tx: &mut Tx| {
        let Some(turn) = shared_turn(node, tx, peer, task)? else { return Ok(Vec::new()) };
        let steps = turn.changes(tx.db, after, PAGE)?;
        Ok(if node.fleet.is_guest(peer) {
            steps.into_iter().map(Step::bare).collect()
        } else {
            steps
        })
    };
    runtime.engine.run(page).await.map(Response::Steps)
}

register!(Inspect for ListTurns);
impl Inspect for ListTurns {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Turns>> {
        with_thread(node, tx, caller, &self.0, |db, scope, thread| {
            let latest = "thread = ? ORDER BY at DESC, number DESC LIMIT ?";
            let mut turns = Vec::new();
            for turn in Turn::select(db, latest, &[&thread.id, &LISTED_TURNS])?.into_iter().rev() {
                let summary = turn.summary.map_or_else(|| turn.count(db), Ok)?;
                turns.push(api::Turn {
                    folded: scope.fold(db, turn.bedo.machine, thread.id, summary)?,
                    bedo: scope.names.handle(&turn.bedo),
                    started: Stamp(turn.started),
                    ended: turn.summary.is_some(),
                });
            }
            Ok(Turns { turns })
        })
    }
}

register!(Inspect for GetUsage);
impl Inspect for GetUsage {
    fn prepare(self, node: &Node, tx: &Tx, _: &Caller) -> Result<Reading<UsageReport>> {
        let (since, names) = (tx.now - self.since.0, node.fleet.names().clone());
        Ok(Box::new(move |db| {
            let mut bedos = BTreeMap::<String, BedoUsage>::new();
            for turn in Turn::select(db, "at >= ? ORDER BY at", &[&since])? {
                let handle = names.handle(&turn.bedo);
                let sum = bedos
                    .entry(handle.clone())
                    .or_insert(BedoUsage { handle, ..BedoUsage::default() });
                let Usage { tokens, cost, context } = turn.summary.unwrap_or_default().usage;
                sum.turns += 1;
                sum.tokens = sum.tokens.into_iter().chain(tokens).reduce(u64::saturating_add);
                sum.cost = sum.cost.into_iter().chain(cost).reduce(|sum, cost| sum + cost);
                sum.context = context.or(sum.context);
            }
            Ok(UsageReport { since: Stamp(since), bedos: bedos.into_values().collect() })
        }))
    }
}

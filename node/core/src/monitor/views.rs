//! This machine's audit log and tasks, for a person on another machine. What belongs to a thread goes
//! only to those who are in it.

use std::{collections::BTreeSet, sync::Arc};

use bedo_api::{
    Result,
    rights::Audit,
    tasks::{Task, Tasks},
};
use bedo_proto::{MachineId, TaskId, ThreadId, task::ModelTurn};
use serde_json::{Value, to_value};

use crate::{
    engine::Tx,
    node::{Node, Runtime},
    tasks::{Run, listing, view::Either},
    threads::{self, Thread},
};

/// The most entries of one answer, which must fit a receipt.
const MAX_ENTRIES: u32 = 500;

fn askers(tx: &Tx, task: TaskId) -> Result<BTreeSet<MachineId>> {
    Ok(Run::load(tx.db, task)?.map(|run| run.askers()).unwrap_or_default())
}

/// A command that a model has caused belongs to the thread of that model's turn, which this machine
/// may not hold.
fn may_see(
    node: &Node,
    tx: &Tx,
    askers: &BTreeSet<MachineId>,
    thread: Option<ThreadId>,
    model: Option<ModelTurn>,
) -> Result<bool> {
    let caused_by = model.filter(|_| thread.is_none());
    let Some(id) = thread.or(caused_by.map(|turn| turn.thread)) else { return Ok(true) };
    let thread = Thread::load(tx.db, id)?;
    let is_in = |asker: &MachineId| {
        *asker == node.fleet.me
            || caused_by.is_some_and(|turn| turn.machine == *asker)
            || thread.as_ref().is_some_and(|it| threads::goes_to(&node.fleet, it, *asker, tx.now))
    };
    Ok(askers.iter().all(is_in))
}

/// For the askers of `task`. An entry of another thread stays, without what its agent did and said.
pub async fn audit(runtime: &Arc<Runtime>, task: TaskId, last: u32) -> Result<Value> {
    let names = runtime.names().await?;
    let mut entries =
        runtime.read(move |db| listing::audit(db, &names, last.min(MAX_ENTRIES))).await?;
    let filter = move |node: &mut Node, tx: &mut Tx| {
        let askers = askers(tx, task)?;
        for entry in &mut entries {
            let run = Run::load(tx.db, entry.task)?;
            let (thread, model) = run.map_or((None, None), |run| (run.thread, run.cause.model));
            if !may_see(node, tx, &askers, thread, model)? {
                entry.summary = "(work in a thread that you are not in)".to_owned();
                entry.permissions.clear();
                entry.error = None;
            }
        }
        Ok(to_value(Audit { entries })?)
    };
    runtime.engine.run(filter).await
}

/// For the askers of `task`, without the tasks' answers and output.
pub async fn tasks(runtime: &Arc<Runtime>, task: TaskId, last: u32) -> Result<Value> {
    let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
    let mut stored = runtime.read(move |db| listing::recent(db, me, last.min(MAX_ENTRIES))).await?;
    stored.drain(..stored.len().saturating_sub(MAX_ENTRIES as usize));
    let describe = move |node: &mut Node, tx: &mut Tx| {
        let (askers, mut tasks) = (askers(tx, task)?, Vec::new());
        for task_or_run in &stored {
            let view = task_or_run.view(tx, &node.fleet)?;
            let cause = match task_or_run {
                Either::Asked(task) => &task.cause,
                Either::Executed(run) => &run.cause,
            };
            if view.id != task && may_see(node, tx, &askers, view.thread, cause.model)? {
                tasks.push(Task { answer: None, output: None, artifacts: Vec::new(), ..view });
            }
        }
        Ok(to_value(Tasks { tasks })?)
    };
    runtime.engine.run(describe).await
}

//! The asker's follow-up for each open task. It ends tasks that can no longer run, and fetches the
//! outputs of those that have ended on their executor.

use bedo_api::Result;
use bedo_proto::{
    TaskId,
    task::{Fault, State},
};

use super::{
    origin,
    task::{TASKS, Task},
    tasks, vetting,
};
use crate::{
    access::cards::CARDS,
    code::transfer::{fetch, pending},
    engine::{Changes, FollowUp, Tx},
    fleet::{Fleet, LEDGER, LINKS},
    node::Node,
    tasks::{
        errand::Errand,
        fault::{self, fault},
    },
};

pub const REVIEW_TASKS: FollowUp<Node> = FollowUp {
    name: "following tasks",
    after: &[TASKS, CARDS, LEDGER, LINKS],
    run: review_changed,
};

fn review_changed(node: &mut Node, tx: &mut Tx, changes: &Changes) -> Result<()> {
    let mut ids = match changes.items(TASKS).filter(|_| !changes.any(&[LEDGER])) {
        Some(ids) => ids,
        None => tasks::all_ids(tx.db)?.into_iter().collect(),
    };
    if changes.any(&[LINKS]) {
        ids.extend(tasks::awaiting_outputs(tx.db)?);
    }
    ids.extend(changes.keys::<TaskId>(CARDS).unwrap_or_default());
    for id in ids {
        tx.isolate(node, id, |node, tx| review(node, tx, id))?;
    }
    Ok(())
}

fn review(node: &mut Node, tx: &mut Tx, id: TaskId) -> Result<()> {
    if !tasks::is_open(tx.db, id)? {
        return Ok(());
    }
    let Some(mut task) = Task::load(tx.db, id)? else { return Ok(()) };
    if let Some((state, why)) = dead_end(tx, &node.fleet, &task) {
        return origin::end(tx, &node.fleet, &mut node.threads, &mut task, state, why);
    }
    if task.executor.is_none() && task.state() == State::Waiting {
        return vetting::follow_card(tx, &node.fleet, &mut node.threads, &mut task);
    }
    let Some(executor) = task.machine() else {
        tx.reached(task.deadline(tx));
        return Ok(());
    };
    if task.files.held.is_some() && pending::can_fetch(tx.db, &node.fleet, executor, id)? {
        tx.effect(Errand::new(id, move |runtime| async move {
            fetch::fetch_outputs(&runtime, id).await
        }));
    }
    Ok(())
}

/// The state and fault with which the task must end, if it can make no more progress.
pub fn dead_end(tx: &Tx, fleet: &Fleet, task: &Task) -> Option<(State, Fault)> {
    let mut involved =
        [Some(fleet.me), task.machine(), task.selector.machine].into_iter().flatten();
    if let Some(gone) = involved.find(|machine| !fleet.is_active(*machine, tx.now)) {
        let state = if task.executor.is_some() { State::Lost } else { State::Cancelled };
        let why = format!("{} is no longer in the fleet", fleet.names().machine(gone));
        return Some((state, fault(fault::REMOVED, why)));
    }
    if task.executor.is_some() || task.state() == State::Waiting {
        return None;
    }
    if let Some(refusal) = &task.last_refusal
        && fleet.candidates(&task.selector, tx.now).iter().all(|it| task.declined.contains(it))
    {
        return Some((State::Failed, refusal.clone()));
    }
    (task.deadline(tx) <= tx.now).then(|| {
        let late = format!("no machine could take it within {}", task.start_within);
        (State::Expired, fault(fault::DEADLINE, late))
    })
}

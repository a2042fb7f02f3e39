//! The card that a model needs for a worker, since no card holds what a worker then runs.

use bedo_api::{Result, inbox::Spawn};
use bedo_proto::{
    TaskId,
    presence::Selector,
    task::{Manage, State, Work},
};

use crate::{
    access::Caller,
    engine::Tx,
    node::{Node, Runtime},
    tasks::{TASKS, Task, origin},
};

/// Asks a person to allow `spawn`, if its caller needs that.
pub fn raise(
    node: &Node,
    tx: &mut Tx,
    caller: &Caller,
    spawn: &Spawn,
    harness: &str,
) -> Result<Option<TaskId>> {
    if caller.cause().model.is_none() || tx.config.callers.trust_models {
        return Ok(None);
    }
    let profile =
        spawn.profile.as_ref().map(|name| format!(", profile {name}")).unwrap_or_default();
    let question = format!(
        "spawn the worker @{} ({harness}{profile}) in {}, with PATH={}. What a worker runs gets no card.",
        spawn.id,
        spawn.cwd.display(),
        spawn.path
    );
    let order = caller.order(Work::Manage(Manage::Gate(question)), Selector::only(node.fleet.me));
    let task = origin::create(tx, &node.fleet, order)?;
    caller.expect_report(node, tx, task).map(|()| Some(task))
}

/// Waits until the card of `gate` is settled, and says whether it was approved.
pub async fn is_passed(runtime: &Runtime, gate: TaskId) -> Result<bool> {
    let look = move |_: &mut Node, tx: &mut Tx| {
        let state = Task::load(tx.db, gate)?.map_or(State::Lost, |task| task.state());
        Ok(state.has_ended().then_some(state))
    };
    Ok(runtime.until([TASKS.of(gate)], None, look).await? == Some(State::Completed))
}

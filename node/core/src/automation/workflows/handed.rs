//! Having another machine carry a workflow. Here it is one task, whose id is the workflow's.

use std::time::Duration;

use bedo_api::{
    Code, Error, Period, Result, Stamp,
    tasks::{TaskKind, Terms},
    workflows::{self as api, StartWorkflow},
};
use bedo_proto::{
    MachineId, TaskId, WorkflowId,
    presence::{Feature, Selector},
    sandbox::Isolation,
    task::{self, State, Work},
    wire::{Query, Response},
};

use super::{plan::Plan, shown_params};
use crate::{
    access::Caller,
    code::ops::inputs_of,
    daemon::queries,
    engine::Tx,
    fleet::Fleet,
    node::{Node, Runtime},
    store::Db,
    tasks::{
        Task, load_work,
        origin::{self, Order},
        view::Either,
    },
};

/// Each step has a limit of its own, so this only ends a workflow that nobody remembers.
const MAX_RUNTIME: Period = Period(Duration::from_secs(30 * 24 * 3600));

pub fn start(
    node: &Node,
    tx: &mut Tx,
    caller: &Caller,
    machine: MachineId,
    start: StartWorkflow,
) -> Result<api::Workflow> {
    if caller.cause().model.is_some() {
        let message = "an agent's workflow stays on its machine, where its commands show as steps";
        return Err(Error::new(Code::AgentForbidden, message, "leave out --machine"));
    }
    node.fleet.require_feature(machine, Feature::CarriesWorkflows, "--machine")?;
    let (inputs, source) = inputs_of(tx, &Terms { snapshot: start.snapshot, ..Terms::default() })?;
    let plan = Plan::read(&node.fleet, tx.now, &start, source.is_some())?;
    let work = Work::Workflow(task::Workflow {
        sandbox: Isolation::None,
        template: start.template.trim().to_lowercase(),
        params: start.params,
        inputs,
    });
    let order = Order {
        source,
        start_within: plan.start_within,
        max_runtime: Some(MAX_RUNTIME),
        ..caller.order(work, Selector::only(machine))
    };
    let id = origin::create(tx, &node.fleet, order)?;
    tx.db.run("INSERT INTO handed_workflows VALUES (?)", &[&id])?;
    caller.expect_report(node, tx, id)?;
    view(
        tx,
        &node.fleet,
        &Task::load(tx.db, id)?.ok_or_else(|| Error::internal("a task is not stored"))?,
    )
}

/// The task of the handed workflow whose id starts with `id`, if there is one that `caller` shares.
pub fn find(node: &Node, tx: &Tx, caller: &Caller, id: &str) -> Option<Task> {
    match caller.task(node, tx, id) {
        Ok(Either::Asked(task)) if task.kind == TaskKind::Workflow => Some(*task),
        _ => None,
    }
}

/// The open ones, and the newest `last` in any state.
pub fn recent(db: &Db, last: u32) -> Result<Vec<Task>> {
    let sql = "SELECT tasks.task FROM handed_workflows JOIN tasks ON id = handed_workflows.task
        WHERE open OR handed_workflows.rowid > (SELECT max(rowid) FROM handed_workflows) - ?";
    db.values(sql, &[&last])
}

/// The workflow as far as its task tells of it, which is without its steps.
pub fn view(tx: &Tx, fleet: &Fleet, task: &Task) -> Result<api::Workflow> {
    let Work::Workflow(order) = load_work(tx.db, task.id)? else {
        return Err(Error::internal("a handed workflow is other work"));
    };
    let shown = task.view(tx, fleet)?;
    let state = match shown.state {
        State::Queued | State::Sent | State::Delivered => State::Running,
        State::Denied | State::Expired => State::Failed,
        state => state,
    };
    let is_unsent = matches!(shown.state, State::Queued | State::Sent | State::Delivered)
        && shown.note.is_none();
    let unsent = is_unsent
        .then(|| "it has not started there yet, so this machine must still stay awake".to_owned());
    let is_own_failure = shown.error_code.as_deref() == Some(crate::tasks::fault::WORKFLOW_FAILED);
    Ok(api::Workflow {
        id: WorkflowId(task.id.0),
        template: order.template,
        state,
        started: Stamp(task.created),
        params: shown_params(&order.params),
        steps: Vec::new(),
        error: shown.answer.clone().filter(|_| is_own_failure).or(shown.error),
        answer: shown.answer.filter(|_| state == State::Completed),
        branch: shown.branch,
        machine: shown.machine,
        note: shown.note.or(unsent),
    })
}

/// Adds the steps that `carrier` knows, or else a note that it cannot be asked.
pub async fn add_steps(
    runtime: &Runtime,
    carrier: MachineId,
    workflow: &mut api::Workflow,
) -> Result<()> {
    let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
    match queries::ask_briefly(runtime, me, carrier, Query::WorkflowSteps(TaskId(workflow.id.0)))
        .await
    {
        Ok(Some(Response::WorkflowSteps(steps))) => workflow.steps = serde_json::from_str(&steps)?,
        Ok(_) => {
            _ = workflow
                .note
                .get_or_insert("its machine is out of reach, so its steps are not shown".to_owned())
        }
        // Its machine has not heard of it yet.
        Err(_) => {}
    }
    Ok(())
}

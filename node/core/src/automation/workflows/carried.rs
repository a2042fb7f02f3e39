//! Carrying a workflow for another machine, which may then sleep.
//!
//! That machine's task lingers here, with the checkout that it sent, for as long as the workflow runs.
//! The workflow takes its snapshot from that checkout. Its result is applied to it, and so goes back as
//! any task's changes do.

use bedo_api::{Error, Result, workflows::StartWorkflow};
use bedo_proto::{
    MachineId, TaskId, WorkflowId,
    code::Outputs,
    task::{Cause, State, Work},
    wire::Response,
};

use super::{Starter, Workflow};
use crate::{
    daemon::queries,
    engine::Tx,
    git::{
        source::{Extras, Source},
        task_folder::{Checkout, Prepared, TaskFolder},
    },
    node::{Node, Runtime, blocking},
    tasks::{
        Errand, Phase, Run,
        executor::ending,
        fault::{self, fault, refusal},
        load_work,
        work::{launch, outcome::packed},
    },
};

pub fn start(node: &Node, tx: &mut Tx, run: &mut Run) -> Result<()> {
    if let Err(lack) = run.isolate(node) {
        return ending::decline(tx, &node.fleet, run, &lack);
    }
    launch::assign_worktree(node, tx.db, run)?;
    run.place = launch::lent_place(node, run).unwrap_or_default();
    run.phase = Phase::Lingering((State::Completed, None));
    run.enter(tx, &node.fleet, State::Running)
}

/// Asks for the slow work that is due: starting the run's workflow, or sending back its result.
pub fn review(tx: &mut Tx, run: &Run) -> Result<()> {
    let task = run.id;
    if Workflow::load(tx.db, WorkflowId(task.0))?.is_none_or(|workflow| workflow.has_ended()) {
        tx.effect(Errand::new(task, move |runtime| async move { advance(&runtime, task).await }));
    }
    Ok(())
}

/// Cancels a carried workflow whose task has ended, and otherwise has the task wait when it does.
pub(super) fn keep_in_step(node: &mut Node, tx: &mut Tx, workflow: &mut Workflow) -> Result<()> {
    let Some(task) = workflow.carried_for.filter(|_| !workflow.has_ended()) else { return Ok(()) };
    let Some(mut run) = open_run(tx, task)? else {
        return workflow.finish(
            tx,
            &node.fleet,
            &mut node.threads,
            State::Cancelled,
            "it was cancelled",
        );
    };
    let view = workflow.view(tx, &node.fleet)?;
    if view.state == run.state() || (view.state == State::Waiting && !run.progress.may_wait()) {
        return Ok(());
    }
    run.progress.card = None;
    run.enter(tx, &node.fleet, view.state)
}

fn open_run(tx: &Tx, task: TaskId) -> Result<Option<Run>> {
    Ok(Run::load(tx.db, task)?.filter(|run| !run.state().has_ended()))
}

async fn advance(runtime: &Runtime, task: TaskId) -> Result<()> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        let Some(mut run) = open_run(tx, task)? else { return Ok(None) };
        let folder = run.worktree.map(|_| launch::folder_of(node, tx, &mut run));
        Ok(Some((folder, Workflow::load(tx.db, WorkflowId(task.0))?)))
    };
    match runtime.engine.run(look).await? {
        Some((folder, None)) => begin(runtime, task, folder).await,
        Some((folder, Some(workflow))) if workflow.has_ended() => {
            conclude(runtime, task, folder, workflow).await
        }
        _ => Ok(()),
    }
}

async fn begin(runtime: &Runtime, task: TaskId, folder: Option<TaskFolder>) -> Result<()> {
    let take = |it: TaskFolder| {
        it.prepare().and_then(|_| {
            Source::take(&it.home, &it.folder, &it.sandbox, &Extras::default(), it.limit)
        })
    };
    let source =
        blocking(move || folder.map(|folder| take(folder).map(Source::without_gaps)).transpose())
            .await;
    let start = move |node: &mut Node, tx: &mut Tx| {
        let Some(mut run) = open_run(tx, task)? else { return Ok(()) };
        let Work::Workflow(order) = load_work(tx.db, task)? else {
            return Err(Error::internal("a carried workflow is other work"));
        };
        let start = StartWorkflow {
            template: order.template,
            params: order.params,
            snapshot: None,
            machine: None,
        };
        let cause =
            Cause { bedo: None, behalf: run.askers(), sandbox: run.isolation, ..run.cause.clone() };
        let started = source.and_then(|source| {
            let starter = Starter { cause, source, report_in: None, carried_for: Some(task) };
            Workflow::start(tx, &node.fleet, &mut node.threads, &start, starter)
        });
        match started {
            Err(error) if !error.is_failure() => {
                run.end(tx, &node.fleet, State::Failed, Some(refusal(&error)))
            }
            started => started.map(drop),
        }
    };
    runtime.engine.run(start).await
}

async fn conclude(
    runtime: &Runtime,
    task: TaskId,
    folder: Option<TaskFolder>,
    workflow: Workflow,
) -> Result<()> {
    let Workflow { source, result, end, .. } = workflow;
    let pack = move || {
        let (Some(folder), Some(source), Some((tip, _))) = (folder, source, result) else {
            return Ok(Outputs::default());
        };
        source.apply(&folder.home, &tip, folder.limit)?;
        if let Checkout::Lent(worktree) = &folder.checkout {
            worktree.forget_node_branches();
        }
        Ok(folder.pack(&Prepared::default()))
    };
    let outputs = blocking(pack).await.unwrap_or_else(|error| Outputs {
        shortfall: Some(error.in_words()),
        ..Outputs::default()
    });
    let finish = move |node: &mut Node, tx: &mut Tx| {
        packed(tx, task, outputs)?;
        let Some((mut run, (state, words))) = open_run(tx, task)?.zip(end) else { return Ok(()) };
        let why = (state != State::Completed).then(|| fault(fault::WORKFLOW_FAILED, &words));
        run.progress.answer = Some(words);
        ending::finish(tx, &node.fleet, run, state, why)
    };
    runtime.engine.run(finish).await
}

/// The answer to [`Query::WorkflowSteps`](bedo_proto::wire::Query::WorkflowSteps).
pub async fn serve_steps(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<Response> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        Run::load(tx.db, task)?
            .filter(|run| run.asker == peer)
            .ok_or_else(|| queries::not_kept("that workflow"))?;
        let workflow =
            Workflow::load(tx.db, WorkflowId(task.0))?.filter(|it| it.carried_for == Some(task));
        let mut steps = workflow
            .map(|it| it.view(tx, &node.fleet))
            .transpose()?
            .map(|it| it.steps)
            .unwrap_or_default();
        // Those branches are in the copy of the checkout here.
        steps.iter_mut().for_each(|step| step.branch = None);
        Ok(Response::WorkflowSteps(serde_json::to_string(&steps)?))
    };
    runtime.engine.run(look).await
}

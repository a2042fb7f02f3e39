//! Looking at, waiting for and calling off tasks.

use std::sync::Arc;

use bedo_api::{Code, Error, Result, tasks::*};
use bedo_proto::{TaskId, task::State};

use crate::{
    access::Caller,
    agents::reports,
    engine::Tx,
    fleet::LINKS,
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
    tasks::{
        asker::{origin, task},
        executor::ending,
        fault::{self, fault},
        listing,
        view::{self, Either},
    },
    threads::MESSAGES,
};

/// How many tasks of a list the engine describes in one step, so that other steps get their turn.
const VIEWS_AT_ONCE: usize = 256;

register!(Wait for ListTasks);
impl Wait for ListTasks {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Tasks> {
        let me = runtime.engine.run(|node, _| Ok(node.fleet.me)).await?;
        let mut stored = runtime.read(move |db| listing::recent(db, me, self.last)).await?;
        let mut tasks = Vec::new();
        while !stored.is_empty() {
            let batch = Vec::from_iter(stored.drain(..stored.len().min(VIEWS_AT_ONCE)));
            let caller = caller.clone();
            let describe = move |node: &mut Node, tx: &mut Tx| {
                let mut views = Vec::new();
                for task in batch {
                    if caller.shares(node, tx, &task)? {
                        views.push(task.view(tx, &node.fleet)?);
                    }
                }
                Ok(views)
            };
            tasks.extend(runtime.engine.run(describe).await?);
        }
        tasks.retain(|task| self.state.is_none_or(|state| state == task.state));
        Ok(Tasks { tasks })
    }
}

/// Describes a task. A Bedo that sees its own task's end within its turn gets no report on it
/// later.
fn show(node: &Node, tx: &Tx, caller: &Caller, id: &str) -> Result<Task> {
    let task = caller.task(node, tx, id)?.view(tx, &node.fleet)?;
    if let Some(bedo) =
        caller.cause().bedo.as_ref().filter(|_| caller.turn().is_some() && task.state.has_ended())
    {
        reports::needless(tx.db, task.id, bedo)?;
    }
    Ok(task)
}

register!(Transact for ShowTask);
impl Transact for ShowTask {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Task> {
        show(node, tx, caller, &self.0)
    }
}

register!(Wait for WaitForTasks);
impl Wait for WaitForTasks {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<Task>) -> Result<Tasks> {
        // A task's note says whether its machine is within reach.
        let interests = self.ids.iter().flat_map(|id| view::interests(*id)).chain([LINKS.any()]);
        let (mut watch, mut known) = (runtime.watch(interests, self.timeout), Vec::<Task>::new());
        let mut is_late = false;
        loop {
            let (ids, caller) = (self.ids.clone(), caller.clone());
            let look = runtime.engine.run(move |node, tx| {
                ids.into_iter()
                    .map(|id| show(node, tx, &caller, &id.to_string()))
                    .collect::<Result<Vec<_>>>()
            });
            let tasks = look.await?;
            for (_, task) in
                tasks.iter().enumerate().filter(|(at, task)| known.get(*at) != Some(task))
            {
                items.send(task.clone()).await?;
            }
            let is_over = |task: &Task| {
                task.state.has_ended() || (self.until_card && task.state == State::Waiting)
            };
            if is_late || tasks.iter().all(is_over) {
                return Ok(Tasks { tasks });
            }
            // A note can also quote what an agent in a terminal last said in the task's thread.
            let mut may_have_missed = false;
            for thread in tasks.iter().filter_map(|task| task.thread) {
                may_have_missed |= watch.waiter.add(MESSAGES.of(thread));
            }
            is_late = !may_have_missed && !watch.next().await;
            known = tasks;
        }
    }
}

register!(Wait for WaitForStart);
impl Wait for WaitForStart {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<()> {
        let id = self.id.to_string();
        let look = move |node: &mut Node, tx: &mut Tx| {
            Ok((caller.task(node, tx, &id)?.view(tx, &node.fleet)?.state >= State::Running)
                .then_some(()))
        };
        runtime.until(view::interests(self.id), Some(self.timeout), look).await.map(drop)
    }
}

register!(Transact for CancelTask);
impl Transact for CancelTask {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Task> {
        let mut either = caller.task(node, tx, &self.0)?;
        match &mut either {
            Either::Asked(task) => origin::cancel(tx, &node.fleet, &mut node.threads, task)?,
            Either::Executed(run) => {
                let why =
                    format!("it was cancelled on {}", node.fleet.names().machine(node.fleet.me));
                ending::stop(tx, &node.fleet, run, State::Cancelled, fault(fault::CANCELLED, why))?;
            }
        }
        either.view(tx, &node.fleet)
    }
}

fn own_task(node: &Node, tx: &Tx, caller: &Caller, id: &str) -> Result<task::Task> {
    match caller.task(node, tx, id)? {
        Either::Asked(task) => Ok(*task),
        Either::Executed(run) => {
            let hint = format!(
                "run this on {}; here, `bedo task cancel` stops it",
                node.fleet.names().machine(run.asker)
            );
            Err(Error::new(Code::Forbidden, "another machine asked for this task", hint))
        }
    }
}

register!(Transact for AbandonTask);
impl Transact for AbandonTask {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Task> {
        let mut task = own_task(node, tx, caller, &self.0)?;
        origin::abandon(tx, &node.fleet, &mut node.threads, &mut task)?;
        task.view(tx, &node.fleet)
    }
}

register!(Transact for RetryTask);
impl Transact for RetryTask {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        let task = own_task(node, tx, caller, &self.0)?;
        if !caller.is_person() && !matches!(task.kind, TaskKind::Exec | TaskKind::Handoff) {
            return Err(Error::new(
                Code::AgentForbidden,
                "an agent can retry only a command or a handoff",
                "ask a person to retry it",
            ));
        }
        let id = origin::retry(
            tx,
            &node.fleet,
            &mut node.threads,
            task,
            caller.cause().clone(),
            caller.turn().map(|(thread, _)| thread),
        )?;
        caller.expect_report(node, tx, id).map(|()| id)
    }
}

//! Looking at, waiting for and calling off tasks.

use std::sync::Arc;

use bedo_proto::{TaskId, task::State};

use super::{
    Caller, Node, Runtime,
    table::{Items, Step, Wait},
};
use crate::{
    api::{Code, Error, Result, tasks::*},
    engine::Tx,
    tasks::{
        self, executor, fault, origin,
        view::{self, Either},
    },
};

impl Step for ListTasks {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Tasks> {
        let mut tasks = view::list(tx, &node.fleet, self.last)?;
        tasks.retain(|task| self.state.is_none_or(|state| state == task.state));
        Ok(Tasks { tasks })
    }
}

impl Step for ShowTask {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Task> {
        Either::find(tx.db, &self.0)?.view(tx, &node.fleet)
    }
}

impl Wait for WaitForTasks {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, items: Items<Task>) -> Result<Tasks> {
        let (mut events, mut known) = (runtime.events(self.timeout), Vec::<Task>::new());
        loop {
            let ids = self.ids.clone();
            let look = runtime.engine.run(move |node, tx| {
                ids.into_iter()
                    .map(|id| Either::load(tx.db, id)?.view(tx, &node.fleet))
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
            if tasks.iter().all(is_over) || !events.next().await {
                return Ok(Tasks { tasks });
            }
            known = tasks;
        }
    }
}

impl Step for CancelTask {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Task> {
        let mut either = Either::find(tx.db, &self.0)?;
        match &mut either {
            Either::Asked(task) => origin::cancel(tx, &node.fleet, &mut node.threads, task)?,
            Either::Executed(run) => {
                let why =
                    format!("it was cancelled on {}", node.fleet.names().machine(node.fleet.me));
                executor::stop(
                    tx,
                    &node.fleet,
                    run,
                    State::Cancelled,
                    fault(fault::CANCELLED, why),
                )?;
            }
        }
        either.view(tx, &node.fleet)
    }
}

fn own_task(node: &Node, tx: &Tx, id: &str) -> Result<tasks::Task> {
    match Either::find(tx.db, id)? {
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

impl Step for AbandonTask {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Task> {
        let mut task = own_task(node, tx, &self.0)?;
        origin::abandon(tx, &node.fleet, &mut node.threads, &mut task)?;
        task.view(tx, &node.fleet)
    }
}

impl Step for RetryTask {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<TaskId> {
        let task = own_task(node, tx, &self.0)?;
        // A person's retry is that person's own request; an agent's must not be more than its own.
        if task.kind == TaskKind::Configure && caller.cause != Default::default() {
            return Err(Error::new(
                Code::AgentForbidden,
                "only a person can change a machine",
                "ask a person to retry it",
            ));
        }
        origin::retry(tx, &node.fleet, task, caller.cause.clone())
    }
}

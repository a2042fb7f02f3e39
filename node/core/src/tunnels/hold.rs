//! Tasks that last only as long as a call to the asker's node: tunnels, and commands that are still owed input.

use std::sync::Arc;

use bedo_api::{Period, Result, tasks};
use bedo_proto::{TaskId, task::State};

use crate::{
    engine::Tx,
    fleet::LINKS,
    node::{Node, Runtime, TimedWaiter},
    tasks::{
        Task,
        origin::{self, Order},
        view::{self, Either},
    },
};

/// Dropping it cancels the task.
pub struct Held {
    runtime: Arc<Runtime>,
    pub id: TaskId,
    watch: TimedWaiter,
    known: Option<tasks::Task>,
}

impl Held {
    pub async fn new(
        runtime: &Arc<Runtime>,
        order: impl FnOnce(&mut Node, &mut Tx) -> Result<Order> + Send + 'static,
    ) -> Result<Self> {
        let holder = runtime.clone();
        // It is made within the step, so that the task is cancelled also if the caller has gone meanwhile.
        let create = move |node: &mut Node, tx: &mut Tx| {
            let order = Order { max_runtime: Some(Period::UNLIMITED), ..order(node, tx)? };
            let id = origin::create(tx, &node.fleet, order)?;
            let watch = holder.watch(view::interests(id).into_iter().chain([LINKS.any()]), None);
            Ok(Self { runtime: holder, id, watch, known: None })
        };
        runtime.engine.run(create).await
    }

    /// The task as it is now, or once it differs from what this gave last.
    pub async fn next(&mut self) -> Result<tasks::Task> {
        let id = self.id;
        loop {
            let task = self
                .runtime
                .engine
                .run(move |node, tx| Either::load(tx.db, id)?.view(tx, &node.fleet))
                .await?;
            if self.known.as_ref() != Some(&task) {
                return Ok(self.known.insert(task).clone());
            }
            self.watch.next().await;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.known.as_ref().map(|task| task.state).is_some_and(State::has_ended) {
            let_go(self.runtime.clone(), self.id);
        }
    }
}

fn is_held(task: &Task) -> bool {
    (task.kind.is_tunnel() || task.owes_input == Some(true)) && !task.state().has_ended()
}

/// Cancels the task `id` if it still depends on a call, which has now ended.
pub fn let_go(runtime: Arc<Runtime>, id: TaskId) {
    let cancel = move |node: &mut Node, tx: &mut Tx| match Task::load(tx.db, id)?.filter(is_held) {
        Some(mut task) => origin::cancel(tx, &node.fleet, &mut node.threads, &mut task),
        None => Ok(()),
    };
    tokio::spawn(async move { runtime.engine.post(cancel).await });
}

/// Cancels the tasks that calls to an earlier run of the node have held.
pub fn cancel_all(node: &mut Node, tx: &mut Tx) -> Result<()> {
    let mut held = Task::open(tx.db)?.into_iter().filter(is_held);
    held.try_for_each(|mut task| origin::cancel(tx, &node.fleet, &mut node.threads, &mut task))
}

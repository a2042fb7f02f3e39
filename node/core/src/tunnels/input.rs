//! A task whose input is streamed depends on its command until all of that has arrived.

use std::sync::Arc;

use bedo_api::{
    Result,
    tunnels::{HoldInput, ReleaseInput},
};
use bedo_proto::TaskId;

use super::{connect::require_asker, hold, serve::not_running};
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
    tasks::{Task, view},
};

fn own_task(tx: &Tx, caller: &Caller, id: TaskId) -> Result<Task> {
    let task = Task::load(tx.db, id)?;
    require_asker(caller, task.as_ref())?;
    task.ok_or_else(not_running)
}

register!(Wait for HoldInput);
impl Wait for HoldInput {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<()> {
        let (id, holder) = (self.0, runtime.clone());
        let hold = move |_: &mut Node, tx: &mut Tx| {
            let mut task = own_task(tx, &caller, id)?;
            task.owes_input.get_or_insert(true);
            task.store(tx.db).map(|_| Debt { runtime: holder, id })
        };
        let _debt = runtime.engine.run(hold).await?;
        let ended = move |_: &mut Node, tx: &mut Tx| {
            Ok(Task::load(tx.db, id)?.is_none_or(|task| task.state().has_ended()).then_some(()))
        };
        runtime.until(view::interests(id), None, ended).await.map(drop)
    }
}

register!(Transact for ReleaseInput);
impl Transact for ReleaseInput {
    fn run(self, _: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<()> {
        let task = Task { owes_input: Some(false), ..own_task(tx, caller, self.0)? };
        task.store(tx.db).map(drop)
    }
}

/// Dropping it cancels the task if that still lacks input.
struct Debt {
    runtime: Arc<Runtime>,
    id: TaskId,
}

impl Drop for Debt {
    fn drop(&mut self) {
        hold::let_go(self.runtime.clone(), self.id);
    }
}

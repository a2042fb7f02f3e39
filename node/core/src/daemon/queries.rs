//! Another machine's questions whose answers are not stored.

use std::time::Duration;

use bedo_api::{Code, Error, Result, code::Transfer};
use bedo_proto::{
    MachineId, TaskId,
    code::Oid,
    wire::{Query, Response},
};
use bedo_sys::files;

use crate::{
    agents::skills::Shelf,
    code::transfer::pending,
    engine::Tx,
    git::{
        blob::{self, CHUNK},
        store::MAX_HAVE,
        tidy,
    },
    node::{Node, Runtime, blocking},
    tasks::{Run, Task, output},
};

/// Each report of progress is a write, and an event.
pub const REPORT_EVERY: u64 = 16 * CHUNK;
/// Packing a large repository takes minutes. A link that breaks ends the wait at once.
const PATIENCE: Duration = Duration::from_secs(600);

/// `None` if the machine is out of reach. It may be this one.
pub async fn ask(
    runtime: &Runtime,
    me: MachineId,
    peer: MachineId,
    query: Query,
) -> Result<Option<Response>> {
    let response = if peer == me {
        Some(answer(runtime, me, query).await)
    } else {
        runtime.call(peer, query, PATIENCE).await
    };
    match response {
        Some(Response::Refused(why)) => Err(Error::new(Code::NotFound, why, "")),
        response => Ok(response),
    }
}

pub async fn answer(runtime: &Runtime, peer: MachineId, query: Query) -> Response {
    let refused = |error: Error| Response::Refused(error.in_words());
    respond(runtime, peer, query).await.unwrap_or_else(refused)
}

fn unknown(what: &str) -> Error {
    Error::new(Code::NotFound, format!("the other machine does not keep {what}"), "ask for it anew")
}

async fn respond(runtime: &Runtime, peer: MachineId, query: Query) -> Result<Response> {
    match query {
        Query::Flush => runtime.engine.run(|_, _| Ok(Response::Flushed)).await,
        Query::Output(read) => output::page(runtime, peer, read).await,
        Query::Pack { task, have } => pack(runtime, peer, task, have).await,
        Query::Bytes { task, parcel, offset } => {
            runtime
                .engine
                .run(move |node, tx| {
                    let sending = counterpart_of(node, tx, peer, task)?
                        .filter(|task| task.cargo.held.is_none() && offset % REPORT_EVERY == 0);
                    let Some(mut task) = sending else { return Ok(()) };
                    task.cargo.transfer = Some(Transfer {
                        back: false,
                        done: offset.min(task.cargo.sent_bytes),
                        total: task.cargo.sent_bytes,
                    });
                    task.save(tx, &node.fleet)
                })
                .await?;
            let folder = tidy::outgoing(&runtime.home, task);
            blocking(move || {
                blob::chunk(&folder, parcel, offset)
                    .map(Response::Bytes)
                    .map_err(|_| unknown("that file any more"))
            })
            .await
        }
        Query::Fetched(task) => {
            let done = move |node: &mut Node, tx: &mut Tx| {
                counterpart_of(node, tx, peer, task)?;
                pending::fetched(tx, &node.fleet, task)
            };
            runtime.engine.run(done).await?;
            let folder = tidy::outgoing(&runtime.home, task);
            blocking(move || {
                files::remove_tree(&folder);
                Ok(Response::Flushed)
            })
            .await
        }
        Query::Slots(_) | Query::Keep(_) | Query::Kept { .. } => {
            crate::code::transfer::via_keeper::respond(runtime, peer, query).await
        }
        Query::Sheet(bedo) => crate::agents::ops::sheet::sheet(runtime, peer, bedo).await,
        Query::Skill(name) => {
            let (shelf, is_member) = (
                Shelf::of(&runtime.home),
                runtime.engine.run(move |node, tx| Ok(node.fleet.is_active(peer, tx.now))).await?,
            );
            blocking(move || {
                shelf
                    .published(&name)
                    .filter(|_| is_member)
                    .map(Response::Skill)
                    .ok_or_else(|| unknown("that skill for the fleet"))
            })
            .await
        }
    }
}

/// Checks that `peer` is at the other end of the task. Gives the task if this machine asked for it.
fn counterpart_of(node: &Node, tx: &Tx, peer: MachineId, id: TaskId) -> Result<Option<Task>> {
    let asked = Task::load(tx.db, id)?.filter(|task| task.machine() == Some(peer));
    let executed =
        Run::load(tx.db, id)?.filter(|run| run.asker == peer && run.progress.returns.is_some());
    match node.fleet.is_active(peer, tx.now) && (asked.is_some() || executed.is_some()) {
        true => Ok(asked.filter(|task| !task.state().has_ended())),
        false => Err(unknown("that task")),
    }
}

pub async fn pack(
    runtime: &Runtime,
    peer: MachineId,
    id: TaskId,
    mut have: Vec<Oid>,
) -> Result<Response> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        Ok((
            counterpart_of(node, tx, peer, id)?.and_then(|task| task.cargo.source),
            tx.config.code.limit(),
        ))
    };
    let (Some(source), limit) = runtime.engine.run(look).await? else {
        return Err(unknown("code for that task"));
    };
    let Some(_claimed) = runtime.packing.take(id) else { return Ok(Response::Busy) };
    have.truncate(MAX_HAVE);
    let home = runtime.home.clone();
    let parcel =
        blocking(move || source.pack(&home, have, &tidy::outgoing(&home, id), limit)).await?;
    runtime
        .engine
        .run(move |node, tx| {
            let Some(mut task) = counterpart_of(node, tx, peer, id)? else { return Ok(()) };
            task.cargo.sent_bytes = parcel.size;
            task.save(tx, &node.fleet)
        })
        .await?;
    Ok(Response::Parcel(parcel))
}

//! Giving a task's code to its executor, and its results to its asker.

use std::{io, path::PathBuf};

use bedo_api::{Result, code::Transfer};
use bedo_mesh::stream::Incoming;
use bedo_proto::{Checksum, MachineId, TaskId, code::Oid, wire::Response};
use bedo_sys::files;
use tokio::io::AsyncWriteExt;

use super::pending;
use crate::{
    code::workspaces,
    daemon::queries::not_kept,
    engine::Tx,
    git::{
        blob::{self, CHUNK},
        store::MAX_HAVE,
        tidy,
    },
    node::{Node, Runtime, blocking},
    tasks::{Run, Task},
    threads::attachments,
};

/// Bytes between two reports of progress. Each report is a write to the store, and an event.
pub const REPORT_EVERY: u64 = 16 * CHUNK;

/// An offset in one of a task's blobs.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub task: TaskId,
    pub blob: Checksum,
    pub offset: u64,
}

/// Checks that `peer` is at the other end of the task. Gives the task if this machine asked for it
/// and it has not ended.
fn authorise(node: &Node, tx: &Tx, peer: MachineId, id: TaskId) -> Result<Option<Task>> {
    let asked = Task::load(tx.db, id)?.filter(|task| task.machine() == Some(peer));
    let executed =
        Run::load(tx.db, id)?.filter(|run| run.asker == peer && run.progress.outputs.is_some());
    if !node.fleet.is_active(peer, tx.now) || (asked.is_none() && executed.is_none()) {
        return Err(not_kept("that task"));
    }
    Ok(asked.filter(|task| !task.state().has_ended()))
}

/// Packs the task's snapshot, less what the snapshots in `have` hold.
pub async fn pack(
    runtime: &Runtime,
    peer: MachineId,
    id: TaskId,
    mut have: Vec<Oid>,
) -> Result<Response> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        let source = authorise(node, tx, peer, id)?.and_then(|Task { files, .. }| {
            files.source.map(|it| if files.omits_history { it.without_history() } else { it })
        });
        Ok((source, tx.config.code.limit()))
    };
    let (Some(source), limit) = runtime.engine.run(look).await? else {
        return Err(not_kept("code for that task"));
    };
    let Some(_claimed) = runtime.packing.take(id) else { return Ok(Response::Busy) };
    have.truncate(MAX_HAVE);
    let home = runtime.home.clone();
    let blob =
        blocking(move || source.pack(&home, have, &tidy::outgoing(&home, id), limit)).await?;
    let note_size = move |node: &mut Node, tx: &mut Tx| {
        let Some(mut task) = authorise(node, tx, peer, id)? else { return Ok(()) };
        task.files.sent_bytes = blob.size;
        task.save(tx, &node.fleet)
    };
    runtime.engine.run(note_size).await?;
    Ok(Response::Blob(blob))
}

/// One chunk, for a machine that asks for each with a call.
pub async fn chunk(runtime: &Runtime, peer: MachineId, wanted: Wanted) -> Result<Vec<u8>> {
    read(locate(runtime, peer, wanted).await?, wanted).await
}

/// The folder that holds the blob, if `peer` may have it.
async fn locate(runtime: &Runtime, peer: MachineId, wanted: Wanted) -> Result<PathBuf> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        if attachments::transfer::may_serve(tx, &node.fleet, peer, wanted.task, wanted.blob)? {
            return Ok(node.home.attachments());
        }
        authorise_and_report(node, tx, peer, wanted)
            .map(|()| tidy::outgoing(&node.home, wanted.task))
    };
    runtime.engine.run(look).await
}

/// Sends the rest of the file. An error after the first chunk only breaks the stream. The peer then
/// asks again from there, and gets the cause as a refusal.
pub async fn stream(
    runtime: &Runtime,
    peer: MachineId,
    mut wanted: Wanted,
    incoming: Incoming,
) -> io::Result<()> {
    let first = async {
        let folder = locate(runtime, peer, wanted).await?;
        Ok::<_, bedo_api::Error>((read(folder.clone(), wanted).await?, folder))
    };
    let (mut bytes, folder) = match first.await {
        Ok(first) => first,
        Err(error) => {
            incoming.refuse(&error.in_words());
            return Ok(());
        }
    };
    let mut stream = incoming.accept();
    while !bytes.is_empty() {
        stream.write_all(&bytes).await?;
        wanted.offset += bytes.len() as u64;
        let next = if wanted.offset.is_multiple_of(REPORT_EVERY) {
            chunk(runtime, peer, wanted).await
        } else {
            read(folder.clone(), wanted).await
        };
        bytes = next.map_err(|error| io::Error::other(error.in_words()))?;
    }
    stream.shutdown().await
}

/// Checks `peer`'s access, and at intervals records on the asker's task how much code has been
/// sent.
fn authorise_and_report(node: &Node, tx: &mut Tx, peer: MachineId, wanted: Wanted) -> Result<()> {
    let is_due = wanted.offset.is_multiple_of(REPORT_EVERY);
    let sending = authorise(node, tx, peer, wanted.task)?;
    let Some(mut task) = sending.filter(|task| is_due && task.files.held.is_none()) else {
        return Ok(());
    };
    let total = task.files.sent_bytes;
    task.files.transfer = Some(Transfer { back: false, done: wanted.offset.min(total), total });
    task.save(tx, &node.fleet)
}

async fn read(folder: PathBuf, Wanted { blob, offset, .. }: Wanted) -> Result<Vec<u8>> {
    blocking(move || blob::chunk(&folder, blob, offset).map_err(|_| not_kept("that file any more")))
        .await
}

/// Deletes the task's files, now that `peer` has fetched them.
pub async fn release(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<Response> {
    let fetched = move |node: &mut Node, tx: &mut Tx| {
        authorise(node, tx, peer, task)?;
        workspaces::note_fetched(tx, task)?;
        pending::fetched(tx, &node.fleet, task)
    };
    runtime.engine.run(fetched).await?;
    let folder = tidy::outgoing(&runtime.home, task);
    blocking(move || {
        files::remove_tree(&folder);
        Ok(Response::Flushed)
    })
    .await
}

//! A task's blobs by way of a keeper: leaving them there in sealed chunks, and reading them back.

use std::{path::Path, time::Duration};

use bedo_api::{Code, Error, Result};
use bedo_proto::{
    MachineId, TaskId,
    code::Blob,
    sealed::{Envelope, Payload},
    wire::{Query, Response},
};
use futures::{StreamExt, TryStreamExt};

use super::{pending, serve};
use crate::{
    daemon::queries,
    delivery::keeper,
    engine::Tx,
    git::{
        blob::{self, CHUNK},
        tidy,
    },
    node::{Node, Runtime, blocking},
    tasks::{Run, Task},
    threads::attachments,
};

/// Chunks that are on their way to or from a keeper at once. Each takes two round trips.
pub const IN_FLIGHT: usize = 16;
const BUSY_PAUSE: Duration = Duration::from_millis(500);

/// Answers, as a keeper, a query that lists, reads or stores chunks.
pub async fn respond(runtime: &Runtime, peer: MachineId, query: Query) -> Result<Response> {
    let step = move |node: &mut Node, tx: &mut Tx| match query {
        Query::Slots(task) => keeper::server::slots(tx.db, peer, task).map(Response::Slots),
        Query::Kept { from, slot } => {
            keeper::server::chunk(tx.db, from, peer, slot).map(Response::Kept)
        }
        Query::Keep(record)
            if matches!(keeper::server::take(tx, &node.fleet, peer, &record)?, Some((_, true))) =>
        {
            Ok(Response::Flushed)
        }
        _ => {
            let name = node.fleet.names().machine(node.fleet.me);
            Err(Error::new(
                Code::LimitReached,
                format!("{name} has no room for it"),
                "raise `mail.max_mb` there",
            ))
        }
    };
    runtime.engine.run(step).await
}

/// Reads one chunk that `from` left. `Ok(None)` if the keeper is out of reach, or has lost the
/// chunk.
pub async fn read(
    runtime: &Runtime,
    keeper: MachineId,
    from: MachineId,
    wanted: Envelope,
) -> Result<Option<Vec<u8>>> {
    let asked = queries::ask(runtime, wanted.to, keeper, Query::Kept { from, slot: wanted.slot });
    let Ok(Some(Response::Kept(record))) = asked.await else { return Ok(None) };
    let open = move |node: &mut Node, tx: &mut Tx| {
        let record = record.filter(|record| record.author() == from);
        match record.and_then(|record| keeper::client::open(&node.fleet, &record)) {
            Some((envelope, Some(Payload::Chunk(bytes)))) if envelope == wanted => Ok(Some(bytes)),
            _ => pending::forget_pickup(tx.db, from, wanted.bundle.unwrap_or_default(), keeper)
                .map(|()| None),
        }
    };
    runtime.engine.run(open).await
}

/// Leaves the task's blobs with `keeper`, and tells their recipient by outbox.
pub async fn upload(runtime: &Runtime, task: TaskId, keeper: MachineId) -> Result<()> {
    let look = move |node: &mut Node, tx: &mut Tx| {
        Ok(pending::recipient(tx.db, task)?.zip(Some(node.fleet.me)))
    };
    let Some((to, me)) = runtime.engine.run(look).await? else { return Ok(()) };
    let outcome = match (Upload { runtime, task, me, to, keeper }).leave().await {
        Ok(None) => {
            tokio::time::sleep(BUSY_PAUSE).await;
            return Ok(());
        }
        Ok(Some(pack)) => Ok(pack),
        Err(error) => Err(format!("{error} {}", error.hint).trim().to_owned()),
    };
    runtime
        .engine
        .run(move |node, tx| pending::uploaded(tx, &node.fleet, task, keeper, outcome))
        .await
}

struct Upload<'a> {
    runtime: &'a Runtime,
    task: TaskId,
    me: MachineId,
    to: MachineId,
    keeper: MachineId,
}

impl Upload<'_> {
    /// Uploads the chunks that the keeper lacks. The outer `None` means that the upload must be
    /// tried again. The inner value is the snapshot's pack, if the blobs are inputs.
    async fn leave(&self) -> Result<Option<Option<Blob>>> {
        let Self { runtime, task, .. } = *self;
        let look = move |_: &mut Node, tx: &mut Tx| {
            let outputs = Run::load(tx.db, task)?.and_then(|run| run.progress.outputs);
            Ok((
                Task::load(tx.db, task)?,
                outputs.unwrap_or_default(),
                attachments::transfer::offered(tx.db, task)?,
            ))
        };
        let (asked, outputs, attachment) = runtime.engine.run(look).await?;
        let folder = if attachment.is_some() {
            runtime.home.attachments()
        } else {
            tidy::outgoing(&runtime.home, task)
        };
        // The executor is away and cannot say what it has, so the whole snapshot is packed.
        let pack = if asked.is_some() {
            match serve::pack(runtime, self.to, task, Vec::new()).await? {
                Response::Blob(pack) => Some(pack),
                _ => return Ok(None),
            }
        } else {
            None
        };
        let included =
            asked.and_then(|it| it.files.source).map(|it| it.snapshot.included).unwrap_or_default();
        let artifacts = outputs.artifacts.iter().chain(&included).map(|artifact| artifact.blob());
        let blobs: Vec<Blob> = pack
            .into_iter()
            .chain(outputs.changes.map(|(_, changes)| changes))
            .chain(artifacts)
            .chain(attachment)
            .collect();

        let Some(Response::Slots(mut held)) = self.ask(Query::Slots(task)).await? else {
            return Ok(None);
        };
        let mut chunks = Vec::new();
        for blob in blobs {
            for offset in (0..blob.size).step_by(CHUNK as usize) {
                let envelope = Envelope::of_chunk(self.to, task, blob.sha256, offset);
                chunks.extend(held.insert(envelope.slot).then_some((envelope, blob, offset)));
            }
        }
        let left = futures::stream::iter(chunks)
            .map(|chunk| self.leave_chunk(&folder, chunk))
            .buffered(IN_FLIGHT);
        let is_whole = left.try_all(std::future::ready).await?;
        Ok(is_whole.then_some(pack))
    }

    async fn leave_chunk(
        &self,
        folder: &Path,
        (envelope, blob, offset): (Envelope, Blob, u64),
    ) -> Result<bool> {
        let folder = folder.to_owned();
        let bytes = blocking(move || {
            blob::chunk(&folder, blob.sha256, offset)
                .map_err(|error| Error::io("read", &folder, &error))
        });
        let payload = Payload::Chunk(bytes.await?);
        let sealed = self
            .runtime
            .engine
            .run(move |node, tx| keeper::client::seal(tx, &node.fleet, envelope, &payload));
        let record = sealed
            .await?
            .ok_or_else(|| Error::invalid("its machine has no mailbox;", "upgrade bedo there"))?;
        Ok(self.ask(Query::Keep(record)).await?.is_some())
    }

    async fn ask(&self, query: Query) -> Result<Option<Response>> {
        queries::ask(self.runtime, self.me, self.keeper, query).await
    }
}

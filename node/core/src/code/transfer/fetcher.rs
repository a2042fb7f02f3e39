//! Where a task's files come from: the machine at the task's other end, or a keeper.

use std::{path::Path, time::Duration};

use bedo_api::{Code, Error, Result};
use bedo_mesh::stream::Stream;
use bedo_proto::{
    MachineId, TaskId,
    code::Blob,
    sealed::Envelope,
    stream::Purpose,
    wire::{Query, Response},
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tokio::{
    io::AsyncReadExt,
    time::{Instant, timeout},
};

use super::{
    pending::{self, Pickup},
    serve::REPORT_EVERY,
    via_keeper,
};
use crate::{
    daemon::queries,
    engine::Tx,
    git::blob::{Arrival, CHUNK},
    node::{Node, Opened, Runtime, blocking},
};

/// How many chunks are requested at once when there is no stream, so that a long round trip does
/// not slow a transfer.
const IN_FLIGHT: usize = 8;

/// The least time between two reports of progress, each of which waits for the disk.
const REPORT_PAUSE: Duration = Duration::from_millis(200);

/// A file's chunks in order. A `None` item means that the sender is out of reach.
type Chunks<'a> = BoxStream<'a, Result<Option<Vec<u8>>>>;

pub struct Fetcher<'a> {
    pub runtime: &'a Runtime,
    pub task: TaskId,
    me: MachineId,
    peer: MachineId,
    /// Set if `peer` is out of reach, and has left the files with a keeper.
    pickup: Option<Pickup>,
}

impl<'a> Fetcher<'a> {
    pub async fn new(runtime: &'a Runtime, task: TaskId, peer: MachineId) -> Result<Self> {
        let look = move |node: &mut Node, tx: &mut Tx| {
            let pickup = pending::pickup(tx.db, &node.fleet, peer, task)?;
            Ok((node.fleet.me, pickup.filter(|_| !node.fleet.reaches(peer))))
        };
        let (me, pickup) = runtime.engine.run(look).await?;
        Ok(Self { runtime, task, me, peer, pickup })
    }

    /// Gives `None` if the machine is out of reach.
    pub async fn ask(&self, query: Query) -> Result<Option<Response>> {
        match (self.pickup, query) {
            (Some(Pickup { pack, .. }), Query::Pack { .. }) => Ok(pack.map(Response::Blob)),
            (_, query) => {
                unless_stopping(queries::ask(self.runtime, self.me, self.peer, query).await)
            }
        }
    }

    /// Lets the other machine, and any keeper, delete the files.
    pub async fn finish(&self) -> Result<()> {
        let Self { task, peer, .. } = *self;
        let is_told =
            self.pickup.is_none() && !matches!(self.ask(Query::Fetched(task)).await, Ok(None));
        self.runtime
            .engine
            .run(move |node, tx| pending::picked_up(tx, &node.fleet, peer, task, is_told))
            .await
    }

    /// Fetches what `folder` still lacks of a blob, and returns whether the blob is now complete.
    /// `is_wanted` is called at intervals with the bytes so far, and can end the transfer. After an error, the caller
    /// may delete what has arrived. An interruption is no error, and gives `false`.
    pub async fn fetch<F>(&self, blob: Blob, folder: &Path, is_wanted: F) -> Result<bool>
    where
        F: Fn(&mut Node, &mut Tx, u64) -> Result<bool> + Copy + Send + 'static,
    {
        unless_stopping(self.resume(blob, folder, is_wanted).await)
    }

    async fn resume<F>(&self, blob: Blob, folder: &Path, is_wanted: F) -> Result<bool>
    where
        F: Fn(&mut Node, &mut Tx, u64) -> Result<bool> + Copy + Send + 'static,
    {
        let folder = folder.to_owned();
        let Some(mut arrival) = blocking(move || Arrival::resume(&folder, blob)).await? else {
            return Ok(true);
        };
        let mut next_report = Instant::now();
        // A stream ends with its link, even when a better link replaces it. So the transfer resumes
        // from its offset for as long as each attempt makes progress.
        while arrival.offset() < blob.size {
            let start = arrival.offset();
            let mut chunks = self.chunks(blob, start).await?;
            while let Some(bytes) = chunks.try_next().await?.flatten() {
                arrival = blocking(move || arrival.append(&bytes).map(|()| arrival)).await?;
                let done = arrival.offset();
                if done.is_multiple_of(REPORT_EVERY) && Instant::now() >= next_report {
                    if !self.runtime.engine.run(move |node, tx| is_wanted(node, tx, done)).await? {
                        return Ok(false);
                    }
                    next_report = Instant::now() + REPORT_PAUSE;
                }
            }
            if arrival.offset() == start {
                return Ok(false);
            }
        }
        blocking(move || arrival.finish()).await.map(|()| true)
    }

    async fn chunks(&self, blob: Blob, start: u64) -> Result<Chunks<'_>> {
        let Self { runtime, task, me, peer, .. } = *self;
        let offsets = futures::stream::iter((start..blob.size).step_by(CHUNK as usize));
        if let Some(Pickup { keeper, .. }) = self.pickup {
            let read = move |offset| {
                let wanted = Envelope::of_chunk(me, task, blob.sha256, offset);
                via_keeper::read(runtime, keeper, peer, wanted)
            };
            return Ok(offsets.map(read).buffered(via_keeper::IN_FLIGHT).boxed());
        }
        let opened = if peer == me {
            Opened::Unavailable
        } else {
            runtime.open(peer, Purpose::Blob { task, blob: blob.sha256, offset: start }).await?
        };
        match opened {
            Opened::Stream(stream) => Ok(read_chunks(stream, blob.size - start)),
            Opened::Unavailable => {
                let call = move |offset| self.call_for_chunk(blob, offset);
                Ok(offsets.map(call).buffered(IN_FLIGHT).boxed())
            }
            Opened::Refused(why) => Err(queries::refused(why)),
            Opened::OutOfReach => Ok(futures::stream::empty().boxed()),
        }
    }

    async fn call_for_chunk(&self, blob: Blob, offset: u64) -> Result<Option<Vec<u8>>> {
        match self.ask(Query::Bytes { task: self.task, blob: blob.sha256, offset }).await? {
            Some(Response::Bytes(bytes)) => Ok(Some(bytes)),
            Some(_) => Err(unexpected()),
            None => Ok(None),
        }
    }
}

/// Turns the error of a stopping node into `false` or `None`, as for a broken link, so the transfer can resume later.
fn unless_stopping<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(
        |error| if error.code == Code::NodeStopped { Ok(T::default()) } else { Err(error) },
    )
}

/// Splits `stream` into chunks, and stops if it breaks. A stream that ends early yields a short
/// chunk, which the caller refuses.
fn read_chunks(stream: Stream, size: u64) -> Chunks<'static> {
    let next = |(mut stream, left): (Stream, u64)| async move {
        let len = left.min(CHUNK);
        if len == 0 {
            return None;
        }
        let mut bytes = Vec::with_capacity(len as usize);
        let mut chunk = (&mut stream).take(len);
        timeout(queries::PATIENCE, chunk.read_to_end(&mut bytes)).await.ok()?.ok()?;
        Some((Ok(Some(bytes)), (stream, left - len)))
    };
    futures::stream::unfold((stream, size), next).boxed()
}

pub fn unexpected() -> Error {
    Error::invalid(
        "the other machine gave an answer that makes no sense",
        "check that both run a current bedo",
    )
}

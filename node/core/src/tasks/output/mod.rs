//! A task's output. It stays on the executor, and the asker reads it from there by offset.

pub mod excerpt;
mod reader;
pub mod serve;

use std::{pin::pin, sync::Arc, time::Duration};

use bedo_api::{
    Result,
    tasks::{Output, ReadOutput},
    web::{ReadTail, Tail},
};
use bedo_proto::{
    TaskId,
    stream::Purpose,
    task::State,
    wire::{Read, ReadMode},
};
use tokio::time::{sleep, timeout};

use self::reader::{Location, Reader};
use super::view;
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Opened, Runtime,
        operation::{Items, Wait, register},
    },
};

/// How often a reader that is blocked by a slow client tells the executor that it is still there.
const HOLD_EVERY: Duration = Duration::from_secs(10);
/// How long the rest of an ended task's output is waited for.
const LAST_CALL: Duration = Duration::from_secs(60);
/// The most of stdout or of stderr that is read into memory. By default an executor keeps no more.
const MAX_WHOLE: usize = 8 << 20;
const MAX_PAGES: usize = 1024;

async fn stored(runtime: &Runtime, task: TaskId, at: [u64; 2]) -> Result<Reader<'_>> {
    let location = runtime.engine.run(move |node, tx| Location::of(node, tx, task)).await?;
    Ok(Reader::new(runtime, location, Read { task, at, mode: ReadMode::Stored }, None))
}

/// What is stored of a task that has ended: its stdout, and then its stderr.
pub async fn whole(runtime: &Runtime, task: TaskId) -> Result<String> {
    let mut reader = stored(runtime, task, [0, 0]).await?;
    let mut texts = [Vec::new(), Vec::new()];
    for _ in 0..MAX_PAGES {
        for piece in next_page(runtime, &mut reader).await? {
            texts[usize::from(piece.stderr)].extend(piece.bytes.0);
        }
        if reader.is_done || texts.iter().any(|text| text.len() > MAX_WHOLE) {
            break;
        }
    }
    Ok(String::from_utf8_lossy(&texts.join(&b'\n')).into_owned())
}

register!(Wait for ReadTail);
impl Wait for ReadTail {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Tail> {
        let mut reader = stored(&runtime, self.id, self.at).await?;
        let mut pieces = Vec::new();
        if reader.location.has_run {
            pieces = next_page(&runtime, &mut reader).await?;
        }
        Ok(Tail { pieces, at: reader.read.at })
    }
}

register!(Wait for ReadOutput);
impl Wait for ReadOutput {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<Output>) -> Result<()> {
        let ReadOutput { id, mode, raw } = self;
        let Some(mut reader) = begin(&runtime, caller, id, mode).await? else { return Ok(()) };
        while !reader.is_done {
            for mut piece in next_page(&runtime, &mut reader).await? {
                if raw {
                    let bytes = std::mem::take(&mut piece.bytes.0);
                    holding(&reader, items.send_with_bytes(piece, bytes)).await?;
                } else {
                    holding(&reader, items.send(piece)).await?;
                }
            }
        }
        Ok(())
    }
}

/// Waits for the task to start, unless only what is stored is wanted. Gives `None` if it has not
/// run.
async fn begin(
    runtime: &Runtime,
    caller: Caller,
    id: TaskId,
    mode: ReadMode,
) -> Result<Option<Reader<'_>>> {
    let is_ready = move |location: &Location| {
        location.has_run || location.state.has_ended() || mode == ReadMode::Stored
    };
    let placed = move |node: &mut Node, tx: &mut Tx| {
        caller.task(node, tx, &id.to_string())?;
        Ok(Some(Location::of(node, tx, id)?)
            .filter(|location| is_ready(location) || location.streams_early))
    };
    let Some(mut location) = runtime.until(view::interests(id), None, placed).await? else {
        return Ok(None);
    };
    let mode = if mode == ReadMode::Live && !location.asked_here { ReadMode::Follow } else { mode };
    let read = Read { task: id, at: [0, 0], mode };

    let mut stream = None;
    if let Some(peer) = location.peer.filter(|_| !is_ready(&location)) {
        // The stream follows the request at once, which saves a round trip. It is accepted when the task starts.
        let started = move |node: &mut Node, tx: &mut Tx| {
            Ok(Some(Location::of(node, tx, id)?).filter(is_ready))
        };
        let (opened, started) = tokio::join!(
            runtime.open(peer, Purpose::Output(read)),
            runtime.until(view::interests(id), None, started)
        );
        location = started?.unwrap_or(location);
        if let Opened::Stream(opened) = opened?
            && location.peer == Some(peer)
        {
            stream = Some(opened);
        }
    }
    Ok(location.has_run.then(|| Reader::new(runtime, location, read, stream)))
}

/// A reader that follows the task waits for an executor that is out of reach, until a while after
/// the task has ended.
async fn next_page(runtime: &Runtime, reader: &mut Reader<'_>) -> Result<Vec<Output>> {
    let Read { task, mode, .. } = reader.read;
    loop {
        if let Some(pieces) = reader.next().await? {
            return Ok(pieces);
        }
        let Some(peer) = reader.location.peer.filter(|_| mode != ReadMode::Stored) else {
            return Err(reader.location.unreachable());
        };
        let ended = runtime.until(view::interests(task), None, move |node, tx| {
            Ok(Some(Location::of(node, tx, task)?.state).filter(|state| state.has_ended()))
        });
        let given_up = async {
            if !matches!(ended.await, Ok(Some(State::Lost))) {
                sleep(LAST_CALL).await;
            }
        };
        tokio::select! {
            biased;
            () = runtime.mesh.link_to(peer) => tokio::task::yield_now().await,
            () = given_up => return Err(reader.location.unreachable()),
        }
    }
}

/// Waits for a client to take some output, and meanwhile tells the executor that the reader is
/// still there.
async fn holding(reader: &Reader<'_>, sending: impl Future<Output = Result<()>>) -> Result<()> {
    let mut sending = pin!(sending);
    loop {
        match timeout(HOLD_EVERY, &mut sending).await {
            Ok(sent) => return sent,
            Err(_still_blocked) => reader.hold().await?,
        }
    }
}

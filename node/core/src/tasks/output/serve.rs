//! The executor's side: giving a task's output to the machine that asked for the task.

use std::{io, time::Duration};

use bedo_api::{Period, Result};
use bedo_mesh::stream::{self, Incoming, Stream};
use bedo_proto::{
    MachineId, TaskId,
    wire::{Read, Response},
};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf},
    sync::Semaphore,
};

use crate::{
    engine::Tx,
    node::{Node, Runtime},
    tasks::executor::run::{RUNS, Run},
    threads::{self, Thread},
};

pub(super) const REFUSAL: &str = "it has no output of that task for this machine";
/// How long a stream that has come with its request waits for the task to start.
const START_PATIENCE: Period = Period(Duration::from_secs(5));
/// Two offsets, as CBOR.
const MAX_ACKNOWLEDGEMENT: usize = 32;
/// The bytes of stdout, and of stderr, in a page that needs no permit.
const SMALL_PAGE: usize = 16 << 10;
/// A page is copied several times on its way, which is quickest while it fits the processor's cache.
const LARGE_PAGE: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Refused,
    Allowed,
    /// What a Bedo prints belongs to its thread, which the asker may leave at any time.
    WhileInThread,
}

impl Access {
    fn to(run: Option<&Run>, node: &Node, tx: &Tx, peer: MachineId) -> Result<Self> {
        let Some(run) = run.filter(|run| run.asker == peer && node.fleet.is_active(peer, tx.now))
        else {
            return Ok(Access::Refused);
        };
        let Some(id) = run.thread else { return Ok(Access::Allowed) };
        let is_in_thread = Thread::load(tx.db, id)?
            .is_none_or(|thread| threads::goes_to(&node.fleet, &thread, peer, tx.now));
        Ok(if is_in_thread { Access::WhileInThread } else { Access::Refused })
    }
}

async fn access(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<Access> {
    runtime
        .engine
        .run(move |node, tx| Access::to(Run::load(tx.db, task)?.as_ref(), node, tx, peer))
        .await
}

/// As [`access`], once the run has started. One that does not start soon has no output, and its asker will ask again.
async fn access_at_start(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<Access> {
    let decide = move |node: &mut Node, tx: &mut Tx| {
        let run = Run::load(tx.db, task)?;
        let access = Access::to(run.as_ref(), node, tx, peer)?;
        Ok(match run.filter(|run| access != Access::Refused && !run.progress.has_run()) {
            Some(unstarted) => unstarted.state().has_ended().then_some(Access::Refused),
            None => Some(access),
        })
    };
    Ok(runtime
        .until([RUNS.of(task)], Some(START_PATIENCE), decide)
        .await?
        .unwrap_or(Access::Refused))
}

pub(super) async fn may_read(runtime: &Runtime, peer: MachineId, task: TaskId) -> Result<bool> {
    Ok(access(runtime, peer, task).await? != Access::Refused)
}

/// One page, for a machine that asks for each with a call.
pub async fn page(runtime: &Runtime, peer: MachineId, read: Read) -> Result<Response> {
    if !may_read(runtime, peer, read.task).await? {
        return Ok(Response::Refused(REFUSAL.to_owned()));
    }
    Ok(Response::Output(runtime.runner.read(read).await))
}

/// Sends every page from `read` on, up to the last.
pub async fn stream(
    runtime: &Runtime,
    peer: MachineId,
    read: Read,
    large_pages: &Semaphore,
    incoming: Incoming,
) -> io::Result<()> {
    let allowed = match access_at_start(runtime, peer, read.task).await {
        Ok(Access::Refused) => Err(REFUSAL.to_owned()),
        decided => decided.map_err(|error| error.in_words()),
    };
    let allowed = match allowed {
        Ok(allowed) => allowed,
        Err(why) => {
            incoming.refuse(&why);
            return Ok(());
        }
    };
    let (input, output) = tokio::io::split(incoming.accept());
    tokio::select! {
        sent = send_pages(runtime, peer, read, allowed, large_pages, output) => sent,
        error = take_acknowledgements(runtime, read, input) => Err(error),
    }
}

async fn send_pages(
    runtime: &Runtime,
    peer: MachineId,
    mut read: Read,
    allowed: Access,
    large_pages: &Semaphore,
    mut output: WriteHalf<Stream>,
) -> io::Result<()> {
    let mut is_behind = false;
    loop {
        // Only a reader that is behind needs large pages, and one that waits for more holds none.
        let permit = is_behind.then(|| large_pages.try_acquire().ok()).flatten();
        let size = if permit.is_some() { LARGE_PAGE } else { SMALL_PAGE };
        let page = runtime.runner.page(read, size).await;
        is_behind = page.chunks.iter().any(|chunk| chunk.bytes.len() >= SMALL_PAGE);
        if allowed == Access::WhileInThread
            && !access(runtime, peer, read.task).await.is_ok_and(|now| now == allowed)
        {
            return Err(io::Error::other("the reader may no longer read the task's thread"));
        }
        stream::send(&mut output, &page).await?;
        if page.last {
            return output.shutdown().await;
        }
        for (at, chunk) in read.at.iter_mut().zip(&page.chunks) {
            if !chunk.bytes.is_empty() {
                *at = chunk.offset + chunk.bytes.len() as u64;
            }
        }
    }
}

/// Pages that have only been sent may be lost with the link. So the runner keeps a live task's
/// exact bytes until the reader says that it has them.
async fn take_acknowledgements(
    runtime: &Runtime,
    mut read: Read,
    mut input: ReadHalf<Stream>,
) -> io::Error {
    loop {
        runtime.runner.acknowledge(read);
        match stream::receive(&mut input, MAX_ACKNOWLEDGEMENT).await {
            Ok(at) => read.at = at,
            Err(error) => return error,
        }
    }
}

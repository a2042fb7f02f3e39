//! A task's output: read from its executor page by page, each from where the last one ended.

use std::{sync::Arc, time::Duration};

use bedo_api::{
    Base64, Code, Error, Result,
    tasks::{Output, ReadOutput},
    web::{ReadTail, Tail},
};
use bedo_proto::{
    MachineId,
    task::State,
    wire::{Chunk, Page, Query, Read, ReadMode, Response},
};

use super::{
    executor::run::Run,
    view::{self, Either},
};
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
    },
    runner::READ_WAIT,
};

/// How often a reader that is blocked on its own output says that it is still there.
const HOLD_EVERY: Duration = Duration::from_secs(10);
/// How long the rest of an ended task's output is waited for.
const LAST_CALL: Duration = Duration::from_secs(60);
/// Of one stream that is read into memory. By default an executor keeps no more.
const MAX_WHOLE: usize = 8 << 20;
const MAX_PAGES: usize = 1024;

pub async fn page(runtime: &Runtime, peer: MachineId, read: Read) -> Result<Response> {
    let allowed = runtime.engine.run(move |node, tx| {
        let Some(run) = Run::load(tx.db, read.task)?.filter(|run| run.asker == peer) else {
            return Ok(false);
        };
        // What a Bedo prints belongs to its thread, which the asker may have left since.
        let thread =
            run.thread.map(|id| crate::threads::Thread::load(tx.db, id)).transpose()?.flatten();
        Ok(node.fleet.is_active(peer, tx.now)
            && thread
                .is_none_or(|thread| crate::threads::goes_to(&node.fleet, &thread, peer, tx.now)))
    });
    Ok(match allowed.await? {
        true => Response::Output(runtime.runner.read(read).await),
        false => Response::Refused("it has no output of that task for this machine".to_owned()),
    })
}

#[derive(Clone)]
struct Source {
    /// `None` is this machine.
    peer: Option<MachineId>,
    name: String,
    state: State,
    has_run: bool,
    asked_here: bool,
}

fn source(node: &Node, tx: &Tx, id: bedo_proto::TaskId) -> Result<Source> {
    let me = node.fleet.me;
    let (machine, state, has_run, asked_here) = match Either::load(tx.db, id)? {
        Either::Asked(task) => {
            (task.machine().unwrap_or(me), task.state(), task.progress.has_run(), true)
        }
        Either::Executed(run) => (me, run.state(), run.progress.has_run(), false),
    };
    Ok(Source {
        peer: (machine != me).then_some(machine),
        name: node.fleet.names().machine(machine),
        state,
        has_run,
        asked_here,
    })
}

impl Source {
    /// `None` if the machine is out of reach.
    async fn read(&self, runtime: &Runtime, read: Read) -> Result<Option<Page>> {
        let Some(peer) = self.peer else { return Ok(Some(runtime.runner.read(read).await)) };
        match runtime.call(peer, Query::Output(read), READ_WAIT * 6).await {
            Some(Response::Output(page)) => Ok(Some(page)),
            Some(Response::Refused(why)) => Err(Error::new(
                Code::NotFound,
                format!("{}: {why}", self.name),
                "`bedo task show` has the end of it",
            )),
            _ => Ok(None),
        }
    }

    fn unreachable(&self) -> Error {
        let message = format!("the output is kept on {}, which is out of reach", self.name);
        Error::new(
            Code::Unreachable,
            message,
            "try `bedo task logs` when it is back; `bedo task show` has the end of it",
        )
    }
}

/// What a reader that is `at` these offsets gets of `chunk`, past which they are moved.
fn piece(stream: usize, chunk: Chunk, at: &mut [u64; 2]) -> Option<Output> {
    if chunk.bytes.is_empty() {
        return None;
    }
    let skipped = chunk.offset.saturating_sub(at[stream]);
    at[stream] = chunk.offset.saturating_add(chunk.bytes.len() as u64);
    Some(Output { stderr: stream == 1, skipped, bytes: Base64(chunk.bytes) })
}

/// What is stored of a task that has ended: its stdout, and then its stderr.
pub async fn whole(runtime: &Runtime, task: bedo_proto::TaskId) -> Result<String> {
    let from = runtime.engine.run(move |node, tx| source(node, tx, task)).await?;
    let (mut read, mut streams) =
        (Read { task, at: [0, 0], mode: ReadMode::Stored }, [Vec::new(), Vec::new()]);
    for _ in 0..MAX_PAGES {
        let page = from.read(runtime, read).await?.ok_or_else(|| from.unreachable())?;
        for (stream, chunk) in page.chunks.into_iter().enumerate() {
            streams[stream]
                .extend(piece(stream, chunk, &mut read.at).into_iter().flat_map(|it| it.bytes.0));
        }
        if page.last || streams.iter().any(|stream| stream.len() > MAX_WHOLE) {
            break;
        }
    }
    Ok(String::from_utf8_lossy(&streams.join(&b'\n')).into_owned())
}

register!(Wait for ReadTail);
impl Wait for ReadTail {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Tail> {
        let ReadTail { id, mut at } = self;
        let from = runtime.engine.run(move |node, tx| source(node, tx, id)).await?;
        if !from.has_run {
            return Ok(Tail { pieces: Vec::new(), at });
        }
        let page = from.read(&runtime, Read { task: id, at, mode: ReadMode::Stored }).await?;
        let chunks = page.ok_or_else(|| from.unreachable())?.chunks.into_iter().enumerate();
        let pieces = chunks.filter_map(|(stream, chunk)| piece(stream, chunk, &mut at)).collect();
        Ok(Tail { pieces, at })
    }
}

register!(Wait for ReadOutput);
impl Wait for ReadOutput {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, items: Items<Output>) -> Result<()> {
        let ReadOutput { id, mode } = self;
        runtime
            .engine
            .run(move |node, tx| caller.task(node, tx, &id.to_string()).map(drop))
            .await?;
        let started = move |node: &mut Node, tx: &mut Tx| {
            let source = source(node, tx, id)?;
            Ok((source.has_run || source.state.has_ended() || mode == ReadMode::Stored)
                .then_some(source))
        };
        let Some(from) = runtime
            .until(view::interests(id), None, started)
            .await?
            .filter(|source| source.has_run)
        else {
            return Ok(());
        };
        let mode = if mode == ReadMode::Live && !from.asked_here { ReadMode::Follow } else { mode };

        let mut read = Read { task: id, at: [0, 0], mode };
        loop {
            let Some(page) = from.read(&runtime, read).await? else {
                let Some(peer) = from.peer.filter(|_| mode != ReadMode::Stored) else {
                    return Err(from.unreachable());
                };
                let ended = runtime.until(view::interests(id), None, move |node, tx| {
                    Ok(Some(source(node, tx, id)?.state).filter(|state| state.has_ended()))
                });
                let given_up = async {
                    if ended.await != Ok(Some(State::Lost)) {
                        tokio::time::sleep(LAST_CALL).await;
                    }
                };
                tokio::select! {
                    biased;
                    () = runtime.mesh.link_to(peer) => tokio::task::yield_now().await,
                    () = given_up => return Err(from.unreachable()),
                }
                continue;
            };
            for (stream, chunk) in page.chunks.into_iter().enumerate() {
                let Some(piece) = piece(stream, chunk, &mut read.at) else { continue };
                let mut sending = std::pin::pin!(items.send(piece));
                while let Err(_still_blocked) = tokio::time::timeout(HOLD_EVERY, &mut sending).await
                {
                    if mode == ReadMode::Live {
                        from.read(&runtime, Read { mode: ReadMode::Hold, ..read }).await?;
                    }
                }
            }
            if page.last {
                return Ok(());
            }
        }
    }
}

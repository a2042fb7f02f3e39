//! The asker's side: reading a task's output page by page, each from where the last one ended.

use std::{io, time::Duration};

use bedo_api::{Base64, Code, Error, Result, tasks::Output};
use bedo_mesh::stream::{self, Stream};
use bedo_proto::{
    MachineId, TaskId,
    presence::Feature,
    stream::Purpose,
    task::State,
    wire::{MAX_FRAME, OutputPage, Query, Read, ReadMode, Response},
};
use tokio::time::timeout;

use crate::{
    engine::Tx,
    node::{Node, Opened, Runtime},
    runner::READ_WAIT,
    tasks::view::Either,
};

/// An executor with nothing to say still sends an empty page after each `READ_WAIT`.
const PAGE_PATIENCE: Duration = READ_WAIT.saturating_mul(6);

/// Where a task's output is.
#[derive(Clone)]
pub struct Location {
    /// `None` is this machine.
    pub peer: Option<MachineId>,
    name: String,
    pub state: State,
    pub has_run: bool,
    pub asked_here: bool,
    /// Its machine takes a stream before the task has started.
    pub streams_early: bool,
}

impl Location {
    pub fn of(node: &Node, tx: &Tx, id: TaskId) -> Result<Self> {
        let me = node.fleet.me;
        let (machine, state, has_run, asked_here) = match Either::load(tx.db, id)? {
            Either::Asked(task) => {
                (task.machine().unwrap_or(me), task.state(), task.progress.has_run(), true)
            }
            Either::Executed(run) => (me, run.state(), run.progress.has_run(), false),
        };
        let name = node.fleet.names().machine(machine);
        let streams_early = machine != me && node.fleet.has_feature(machine, Feature::EarlyOutput);
        Ok(Self {
            peer: (machine != me).then_some(machine),
            name,
            state,
            has_run,
            asked_here,
            streams_early,
        })
    }

    pub fn unreachable(&self) -> Error {
        let message = format!("the output is kept on {}, which is out of reach", self.name);
        let hint = "try `bedo task logs` when it is back; `bedo task show` has the end of it";
        Error::new(Code::Unreachable, message, hint)
    }

    fn refused(&self, why: &str) -> Error {
        let message = format!("{}: {why}", self.name);
        Error::new(Code::NotFound, message, "`bedo task show` has the end of it")
    }
}

pub struct Reader<'a> {
    runtime: &'a Runtime,
    pub location: Location,
    /// Its offsets move past each page that is handed out.
    pub read: Read,
    /// The task has ended, and all its output has been handed out.
    pub is_done: bool,
    stream: Option<Stream>,
}

impl<'a> Reader<'a> {
    /// `stream` is one that has been opened for `read` already.
    pub fn new(
        runtime: &'a Runtime,
        location: Location,
        read: Read,
        stream: Option<Stream>,
    ) -> Self {
        Self { runtime, location, read, is_done: false, stream }
    }

    /// The next page, which may be empty. Gives `None` if the executor is out of reach, and a later
    /// call goes on from the same place.
    pub async fn next(&mut self) -> Result<Option<Vec<Output>>> {
        let Some(page) = self.page().await? else { return Ok(None) };
        self.is_done = page.last;
        let mut pieces = Vec::new();
        for ((chunk, at), stderr) in
            page.chunks.into_iter().zip(&mut self.read.at).zip([false, true])
        {
            if !chunk.bytes.is_empty() {
                let skipped = chunk.offset.saturating_sub(*at);
                *at = chunk.offset.saturating_add(chunk.bytes.len() as u64);
                pieces.push(Output { stderr, skipped, bytes: Base64(chunk.bytes) });
            }
        }
        Ok(Some(pieces))
    }

    /// Tells the executor that a live reader is slow, and has not gone.
    pub async fn hold(&self) -> Result<()> {
        if self.read.mode == ReadMode::Live {
            self.call(Read { mode: ReadMode::Hold, ..self.read }).await?;
        }
        Ok(())
    }

    async fn page(&mut self) -> Result<Option<OutputPage>> {
        let Some(peer) = self.location.peer else { return self.call(self.read).await };
        if let Some(mut stream) = self.stream.take()
            && self.acknowledge(&mut stream).await
            && let Some(page) = self.receive(stream).await
        {
            return Ok(Some(page));
        }
        match self.runtime.open(peer, Purpose::Output(self.read)).await? {
            Opened::Stream(stream) => Ok(self.receive(stream).await),
            Opened::Refused(why) => Err(self.location.refused(&why)),
            Opened::Unavailable => self.call(self.read).await,
            Opened::OutOfReach => Ok(None),
        }
    }

    /// Tells the executor how far a live reader has come. Returns false if the stream's link is
    /// gone and a new link exists, so that the caller opens a new stream.
    async fn acknowledge(&self, stream: &mut Stream) -> bool {
        if self.read.mode != ReadMode::Live {
            return true;
        }
        let sent = stream::send(stream, &self.read.at).await;
        let has_lost_link = sent.is_err_and(|error| error.kind() == io::ErrorKind::NotConnected);
        !(has_lost_link && self.location.peer.is_some_and(|peer| self.runtime.mesh.is_linked(peer)))
    }

    /// Keeps `stream` for the next page, unless it has broken.
    async fn receive(&mut self, mut stream: Stream) -> Option<OutputPage> {
        let page = timeout(PAGE_PATIENCE, stream::receive(&mut stream, MAX_FRAME)).await;
        let page = page.ok()?.ok()?;
        self.stream = Some(stream);
        Some(page)
    }

    async fn call(&self, read: Read) -> Result<Option<OutputPage>> {
        let Some(peer) = self.location.peer else {
            return Ok(Some(self.runtime.runner.read(read).await));
        };
        match self.runtime.call(peer, Query::Output(read), PAGE_PATIENCE).await {
            Some(Response::Output(page)) => Ok(Some(page)),
            Some(Response::Refused(why)) => Err(self.location.refused(&why)),
            _ => Ok(None),
        }
    }
}

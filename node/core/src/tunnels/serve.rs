//! The executor's side of a channel: who may open it, what it leads to, and when it is cut.

use std::{io, time::Duration};

use bedo_api::{Code, Error, Period, Result, tasks::TaskKind};
use bedo_mesh::stream::{self, Stream};
use bedo_proto::{
    MachineId, TaskId,
    channel::{Channel, Denial, Opening, Viewer},
    task::State,
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::{copy, ports, replay, terminals};
use crate::{
    engine::Tx,
    fleet::LEDGER,
    node::{
        Node, Runtime,
        pipe::{self, Pipe},
    },
    runner::ConsoleEnd,
    tasks::{RUNS, Run},
};

/// Nothing announces that a grant has expired, so an open channel's right is checked again this often.
const REVIEW_EVERY: Period = Period(Duration::from_secs(10));
const LAST_BYTES: Duration = Duration::from_secs(5);

/// A channel that has been allowed.
pub struct Opened {
    peer: MachineId,
    task: TaskId,
    channel: Channel,
    endpoint: Endpoint,
}

enum Endpoint {
    Console(ConsoleEnd, Option<Viewer>),
    /// The terminal of a run that has ended.
    Replay(Box<Run>, Viewer),
    /// The log of a kept job.
    Job(Viewer),
    Port(TcpStream),
    Files(Box<copy::Attempt>),
}

pub fn not_running() -> Error {
    Error::new(Code::WrongState, "the task is not running", "`bedo tasks` shows how it stands")
}

/// Gives the run if `peer` may have `channel` to it now.
pub fn admit(node: &Node, tx: &Tx, peer: MachineId, task: TaskId, channel: Channel) -> Result<Run> {
    let fleet = &node.fleet;
    let is_permitted = |run: &Run| match channel {
        Channel::Terminal(_) => terminals::may_attach(tx, fleet, run, peer),
        Channel::Input => run.asker == peer && run.kind == TaskKind::Exec && run.terminal.is_none(),
        Channel::Port(_) => run.asker == peer && run.kind == TaskKind::Forward,
        Channel::Files => run.asker == peer && run.kind == TaskKind::Copy,
    };
    let run = Run::load(tx.db, task)?
        .filter(|run| fleet.is_active(peer, tx.now) && is_permitted(run))
        .ok_or_else(|| {
            let [here, peer] = [fleet.me, peer].map(|machine| fleet.names().machine(machine));
            Error::new(
                Code::Forbidden,
                format!("{here} does not let {peer} connect to that task"),
                "`bedo shells` lists your terminals",
            )
        })?;
    let can_replay = matches!(channel, Channel::Terminal(_)) && run.progress.has_run();
    if run.is_live() || can_replay { Ok(run) } else { Err(not_running()) }
}

/// Answers a stream that another machine has opened.
pub async fn stream(
    runtime: &Runtime,
    peer: MachineId,
    task: TaskId,
    channel: Channel,
    mut stream: Stream,
) -> io::Result<()> {
    let opened = Opened::new(runtime, peer, task, channel).await;
    let denial = |error: &Error| Denial {
        code: error.code.name(),
        message: error.message.clone(),
        hint: error.hint.clone(),
    };
    let opening: Opening = opened.as_ref().map(drop).map_err(denial);
    stream::send(&mut stream, &opening).await?;
    match opened {
        Ok(opened) => opened.serve(runtime, Box::new(stream)).await,
        Err(_) => stream.shutdown().await,
    }
}

impl Opened {
    pub async fn new(
        runtime: &Runtime,
        peer: MachineId,
        task: TaskId,
        channel: Channel,
    ) -> Result<Self> {
        let endpoint = match channel {
            Channel::Port(port) => Endpoint::Port(ports::connect(runtime, peer, task, port).await?),
            Channel::Files => {
                Endpoint::Files(copy::Attempt::new(runtime, peer, task).await?.into())
            }
            Channel::Terminal(viewer) => {
                Endpoint::of_console(runtime, peer, task, Some(viewer)).await?
            }
            Channel::Input => Endpoint::of_console(runtime, peer, task, None).await?,
        };
        Ok(Self { peer, task, channel, endpoint })
    }

    /// Passes bytes until both directions have ended, or the channel is no longer allowed.
    pub async fn serve(self, runtime: &Runtime, pipe: Pipe) -> io::Result<()> {
        let Self { peer, task, channel, endpoint } = self;
        let served = async {
            match endpoint {
                Endpoint::Console(ConsoleEnd::Here(console), viewer) => {
                    console.serve(viewer, pipe).await
                }
                Endpoint::Console(ConsoleEnd::Kept(supervisor), _) => {
                    pipe::join(supervisor, pipe).await
                }
                Endpoint::Replay(run, viewer) => {
                    replay::ended_terminal(runtime, &run, viewer, pipe).await
                }
                Endpoint::Job(viewer) => replay::job(runtime, task, viewer, pipe).await,
                Endpoint::Port(socket) => pipe::join_tcp(socket, pipe).await,
                Endpoint::Files(attempt) => attempt.serve(runtime, pipe).await,
            }
        };
        let is_cut = move |node: &mut Node, tx: &mut Tx| {
            // The last output of a terminal is still on its way when its run ends.
            let is_draining = matches!(channel, Channel::Terminal(_))
                && Run::load(tx.db, task)?.is_some_and(|run| !run.is_live());
            Ok((!is_draining && admit(node, tx, peer, task, channel).is_err()).then_some(()))
        };
        let cut = async {
            while runtime.until([RUNS.of(task), LEDGER.any()], Some(REVIEW_EVERY), is_cut).await
                == Ok(None)
            {}
            // A forward ends when its command does, and the news of that can overtake a connection's last bytes.
            let has_completed = move |_: &mut Node, tx: &mut Tx| {
                Ok(Run::load(tx.db, task)?.is_some_and(|run| run.state() == State::Completed))
            };
            if runtime.engine.run(has_completed).await == Ok(true) {
                tokio::time::sleep(LAST_BYTES).await;
            }
        };
        tokio::select! {
            served = served => served,
            () = cut => Err(io::Error::other("the channel is no longer allowed")),
        }
    }
}

impl Endpoint {
    async fn of_console(
        runtime: &Runtime,
        peer: MachineId,
        task: TaskId,
        viewer: Option<Viewer>,
    ) -> Result<Self> {
        let check = move |node: &mut Node, tx: &mut Tx| {
            let run =
                admit(node, tx, peer, task, viewer.map_or(Channel::Input, Channel::Terminal))?;
            viewer.map_or(Ok(()), |viewer| {
                terminals::note_attach(tx, &node.fleet, &run, peer, viewer)
            })?;
            Ok((run, node.fleet.names().machine(node.fleet.me)))
        };
        let (run, here) = runtime.engine.run(check).await?;
        if let Some(viewer) = viewer.filter(|_| run.terminal.is_none()) {
            return Ok(Self::Job(viewer));
        }
        match (runtime.runner.console(task, viewer).await, viewer) {
            (Some(end), _) => Ok(Self::Console(end, viewer)),
            (None, Some(viewer)) if !run.is_live() => Ok(Self::Replay(run.into(), viewer)),
            // Its supervisor has just gone, and the run will end in a moment.
            (None, _) => Err(Error::new(
                Code::Unreachable,
                format!("the task's supervisor on {here} does not answer"),
                "try again",
            )),
        }
    }
}

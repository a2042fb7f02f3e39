//! The asker's side of a forward: listening on loopback, and giving each connection a channel.

use std::{collections::BTreeSet, io, net::Ipv4Addr, sync::Arc, time::Duration};

use bedo_api::{
    Code, Error, Result,
    tunnels::{Forward, ForwardEvent, PortPair},
};
use bedo_proto::{
    MachineId, Name, TaskId, ThreadId,
    channel::Channel,
    presence::{Feature, Selector},
    task::{self, State, Work},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};

use super::{connect::Route, hold::Held};
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
        pipe::{self, Pipe},
    },
    tasks::fault,
};

const MAX_PORTS: usize = 64;
/// Connections to one port beyond this wait in the system's queue. It leaves a link some streams for other work.
const MAX_CONNECTIONS: usize = 400;
/// How long a connection waits for a link that is down, or for the task that follows a restart.
const PATIENCE: Duration = Duration::from_secs(15);

register!(Wait for Forward);
impl Wait for Forward {
    async fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        items: Items<ForwardEvent>,
    ) -> Result<()> {
        let Forward { machine, ports } = self;
        if !(1..=MAX_PORTS).contains(&ports.len()) {
            return Err(Error::new(
                Code::Usage,
                format!("a forward takes 1 to {MAX_PORTS} ports"),
                "name them after the machine",
            ));
        }
        let machine = runtime
            .engine
            .run(move |node, tx| Ok(node.fleet.find_machine(&machine, tx.now)?.id))
            .await?;
        let forwarder = Forwarder::listen(&runtime, machine, &ports, None).await?;
        let (tell, mut events) = mpsc::channel(16);
        let pass_on = async {
            while let Some(event) = events.recv().await {
                items.send(event).await.ok();
            }
        };
        tokio::join!(forwarder.run(runtime, caller, tell), pass_on).0
    }
}

pub struct Forwarder {
    machine: MachineId,
    route: Route,
    work: task::Forward,
    /// Each with the port there that it leads to.
    listeners: Vec<(TcpListener, u16)>,
}

/// What the connections of one forward share.
#[derive(Clone)]
struct Shared {
    runtime: Arc<Runtime>,
    route: Route,
    /// The task that allows them now.
    task: watch::Receiver<Option<TaskId>>,
    events: mpsc::Sender<ForwardEvent>,
}

impl Forwarder {
    pub async fn listen(
        runtime: &Runtime,
        machine: MachineId,
        ports: &[PortPair],
        shared_by: Option<(ThreadId, Name)>,
    ) -> Result<Self> {
        let look = move |node: &mut Node, _: &mut Tx| {
            node.fleet.require_feature(machine, Feature::Channels, "`forward`")?;
            Ok((Route::to(node, machine), node.fleet.names().machine(node.fleet.me)))
        };
        let (route, here) = runtime.engine.run(look).await?;
        let mut listeners = Vec::new();
        for (local, remote) in
            ports.iter().filter_map(|pair| Some((pair.local?, pair.remote.get())))
        {
            let listener =
                TcpListener::bind((Ipv4Addr::LOCALHOST, local)).await.map_err(|error| {
                    let code = if error.kind() == io::ErrorKind::AddrInUse {
                        Code::PortInUse
                    } else {
                        Code::ListenFailed
                    };
                    Error::new(
                        code,
                        format!("cannot listen on port {local} of this machine, {here}: {error}"),
                        format!("name another as LOCAL:{remote}, or 0:{remote} for any free one"),
                    )
                })?;
            listeners.push((listener, remote));
        }
        let ports = BTreeSet::from_iter(ports.iter().map(|pair| pair.remote.get()));
        Ok(Self { machine, route, work: task::Forward { ports, shared_by }, listeners })
    }

    /// Runs until its task ends for good. One that a restart or a long silence has ended is asked for again.
    pub async fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        events: mpsc::Sender<ForwardEvent>,
    ) -> Result<()> {
        let (current, task) = watch::channel(None);
        let shared =
            Shared { runtime: runtime.clone(), route: self.route, task, events: events.clone() };
        let (mut unannounced, mut accepting) = (Some(self.listeners), JoinSet::new());
        loop {
            let order =
                caller.order(Work::Forward(self.work.clone()), Selector::only(self.machine));
            let mut held = Held::new(&runtime, move |_, _| Ok(order)).await?;
            let ended = loop {
                let task = held.next().await?;
                let is_running = task.state == State::Running;
                current.send_if_modified(|id| {
                    std::mem::replace(id, is_running.then_some(task.id)) != *id
                });
                if task.state.has_ended() {
                    break task;
                }
                events.send(ForwardEvent::Task { task: task.into() }).await.ok();
                if let Some(listeners) = unannounced.take_if(|_| is_running) {
                    events.send(ForwardEvent::Ready).await.ok();
                    for (listener, remote) in listeners {
                        let local = listener.local_addr().map_err(Error::internal)?.port();
                        accepting.spawn(shared.clone().accept(listener, remote));
                        events.send(ForwardEvent::Port { local, remote }).await.ok();
                    }
                }
            };
            let is_overdue =
                unannounced.is_none() && ended.error_code.as_deref() == Some(fault::DEADLINE);
            match ended.state {
                State::Completed => return Ok(()),
                _ if ended.was_interrupted() || is_overdue => {}
                _ => return Err(ended.failure()),
            }
        }
    }
}

impl Shared {
    async fn accept(self, listener: TcpListener, remote: u16) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((socket, _)) => _ = connections.spawn(self.clone().serve(socket, remote)),
                    Err(_) => sleep(Duration::from_millis(200)).await,
                },
                Some(_) = connections.join_next() => {}
            }
        }
    }

    async fn serve(mut self, socket: TcpStream, remote: u16) {
        match self.open(remote).await {
            Ok(pipe) => _ = pipe::join_tcp(socket, pipe).await,
            Err(error) => {
                socket.set_zero_linger().ok();
                self.events.try_send(ForwardEvent::Failed { error }).ok();
            }
        }
    }

    async fn open(&mut self, port: u16) -> Result<Pipe> {
        let until = Instant::now() + PATIENCE;
        loop {
            let task = *self.task.borrow_and_update();
            let error = match task {
                Some(task) => match self.route.open(&self.runtime, task, Channel::Port(port)).await
                {
                    Err(error)
                        if matches!(
                            error.code,
                            Code::Unreachable | Code::WrongState | Code::NodeStopped
                        ) =>
                    {
                        error
                    }
                    opened => return opened,
                },
                None => self.route.unreachable(),
            };
            if Instant::now() >= until {
                return Err(error);
            }
            timeout_at(until.min(Instant::now() + Duration::from_millis(500)), self.task.changed())
                .await
                .ok();
        }
    }
}

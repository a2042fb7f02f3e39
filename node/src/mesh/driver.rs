//! The task that owns the swarm. It dials, accepts and closes, and never waits for the engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use bedo_proto::MachineId;
use futures::StreamExt;
use libp2p::{
    Swarm,
    swarm::{ConnectionId, SwarmEvent},
};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Mesh,
    behaviour::{Behaviour, Opened},
    link,
    transport::{self, MAX_ADDRESSES, Transport},
};

/// Connections that may be waiting to be judged at once.
const MAX_STRANGERS: usize = 64;
/// How long QUIC has to connect before TCP is tried beside it.
const QUIC_LEAD: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(10);

struct Retry {
    addresses: Vec<String>,
    at: Instant,
    wait: Duration,
}

pub struct Driver {
    mesh: Mesh,
    swarm: Swarm<Behaviour>,
    listening: BTreeSet<SocketAddr>,
    addresses: watch::Sender<Vec<String>>,
    retries: BTreeMap<MachineId, Retry>,
    /// The one connection that this machine dialled to each peer.
    outgoing: BTreeMap<MachineId, ConnectionId>,
    strangers: Arc<Semaphore>,
    lookups: JoinSet<(MachineId, Transport, Vec<SocketAddr>)>,
    connections: JoinSet<(MachineId, ConnectionId)>,
}

impl Driver {
    pub fn new(mesh: Mesh, swarm: Swarm<Behaviour>, addresses: watch::Sender<Vec<String>>) -> Self {
        Self {
            mesh,
            swarm,
            listening: BTreeSet::new(),
            addresses,
            retries: BTreeMap::new(),
            outgoing: BTreeMap::new(),
            strangers: Arc::new(Semaphore::new(MAX_STRANGERS)),
            lookups: JoinSet::new(),
            connections: JoinSet::new(),
        }
    }

    pub async fn run(mut self) {
        let mut plan = self.mesh.0.plan.subscribe();
        loop {
            let next_dial = self.dial_due();
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_swarm(event),
                _ = plan.changed() => {}
                () = sleep_until(next_dial) => {}
                Some(Ok((peer, transport, sockets))) = self.lookups.join_next() => {
                    if let Some(id) = transport::peer_id(peer).filter(|_| self.lacks(peer)) {
                        self.swarm.dial(transport.dial(id, &sockets)).ok();
                    }
                }
                Some(Ok((peer, connection))) = self.connections.join_next() => {
                    self.outgoing.retain(|to, id| (*to, *id) != (peer, connection));
                    self.swarm.close_connection(connection);
                }
            }
        }
    }

    fn lacks(&self, peer: MachineId) -> bool {
        !self.mesh.is_linked(peer) && !self.outgoing.contains_key(&peer)
    }

    /// Starts the attempts that are due, and says when the next one is.
    fn dial_due(&mut self) -> Instant {
        let now = Instant::now();
        let peers = self.mesh.0.plan.borrow().peers.clone();
        self.retries.retain(|peer, retry| peers.get(peer) == Some(&retry.addresses));
        let mut next = now + LAST_RETRY;
        for (peer, addresses) in peers.iter().filter(|(_, addresses)| !addresses.is_empty()) {
            let (peer, lacking) = (*peer, self.lacks(*peer));
            let fresh = || Retry { addresses: addresses.clone(), at: now, wait: FIRST_RETRY };
            let retry = self.retries.entry(peer).or_insert_with(fresh);
            if self.mesh.is_linked(peer) {
                retry.wait = FIRST_RETRY;
            }
            if !lacking {
                continue;
            }
            if retry.at <= now {
                retry.at = now + retry.wait;
                retry.wait = (retry.wait * 2).min(LAST_RETRY);
                for (transport, delay) in
                    [(Transport::Quic, Duration::ZERO), (Transport::Tcp, QUIC_LEAD)]
                {
                    let addresses = addresses.clone();
                    self.lookups.spawn(async move {
                        sleep(delay).await;
                        (peer, transport, transport::resolve(&addresses).await)
                    });
                }
            }
            next = next.min(retry.at);
        }
        next
    }

    fn on_swarm(&mut self, event: SwarmEvent<Opened>) {
        match event {
            SwarmEvent::Behaviour(opened) => self.on_opened(opened),
            SwarmEvent::NewListenAddr { address, .. } => {
                self.listening.extend(transport::tcp_socket(&address));
                self.publish_addresses();
            }
            SwarmEvent::ExpiredListenAddr { address, .. } => {
                self.listening.retain(|socket| Some(*socket) != transport::tcp_socket(&address));
                self.publish_addresses();
            }
            SwarmEvent::OutgoingConnectionError { error, .. } => {
                tracing::debug!(%error, "a dial failed")
            }
            _ => {}
        }
    }

    fn publish_addresses(&self) {
        let mut sockets: Vec<_> = self.listening.iter().collect();
        if sockets.iter().any(|socket| !socket.ip().is_loopback()) {
            sockets.retain(|socket| !socket.ip().is_loopback());
        }
        self.addresses
            .send_replace(sockets.iter().take(MAX_ADDRESSES).map(ToString::to_string).collect());
    }

    fn on_opened(&mut self, opened: Opened) {
        let connection = opened.connection;
        let admitted = transport::machine_id(opened.peer).and_then(|peer| {
            if opened.dialled {
                return self.lacks(peer).then_some((peer, None));
            }
            // Strangers cannot use up the places of machines that are known.
            let known = self.mesh.0.plan.borrow().peers.contains_key(&peer);
            let place = self.strangers.clone().try_acquire_owned().ok();
            (known || place.is_some()).then_some((peer, place))
        });
        let Some((peer, place)) = admitted else {
            self.swarm.close_connection(connection);
            return;
        };
        if opened.dialled {
            self.outgoing.insert(peer, connection);
        }
        let mesh = self.mesh.clone();
        self.connections.spawn(async move {
            if let Err(error) = link::run(&mesh, peer, opened, place).await {
                tracing::debug!(?peer, %error, "a connection ended");
            }
            (peer, connection)
        });
    }
}

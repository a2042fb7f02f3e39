//! Links to other machines, over libp2p. It carries frames, and knows nothing of what they mean.

mod behaviour;
mod codec;
mod driver;
mod join;
mod link;
mod transport;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bedo_proto::{
    MachineId, SecretKey,
    wire::{Frame, Greeting, Query, Refusal, Response, Verdict},
};
use libp2p::swarm::ConnectionId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};

pub use join::ask_to_join;
pub use transport::{MAX_ADDRESSES, choose_sockets};

use self::{driver::Driver, link::Link, transport::Transport};
use crate::api::{Code, Error, Result};

/// Bytes of frames that may wait for the engine. Beyond it links stop reading.
const INBOUND_BYTES: usize = 32 << 20;

/// Whom to keep links with, and what to say first.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub hello: Option<Greeting>,
    /// A machine with no addresses is not dialled. Links to machines not named here are closed.
    pub peers: BTreeMap<MachineId, Vec<String>>,
}

pub enum Event {
    Greeting {
        peer: MachineId,
        greeting: Greeting,
        reply: oneshot::Sender<Verdict>,
    },
    Refused {
        peer: MachineId,
        refusal: Refusal,
    },
    /// A link came, went, or lost frames. [`Mesh::is_linked`] says how things stand.
    Link(MachineId),
    /// Drop `room` once the frame has been handled.
    Frame {
        peer: MachineId,
        frame: Frame,
        room: OwnedSemaphorePermit,
    },
}

#[derive(Clone)]
pub struct Mesh(Arc<Shared>);

struct Shared {
    me: MachineId,
    plan: watch::Sender<Plan>,
    links: watch::Sender<BTreeMap<MachineId, Link>>,
    /// Each link holds a receiver until both sides have closed it.
    open: watch::Sender<()>,
    calls: Mutex<Calls>,
    last_call: AtomicU64,
    events: mpsc::Sender<Event>,
    inbound: Arc<Semaphore>,
}

type Calls = BTreeMap<(MachineId, u64), oneshot::Sender<Response>>;

pub struct Started {
    pub mesh: Mesh,
    pub events: mpsc::Receiver<Event>,
    /// Where this machine can be reached.
    pub addresses: watch::Receiver<Vec<String>>,
}

impl Mesh {
    pub fn start(key: &SecretKey, sockets: &[SocketAddr]) -> Result<Started> {
        let mut swarm = transport::swarm(key)?;
        for socket in sockets {
            for transport in [Transport::Quic, Transport::Tcp] {
                swarm.listen_on(transport.at(*socket)).map_err(|error| {
                    let message = format!("cannot listen on {socket}: {error:?}");
                    Error::new(Code::ListenFailed, message, "try again, or choose another address")
                })?;
            }
        }
        let (report, events) = mpsc::channel(256);
        let (publish, addresses) = watch::channel(Vec::new());
        let mesh = Mesh(Arc::new(Shared {
            me: key.id(),
            plan: watch::Sender::default(),
            links: watch::Sender::default(),
            open: watch::Sender::default(),
            calls: Mutex::default(),
            last_call: AtomicU64::new(u32::from_le_bytes(crate::sys::random()).into()),
            events: report,
            inbound: Arc::new(Semaphore::new(INBOUND_BYTES)),
        }));
        tokio::spawn(Driver::new(mesh.clone(), swarm, publish).run());
        Ok(Started { mesh, events, addresses })
    }

    pub fn follow(&self, plan: Plan) {
        self.0.plan.send_replace(plan);
        self.0.links.send_modify(|links| {
            let plan = self.0.plan.borrow();
            links.retain(|peer, _| plan.peers.contains_key(peer));
        });
    }

    /// Closes every link, and waits briefly for the peers to notice.
    pub async fn close(&self) {
        self.follow(Plan::default());
        tokio::time::timeout(Duration::from_millis(500), self.0.open.closed()).await.ok();
    }

    pub fn is_linked(&self, peer: MachineId) -> bool {
        self.connection(peer).is_some()
    }

    pub fn linked(&self) -> Vec<MachineId> {
        self.0.links.borrow().keys().copied().collect()
    }

    /// Resolves when there is a link to `peer`.
    pub async fn link_to(&self, peer: MachineId) {
        self.0.links.subscribe().wait_for(|links| links.contains_key(&peer)).await.ok();
    }

    /// Never waits. Says whether the frame was queued.
    pub fn send(&self, peer: MachineId, frame: &Frame) -> bool {
        let bytes = codec::encode(frame);
        self.0.links.borrow().get(&peer).is_some_and(|link| link.send(bytes))
    }

    /// Gives `None` if the link breaks, or no answer comes in time.
    pub async fn call(
        &self,
        peer: MachineId,
        query: Query,
        patience: Duration,
    ) -> Option<Response> {
        let connection = self.connection(peer)?;
        let id = self.0.last_call.fetch_add(1, Ordering::Relaxed);
        let (send, response) = oneshot::channel();
        {
            let mut calls = self.calls();
            calls.retain(|_, waiting| !waiting.is_closed());
            calls.insert((peer, id), send);
        }
        if !self.send(peer, &Frame::Call { id, query }) {
            return None;
        }
        let mut links = self.0.links.subscribe();
        let broken = links
            .wait_for(|links| links.get(&peer).is_none_or(|link| link.connection != connection));
        tokio::select! {
            biased;
            response = tokio::time::timeout(patience, response) => response.ok()?.ok(),
            _ = broken => None,
        }
    }

    fn connection(&self, peer: MachineId) -> Option<ConnectionId> {
        self.0.links.borrow().get(&peer).map(|link| link.connection)
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.0.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replies come as events like any frame, so that each is seen after all that was sent before it.
    pub fn complete_call(&self, peer: MachineId, id: u64, response: Response) {
        if let Some(waiting) = self.calls().remove(&(peer, id)) {
            waiting.send(response).ok();
        }
    }

    async fn report(&self, event: Event) {
        self.0.events.send(event).await.ok();
    }

    /// When two machines dial each other at once, both keep the link that the lower key dialled.
    /// In every other case the old link is dead, or its dialler would not have made a new one.
    fn add_link(&self, peer: MachineId, link: Link) -> bool {
        self.0.links.send_if_modified(|links| {
            let loses = links.get(&peer).is_some_and(|old| {
                old.start == link.start
                    && old.dialled != link.dialled
                    && old.dialled == (self.0.me < peer)
            });
            let wanted = !loses && self.0.plan.borrow().peers.contains_key(&peer);
            if wanted {
                links.insert(peer, link);
            }
            wanted
        })
    }

    fn remove_link(&self, peer: MachineId, connection: ConnectionId) {
        self.0.links.send_modify(|links| {
            links.retain(|to, link| (*to, link.connection) != (peer, connection))
        });
    }
}

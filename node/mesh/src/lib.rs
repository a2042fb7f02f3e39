//! Links to other machines, over libp2p. They carry frames and [byte streams](stream), and this
//! crate knows nothing of what either means.

mod addresses;
mod behaviour;
mod codec;
mod driver;
mod greeting;
mod join;
mod lan;
mod link;
mod path;
mod relay;
mod schedule;
pub mod stream;
mod transport;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bedo_api::Result;
use bedo_proto::{
    FleetId, MachineId, SecretKey,
    wire::{Frame, Greeting, Query, Refusal, Response, Verdict},
};
use libp2p::identity::Keypair;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};

use self::{driver::Driver, link::Link, path::Grade, stream::Incoming};

pub use addresses::MAX_ADDRESSES;
pub use join::Newcomer;
pub use path::{Measured, Path, Route};
pub use transport::choose_sockets;

/// Bytes of frames that may wait for the engine. Beyond it links stop reading.
const INBOUND_BYTES: usize = 32 << 20;

/// The machines to keep links with, and the greeting to send them.
#[derive(Clone, Debug, Default)]
pub struct LinkPlan {
    pub hello: Option<Greeting>,
    /// The addresses of each peer. Links to machines not named here are closed.
    pub peers: BTreeMap<MachineId, Vec<String>>,
}

/// Which of the plan's machines to dial, and through whom. It changes far more often than the plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routes {
    /// Whether this machine relays for the others.
    pub relays: bool,
    /// The relays that have a link to each machine.
    pub through: BTreeMap<MachineId, Vec<MachineId>>,
    /// Peers that this machine does not dial. They may still dial it.
    pub spare: BTreeSet<MachineId>,
}

/// Bytes of frames sent, received and relayed since the node started.
#[derive(Default)]
pub struct Traffic {
    pub sent: AtomicU64,
    pub received: AtomicU64,
    pub relayed: AtomicU64,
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
    /// A link opened, closed or dropped frames. [`Mesh::path`] gives its current state.
    Link(MachineId),
    Measured(MachineId),
    /// The peer asks for a stream.
    Stream {
        peer: MachineId,
        incoming: Incoming,
    },
    /// `room` is the frame's share of the inbound buffer. Drop it once the frame has been handled.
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
    key: Keypair,
    plan: watch::Sender<LinkPlan>,
    routes: watch::Sender<Routes>,
    /// Where a relay last saw each machine.
    sightings: watch::Sender<BTreeMap<MachineId, SocketAddr>>,
    /// Signalled after a sleep or the loss of an address, when any link may have died unnoticed.
    doubts: watch::Sender<()>,
    traffic: Traffic,
    links: watch::Sender<BTreeMap<MachineId, Link>>,
    /// Each link holds a receiver until both sides have closed it.
    open: watch::Sender<()>,
    calls: Mutex<Calls>,
    last_id: AtomicU64,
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
    pub fn start(key: &SecretKey, sockets: &[SocketAddr], mdns: bool) -> Result<Started> {
        let keypair = transport::keypair(key)?;
        let swarm = transport::listen(&keypair, sockets)?;
        let (report, events) = mpsc::channel(256);
        let (publish, addresses) = watch::channel(Vec::new());
        let mesh = Mesh(Arc::new(Shared {
            me: key.id(),
            key: keypair,
            plan: watch::Sender::default(),
            routes: watch::Sender::default(),
            sightings: watch::Sender::default(),
            doubts: watch::Sender::default(),
            traffic: Traffic::default(),
            links: watch::Sender::default(),
            open: watch::Sender::default(),
            calls: Mutex::default(),
            last_id: AtomicU64::new(u32::from_le_bytes(bedo_sys::random()).into()),
            events: report,
            inbound: Arc::new(Semaphore::new(INBOUND_BYTES)),
        }));
        tokio::spawn(Driver::new(mesh.clone(), swarm, publish, mdns).run());
        Ok(Started { mesh, events, addresses })
    }

    /// Replaces the plan. A machine that is no longer in it loses its link and its streams at once.
    pub fn follow(&self, plan: LinkPlan) {
        self.0.plan.send_replace(plan);
        self.0.links.send_modify(|links| {
            let plan = self.0.plan.borrow();
            for (_, link) in links.extract_if(.., |peer, _| !plan.peers.contains_key(peer)) {
                link.streams.revoke();
            }
        });
    }

    pub fn route(&self, routes: Routes) {
        let spare = routes.spare.clone();
        self.0.routes.send_replace(routes);
        self.0.links.send_modify(|links| {
            links.retain(|peer, link| !(link.dialled && spare.contains(peer)))
        });
    }

    /// Closes every link, and waits briefly for the peers to notice.
    pub async fn close(&self) {
        self.follow(LinkPlan::default());
        tokio::time::timeout(Duration::from_millis(500), self.0.open.closed()).await.ok();
    }

    pub fn is_linked(&self, peer: MachineId) -> bool {
        self.path(peer).is_some()
    }

    pub fn path(&self, peer: MachineId) -> Option<Path> {
        self.0.links.borrow().get(&peer).map(|link| link.path)
    }

    pub fn traffic(&self) -> &Traffic {
        &self.0.traffic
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

    /// Sends `query` and waits for the response. Returns `None` if the link breaks or `patience`
    /// runs out. If a new link replaces the first, the query is sent again.
    pub async fn call(
        &self,
        peer: MachineId,
        query: Query,
        patience: Duration,
    ) -> Option<Response> {
        let (id, (send, response)) = (self.next_id(), oneshot::channel());
        {
            let mut calls = self.calls();
            calls.retain(|_, waiting| !waiting.is_closed());
            calls.insert((peer, id), send);
        }
        let (frame, mut links) = (Frame::Call { id, query }, self.0.links.subscribe());
        let broken = async {
            while let Some(link) = self.link_id(peer).filter(|_| self.send(peer, &frame)) {
                links
                    .wait_for(|links| links.get(&peer).is_none_or(|now| now.id != link))
                    .await
                    .ok();
            }
        };
        tokio::select! {
            biased;
            response = tokio::time::timeout(patience, response) => response.ok()?.ok(),
            () = broken => None,
        }
    }

    fn next_id(&self) -> u64 {
        self.0.last_id.fetch_add(1, Ordering::Relaxed)
    }

    fn link_id(&self, peer: MachineId) -> Option<u64> {
        self.0.links.borrow().get(&peer).map(|link| link.id)
    }

    fn grade(&self, peer: MachineId) -> Option<Grade> {
        self.path(peer).map(|path| path.route.grade())
    }

    fn knows(&self, peer: MachineId) -> bool {
        self.0.plan.borrow().peers.contains_key(&peer)
    }

    fn fleet(&self) -> Option<FleetId> {
        self.0.plan.borrow().hello.as_ref().and_then(Greeting::fleet)
    }

    fn sighted(&self, peer: MachineId, at: Option<SocketAddr>) {
        if let Some(at) = at.filter(|_| self.knows(peer)) {
            self.0.sightings.send_if_modified(|all| all.insert(peer, at) != Some(at));
        }
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.0.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands a reply to the waiting [`Mesh::call`]. Replies first go through the event queue like
    /// any frame, so the caller sees one only after all that the peer sent before it.
    pub fn complete_call(&self, peer: MachineId, id: u64, response: Response) {
        if let Some(waiting) = self.calls().remove(&(peer, id)) {
            waiting.send(response).ok();
        }
    }

    async fn report(&self, event: Event) {
        self.0.events.send(event).await.ok();
    }

    fn add_link(&self, peer: MachineId, link: Link) -> bool {
        self.0.links.send_if_modified(|links| {
            let loses = links.get(&peer).is_some_and(|old| old.outranks(&link, self.0.me < peer));
            let is_spare = link.dialled && self.0.routes.borrow().spare.contains(&peer);
            let wanted = !loses && !is_spare && self.knows(peer);
            if wanted {
                links.insert(peer, link);
            }
            wanted
        })
    }

    fn note(&self, peer: MachineId, id: u64, measured: Measured) {
        self.0.links.send_if_modified(|links| {
            if let Some(link) = links.get_mut(&peer).filter(|link| link.id == id) {
                link.path.measured = Some(measured);
            }
            false
        });
    }

    /// Removes the link `id` if it is still the current link to `peer`, and returns whether it was.
    fn remove_link(&self, peer: MachineId, id: u64) -> bool {
        self.0.links.send_if_modified(|links| {
            links.get(&peer).is_some_and(|link| link.id == id) && links.remove(&peer).is_some()
        })
    }
}

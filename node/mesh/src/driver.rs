//! The task that owns the swarm. It dials, accepts and closes, and never waits for the engine.

use std::{
    collections::{BTreeMap, BTreeSet},
    future, io,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use bedo_proto::{
    MachineId, Time,
    wire::{Greeting, MAX_GREETING},
};
use futures::StreamExt;
use libp2p::{
    Swarm,
    swarm::{ConnectionId, SwarmEvent},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    Mesh, Route,
    behaviour::{Behaviour, Opened},
    codec, greeting,
    lan::Lan,
    link::{self, Origin},
    path::Grade,
    relay,
    schedule::{Aim, Schedule},
    transport::{self, Transport},
};

/// How many connections from unknown machines may wait for a verdict on their greeting.
const MAX_STRANGERS: usize = 64;
/// How long QUIC has to connect before TCP, and then a relay, is tried beside it.
const QUIC_LEAD: Duration = Duration::from_millis(250);
const DIRECT_LEAD: Duration = Duration::from_millis(400);
/// Timers stop while a machine sleeps, so the wall clock is read this often.
const LOOK: Duration = Duration::from_secs(1);
/// A longer gap between two readings of the wall clock means that the machine slept.
const SLEPT: Duration = Duration::from_secs(3);

/// A dial that is due.
enum Dial {
    Direct(Transport, Vec<SocketAddr>),
    Through(MachineId),
}

pub struct Driver {
    mesh: Mesh,
    swarm: Swarm<Behaviour>,
    listening: BTreeSet<SocketAddr>,
    addresses: watch::Sender<Vec<String>>,
    lan: Option<Lan>,
    looked: Time,
    schedules: BTreeMap<MachineId, Schedule>,
    /// The connections that this machine dialled: at most one of each grade to a peer.
    outgoing: BTreeSet<(MachineId, Grade)>,
    strangers: Arc<Semaphore>,
    dials: JoinSet<(MachineId, Dial)>,
    connections: JoinSet<Ended>,
}

struct Ended {
    outgoing: Option<(MachineId, Grade)>,
    connection: Option<ConnectionId>,
}

impl Driver {
    pub fn new(
        mesh: Mesh,
        swarm: Swarm<Behaviour>,
        addresses: watch::Sender<Vec<String>>,
        mdns: bool,
    ) -> Self {
        Self {
            mesh,
            lan: mdns.then(|| Lan::new(*swarm.local_peer_id())),
            swarm,
            listening: BTreeSet::new(),
            addresses,
            looked: bedo_sys::now(),
            schedules: BTreeMap::new(),
            outgoing: BTreeSet::new(),
            strangers: Arc::new(Semaphore::new(MAX_STRANGERS)),
            dials: JoinSet::new(),
            connections: JoinSet::new(),
        }
    }

    pub async fn run(mut self) {
        let shared = self.mesh.0.clone();
        let (mut plan, mut routes) = (shared.plan.subscribe(), shared.routes.subscribe());
        let (mut links, mut sightings) = (shared.links.subscribe(), shared.sightings.subscribe());
        loop {
            if bedo_sys::now().since(std::mem::replace(&mut self.looked, bedo_sys::now())) > SLEPT {
                tracing::info!("the machine has woken");
                self.start_over(true);
            }
            let next_dial = self.dial_due();
            let found = future::poll_fn(|context| {
                self.lan.as_mut().map_or(std::task::Poll::Pending, |lan| lan.poll(context))
            });
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_swarm(event),
                () = found => self.stem_flood(),
                _ = plan.changed() => {}
                _ = routes.changed() => {}
                _ = links.changed() => {}
                _ = sightings.changed() => {}
                () = sleep_until(next_dial) => {}
                Some(Ok((peer, dial))) = self.dials.join_next() => self.dial(peer, dial),
                Some(Ok(Ended { outgoing, connection })) = self.connections.join_next() => {
                    if let Some(outgoing) = outgoing {
                        self.outgoing.remove(&outgoing);
                    }
                    if let Some(connection) = connection {
                        self.swarm.close_connection(connection);
                    }
                }
            }
        }
    }

    /// Resets the backoff, so that every peer without a link is dialled at once. With `doubt`, each
    /// existing link must also answer a ping or be closed.
    fn start_over(&mut self, doubt: bool) {
        self.schedules.clear();
        if doubt {
            self.mesh.0.doubts.send_replace(());
        }
    }

    fn stem_flood(&mut self) {
        if let Some(lan) = self.lan.as_mut().filter(|lan| lan.is_flooded()) {
            *lan = Lan::new(*self.swarm.local_peer_id());
            self.listening.iter().for_each(|socket| lan.listens(*socket, true));
        }
    }

    fn wants(&self, peer: MachineId, grade: Grade) -> bool {
        self.mesh.grade(peer) < Some(grade) && !self.outgoing.contains(&(peer, grade))
    }

    /// Starts the dials that are due, and returns when to call this again.
    fn dial_due(&mut self) -> Instant {
        let (now, shared) = (Instant::now(), self.mesh.0.clone());
        let grades: BTreeMap<_, _> = shared
            .links
            .borrow()
            .iter()
            .map(|(peer, link)| (*peer, link.path.route.grade()))
            .collect();
        let (plan, routes) = (shared.plan.borrow(), shared.routes.borrow());
        self.schedules
            .retain(|peer, _| plan.peers.contains_key(peer) && !routes.spare.contains(peer));
        let mut next = now + LOOK;
        for (&peer, addresses) in plan.peers.iter().filter(|(peer, _)| !routes.spare.contains(peer))
        {
            let nearby = self.lan.iter().flat_map(|lan| lan.addresses(peer));
            let aim = Aim {
                addresses: addresses.clone(),
                sightings: nearby.chain(shared.sightings.borrow().get(&peer)).copied().collect(),
                relays: routes.through.get(&peer).cloned().unwrap_or_default(),
                grade: grades.get(&peer).copied(),
            };
            let schedule =
                self.schedules.entry(peer).or_insert_with(|| Schedule::new(aim.clone(), now));
            schedule.follow(&aim, now);
            if aim.grade == Some(Grade::Quic) {
                continue;
            }
            if schedule.take_turn(now) {
                for (transport, delay) in
                    [(Transport::Quic, Duration::ZERO), (Transport::Tcp, QUIC_LEAD)]
                {
                    let Aim { addresses, mut sightings, .. } = aim.clone();
                    self.dials.spawn(async move {
                        sleep(delay).await;
                        sightings.extend(transport::resolve(&addresses).await);
                        (peer, Dial::Direct(transport, sightings))
                    });
                }
                if let Some(&relay) = aim.relays.iter().cycle().nth(schedule.rounds % 64) {
                    self.dials.spawn(async move {
                        sleep(DIRECT_LEAD).await;
                        (peer, Dial::Through(relay))
                    });
                }
            }
            next = next.min(schedule.next());
        }
        next
    }

    fn dial(&mut self, peer: MachineId, dial: Dial) {
        match dial {
            // Each address is dialled separately, since a private address may lead to another
            // machine.
            Dial::Direct(transport, sockets) if self.wants(peer, transport.grade()) => {
                let Some(id) = transport::peer_id(peer) else { return };
                for socket in &BTreeSet::from_iter(sockets) - &self.listening {
                    self.swarm.dial(transport.dial(Some(id), socket)).ok();
                }
            }
            Dial::Through(relay) if self.wants(peer, Grade::Relayed) => {
                let (mesh, outgoing) = (self.mesh.clone(), (peer, Grade::Relayed));
                self.outgoing.insert(outgoing);
                self.connections.spawn(async move {
                    if let Err(error) = relay::dial(&mesh, relay, peer).await {
                        tracing::debug!(?peer, %error, "a relayed link ended");
                    }
                    Ended { outgoing: Some(outgoing), connection: None }
                });
            }
            _ => {}
        }
    }

    fn on_swarm(&mut self, event: SwarmEvent<Opened>) {
        match event {
            SwarmEvent::Behaviour(opened) => self.on_opened(opened),
            SwarmEvent::NewListenAddr { address, .. } => self.on_address(&address, true),
            SwarmEvent::ExpiredListenAddr { address, .. } => self.on_address(&address, false),
            SwarmEvent::OutgoingConnectionError { error, .. } => {
                tracing::debug!(%error, "a dial failed")
            }
            _ => {}
        }
    }

    fn on_address(&mut self, address: &libp2p::Multiaddr, is_up: bool) {
        let Some((Transport::Tcp, socket)) = transport::parse(address) else { return };
        if is_up {
            self.listening.insert(socket);
        } else {
            self.listening.remove(&socket);
        }
        if let Some(lan) = &mut self.lan {
            lan.listens(socket, is_up);
        }
        self.start_over(!is_up);
        self.addresses.send_replace(crate::addresses::to_advertise(&self.listening));
    }

    fn on_opened(&mut self, opened: Opened) {
        let connection = opened.connection;
        let route =
            transport::parse(&opened.remote).map(|(transport, socket)| transport.route(socket));
        let admitted = transport::machine_id(opened.peer).zip(route).and_then(|(peer, route)| {
            if opened.dialled {
                return self.wants(peer, route.grade()).then_some((peer, route, None));
            }
            // A known machine needs no permit, so strangers cannot lock it out.
            let place = self.strangers.clone().try_acquire_owned().ok();
            (self.mesh.knows(peer) || place.is_some()).then_some((peer, route, place))
        });
        let Some((peer, route, place)) = admitted else {
            self.swarm.close_connection(connection);
            return;
        };
        let (mesh, outgoing) = (self.mesh.clone(), opened.dialled.then_some((peer, route.grade())));
        self.outgoing.extend(outgoing);
        self.connections.spawn(async move {
            if let Err(error) = converse(&mesh, peer, route, opened, place).await {
                tracing::debug!(?peer, %error, "a connection ended");
            }
            Ended { outgoing, connection: Some(connection) }
        });
    }
}

/// Runs until the connection should be closed. The permit `place` is released once the greeting has
/// its verdict.
async fn converse(
    mesh: &Mesh,
    peer: MachineId,
    route: Route,
    mut opened: Opened,
    place: Option<OwnedSemaphorePermit>,
) -> io::Result<()> {
    let greeted = timeout(greeting::TIME, async {
        let mut stream = opened.first_stream().await?;
        let start = if opened.dialled {
            greeting::greet(mesh, peer, &mut stream).await?
        } else {
            match codec::read(&mut stream, MAX_GREETING).await? {
                Greeting::Forward { fleet, to } if mesh.fleet() == Some(fleet) => {
                    return relay::join_up(mesh, peer, stream, to, true).await.map(|()| None);
                }
                other => greeting::answer(mesh, peer, &mut stream, other).await?,
            }
        };
        Ok(start.map(|start| (stream, start)))
    });
    let Some((stream, start)) = greeted.await?? else { return Ok(()) };
    drop(place);
    let origin = Origin { dialled: opened.dialled, route, opener: Some(opened.opener) };
    let circuits = async {
        relay::serve(mesh, peer, opened.incoming).await;
        future::pending().await
    };
    tokio::select! {
        result = link::run(mesh, peer, stream, start, origin) => result,
        result = circuits => result,
    }
}

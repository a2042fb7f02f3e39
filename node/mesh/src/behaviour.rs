//! The node's whole libp2p behaviour: it hands over each new connection, with its streams.
//!
//! There is one protocol. The dialler's first stream is the link, and any other is a circuit.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use bedo_proto::wire::PROTOCOL;
use libp2p::{
    Multiaddr, PeerId, Stream, StreamProtocol,
    core::{Endpoint, transport::PortUse, upgrade::ReadyUpgrade},
    swarm::{
        ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
        NetworkBehaviour, SubstreamProtocol, ToSwarm,
        handler::{ConnectionEvent, FullyNegotiatedInbound, FullyNegotiatedOutbound},
    },
};
use tokio::sync::{mpsc, oneshot};

/// The rate limit on incoming connections. A fleet of 200 that restarts at once reconnects in two
/// seconds.
const ARRIVALS_PER_SECOND: u32 = 128;
/// How many new streams may wait on one connection. More are dropped, and their opener retries.
pub const WAITING_STREAMS: usize = 16;

/// A new connection, whose peer has proved which key it holds.
pub struct Opened {
    pub peer: PeerId,
    pub connection: ConnectionId,
    pub dialled: bool,
    pub remote: Multiaddr,
    pub opener: Opener,
    pub incoming: mpsc::Receiver<Stream>,
}

impl Opened {
    pub async fn first_stream(&mut self) -> io::Result<Stream> {
        if self.dialled {
            self.opener.open().await
        } else {
            self.incoming.recv().await.ok_or(io::ErrorKind::ConnectionReset.into())
        }
    }
}

#[derive(Clone)]
pub struct Opener(mpsc::Sender<oneshot::Sender<Stream>>);

impl Opener {
    pub async fn open(&self) -> io::Result<Stream> {
        let (send, stream) = oneshot::channel();
        self.0.send(send).await.ok();
        stream.await.map_err(|_| io::ErrorKind::ConnectionReset.into())
    }
}

pub struct Behaviour {
    opened: VecDeque<Opened>,
    second: Instant,
    arrivals: u32,
}

impl Behaviour {
    pub fn new() -> Self {
        Self { opened: VecDeque::new(), second: Instant::now(), arrivals: 0 }
    }

    fn open(
        &mut self,
        peer: PeerId,
        connection: ConnectionId,
        remote: &Multiaddr,
        dialled: bool,
    ) -> Handler {
        let (opener, wanted) = mpsc::channel(WAITING_STREAMS);
        let (arrived, incoming) = mpsc::channel(WAITING_STREAMS);
        let (remote, opener) = (remote.clone(), Opener(opener));
        self.opened.push_back(Opened { peer, connection, dialled, remote, opener, incoming });
        Handler { wanted, arrived }
    }
}

impl NetworkBehaviour for Behaviour {
    type ConnectionHandler = Handler;
    type ToSwarm = Opened;

    fn handle_pending_inbound_connection(
        &mut self,
        _: ConnectionId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        if self.second.elapsed() >= Duration::from_secs(1) {
            self.second = Instant::now();
            self.arrivals = 0;
        }
        self.arrivals = self.arrivals.saturating_add(1);
        if self.arrivals > ARRIVALS_PER_SECOND {
            return Err(ConnectionDenied::new("too many connections"));
        }
        Ok(())
    }

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.open(peer, connection, remote, false))
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.open(peer, connection, remote, true))
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, never: Infallible) {
        match never {}
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Opened, Infallible>> {
        self.opened
            .pop_front()
            .map_or(Poll::Pending, |opened| Poll::Ready(ToSwarm::GenerateEvent(opened)))
    }
}

pub struct Handler {
    wanted: mpsc::Receiver<oneshot::Sender<Stream>>,
    arrived: mpsc::Sender<Stream>,
}

type Upgrade = ReadyUpgrade<StreamProtocol>;

const UPGRADE: Upgrade = ReadyUpgrade::new(StreamProtocol::new(PROTOCOL));

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = Infallible;
    type InboundProtocol = Upgrade;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = oneshot::Sender<Stream>;

    fn listen_protocol(&self) -> SubstreamProtocol<Upgrade> {
        SubstreamProtocol::new(UPGRADE, ())
    }

    fn poll(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Upgrade, Self::OutboundOpenInfo, Infallible>> {
        let Poll::Ready(Some(asker)) = self.wanted.poll_recv(context) else { return Poll::Pending };
        let protocol = SubstreamProtocol::new(UPGRADE, asker);
        Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
    }

    fn on_behaviour_event(&mut self, never: Infallible) {
        match never {}
    }

    fn on_connection_event(
        &mut self,
        event: ConnectionEvent<Upgrade, Upgrade, (), Self::OutboundOpenInfo>,
    ) {
        match event {
            ConnectionEvent::FullyNegotiatedOutbound(FullyNegotiatedOutbound {
                protocol,
                info,
            }) => _ = info.send(protocol),
            ConnectionEvent::FullyNegotiatedInbound(FullyNegotiatedInbound {
                protocol, ..
            }) => _ = self.arrived.try_send(protocol),
            _ => {}
        }
    }
}

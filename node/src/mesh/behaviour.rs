//! The node's whole libp2p behaviour: one stream on each connection, opened by the dialler.
//!
//! There is no second protocol, so a stranger can reach nothing but the greeting on that stream.

use std::{
    collections::VecDeque,
    convert::Infallible,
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
use tokio::sync::oneshot;

/// Incoming connections in a second. A fleet of 200 that restarts at once is through in two.
const ARRIVALS_PER_SECOND: u32 = 128;

/// A new connection, whose peer has proved which key it holds.
pub struct Opened {
    pub peer: PeerId,
    pub connection: ConnectionId,
    pub dialled: bool,
    pub stream: oneshot::Receiver<Stream>,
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

    fn open(&mut self, peer: PeerId, connection: ConnectionId, dialled: bool) -> Handler {
        let (send, stream) = oneshot::channel();
        self.opened.push_back(Opened { peer, connection, dialled, stream });
        Handler { dialled, requested: false, stream: Some(send) }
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
            (self.second, self.arrivals) = (Instant::now(), 0);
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
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.open(peer, connection, false))
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(self.open(peer, connection, true))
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
    dialled: bool,
    requested: bool,
    stream: Option<oneshot::Sender<Stream>>,
}

type Upgrade = ReadyUpgrade<StreamProtocol>;

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = Infallible;
    type InboundProtocol = Upgrade;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = ();

    fn listen_protocol(&self) -> SubstreamProtocol<Upgrade> {
        SubstreamProtocol::new(ReadyUpgrade::new(StreamProtocol::new(PROTOCOL)), ())
    }

    fn poll(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Upgrade, (), Infallible>> {
        if self.dialled && !std::mem::replace(&mut self.requested, true) {
            let protocol = self.listen_protocol();
            return Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol });
        }
        Poll::Pending
    }

    fn on_behaviour_event(&mut self, never: Infallible) {
        match never {}
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Upgrade, Upgrade>) {
        let stream = match event {
            ConnectionEvent::FullyNegotiatedOutbound(FullyNegotiatedOutbound {
                protocol, ..
            }) => protocol,
            ConnectionEvent::FullyNegotiatedInbound(FullyNegotiatedInbound {
                protocol, ..
            }) if !self.dialled => protocol,
            _ => return,
        };
        if let Some(send) = self.stream.take() {
            send.send(stream).ok();
        }
    }
}

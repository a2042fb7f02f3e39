//! Keys and addresses in libp2p's terms, and the ports that a node listens on.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket},
    time::Duration,
};

use bedo_api::{Address, Code, Error, Result};
use bedo_proto::{MachineId, SecretKey};
use libp2p::{
    Multiaddr, PeerId, Swarm, SwarmBuilder,
    identity::{self, Keypair, ed25519},
    multiaddr::Protocol,
    noise,
    swarm::dial_opts::{DialOpts, PeerCondition},
    tcp, yamux,
};

use crate::{
    Route,
    addresses::MAX_ADDRESSES,
    behaviour::{Behaviour, WAITING_STREAMS},
    path::Grade,
};

const DEFAULT_PORT: u16 = 4717;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Quic,
    Tcp,
}

impl Transport {
    pub fn at(self, socket: SocketAddr) -> Multiaddr {
        let host = Multiaddr::from(socket.ip());
        match self {
            Transport::Quic => host.with(Protocol::Udp(socket.port())).with(Protocol::QuicV1),
            Transport::Tcp => host.with(Protocol::Tcp(socket.port())),
        }
    }

    pub fn route(self, socket: SocketAddr) -> Route {
        match self {
            Transport::Quic => Route::Quic(socket),
            Transport::Tcp => Route::Tcp(socket),
        }
    }

    pub fn grade(self) -> Grade {
        match self {
            Transport::Quic => Grade::Quic,
            Transport::Tcp => Grade::Tcp,
        }
    }

    pub fn dial(self, peer: Option<PeerId>, socket: SocketAddr) -> DialOpts {
        let address = self.at(socket);
        let Some(peer) = peer else {
            return DialOpts::unknown_peer_id().address(address).allocate_new_port().build();
        };
        let options =
            DialOpts::peer_id(peer).condition(PeerCondition::Always).addresses(vec![address]);
        match self {
            // Dial from the listening port, which opens this machine's NAT for the peer's dial.
            Transport::Quic => options.build(),
            // Dial from a new port. From the listening port, two machines that dial at once would
            // share one connection and both begin its handshake.
            Transport::Tcp => options.allocate_new_port().build(),
        }
    }
}

pub fn keypair(key: &SecretKey) -> Result<Keypair> {
    Keypair::ed25519_from_bytes(key.seed()).map_err(Error::internal)
}

pub fn swarm(key: &Keypair) -> Result<Swarm<Behaviour>> {
    let builder = SwarmBuilder::with_existing_identity(key.clone())
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)
        .map_err(Error::internal)?
        .with_quic();
    let Ok(builder) = builder.with_behaviour(|_| Behaviour::new());
    Ok(builder
        .with_swarm_config(|config| config.with_max_negotiating_inbound_streams(WAITING_STREAMS))
        .build())
}

pub fn listen(key: &Keypair, sockets: &[SocketAddr]) -> Result<Swarm<Behaviour>> {
    let mut swarm = swarm(key)?;
    for socket in sockets {
        for transport in [Transport::Quic, Transport::Tcp] {
            swarm.listen_on(transport.at(*socket)).map_err(|error| {
                let message = format!("cannot listen on {socket}: {error:?}");
                Error::new(Code::ListenFailed, message, "try again, or choose another address")
            })?;
        }
    }
    Ok(swarm)
}

pub fn peer_id(machine: MachineId) -> Option<PeerId> {
    let key = ed25519::PublicKey::try_from_bytes(&machine.0).ok()?;
    Some(identity::PublicKey::from(key).to_peer_id())
}

/// An ed25519 peer id holds its key.
pub fn machine_id(peer: PeerId) -> Option<MachineId> {
    let key = identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
    Some(MachineId(key.try_into_ed25519().ok()?.to_bytes()))
}

/// A link-local IPv6 address is left out, since libp2p cannot say which interface it is on.
pub fn parse(address: &Multiaddr) -> Option<(Transport, SocketAddr)> {
    let mut parts = address.iter();
    let ip: IpAddr = match parts.next()? {
        Protocol::Ip4(ip) => ip.into(),
        Protocol::Ip6(ip) if !ip.is_unicast_link_local() => ip.into(),
        _ => return None,
    };
    match parts.next()? {
        Protocol::Tcp(port) => Some((Transport::Tcp, (ip, port).into())),
        Protocol::Udp(port) => Some((Transport::Quic, (ip, port).into())),
        _ => None,
    }
}

pub async fn resolve(addresses: &[String]) -> Vec<SocketAddr> {
    let lookups = addresses.iter().take(MAX_ADDRESSES).map(|address| async move {
        let found =
            tokio::time::timeout(Duration::from_secs(3), tokio::net::lookup_host(address)).await;
        let (v4, v6): (Vec<_>, Vec<_>) =
            found.ok().and_then(Result::ok).into_iter().flatten().partition(SocketAddr::is_ipv4);
        v4.into_iter().take(2).chain(v6.into_iter().take(2))
    });
    futures::future::join_all(lookups).await.into_iter().flatten().collect()
}

/// The sockets to listen on, each checked to be free for both TCP and UDP.
///
/// Where the settings name no port, the previous port from `before` is tried first, since other
/// machines will dial that one.
pub fn choose_sockets(listen: &[Address], before: &[SocketAddr]) -> Result<Vec<SocketAddr>> {
    let open_port = |socket: SocketAddr, usual: Option<u16>| {
        let earlier = before.iter().filter(|old| old.ip() == socket.ip()).map(SocketAddr::port);
        let mut result = Err(io::ErrorKind::AddrInUse.into());
        for port in earlier.chain(usual).chain([0; 8]) {
            result = result.or_else(|_| probe(SocketAddr::new(socket.ip(), port)));
        }
        result
    };
    if listen.is_empty() {
        let any = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        let v4 = open_port(any, Some(DEFAULT_PORT)).map_err(|error| refused("0.0.0.0", &error))?;
        let v6 = probe((Ipv6Addr::UNSPECIFIED, v4.port()).into());
        return Ok([v4].into_iter().chain(v6).collect());
    }
    let choose = |address: &Address| {
        let socket =
            address.as_str().to_socket_addrs()?.min().ok_or(io::ErrorKind::AddrNotAvailable)?;
        if socket.port() == 0 { open_port(socket, None) } else { probe(socket) }
    };
    listen
        .iter()
        .map(|address| choose(address).map_err(|error| refused(address.as_str(), &error)))
        .collect()
}

/// Checks that the port is free for TCP and UDP. libp2p binds with `SO_REUSEPORT`, so it would
/// silently share a TCP port with another node.
fn probe(socket: SocketAddr) -> io::Result<SocketAddr> {
    let bound = TcpListener::bind(socket)?.local_addr()?;
    UdpSocket::bind(bound).map(|_| bound)
}

fn refused(address: &str, cause: &io::Error) -> Error {
    let hint = "choose another with --listen, or `bedo config set listen HOST:PORT`";
    if cause.kind() == io::ErrorKind::AddrInUse {
        let message = format!("the port of {address} is in use by another program");
        return Error::new(Code::PortInUse, message, format!("stop that program, or {hint}"));
    }
    Error::new(Code::ListenFailed, format!("cannot listen on {address}: {cause}"), hint)
}

//! Keys and addresses in libp2p's terms, and the ports that a node listens on.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs, UdpSocket},
    time::Duration,
};

use bedo_proto::{MachineId, SecretKey};
use libp2p::{
    Multiaddr, PeerId, Swarm, SwarmBuilder,
    identity::{self, ed25519},
    multiaddr::Protocol,
    noise,
    swarm::dial_opts::{DialOpts, PeerCondition},
    tcp, yamux,
};

use super::behaviour::Behaviour;
use crate::api::{Address, Code, Error, Result};

const DEFAULT_PORT: u16 = 4717;
/// The most addresses that a machine advertises, and that are dialled for one.
pub const MAX_ADDRESSES: usize = 8;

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

    pub fn dial(self, peer: PeerId, sockets: &[SocketAddr]) -> DialOpts {
        let addresses = sockets.iter().map(|socket| self.at(*socket)).collect();
        let options = DialOpts::peer_id(peer).condition(PeerCondition::Always).addresses(addresses);
        match self {
            Transport::Quic => options.build(),
            // From the listening port, two machines that dial at once would share one connection
            // and both begin its handshake.
            Transport::Tcp => options.allocate_new_port().build(),
        }
    }
}

pub fn swarm(key: &SecretKey) -> Result<Swarm<Behaviour>> {
    let keypair = identity::Keypair::ed25519_from_bytes(key.seed()).map_err(Error::internal)?;
    let builder = SwarmBuilder::with_existing_identity(keypair)
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)
        .map_err(Error::internal)?
        .with_quic();
    let Ok(builder) = builder.with_behaviour(|_| Behaviour::new());
    Ok(builder.with_swarm_config(|config| config.with_max_negotiating_inbound_streams(2)).build())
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

pub fn tcp_socket(address: &Multiaddr) -> Option<SocketAddr> {
    match address.iter().collect::<Vec<_>>()[..] {
        [Protocol::Ip4(ip), Protocol::Tcp(port)] => Some((ip, port).into()),
        [Protocol::Ip6(ip), Protocol::Tcp(port)] if !ip.is_unicast_link_local() => {
            Some((ip, port).into())
        }
        _ => None,
    }
}

pub async fn resolve(addresses: &[String]) -> Vec<SocketAddr> {
    let lookups = addresses.iter().take(MAX_ADDRESSES).map(|address| async move {
        let found =
            tokio::time::timeout(Duration::from_secs(3), tokio::net::lookup_host(address)).await;
        found.ok().and_then(Result::ok).into_iter().flatten().take(2)
    });
    futures::future::join_all(lookups).await.into_iter().flatten().collect()
}

/// The sockets to listen on, each checked to be free for both TCP and UDP.
///
/// Where the port is left open, the one in `before` comes first, since that is where the other
/// machines will look.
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

/// libp2p binds with `SO_REUSEPORT`, which would share a TCP port with another node in silence.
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

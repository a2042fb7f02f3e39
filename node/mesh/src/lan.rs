//! Finding machines on the local network by mDNS.
//!
//! An mDNS answer is not trusted: it only gives an address to dial, and the handshake proves who is
//! there.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    net::SocketAddr,
    task::{Context, Poll},
    time::Duration,
};

use bedo_proto::MachineId;
use libp2p::{
    PeerId,
    core::transport::ListenerId,
    mdns,
    swarm::{ExpiredListenAddr, FromSwarm, NetworkBehaviour, NewListenAddr, ToSwarm},
};

use crate::transport::{self, Transport};

/// A machine sends a query when it starts or gets an address, so this repeat only makes up for a
/// lost packet.
const ASK_EVERY: Duration = Duration::from_secs(30);
const ADDRESSES_EACH: usize = 4;
/// libp2p keeps whatever it hears, so after this many addresses the search starts afresh.
const MAX_HEARD: usize = 4096;

pub struct Lan {
    me: PeerId,
    /// One search for each IP version. The key is `true` for IPv6.
    searches: BTreeMap<bool, mdns::tokio::Behaviour>,
    found: BTreeMap<MachineId, Vec<SocketAddr>>,
    heard: usize,
}

impl Lan {
    pub fn new(me: PeerId) -> Self {
        Self { me, searches: BTreeMap::new(), found: BTreeMap::new(), heard: 0 }
    }

    /// Nothing is searched or answered until the machine listens beyond loopback.
    pub fn listens(&mut self, socket: SocketAddr, is_up: bool) {
        let search = match self.searches.entry(socket.is_ipv6()) {
            _ if socket.ip().is_loopback() => return,
            Entry::Occupied(search) => search.into_mut(),
            Entry::Vacant(place) => {
                let config = mdns::Config {
                    query_interval: ASK_EVERY,
                    enable_ipv6: socket.is_ipv6(),
                    ..Default::default()
                };
                match mdns::tokio::Behaviour::new(config, self.me) {
                    Ok(search) => place.insert(search),
                    Err(error) => return tracing::warn!(%error, "cannot search the local network"),
                }
            }
        };
        let (listener_id, addr) = (ListenerId::next(), &Transport::Tcp.at(socket));
        search.on_swarm_event(if is_up {
            FromSwarm::NewListenAddr(NewListenAddr { listener_id, addr })
        } else {
            FromSwarm::ExpiredListenAddr(ExpiredListenAddr { listener_id, addr })
        });
    }

    pub fn addresses(&self, machine: MachineId) -> &[SocketAddr] {
        self.found.get(&machine).map_or(&[], Vec::as_slice)
    }

    pub fn is_flooded(&self) -> bool {
        self.heard > MAX_HEARD
    }

    /// Ready when an address has been found.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let before = self.heard;
        for search in self.searches.values_mut() {
            while self.heard <= MAX_HEARD
                && let Poll::Ready(event) = search.poll(context)
            {
                let ToSwarm::GenerateEvent(mdns::Event::Discovered(found)) = event else {
                    continue;
                };
                self.heard += found.len();
                for (peer, address) in found {
                    let Some((machine, (_, socket))) =
                        transport::machine_id(peer).zip(transport::parse(&address))
                    else {
                        continue;
                    };
                    let known = self.found.entry(machine).or_default();
                    known.insert(0, socket);
                    known.truncate(ADDRESSES_EACH);
                }
            }
        }
        if self.heard > before { Poll::Ready(()) } else { Poll::Pending }
    }
}

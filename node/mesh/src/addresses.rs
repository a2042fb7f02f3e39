//! Which of its addresses a machine gives to others, when it has more than they will dial.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

/// The most addresses that a machine advertises, and that are dialled for one.
pub const MAX_ADDRESSES: usize = 8;

/// A class of IP addresses. A machine with many addresses, such as a container host, has most of
/// them in one class.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Range {
    Public4,
    Private192,
    Private10,
    Private172,
    /// Tailscale and carriers use 100.64.0.0/10.
    Shared4,
    Public6,
    Private6,
    LinkLocal4,
}

fn range_of(ip: IpAddr) -> Range {
    match ip {
        IpAddr::V4(ip) => match ip.octets() {
            [192, 168, ..] => Range::Private192,
            [10, ..] => Range::Private10,
            [172, 16..=31, ..] => Range::Private172,
            [100, 64..=127, ..] => Range::Shared4,
            [169, 254, ..] => Range::LinkLocal4,
            _ => Range::Public4,
        },
        IpAddr::V6(ip) if ip.is_unique_local() => Range::Private6,
        IpAddr::V6(_) => Range::Public6,
    }
}

/// Docker, Podman and libvirt give the host the first address of each private network that they
/// make, and no other machine is on those. On a real network that address is the router's.
fn is_own_bridge(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_private() && ip.octets()[3] == 1,
        IpAddr::V6(ip) => ip.is_unique_local() && ip.segments()[4..] == [0, 0, 0, 1],
    }
}

/// The addresses to advertise, the most likely to be reachable first: one from each range, then a
/// second from each, and bridges last. Loopback is listed only if there is nothing else.
pub fn to_advertise(listening: &BTreeSet<SocketAddr>) -> Vec<String> {
    let is_alone = listening.iter().all(|socket| socket.ip().is_loopback());
    let mut counts = BTreeMap::<(bool, Range), usize>::new();
    let mut ranked = BTreeSet::new();
    for socket in listening.iter().filter(|socket| is_alone || !socket.ip().is_loopback()) {
        let (is_bridge, range) = (is_own_bridge(socket.ip()), range_of(socket.ip()));
        let count = counts.entry((is_bridge, range)).or_default();
        *count += 1;
        ranked.insert((is_bridge, *count, range, socket));
    }
    ranked.into_iter().take(MAX_ADDRESSES).map(|(.., socket)| socket.to_string()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_crowd_of_addresses_pushes_out_the_one_on_the_lan() {
        let crowds = ["172.#.0.1", "192.168.#.1", "10.42.0.#", "[2001:db8::#]", "[fd00:#::1]"];
        for lan in ["192.168.178.20", "172.31.5.9", "203.0.113.9", "100.101.102.103"] {
            let crowd =
                crowds.iter().flat_map(|it| (17..27).map(|n| it.replace('#', &n.to_string())));
            let hosts = crowd.chain([lan.to_owned(), "127.0.0.1".to_owned()]);
            let given =
                to_advertise(&hosts.map(|host| format!("{host}:4717").parse().unwrap()).collect());
            assert!(given[..2].contains(&format!("{lan}:4717")), "{given:?}");
            assert_eq!(given.len(), MAX_ADDRESSES);
        }
    }
}

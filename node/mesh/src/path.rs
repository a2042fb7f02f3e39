//! The route that a link takes, and its measurements.

use std::{net::SocketAddr, time::Duration};

use bedo_proto::MachineId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Relayed(MachineId),
    Tcp(SocketAddr),
    Quic(SocketAddr),
}

/// The rank of a route. A link is replaced by one of a higher grade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Relayed,
    Tcp,
    Quic,
}

impl Route {
    pub fn grade(self) -> Grade {
        match self {
            Route::Relayed(_) => Grade::Relayed,
            Route::Tcp(_) => Grade::Tcp,
            Route::Quic(_) => Grade::Quic,
        }
    }

    /// The other end, as this machine sees it.
    pub fn remote(self) -> Option<SocketAddr> {
        match self {
            Route::Relayed(_) => None,
            Route::Tcp(socket) | Route::Quic(socket) => Some(socket),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Path {
    pub route: Route,
    pub measured: Option<Measured>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measured {
    pub round_trip: Duration,
    /// How far the peer's clock is ahead.
    pub clock_offset_ms: i64,
    /// Where the peer sees this machine. Behind NAT, that is none of its own addresses.
    pub seen_at: Option<SocketAddr>,
}

//! All that is specific to Linux or macOS, and the node's only reads of the clock and of entropy.

pub mod clocks;
pub mod files;
pub mod host;
pub mod identity;
pub mod inherited;
pub mod limits;
pub mod process;
pub mod program;
pub mod scratch;
pub mod service;
pub mod sockets;

use std::time::{SystemTime, UNIX_EPOCH};

use bedo_proto::Time;

pub fn now() -> Time {
    Time(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}

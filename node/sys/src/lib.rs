//! Everything that depends on the operating system, and the node's only reads of the clock and of
//! entropy.
//!
//! No other crate names a Unix interface or starts a process by itself. The public modules hold
//! what Linux and macOS have in common, and the `linux` and `macos` folders hold what differs.

pub mod ancestry;
pub mod awake;
pub mod caps;
pub mod clocks;
pub mod descriptor;
pub mod files;
pub mod folder;
pub mod host;
pub mod identity;
pub mod inherited;
pub mod limits;
pub mod pipe;
pub mod process;
pub mod program;
pub mod sandbox;
pub mod scratch;
pub mod service;
pub mod sockets;
pub mod spawn;
pub mod survey;
pub mod terminal;
pub mod tree;

#[cfg(target_os = "linux")]
mod linux;
// Its portable parts are tested on Linux too. `tests/platforms` checks the types of the rest.
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod macos;

use std::time::{SystemTime, UNIX_EPOCH};

use bedo_proto::Time;
#[cfg(target_os = "linux")]
use linux as os;
#[cfg(not(target_os = "linux"))]
use macos as os;

pub fn now() -> Time {
    Time(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}

//! Keepers: machines that hold sealed records for a machine that is away.

pub mod client;
pub mod server;

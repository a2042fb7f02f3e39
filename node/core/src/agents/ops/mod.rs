//! The operations on Bedos.

pub mod bedos;
pub mod handoff;
pub mod sheet;

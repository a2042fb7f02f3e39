//! Moving a task's files between machines.

pub mod fetch;
pub mod pending;
pub mod serve;
mod source;
pub mod via_keeper;

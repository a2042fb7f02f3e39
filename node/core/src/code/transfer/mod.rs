//! Moving a task's files between machines.

pub mod fetch;
pub mod fetcher;
pub mod pending;
pub mod serve;
pub mod via_keeper;

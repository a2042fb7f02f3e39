//! Moving a task's files between machines.

pub mod fetch;
pub mod pending;
pub mod via_keeper;

//! The operations on tasks.

pub mod control;
pub mod exec;

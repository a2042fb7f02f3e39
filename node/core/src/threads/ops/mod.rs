//! The operations on threads.

pub mod details;
pub mod groups;
pub mod messages;
pub mod reading;

//! The wiring: all jobs as one [`Node`], and the operations that span them.

mod bedos;
mod bundles;
mod caller;
mod code;
mod config;
pub mod courier;
mod doctor;
mod exec;
mod fleet;
mod groups;
mod handoff;
mod inbox;
mod links;
mod manage;
mod node;
mod output;
mod post;
mod profile;
pub mod queries;
mod reservations;
mod rights;
mod runtime;
mod skills;
mod status;
pub mod table;
mod tasks;
mod threads;
mod watch;
mod web;
mod work;
mod workers;
mod workflows;

pub use caller::{Caller, Claim};
pub use node::{Facts, Node};
pub use runtime::{Claims, Runtime, blocking};
pub use workers::{end_eviction, ring};

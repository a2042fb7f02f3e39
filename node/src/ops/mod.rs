//! The wiring: all jobs as one [`Node`], and the operations that span them.

mod bedos;
mod caller;
mod config;
mod exec;
mod fleet;
mod groups;
mod handoff;
mod manage;
mod node;
pub mod output;
mod rights;
mod runtime;
mod status;
pub mod table;
mod tasks;
mod threads;
mod watch;
mod work;

pub use caller::{Caller, Claim};
pub use node::{Facts, Node};
pub use runtime::Runtime;

//! The kinds of work, one to a file, and the start and end that they share.

pub mod command;
pub mod launch;
pub mod manage;
pub mod outcome;
pub mod process;
mod proposal;
pub mod recovery;
pub mod start;
pub mod stored;
mod turn;

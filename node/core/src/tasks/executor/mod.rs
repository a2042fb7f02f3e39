//! The executing side: [`intake`] takes requests in, [`admission`] decides whether they may run,
//! [`schedule`] gives them places, and [`ending`] records how they end.

pub mod admission;
mod card;
pub mod ending;
pub mod intake;
pub mod isolation;
pub mod permission;
pub mod phase;
mod row;
pub mod run;
pub mod runs;
pub mod schedule;
pub mod transition;

pub use ending::{decline, finish, stop};

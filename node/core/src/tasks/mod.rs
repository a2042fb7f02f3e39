//! Tasks, from both ends.
//!
//! A [`Task`] is what this machine asked for, and [`asker`] keeps it. A [`Run`] is what was asked
//! of this machine, and [`executor`] keeps that. Work for this machine itself is both, and takes
//! the same path. [`work`] has one file for each kind of thing that a task can do.

pub mod asker;
mod errand;
pub mod executor;
pub mod fault;
pub mod listing;
pub mod log;
pub mod ops;
pub mod output;
pub mod request;
pub mod stop;
#[cfg(test)]
mod tests;
pub mod view;
pub mod work;

use bedo_api::Result;

use crate::store::Db;
pub use bedo_proto::shorten;

pub use self::{
    asker::{
        card, origin,
        task::{TASKS, Task},
    },
    errand::Errand,
    executor::{
        admission::confirm,
        phase::Phase,
        run::{RUNS, Run},
        transition::record,
    },
    fault::{fault, summary},
    work::{launch::session_token, stored::load_work},
};

/// Fills the indexes of open tasks and runs. Call this before anything uses them.
pub fn build_indexes(db: &Db) -> Result<()> {
    asker::tasks::build_index(db)?;
    executor::runs::build_index(db)
}

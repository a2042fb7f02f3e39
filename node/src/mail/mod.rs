//! Records for one machine. The [`outbox`] repeats them until that machine acknowledges them.
//! While it is away, [`depots`] leaves sealed copies with the machines that are a [`keeper`].

pub mod depots;
pub mod keeper;
mod outbox;

pub use outbox::{
    acknowledged, count, forget_all, holds, post, recipients, repeat, sweep, waiting, withdraw,
};

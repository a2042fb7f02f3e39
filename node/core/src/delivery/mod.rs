//! Records for one machine. The [`outbox`] repeats them until that machine acknowledges them.
//! While it is away, [`keeper::client`] leaves sealed copies with the machines that are keepers.

pub mod keeper;
mod outbox;
pub mod receive;

pub use outbox::{
    OUTBOX, acknowledged, count, forget_all, holds, post, recipients, repeat, sweep,
    unacknowledged, waiting, withdraw,
};

//! Reaching into another machine: its terminals, its files and its ports.
//!
//! Each is a task, with a task's rights, card and audit entry. The bytes go on channels, which are streams that the
//! asker opens to the task while it runs. [`connect`] opens one and [`serve`] answers it. A copy and a forward run no
//! program of their own, and last while a command on the asker [holds](hold) them.

mod connect;
pub mod copy;
mod forward;
pub mod hold;
mod input;
pub mod ports;
mod replay;
pub mod screens;
pub mod serve;
pub mod share;
pub mod standing;
pub mod terminals;

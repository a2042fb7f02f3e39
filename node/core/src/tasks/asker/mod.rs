//! The asking side: [`origin`] makes tasks and hears what became of them, and [`dispatch`] finds
//! each a machine.

pub mod card;
pub mod dispatch;
pub mod origin;
pub mod review;
pub mod task;
pub mod tasks;
mod vetting;

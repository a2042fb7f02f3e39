//! How people watch a node: `status`, `doctor`, `watch` and the page.

mod digest;
pub mod disk;
pub mod doctor;
mod isolation;
pub mod log;
pub mod page;
pub mod status;
mod system;
pub mod views;
pub mod watch;

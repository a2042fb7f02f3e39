//! How people watch a node: `status`, `doctor`, `watch` and the page.

mod digest;
pub mod disk;
pub mod doctor;
pub mod page;
pub mod status;
pub mod views;
pub mod watch;

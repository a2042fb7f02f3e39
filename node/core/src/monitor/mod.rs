//! How people watch a node: `status`, `doctor`, `watch` and the page.

pub mod doctor;
pub mod page;
pub mod status;
pub mod watch;

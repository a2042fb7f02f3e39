//! What is done in macOS's own way. The `linux` folder has the same items.

pub mod ancestry;
pub mod caps;
pub mod files;
pub mod processes;
pub mod sandbox;
pub mod sockets;

use std::{env, path::PathBuf, process::Command};

use rustix::time::ClockId;

use crate::{service::Manager, spawn};

/// The clock that keeps running while the machine sleeps.
pub const STEADY_CLOCK: ClockId = ClockId::Monotonic;
/// The soft limit of open files that a node asks for. macOS refuses one above its `OPEN_MAX`,
/// whatever the hard limit is.
pub const WANTED_OPEN_FILES: u64 = 10_240;
pub const SERVICE_MANAGER: Manager = Manager::Launchd;

/// The folder in which this user's programs keep their data.
pub fn data_dir() -> Option<PathBuf> {
    Some(env::home_dir()?.join("Library/Application Support"))
}

/// The program that shows a link in the user's browser.
pub fn link_opener() -> Option<&'static str> {
    Some("open")
}

/// What one of the system's tools prints, which is nothing if it cannot be started.
fn printed(command: &mut Command) -> String {
    let stdout = spawn::output(command).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&stdout).into_owned()
}

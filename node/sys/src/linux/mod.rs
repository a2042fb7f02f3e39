//! What is done in Linux's own way. The `macos` folder has the same items.

pub mod ancestry;
pub mod caps;
pub mod files;
pub mod processes;
pub mod sandbox;
pub mod sockets;

use std::{env, path::PathBuf};

use rustix::time::ClockId;

use crate::service::Manager;

/// The clock that keeps running while the machine sleeps.
pub const STEADY_CLOCK: ClockId = ClockId::Boottime;
/// The soft limit of open files that a node asks for.
pub const WANTED_OPEN_FILES: u64 = 65_536;
pub const SERVICE_MANAGER: Manager = Manager::Systemd;

/// The folder in which this user's programs keep their data.
pub fn data_dir() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".local/share")))
}

/// The program that shows a link in the user's browser. There is none without a screen.
pub fn link_opener() -> Option<&'static str> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")).then_some("xdg-open")
}

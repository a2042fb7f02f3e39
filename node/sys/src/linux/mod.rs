//! What is done in Linux's own way. The `macos` folder has the same items.

pub mod ancestry;
pub mod caps;
pub mod files;
pub mod processes;
pub mod sandbox;
pub mod sockets;

use std::{
    env,
    path::{Path, PathBuf},
};

use rustix::time::ClockId;
use tokio::process::Command;

use crate::service::Manager;

/// The clock that keeps running while the machine sleeps.
pub const STEADY_CLOCK: ClockId = ClockId::Boottime;
/// The soft limit of open files that a node asks for.
pub const WANTED_OPEN_FILES: u64 = 65_536;
pub const SERVICE_MANAGER: Manager = Manager::Systemd;

/// Where a node keeps its files unless it is told otherwise.
pub fn default_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("bedo"))
}

/// The program that shows a link in the user's browser. There is none without a screen.
pub fn link_opener() -> Option<&'static str> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")).then_some("xdg-open")
}

/// Linux has no programs that stand in for tools which are not installed.
pub fn stubs() -> impl Fn(&Path) -> bool {
    |_| false
}

/// On Linux the node leaves sleep to the machine's own settings.
pub fn stay_awake_command(_owner: u32) -> Option<Command> {
    None
}

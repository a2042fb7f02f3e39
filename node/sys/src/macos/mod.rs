//! What is done in macOS's own way. The `linux` folder has the same items.

#[cfg(target_os = "macos")]
pub mod ancestry;
#[cfg(target_os = "macos")]
pub mod caps;
pub mod files;
#[cfg(target_os = "macos")]
pub mod processes;
pub mod sandbox;
#[cfg(target_os = "macos")]
pub mod sockets;
mod stubs;

use std::{
    env,
    path::{Path, PathBuf},
};

use rustix::time::ClockId;
use tokio::process::Command;

use crate::service::Manager;

/// The clock that keeps running while the machine sleeps.
pub const STEADY_CLOCK: ClockId = ClockId::Monotonic;
/// The soft limit of open files that a node asks for. macOS refuses one above its `OPEN_MAX`,
/// whatever the hard limit is.
pub const WANTED_OPEN_FILES: u64 = 10_240;
pub const SERVICE_MANAGER: Manager = Manager::Launchd;

/// Where a node keeps its files unless it is told otherwise.
pub fn default_home() -> Option<PathBuf> {
    Some(home_of(&env::home_dir()?))
}

/// Checkouts are built in the home, and a space in their path breaks React Native and node-gyp. So the usual folder
/// of macOS is used only if release 0.1.0 has made a home there.
fn home_of(user: &Path) -> PathBuf {
    let old = user.join("Library/Application Support/bedo");
    if old.join("node.lock").exists() { old } else { user.join(".local/share/bedo") }
}

/// The program that shows a link in the user's browser.
pub fn link_opener() -> Option<&'static str> {
    Some("open")
}

/// A function that tells whether a program only offers to install the tool whose name it has. It blocks.
pub fn stubs() -> impl Fn(&Path) -> bool {
    let stubs = stubs::Stubs::find();
    move |program| stubs.contains(program)
}

/// A command that keeps the machine awake until it is killed, or the process `owner` ends.
pub fn stay_awake_command(owner: u32) -> Option<Command> {
    let mut command = Command::new("/usr/bin/caffeinate");
    command.args(["-i", "-w", &owner.to_string()]);
    Some(command)
}

#[test]
fn a_new_home_has_no_space_in_its_path_and_an_old_one_stays() {
    let user = tempfile::tempdir().unwrap();
    assert_eq!(home_of(user.path()), user.path().join(".local/share/bedo"));
    let old = user.path().join("Library/Application Support/bedo");
    std::fs::create_dir_all(&old).unwrap();
    assert_ne!(home_of(user.path()), old);
    std::fs::write(old.join("node.lock"), "").unwrap();
    assert_eq!(home_of(user.path()), old);
}

//! What `ps` tells about processes.

use std::{env, io, path::PathBuf, process::Command};

use crate::identity::Description;

const PS: &str = "/bin/ps";

/// Whether [`adopt_orphans`] has any effect.
pub const CAN_ADOPT_ORPHANS: bool = false;

/// Does nothing. macOS gives orphans to launchd, and [`with_variable`] finds them there.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// This program's file, which an upgrade may have replaced.
pub fn own_program() -> io::Result<PathBuf> {
    env::current_exe()
}

/// macOS has no path to a running program that outlasts its file.
pub fn running_image() -> Option<PathBuf> {
    None
}

/// The processes that were started with `name=value` in their environment.
pub fn with_variable(name: &str, value: &str) -> Vec<u32> {
    let wanted = format!("{name}={value}");
    let listing = ps(&["-axEww", "-o", "pid=,command="]);
    let lines = listing.lines().filter(|line| line.split(' ').any(|word| word == wanted));
    lines.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect()
}

pub fn parent(pid: u32) -> Option<u32> {
    ps(&["-o", "ppid=", "-p", &pid.to_string()]).trim().parse().ok()
}

/// Every process, with its parent.
pub fn table() -> Vec<(u32, u32)> {
    let row = |line: &str| {
        let (pid, parent) = line.trim().split_once(' ')?;
        Some((pid.parse().ok()?, parent.trim().parse().ok()?))
    };
    ps(&["-ax", "-o", "pid=,ppid="]).lines().filter_map(row).collect()
}

/// The command line of a process, with a space between its arguments.
pub fn command_line(pid: u32) -> String {
    ps(&["-ww", "-o", "args=", "-p", &pid.to_string()]).trim().to_owned()
}

/// `None` for a process that has ended.
pub fn describe(pid: u32) -> Option<Description> {
    let mut command = Command::new(PS);
    command.args(["-o", "state=,lstart=,ucomm=", "-p", &pid.to_string()]);
    // Every process must print the start time in the same words.
    let line = super::printed(command.env("LC_ALL", "C").env("TZ", "UTC"));
    let words: Vec<&str> = line.split_whitespace().collect();
    words.first().filter(|state| !state.starts_with('Z'))?;
    Some(Description { program: words.get(6..)?.join(" "), started: words.get(1..6)?.join(" ") })
}

fn ps(args: &[&str]) -> String {
    super::printed(Command::new(PS).args(args))
}

/// Does nothing. On macOS, tracing another process takes a privilege.
pub fn forbid_tracing() -> io::Result<()> {
    Ok(())
}

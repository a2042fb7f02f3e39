//! What `/proc` tells about processes.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use crate::identity::Description;

/// Makes this process the parent of every orphan below it, so none can leave its tree. Says whether the system can.
pub fn adopt_orphans() -> io::Result<bool> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(true)
}

/// This very program, even after an upgrade has replaced its file. Only this process can use the
/// path; [`crate::program`] has those that can be handed on.
pub fn own_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    Ok(if path.exists() { path } else { "/proc/self/exe".into() })
}

/// A path that leads to this program for any process, for as long as this one runs.
pub fn running_image() -> Option<PathBuf> {
    let image = Path::new("/proc/self").canonicalize().ok()?.join("exe");
    image.exists().then_some(image)
}

/// The processes that were started with `name=value` in their environment.
pub fn with_variable(name: &str, value: &str) -> Vec<u32> {
    let wanted = format!("{name}={value}");
    let has = |environ: Vec<u8>| environ.split(|b| *b == 0).any(|v| v == wanted.as_bytes());
    pids().filter(|pid| fs::read(format!("/proc/{pid}/environ")).is_ok_and(has)).collect()
}

pub fn parent(pid: u32) -> Option<u32> {
    stat(pid)?.1.split_whitespace().nth(1)?.parse().ok()
}

/// Every process, with its parent.
pub fn table() -> Vec<(u32, u32)> {
    pids().filter_map(|pid| Some((pid, parent(pid)?))).collect()
}

/// The command line of a process, with a space between its arguments.
pub fn command_line(pid: u32) -> String {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).replace('\0', " ")
}

/// `None` for a process that has ended.
pub fn describe(pid: u32) -> Option<Description> {
    let (program, fields) = stat(pid)?;
    let mut fields = fields.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Some(Description { program, started: fields.nth(18)?.to_owned() })
}

/// The program's name, and the fields that follow it in the process's `stat` file.
fn stat(pid: u32) -> Option<(String, String)> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name is in brackets, and may itself hold brackets and spaces.
    let (name, fields) = text.split_once('(')?.1.rsplit_once(')')?;
    Some((name.to_owned(), fields.to_owned()))
}

fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Keeps other processes of the user from tracing this one, or reading its memory and descriptors.
pub fn forbid_tracing() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?)
}

//! What the kernel tells about processes. Nothing here starts one, since a supervisor would reap it.

use std::{env, ffi::OsStr, io, path::PathBuf};

use libproc::{
    kinfo::{KProcInfo, KinfoProc},
    proc_pid,
    processes::{ProcFilter, pids_by_type},
};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::identity::Description;

/// The state `SZOMB`.
const ZOMBIE: i8 = 5;

/// Gives `false`, because macOS hands every orphan to launchd.
pub fn adopt_orphans() -> io::Result<bool> {
    Ok(false)
}

/// This program's file, which an upgrade may have replaced.
pub fn own_program() -> io::Result<PathBuf> {
    env::current_exe()
}

/// macOS has no path to a running program that outlasts its file.
pub fn running_image() -> Option<PathBuf> {
    None
}

/// The processes that were started with `name=value` in their environment. macOS hides the environment of Apple's
/// own programs, so those are never among them.
pub fn with_variable(name: &str, value: &str) -> Vec<u32> {
    let wanted = format!("{name}={value}");
    let with_environment = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    let Some(system) = look_at(ProcessesToUpdate::All, with_environment) else { return Vec::new() };
    let marked =
        system.processes().values().filter(|it| it.environ().iter().any(|v| *v == *wanted));
    marked.map(|process| process.pid().as_u32()).collect()
}

pub fn parent(pid: u32) -> Option<u32> {
    entry(pid).ok().map(|entry| entry.kp_eproc.e_ppid.cast_unsigned())
}

/// Every process, with its parent.
pub fn table() -> Vec<(u32, u32)> {
    let pids = pids_by_type(ProcFilter::All).unwrap_or_default();
    pids.into_iter().filter(|pid| *pid != 0).filter_map(|pid| Some((pid, parent(pid)?))).collect()
}

/// The command line of a process, with a space between its arguments.
pub fn command_line(pid: u32) -> String {
    let pid = Pid::from_u32(pid);
    let with_arguments = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
    let system = look_at(ProcessesToUpdate::Some(&[pid]), with_arguments);
    let line = system.and_then(|system| Some(system.process(pid)?.cmd().join(OsStr::new(" "))));
    line.unwrap_or_default().to_string_lossy().into_owned()
}

/// `None` for a process that has ended.
pub fn describe(pid: u32) -> Option<Description> {
    let entry = entry(pid).ok().filter(|entry| entry.kp_proc.p_stat != ZOMBIE)?;
    Some(Description { program: KProcInfo::from(&entry).comm, started: start_of(&entry) })
}

/// Unlike `proc_pidinfo`, this also tells of other users' processes, such as the `login` above a terminal's shell.
pub(super) fn entry(pid: u32) -> Result<KinfoProc, String> {
    proc_pid::kproc_info_raw(pid.cast_signed())
}

pub(super) fn start_of(entry: &KinfoProc) -> String {
    let start = entry.kp_proc.p_un;
    format!("{}.{:06}", start.tv_sec, start.tv_usec)
}

/// libproc does not read arguments or variables.
fn look_at(processes: ProcessesToUpdate, details: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(processes, false, details);
    Some(system)
}

/// Does nothing. On macOS, tracing another process takes a privilege.
pub fn forbid_tracing() -> io::Result<()> {
    Ok(())
}

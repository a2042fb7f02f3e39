//! The rows of the table of processes, from the kernel.

use std::io;

use super::processes;
use crate::ancestry::{self, Row};

/// The bits `EPROC_CTTY` and `EPROC_SLEADER`: the process leads a session that has a terminal.
const LEADS_TERMINAL: i32 = 0b11;

/// A function that gives the row of a process, or `None` if it has ended.
pub fn rows() -> io::Result<impl Fn(u32) -> io::Result<Option<Row>>> {
    Ok(|pid: u32| match processes::entry(pid) {
        Ok(entry) => Ok(Some(Row {
            parent: entry.kp_eproc.e_ppid.cast_unsigned(),
            started: processes::start_of(&entry),
            leads_terminal: entry.kp_eproc.e_flag & LEADS_TERMINAL == LEADS_TERMINAL,
        })),
        Err(cause) if ancestry::is_running(pid) => Err(io::Error::other(cause)),
        Err(_) => Ok(None),
    })
}

//! The rows of the table of processes, from `/proc`.

use std::{fs, io};

use rustix::io::Errno;

use crate::ancestry::Row;

/// A function that gives the row of a process, or `None` if it has ended or is hidden.
pub fn rows() -> io::Result<impl Fn(u32) -> io::Result<Option<Row>>> {
    Ok(|pid: u32| match fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => match parse(pid, &String::from_utf8_lossy(&stat)) {
            Some(row) => Ok(Some(row)),
            None => Err(io::Error::other(format!("/proc/{pid}/stat has an unknown form"))),
        },
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::SRCH | Errno::PERM | Errno::ACCESS) => Ok(None),
            _ => Err(error),
        },
    })
}

fn parse(pid: u32, stat: &str) -> Option<Row> {
    // The program's name is in brackets, and may itself hold brackets and spaces.
    let fields = Vec::from_iter(stat.rsplit_once(')')?.1.split_whitespace());
    let [_state, parent, _group, session, terminal, ..] = fields[..] else { return None };
    Some(Row {
        parent: parent.parse().ok()?,
        started: (*fields.get(19)?).to_owned(),
        leads_terminal: session.parse() == Ok(pid) && terminal != "0",
    })
}

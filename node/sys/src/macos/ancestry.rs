//! The rows of the table of processes, from one run of `ps`.

use std::{collections::BTreeMap, io, process::Command};

use crate::{ancestry::Row, spawn};

/// A function that gives the row of a process, or `None` if it had ended before this call.
pub fn rows() -> io::Result<impl Fn(u32) -> io::Result<Option<Row>>> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-ax", "-o", "pid=,ppid=,state=,tty=,lstart="]).env("LC_ALL", "C").env("TZ", "UTC");
    let output = spawn::output(&mut ps)?;
    if !output.status.success() {
        return Err(io::Error::other(format!("ps failed with {}", output.status)));
    }
    let table: BTreeMap<u32, Row> =
        String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect();
    Ok(move |pid: u32| Ok(table.get(&pid).cloned()))
}

fn parse(line: &str) -> Option<(u32, Row)> {
    let words = Vec::from_iter(line.split_whitespace());
    let [pid, parent, state, terminal, started @ ..] = &words[..] else { return None };
    let row = Row {
        parent: parent.parse().ok()?,
        started: started.join(" "),
        leads_terminal: state.contains('s') && !terminal.starts_with('?'),
    };
    Some((pid.parse().ok()?, row))
}

#[test]
fn a_session_leader_leads_a_terminal_only_if_it_has_one() {
    let started = "Mon Jan 5 09:00:00 2026".to_owned();
    let row = Row { parent: 7, started, leads_terminal: true };
    assert_eq!(parse("  12     7 Ss+  ttys001  Mon Jan  5 09:00:00 2026"), Some((12, row)));
    assert!(!parse("12 1 Ss ?? Mon Jan  5 09:00:00 2026").unwrap().1.leads_terminal);
}

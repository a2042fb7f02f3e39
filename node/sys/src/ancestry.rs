//! The chain of parents above a process. A lookup that fails says so, and never gives a short
//! chain.

use std::io;

use rustix::io::Errno;

use crate::{os, process};

/// How often the chain is read again because one of its processes ended meanwhile.
const ATTEMPTS: usize = 4;
/// Far more than any real chain has. A table that changes while it is read could hold a loop.
const MAX_DEPTH: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Ancestor {
    pub pid: u32,
    /// The same text that [`crate::identity::of`] gives.
    pub identity: String,
    /// Whether it is the first process of a terminal, so that its parent is the terminal's program.
    pub leads_terminal: bool,
}

/// One row of the system's table of processes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub parent: u32,
    pub started: String,
    pub leads_terminal: bool,
}

/// The process `pid`, its parent, and so on, without the system's first process.
///
/// The chain ends early at a running ancestor that the system hides from this user, as `hidepid`
/// does with the program through which the user logged in.
pub fn of(pid: u32) -> io::Result<Vec<Ancestor>> {
    for _ in 0..ATTEMPTS {
        if let Some(chain) = walk(pid, os::ancestry::rows()?, is_running)? {
            return Ok(chain);
        }
    }
    Err(io::Error::other(format!("the parents of process {pid} keep changing")))
}

/// Gives `None` if an ancestor ended during the walk, which gave its children a new parent.
fn walk(
    start: u32,
    row_of: impl Fn(u32) -> io::Result<Option<Row>>,
    is_running: impl Fn(u32) -> bool,
) -> io::Result<Option<Vec<Ancestor>>> {
    let (mut chain, mut pid) = (Vec::new(), start);
    while chain.len() < MAX_DEPTH {
        let Some(Row { parent, started, leads_terminal }) = row_of(pid)? else {
            if chain.is_empty() {
                let message = format!("process {pid} is not in the table of processes");
                return Err(io::Error::new(io::ErrorKind::NotFound, message));
            }
            return Ok(is_running(pid).then_some(chain));
        };
        chain.push(Ancestor { pid, identity: format!("{pid} {started}"), leads_terminal });
        if parent <= 1 {
            return Ok(Some(chain));
        }
        pid = parent;
    }
    Ok(None)
}

pub(crate) fn is_running(pid: u32) -> bool {
    process::to_pid(pid)
        .is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity;

    /// Walks up from process 30, in a table of processes with their parents.
    fn pids(table: &[(u32, u32)], running: bool) -> io::Result<Option<Vec<u32>>> {
        let row_of = |pid| {
            let parent = table.iter().find(|(known, _)| *known == pid).map(|(_, parent)| *parent);
            Ok(parent.map(|parent| Row { parent, started: String::new(), leads_terminal: false }))
        };
        let chain = walk(30, row_of, |_| running)?;
        Ok(chain.map(|chain| chain.iter().map(|ancestor| ancestor.pid).collect()))
    }

    #[test]
    fn the_chain_of_this_process_starts_with_it_under_its_usual_identity() {
        let own = of(std::process::id()).unwrap().remove(0);
        assert_eq!(Some(own.identity), identity::of(own.pid));
    }

    #[test]
    fn only_a_hidden_ancestor_ends_the_chain_early() {
        assert_eq!(pids(&[(30, 20), (20, 1)], false).unwrap(), Some(vec![30, 20]));
        assert_eq!(pids(&[(30, 20)], true).unwrap(), Some(vec![30]));
        assert_eq!(pids(&[(30, 20)], false).unwrap(), None);
        assert_eq!(pids(&[(30, 20), (20, 30)], true).unwrap(), None);
        assert!(pids(&[(20, 1)], true).is_err());
        assert!(walk(30, |_| Err(io::Error::other("unreadable")), |_| true).is_err());
    }
}

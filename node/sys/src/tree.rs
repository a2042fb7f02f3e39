//! The processes that one supervised program has started, wherever they have gone since.

use std::collections::BTreeSet;

use nix::unistd::{Pid, getpgid, getsid};
use rustix::process::{self as system, Signal};

use crate::{os, process};

#[derive(Clone, Copy)]
pub struct Tree {
    /// It leads a session, and is itself no member.
    pub supervisor: u32,
    /// It leads a process group, and on a terminal a session too.
    pub program: u32,
    /// Whether the system makes the supervisor the parent of each orphan, so that all members are below it.
    pub adopts_orphans: bool,
}

impl Tree {
    /// Where orphans are not adopted, one is found as long as it stays in the program's group or session.
    pub fn members(&self) -> Vec<u32> {
        let table = os::processes::table();
        let mut roots = vec![self.supervisor];
        if !self.adopts_orphans {
            roots.extend(
                table.iter().map(|(pid, _)| *pid).filter(|pid| self.is_in_group_or_session(*pid)),
            );
        }
        let mut all = BTreeSet::from_iter(process::below(table, roots.clone()));
        all.extend(roots);
        all.remove(&self.supervisor);
        Vec::from_iter(all)
    }

    fn is_in_group_or_session(&self, pid: u32) -> bool {
        let mut leaders = [leader(getpgid, pid), leader(getsid, pid)].into_iter().flatten();
        leaders.any(|it| it == self.program || it == self.supervisor)
    }

    /// The members that have not ended. One that has is a member until its parent has waited for it.
    pub fn living(&self) -> Vec<u32> {
        self.members().into_iter().filter(|pid| os::processes::describe(*pid).is_some()).collect()
    }

    /// The members that are neither the program nor below it.
    pub fn orphans(&self) -> Vec<u32> {
        // In this order, a child that the program starts meanwhile is not taken for an orphan.
        let (members, own) = (self.members(), process::descendants(self.program));
        members.into_iter().filter(|pid| *pid != self.program && !own.contains(pid)).collect()
    }

    /// Asks every member to end.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Tells every member that its terminal has closed. An interactive shell ends at this, and ignores
    /// [`Self::terminate`].
    pub fn hang_up(&self) {
        self.signal(Signal::HUP);
    }

    /// Ends every member at once.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    /// The program's group gets one signal as a whole, which also reaches a child that is being forked.
    fn signal(&self, signal: Signal) {
        let (inside, outside): (Vec<_>, Vec<_>) =
            self.members().into_iter().partition(|pid| leader(getpgid, *pid) == Some(self.program));
        // The number of a group with no member may be another's by now.
        if let Some(group) = process::to_pid(self.program).filter(|_| !inside.is_empty()) {
            system::kill_process_group(group, signal).ok();
        }
        for pid in outside.into_iter().filter_map(process::to_pid) {
            system::kill_process(pid, signal).ok();
        }
    }
}

/// The number of a process's group or session. That is 0 for the kernel's threads, which rustix cannot express.
fn leader(ask: fn(Option<Pid>) -> nix::Result<Pid>, pid: u32) -> Option<u32> {
    ask(Some(Pid::from_raw(pid.cast_signed()))).ok().map(|it| it.as_raw().cast_unsigned())
}

#[cfg(test)]
mod tests {
    use std::{
        fs::File,
        io::{BufRead, BufReader, Read},
        process::{Child, Command},
    };

    use bedo_proto::channel::Size;

    use super::*;
    use crate::{spawn, terminal};

    /// Has `start` run a shell that leaves a child behind, with no variable to know it by.
    fn finds_and_ends_the_orphan(prelude: &str, start: fn(Command) -> (Child, Box<dyn Send>)) {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(spawn::output(Command::new("mkfifo").arg(&pipe)).unwrap().status.success());
        let mut command = Command::new("bash");
        let script = format!(r#"exec >"$0"; {prelude} env -i sleep 60 & echo $!"#);
        command.args(["-c", &script]).arg(&pipe);
        let (mut child, _terminal) = start(command);
        let (mut output, mut orphan) = (BufReader::new(File::open(pipe).unwrap()), String::new());
        output.read_line(&mut orphan).unwrap();
        child.wait().unwrap();

        let tree = Tree { supervisor: u32::MAX, program: child.id(), adopts_orphans: false };
        assert_eq!(Tree { adopts_orphans: true, ..tree }.living(), [0; 0]);
        assert_eq!(tree.orphans(), [orphan.trim().parse::<u32>().unwrap()]);
        let since = std::time::Instant::now();
        tree.terminate();
        output.read_to_end(&mut Vec::new()).unwrap();
        assert!(since.elapsed().as_secs() < 50, "the orphan ended by itself");
    }

    #[test]
    fn an_orphan_that_nobody_adopts_is_found_by_its_group() {
        finds_and_ends_the_orphan("", |mut command| {
            (spawn::start(spawn::in_own_group(&mut command)).unwrap(), Box::new(()))
        });
    }

    #[test]
    fn a_job_in_a_group_of_its_own_is_found_by_its_session() {
        finds_and_ends_the_orphan("set -m; trap '' HUP;", |command| {
            let (child, master) =
                terminal::start_on_new(command, Size::new(24, 80).unwrap()).unwrap();
            (child, Box::new(master))
        });
    }
}

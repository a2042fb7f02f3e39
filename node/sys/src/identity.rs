//! Process identities, made of a pid and a start time, which stay unique when a pid is reused.

use crate::{
    os::processes::{command_line, describe},
    process,
};

/// Programs that stand between an agent and a command or a hook that it runs.
const GO_BETWEENS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "fish", "ksh", "env", "timeout", "git"];

/// What the system tells about a running process.
pub(crate) struct Description {
    /// The name of its program, without the folder.
    pub program: String,
    /// When it started, in a form that is only good for comparing.
    pub started: String,
}

/// The id and the start time of a running process.
pub fn of(pid: u32) -> Option<String> {
    Some(format!("{pid} {}", describe(pid)?.started))
}

/// Whether two identities have the same start time, as one process has in two namespaces.
pub fn started_together(one: &str, other: &str) -> bool {
    one.split_once(' ').map(|it| it.1) == other.split_once(' ').map(|it| it.1)
}

pub fn pid_in(identity: &str) -> Option<u32> {
    identity.split(' ').next()?.parse().ok()
}

pub fn is_alive(identity: &str) -> bool {
    pid_in(identity).and_then(of).is_some_and(|now| now == identity)
}

/// The identity of the agent that started this process: its nearest ancestor that is not a shell or
/// a wrapper. An agent's commands, hooks and MCP servers all get the same result. `None` if that
/// ancestor serves several sessions.
pub fn of_agent() -> Option<String> {
    agent().filter(|_| !is_shared()).and_then(of)
}

/// Whether this runs under Codex's daemon, whose variables are those of its first session.
pub fn is_shared() -> bool {
    agent().is_some_and(|pid| command_line(pid).split(' ').any(|word| word == "app-server"))
}

fn agent() -> Option<u32> {
    let is_agent =
        |pid: &u32| describe(*pid).is_some_and(|it| !GO_BETWEENS.contains(&it.program.as_str()));
    process::lineage(std::process::id()).skip(1).find(is_agent)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_alive_until_it_ends_and_only_under_its_own_start() {
        let mut child = crate::spawn::start(Command::new("cat").stdin(Stdio::piped())).unwrap();
        let identity = of(child.id()).unwrap();
        assert!(is_alive(&identity));
        assert!(!is_alive(&format!("{} 0", child.id())));
        child.wait().unwrap();
        assert!(!is_alive(&identity));
    }
}

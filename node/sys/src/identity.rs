//! Names for processes that stay true when their ids are used again.

use crate::process;

/// What an agent starts a command or a hook through.
const GO_BETWEENS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "fish", "ksh", "env", "timeout", "git"];

/// The id and the start of a process that is alive.
pub fn of(pid: u32) -> Option<String> {
    Some(format!("{pid} {}", describe(pid)?.1))
}

pub fn is_alive(identity: &str) -> bool {
    let pid = identity.split(' ').next().and_then(|pid| pid.parse().ok());
    pid.and_then(of).is_some_and(|now| now == identity)
}

/// The program on whose behalf this process runs. An agent's commands, hooks and MCP servers all
/// find the same one. There is none if that serves several sessions.
pub fn of_agent() -> Option<String> {
    agent().filter(|_| !is_shared()).and_then(of)
}

/// Whether this runs under Codex's daemon, whose variables are those of its first session.
pub fn is_shared() -> bool {
    agent().is_some_and(|pid| arguments(pid).split(['\0', ' ']).any(|word| word == "app-server"))
}

fn agent() -> Option<u32> {
    let is_agent =
        |pid: &u32| describe(*pid).is_some_and(|(name, _)| !GO_BETWEENS.contains(&name.as_str()));
    process::lineage(std::process::id()).skip(1).find(is_agent)
}

#[cfg(target_os = "linux")]
fn arguments(pid: u32) -> String {
    String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default())
        .into_owned()
}

#[cfg(not(target_os = "linux"))]
fn arguments(pid: u32) -> String {
    let output = std::process::Command::new("/bin/ps")
        .args(["-ww", "-o", "args=", "-p", &pid.to_string()])
        .output();
    output
        .map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned())
        .unwrap_or_default()
}

/// Its program's name, and when it started.
#[cfg(target_os = "linux")]
fn describe(pid: u32) -> Option<(String, String)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = fields.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Some((name.to_owned(), fields.nth(18)?.to_owned()))
}

#[cfg(not(target_os = "linux"))]
fn describe(pid: u32) -> Option<(String, String)> {
    let mut ps = std::process::Command::new("/bin/ps");
    ps.args(["-o", "state=,lstart=,ucomm=", "-p", &pid.to_string()]);
    let output = ps.env("LC_ALL", "C").env("TZ", "UTC").output().ok()?;
    let line = String::from_utf8_lossy(&output.stdout);
    let words: Vec<&str> = line.split_whitespace().collect();
    words.first().filter(|state| !state.starts_with('Z'))?;
    Some((words.get(6..)?.join(" "), words.get(1..6)?.join(" ")))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_is_alive_until_it_ends_and_only_under_its_own_start() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let identity = of(child.id()).unwrap();
        assert!(is_alive(&identity));
        assert!(!is_alive(&format!("{} 0", child.id())));
        child.wait().unwrap();
        assert!(!is_alive(&identity));
    }
}

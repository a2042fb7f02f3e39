//! A node hands nothing on from the script, shell or agent that started it.

use std::process::Command;

use crate::harness::*;

/// Runs `bedo LINE` as the last arguments of `launcher`.
fn through(machine: &Machine, launcher: &str, line: &str) -> Running {
    let (inner, launcher) = (machine.command(line), shlex::split(launcher).unwrap());
    let mut command = Command::new(&launcher[0]);
    command.args(&launcher[1..]).arg(inner.get_program()).args(inner.get_args());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(machine.path(""));
    Running::start(command)
}

fn stopped() -> Machine {
    let [mut machine] = fleet(["a"]);
    machine.stop();
    machine
}

fn output(machine: &Machine, command: &str) -> String {
    text(&machine.ok(&format!("exec --machine a -- {command}"))["output"])
}

#[test]
fn a_lock_around_up_is_free_once_up_has_ended() {
    let a = stopped();
    assert_eq!(through(&a, "flock lock", "up").finish(b"").status, 0);
    assert_eq!(through(&a, "flock --nonblock lock", "status").finish(b"").status, 0);
}

#[test]
fn a_node_in_the_foreground_keeps_its_lock_and_gives_it_to_no_task() {
    let a = stopped();
    let mut node = through(&a, "flock --no-fork lock", "up --foreground");
    node.line();
    let open_files = output(&a, "ls -l /proc/self/fd");
    assert!(open_files.contains("pipe:") && !open_files.contains("/lock"), "{open_files}");
    assert_eq!(through(&a, "flock --nonblock lock", "status").finish(b"").status, 1);
}

#[test]
fn a_task_has_no_signal_ignored_or_blocked() {
    let a = stopped();
    let launcher = "env --ignore-signal=HUP,INT,QUIT,TERM,USR1,CHLD,TSTP --block-signal=TERM,USR2";
    assert_eq!(through(&a, launcher, "up").finish(b"").status, 0);
    let masks = output(&a, "grep -E '^Sig(Ign|Blk)' /proc/self/status");
    // The C library keeps signals 32 and 33 for itself.
    let standard = |line: &str| u64::from_str_radix(&line[8..], 16).unwrap() & 0x7fff_ffff;
    assert_eq!(Vec::from_iter(masks.lines().map(standard)), [0, 0], "{masks}");

    // The node still learns how its own children end.
    a.repo("shop").commit("touch one");
    a.ok("exec --machine a --repo shop -- test -e one");
}

#[test]
fn a_task_is_no_part_of_the_agent_that_started_the_node() {
    let mut a = stopped();
    let outer = ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"];
    let setting = ("CLAUDE_CODE_USE_BEDROCK", "1");
    a.start_with(&[&outer.map(|name| (name, "1"))[..], &[setting]].concat());
    assert_eq!(output(&a, "sh -c 'env | grep ^CLAUDE'"), "CLAUDE_CODE_USE_BEDROCK=1\n");
}

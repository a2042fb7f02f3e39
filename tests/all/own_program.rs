//! The program's file is replaced, moved or removed, under a running node or after an install.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::harness::*;

/// Installs a copy of the program at `place`. Another process writes it, because a child that this
/// one forks meanwhile would hold the file open, and it could then not be run.
fn install(machine: &Machine, place: &str) -> PathBuf {
    let path = machine.path(place);
    assert!(Command::new("install").arg("-D").arg(BEDO).arg(&path).status().unwrap().success());
    path
}

fn start(machine: &Machine, program: &Path, line: &str) -> Running {
    let (usual, mut command) = (machine.command(&format!("--json {line}")), Command::new(program));
    command.args(usual.get_args()).current_dir(machine.path("")).env_clear();
    command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(command)
}

fn run(machine: &Machine, program: &Path, line: &str) -> Value {
    let ran = start(machine, program, line).finish(b"");
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.envelope()["data"].take()
}

#[test]
fn agents_keep_their_tools_when_the_program_is_replaced_or_removed() {
    let mut a = Machine::found("a").0.with_agent("early");
    a.ok("recruit late --harness scripted");
    a.stop();
    let program = install(&a, "bin/bedo");
    run(&a, &program, "up");
    let has_tools =
        |handle| assert!(a.use_tool(handle, "bedos_board", json!({}))["machines"].is_array());

    has_tools("@early");
    install(&a, "bin/bedo");
    has_tools("@late");
    fs::remove_file(program).unwrap();
    has_tools("@early");
}

#[test]
fn a_restart_takes_what_is_installed_and_otherwise_the_same_program() {
    let [mut a] = fleet(["a"]);
    a.stop();
    let (link, old, new) = (a.path("bedo"), install(&a, "1/bedo"), install(&a, "2/bedo"));
    std::os::unix::fs::symlink(&old, &link).unwrap();
    let mut node = start(&a, &link, "up --foreground");
    node.line();
    let mut restart = || {
        a.run("say @chief /restart");
        fs::read_link(format!("/proc/{}/exe", node.json()["data"]["pid"])).unwrap()
    };

    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&new, &link).unwrap();
    assert_eq!(restart(), new);
    fs::remove_file(&new).unwrap();
    assert_eq!(restart(), a.path("2/bedo (deleted)"));
    assert_eq!(a.ok("exec --machine a -- echo ran")["output"], "ran\n");
}

#[test]
fn files_name_the_link_to_the_program_and_doctor_says_when_it_is_gone() {
    let [a] = fleet(["a"]);
    let (link, file) = (a.path("100% bedo"), install(&a, "1/bedo"));
    std::os::unix::fs::symlink(&file, &link).unwrap();
    let installs = ["service install", "mcp install claude", "mcp install codex"];
    run(&a, &link, "service install --no-start");
    for line in &installs[1..] {
        run(&a, &link, line);
    }
    let hints = || {
        let mut findings = list(&a.ok("doctor")["findings"]).to_vec();
        findings.retain(|finding| finding["level"] == "problem");
        column(&findings.into(), "hint")
    };

    fs::remove_file(file).unwrap();
    assert_eq!(hints(), json!(installs.map(|line| format!("run `bedo {line}` again"))));
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(BEDO, &link).unwrap();
    assert_eq!(hints(), json!([]));
}

#[test]
fn a_hook_finds_a_program_that_has_moved_and_stops_nothing_once_it_is_removed() {
    let [a] = fleet(["a"]);
    let (program, shop) = (install(&a, "old/bedo"), a.repo("shop"));
    shop.commit("touch one");
    shop.sh(&format!("{} --home {} reservations hook", program.display(), a.home().display()));
    a.ok("register dev");
    run(&a, &program, "--as dev mcp install codex");
    a.ok("send --to @dev --subject news text");
    let hooks: Value =
        serde_json::from_slice(&fs::read(a.path(".codex/hooks.json")).unwrap()).unwrap();
    let hook = || {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &text(&hooks["hooks"]["Stop"][0]["hooks"][0]["command"])]);
        shell.env_clear().env("PATH", a.path("new"));
        Running::start(shell).finish(b"").status
    };

    fs::rename(a.path("old"), a.path("new")).unwrap();
    assert_eq!(hook(), 2);
    fs::remove_file(a.path("new/bedo")).unwrap();
    assert_eq!(hook(), 0);
    shop.commit("touch two");
    assert_eq!(shop.sh("git ls-tree --name-only HEAD").trim(), "one\ntwo");
}

//! Living with a node: the service files, signals, logs, metrics and `doctor`.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};
#[cfg(target_os = "linux")]
use std::{path::Path, process::Command};

use crate::harness::*;

/// Installs the service with a PATH that holds a stand-in for `systemctl` and a tool, in a folder
/// whose name needs every kind of quoting. Gives the unit's path.
fn install(machine: &Machine) -> (String, String) {
    let folder = machine.path("my 100% R&D $tools");
    fs::create_dir(&folder).unwrap();
    machine.folder_as_repo("").sh(concat!(
        r#"cd my*; printf '#!/bin/sh\necho "$@" >> "$HOME/told"\n' > systemctl; "#,
        r#"cp systemctl nvcc; chmod +x *"#
    ));
    let path = format!("{}:/usr/bin:/bin", folder.display());
    let mut command = machine.command("--json service install");
    command.env("PATH", &path);
    let installed = Running::start(command).finish(b"").envelope()["data"].take();
    assert_eq!(installed["started"], true, "{installed}");
    (text(&installed["path"]), path)
}

#[test]
#[cfg(target_os = "linux")]
fn a_node_that_has_only_its_units_environment_finds_its_tools_and_sigterm_tells_its_peers() {
    let [mut machine, peer] = fleet(["a", "b"]);
    machine.stop();
    let (file, path) = install(&machine);
    assert!(
        fs::read_to_string(machine.path("told")).unwrap().contains("--user enable --now bedo-")
    );

    let unit = fs::read_to_string(&file).unwrap();
    let words = |key: &str| -> Vec<String> {
        let lines = unit.lines().filter_map(|line| line.strip_prefix(key));
        lines.flat_map(|line| shlex::split(&line.replace("%%", "%")).unwrap()).collect()
    };
    let (argv, variables) = (words("ExecStart="), words("Environment="));
    let mut command = Command::new(&argv[0]);
    command
        .args(&argv[1..])
        .env_clear()
        .envs(variables.iter().map(|pair| pair.split_once('=').unwrap()));
    let mut node = Running::start(command);
    node.line();
    peer.ok("fleet wait --machine a --tool nvcc");
    let task = peer.id("exec --machine a --detach -- sleep 100");
    machine.ok(&format!("approve {}", text(&peer.until_state(&task, "waiting")["card"])));
    peer.until_state(&task, "running");
    node.signal(Signal::TERM);
    assert_eq!(node.finish(b"").status, 0);
    assert_eq!(peer.ok(&format!("task show {task}"))["error_code"], "NODE_STOPPED");
    peer.until_offline(&machine);

    let mut command = machine.command("service uninstall");
    command.env("PATH", path);
    assert_eq!(Running::start(command).finish(b"").status, 0);
    assert!(!Path::new(&file).exists());
}

#[test]
#[cfg(target_os = "linux")]
fn neither_unit_stops_when_a_task_runs_out_of_memory() {
    let [machine] = fleet(["a"]);
    let user = fs::read_to_string(text(&machine.ok("service install --no-start")["path"])).unwrap();
    for unit in [&user, include_str!("../../deploy/bedo.service")] {
        assert!(unit.lines().any(|line| line == "OOMPolicy=continue"), "{unit}");
    }
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_units() {
    let mut machine = Machine::found("a").0;
    machine.stop();
    let system = include_str!("../../deploy/bedo.service").replace("/usr/local/bin/bedo", BEDO);
    fs::write(machine.path("bedo.service"), system).unwrap();
    for unit in [install(&machine).0.as_str(), "bedo.service"] {
        assert_eq!(
            machine
                .folder_as_repo("")
                .sh(&format!("systemd-analyze verify --recursive-errors=no {unit} 2>&1")),
            ""
        );
    }
}

#[test]
fn the_log_can_be_json_is_read_from_another_machine_and_names_where_metrics_are() {
    let [owner, mut machine] = fleet(["a", "b"]);
    machine.refused("config set metrics 0.0.0.0:9464", "INVALID_INPUT");
    for setting in ["metrics 127.0.0.1:0", "log.format json"] {
        assert_eq!(machine.ok(&format!("config set {setting}"))["needs_restart"], true);
    }
    machine.stop();
    machine.start();
    meet(&[&owner, &machine]);
    assert_eq!(owner.ok("logs --machine b --level error")["lines"], json!([]));
    let lines = owner.ok("logs --machine b --level info --since 1h")["lines"].take();
    let events =
        list(&lines).iter().filter_map(|line| serde_json::from_str::<Value>(&text(line)).ok());
    let address = text(
        &events.map(|event| event["fields"]["address"].clone()).find(Value::is_string).unwrap(),
    );

    let scrape = |host: &str| {
        let (mut socket, mut page) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(socket, "GET /metrics HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
            .unwrap();
        socket.read_to_string(&mut page).map(|_| page).unwrap()
    };
    let page = scrape(&address);
    assert!(
        page.contains("\nbedo_machines_online 2\n")
            && page.contains("\nbedo_links{kind=\"direct\"} 1\n"),
        "{page}"
    );
    assert!(scrape("rebound.example").starts_with("HTTP/1.1 403"));
    machine.stop();
    assert!(machine.run("logs --last 1").text().contains("the node is stopping"));
}

#[test]
fn the_log_follows_one_task_on_both_of_its_machines_and_in_either_format() {
    let [asker, mut executor] = fleet(["a", "b"]);
    executor.ok("config set log.format json");
    executor.stop();
    executor.start();
    meet(&[&asker, &executor]);
    let [task, other] = [(); 2].map(|()| asker.id("exec --machine b --detach -- true"));
    for id in [&task, &other] {
        asker.until_state(id, "completed");
    }
    for place in ["", "--machine b"] {
        let lines = asker.ok(&format!("logs --task {} {place}", &task[..8]))["lines"].take();
        let lines = Vec::from_iter(list(&lines).iter().map(text));
        assert!(lines.len() > 1 && lines.iter().all(|line| line.contains(&task)), "{lines:#?}");
        assert!(lines.last().unwrap().contains("completed"), "{lines:#?}");
    }
    let failed = asker.id("exec --machine b --detach -- ./missing");
    asker.until_state(&failed, "failed");
    for machine in [&asker, &executor] {
        let said = machine.run(&format!("logs --task {failed} --last 1")).text();
        assert!(said.contains("CANNOT_START") && said.contains("./missing"), "{said}");
    }
    assert!(asker.refused("logs --task build", "USAGE").contains("not a task's id"));
}

#[test]
fn doctor_says_why_a_machine_is_silent_and_a_task_is_stuck() {
    let [owner, member, mut gone] = fleet(["a", "b", "c"]);
    let problems = |machine: &Machine| {
        let mut findings = list(&machine.ok("doctor")["findings"]).to_vec();
        findings.retain(|finding| finding["level"] == "problem");
        Value::from(findings)
    };
    assert_eq!(problems(&owner), json!([]));
    gone.stop();
    member.until_offline(&gone);
    member.until_state(&member.id("exec --machine a --detach -- true"), "waiting");
    member.ok("exec --machine c --detach -- true");
    let found = problems(&member);
    for (subject, field, words) in [
        ("port", "hint", "`bedo up` on c"),
        ("right", "message", "exec"),
        ("task", "message", "c is offline"),
    ] {
        assert!(text(&row(&found, "subject", subject)[field]).contains(words), "{found:#}");
    }
    assert_eq!(column(&problems(&gone), "subject"), json!(["node"]));
}

#[test]
fn a_busy_metrics_port_is_a_warning() {
    let ([mut a], taken) = (fleet(["a"]), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    a.ok(&format!("config set metrics {address}"));
    a.stop();
    a.start();
    assert!(text(&a.ok("status")["warnings"][0]).contains(&address));
    assert!(
        text(&row(&a.ok("doctor")["findings"], "subject", "node")["message"]).contains(&address)
    );
}

#[test]
fn doctor_does_not_blame_nat_for_a_machine_that_has_only_just_joined() {
    let ([a, b], mut c) = (fleet(["a", "b"]), Machine::new("c"));
    c.ok(&format!("join {} {}", a.invite(""), c.setup()));
    let problem = |machine: &Machine| row(&machine.ok("doctor")["findings"], "level", "problem");
    let unstarted = problem(&a);
    assert!(text(&unstarted["hint"]).contains("`bedo up` on c"), "{unstarted}");
    c.start();
    assert_eq!([problem(&c), problem(&b)], [Value::Null, Value::Null]);
}

#[test]
fn the_container_has_what_git_needs_to_push() {
    let recipe = include_str!("../../deploy/Containerfile");
    let installed = recipe.lines().find(|line| line.contains("apt-get install")).unwrap();
    for package in ["git", "ca-certificates", "openssh-client"] {
        assert!(installed.split_whitespace().any(|word| word == package), "{package}");
    }
}

#[test]
fn a_shell_gets_its_completions() {
    assert!(Machine::new("a").run("completions bash").text().contains("--start-within"));
}

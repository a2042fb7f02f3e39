//! A node that is started with a low limit of open files.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
};

use crate::harness::*;

/// `limit` is the arguments of `ulimit`.
fn node_under(limit: &str) -> Machine {
    let mut machine = Machine::new("a");
    machine.ok(&format!("init {}", machine.setup()));
    let script = format!(r#"ulimit {limit} && exec "$@""#);
    machine.start_as(machine.command_in(&script, "up --foreground --json"));
    machine
}

/// Asks for `count` streams of events, as `watch` does. Gives those that the node serves.
fn watchers(machine: &Machine, count: usize) -> Vec<UnixStream> {
    let watch = |_| {
        let mut socket = UnixStream::connect(machine.home().join("node.sock")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        writeln!(socket, r#"{{"op": "watch", "args": {{}}}}"#).ok();
        let answer = BufReader::new(&socket).lines().next().unwrap().unwrap();
        assert!(answer.contains("ready") || answer.contains("LIMIT_REACHED"), "{answer}");
        answer.contains("ready").then_some(socket)
    };
    (0..count).filter_map(watch).collect()
}

/// Starts `count` tasks that each run until the gate is dropped. Gives the gate once none is still
/// on its way to start.
fn run_at_once(machine: &Machine, count: usize) -> fs::File {
    machine.ok(&format!("config set tasks.max_running {count}"));
    let gate = fs::File::create(machine.path("gate")).unwrap();
    gate.lock().unwrap();
    let line = format!("exec --detach -- flock --shared {} true", machine.path("gate").display());
    for _ in 0..count {
        machine.ok(&line);
    }
    machine.until("tasks --last 100", |data| {
        list(&data["tasks"]).iter().all(|task| task["state"] != "queued" && task["state"] != "sent")
    });
    gate
}

#[test]
fn the_node_raises_its_own_soft_limit_and_gives_tasks_the_users() {
    let a = node_under("-S -n 256");
    let gate = run_at_once(&a, 50);
    let watchers = watchers(&a, 260);
    assert_eq!(watchers.len(), 260);
    assert_eq!(a.ok("status")["machine"]["running"], 50);
    drop((watchers, gate));
    assert!(a.settled("exec", 50).iter().all(|task| task["state"] == "completed"));
    assert_eq!(a.ok("exec -- sh -c 'ulimit -n'")["output"], "256\n");
}

#[test]
fn under_a_low_hard_limit_tasks_wait_for_files_and_the_node_says_so() {
    let a = node_under("-n 256");
    let gate = run_at_once(&a, 50);
    assert!(text(&a.ok("status")["warnings"][0]).contains("ulimit"));
    drop(gate);
    assert!(a.settled("exec", 50).iter().all(|task| task["state"] == "completed"));
}

#[test]
fn a_client_too_many_is_refused_and_can_still_see_the_status() {
    let mut a = node_under("-n 256");
    let watchers = watchers(&a, 260);
    assert_eq!(watchers.len(), 128);
    assert!(a.refused("watch", "LIMIT_REACHED").contains("open files"));
    assert_eq!(a.ok("status")["running"], true);
    a.stop();
}

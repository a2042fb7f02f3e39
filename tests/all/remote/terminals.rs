//! `shell`, `exec -t` and `attach`.

use super::*;

const DETACH: &str = "\r~.";

/// A shell that has answered once. The sum is not in the echo of what was typed.
fn shell(machine: &Machine, flags: &str) -> Terminal {
    let mut terminal = machine.on_terminal(&format!("shell {flags}"));
    terminal.until("detaches from it").press("echo up$((1+1))\r").until("up2");
    terminal
}

#[test]
fn a_shell_follows_the_size_takes_ctrl_c_and_gives_its_exit_status() {
    let [a, b] = fleet(["a", "b"]);
    let mut terminal = shell(&a, "b");
    terminal
        .press("stty size; pwd\r")
        .until("30 100")
        .until(b.path("").to_str().unwrap().trim_end_matches('/'));
    terminal.press(
        "sh -c 'trap \"stty size; exit\" WINCH; echo set$((2+1)); while sleep 0.1; do :; done'\r",
    );
    terminal.until("set3").resize(20, 70);
    terminal
        .until("20 70")
        .press("sh -c 'echo on$((2+2)); exec sleep 150'\r")
        .until("on4")
        .press("\x03");
    terminal.until("^C").press("echo status $?\r").until("status 130").press("exit 7\r");
    assert_eq!(terminal.finish(), 7);
    assert!(terminal.is_restored());
    assert_eq!(row(&b.ok("audit")["entries"], "kind", "shell")["summary"], "open a shell (kept)");
}

#[test]
fn the_terminal_is_restored_however_the_command_ends() {
    let [a, mut b] = fleet(["a", "b"]);
    let program = r#"sh -c 'printf "\033[?1049h\033[?1h\033[?1000h\033[?2004h\033[?25lfull$((1+1))"; read x'"#;
    let start = || {
        let mut terminal = a.on_terminal(&format!("exec --machine b -t -- {program}"));
        assert!(!terminal.until("full2").is_restored());
        terminal
    };
    let ends = |mut terminal: Terminal, status, state| {
        assert_eq!(terminal.finish(), status);
        assert!(terminal.is_restored(), "after status {status}");
        assert_eq!(a.task_of("exec")["state"], state);
    };
    for (keys, state) in [("\r", "completed"), ("~.", "running")] {
        let mut terminal = start();
        terminal.press(keys);
        ends(terminal, 0, state);
    }
    for (signal, status) in [(Signal::TERM, 130), (Signal::HUP, 129), (Signal::QUIT, 129)] {
        let terminal = start();
        terminal.signal(signal);
        ends(terminal, status, "cancelled");
    }
    let terminal = start();
    b.stop();
    ends(terminal, 255, "failed");
}

#[test]
fn a_person_attaches_from_another_machine_and_a_colleague_cannot() {
    let [laptop, desk, gpu, colleague] =
        fleet(["laptop", "desk --mine", "gpu", "colleague --role admin"]);
    let mut first = shell(&laptop, "gpu --name work");
    first.press("WORD=plum; echo set$((2+1))\r").until("set3").press(DETACH);
    assert_eq!(first.finish(), 0);
    assert!(first.screen().contents().contains("`bedo attach work` goes back"));

    let listed = desk.ok("shells")["terminals"][0].take();
    assert_eq!(
        json!([listed["name"], listed["machine"], listed["origin"]]),
        json!(["work", "gpu", "laptop"])
    );
    assert_eq!(colleague.ok("shells")["terminals"], json!([]));
    colleague.refused("attach work", "NOT_FOUND");
    let viewer = json!({ "id": "0".repeat(32), "is_read_only": true });
    let connect = json!({ "task": listed["id"], "machine": listed["machine_id"], "channel": { "terminal": viewer } });
    assert_eq!(colleague.call("task.connect", connect)["error"]["code"], "FORBIDDEN");
    let (_, twin) = desk.data("shell gpu --name work --detach");
    assert!(text(&twin["error"]).contains("`bedo attach work` goes back to it"), "{twin}");

    let (mut second, mut watcher) =
        (desk.on_terminal("attach work"), laptop.on_terminal("attach work --read-only"));
    watcher.until("set3").press("WORD=pear\r");
    second.until("set3").press("echo $WORD-$WORD\r").until("plum-plum");
    watcher.until("plum-plum").press("\x03");
    assert_eq!(watcher.finish(), 0);
    assert_eq!(second.press("exit 3\r").finish(), 3);
    assert!(gpu.run("audit").text().contains("attach to task"));
}

#[test]
fn a_shell_outlives_a_stop_and_a_crash_of_either_node_and_loses_no_key() {
    let mut machines = fleet(["a", "b"]);
    let mut terminal = shell(&machines[0], "b");
    let ends = [Machine::stop, Machine::kill];
    let rounds = [1, 0].into_iter().flat_map(|which| ends.map(|end| (which, end)));
    for (round, (which, end)) in rounds.enumerate() {
        end(&mut machines[which]);
        terminal.until("Waiting; Enter ~ . detaches").press("N=$((N+1)); echo round$N\r");
        machines[which].start();
        terminal.until(&format!("round{}", round + 1));
        assert!(!terminal.screen().contents().contains("Waiting"));
    }
    assert_eq!(terminal.press("exit $N\r").finish(), 4);
}

#[test]
fn a_shell_takes_no_place_and_a_closed_window_leaves_it_running() {
    let [a, b] = fleet(["a", "b"]);
    b.ok("config set tasks.max_running 1");
    let mut terminal = shell(&a, "b");
    assert_eq!(a.ok("exec --machine b -- echo free")["output"], "free\n");
    terminal.signal(Signal::HUP);
    assert_eq!(terminal.finish(), 129);
    let task = text(&a.task_of("shell")["id"]);
    let mut again = a.on_terminal(&format!("attach {}", &task[..8]));
    again.until("up2");
    assert_eq!(a.ok(&format!("task cancel {task}"))["state"], "cancelled");
    assert_eq!(again.finish(), 255);
}

#[test]
fn a_script_gets_all_output_of_a_terminal_and_can_feed_it() {
    let [a, _b] = fleet(["a", "b"]);
    let expected = String::from_iter((1..=900_000).map(|number| format!("{number}\r\n")));
    for keep in ["", "--keep"] {
        let ran = a.run(&format!(
            "exec --machine b -t {keep} -- sh -c 'test -t 0 && test -t 2 && seq 900000'"
        ));
        assert!(ran.status == 0 && ran.text() == expected, "{ran:?}");
    }
    let fed = a.feed("shell b", b"echo fed$((1+1)); sh -c 'exit 5'\n");
    assert!(fed.status == 5 && fed.text().contains("fed2"), "{fed:?}");
    let missing = a.run("exec --machine b -t -- no-such-program");
    assert!(
        missing.status == 255 && missing.stderr.contains("cannot start no-such-program"),
        "{missing:?}"
    );
}

#[test]
fn a_members_shell_waits_for_a_card_and_gets_its_sandbox() {
    let [host, member] = fleet(["host", "member"]);
    let mut terminal = member.on_terminal("shell host");
    assert!(text(&host.approve_next()["summary"]).contains("open a shell"));
    terminal
        .until("detaches from it")
        .press("echo in-$BEDO_SANDBOX; cat $BEDO_HOME/machine.key; tty\r");
    terminal.until("in-guarded").until("No such file").until("/dev/pts/");
}

#[test]
fn a_revocation_ends_a_shell() {
    let [host, guest] = fleet(["host", "guest --role guest"]);
    let grant = host.grant(&guest, "--allow exec");
    let mut terminal = shell(&guest, "host");
    host.ok(&format!("grant revoke {grant}"));
    assert_eq!(terminal.finish(), 255);
    assert!(text(&guest.task_of("shell")["error"]).contains("revoked"));
}

#[test]
fn a_shell_and_a_copy_reach_a_threads_workspace() {
    let [laptop, host] = fleet(["laptop", "box --mine"]);
    host.ok("recruit dev -- sh -c 'echo made-by-dev > result'");
    host.reach(&laptop);
    laptop.repo("app").commit("touch notes");
    let thread = text(&laptop.ok("handoff --to @dev --repo app --wait go")["thread"]);
    let mut terminal = shell(&laptop, &format!("--in {thread}"));
    terminal.press("cat result; echo by-hand > added; exit\r").until("made-by-dev");
    assert_eq!(terminal.finish(), 0);
    laptop.ok(&format!("cp --in {thread} :added ."));
    assert_eq!(laptop.sh("cat added"), "by-hand");
}

#[test]
fn a_grant_does_not_let_its_holder_into_a_shell_that_it_could_not_open() {
    let (host, _) = Machine::found("host");
    let guest = host.admit("guest", "--person host --role guest");
    meet(&[&host, &guest]);
    host.ok("shell host --name own --detach");
    host.ok("shell host --name guarded --sandbox guarded --detach");
    let once = host.grant(&guest, "--allow exec --uses 1");
    assert_eq!(guest.ok("shells")["terminals"], json!([]));
    host.ok(&format!("grant revoke {once}"));
    host.grant(&guest, "--allow exec");
    assert_eq!(column(&guest.ok("shells")["terminals"], "name"), json!(["guarded"]));
    guest.refused("attach own", "NOT_FOUND");
}

#[test]
fn a_terminal_that_has_ended_is_still_found_by_its_name() {
    let [laptop, desk, _gpu] = fleet(["laptop", "desk --mine", "gpu"]);
    let task =
        laptop.data("exec --machine gpu -t --keep --name train -- sh -c 'echo finished; exit 3'").1;
    assert_eq!(desk.ok("shells")["terminals"], json!([]));
    assert_eq!(desk.ok("shells --all")["terminals"][0]["id"], task["id"]);
    for machine in [&laptop, &desk] {
        let ran = machine.run("attach train");
        assert!(ran.status == 3 && ran.text().contains("finished"), "{ran:?}");
    }
}

//! Workers and wake-ups, with a real tmux server on a socket of the test's own.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use crate::{harness::*, inbox::next_task};

/// Reports each line that is typed, and answers every task with its request in capitals. It is ready
/// once the test has opened the pipe `go`, if there is one.
const WORKER: &str = r#"#!/bin/sh
echo "$PWD $*" > "$HOME/started"
[ ! -p "$HOME/go" ] || cat "$HOME/go"
bedo ready
while printf '> ' && read -r line; do
    echo "$line" >> "$HOME/typed"
    for id in $(bedo inbox | sed -n 's/^\([0-9a-f]*\)  *new .*/\1/p'); do
        bedo task receive "$id" | tr a-z A-Z | bedo task reply "$id" --message-file -
    done
done
"#;

struct Server<'a> {
    machine: &'a Machine,
    socket: PathBuf,
}

impl<'a> Server<'a> {
    /// It also puts `bedo`, and the worker as `claude`, in a folder for the PATH.
    fn on(machine: &'a Machine) -> Self {
        let bin = machine.path("bin");
        fs::create_dir(&bin).unwrap();
        std::os::unix::fs::symlink(BEDO, bin.join("bedo")).unwrap();
        fs::write(bin.join("claude"), WORKER).unwrap();
        fs::set_permissions(bin.join("claude"), fs::Permissions::from_mode(0o755)).unwrap();
        Self { machine, socket: machine.path("tmux.sock") }
    }

    fn command(&self, mut command: Command) -> Command {
        let path =
            format!("{}:{}", self.machine.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("TMUX", format!("{},1,0", self.socket.display()));
        command
    }

    fn bedo(&self, line: &str) -> Ran {
        Running::start(self.command(self.machine.command(&format!("--json {line}")))).finish(b"")
    }

    fn ok(&self, line: &str) -> Value {
        let ran = self.bedo(line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
        ran.envelope()["data"].take()
    }

    fn attempt(&self, line: &str) -> Ran {
        let mut tmux = Command::new("tmux");
        tmux.env_clear()
            .env("HOME", self.machine.path(""))
            .env("PATH", std::env::var("PATH").unwrap());
        tmux.arg("-S").arg(&self.socket).args(shlex::split(line).unwrap());
        Running::start(tmux).finish(b"")
    }

    fn tmux(&self, line: &str) -> String {
        let ran = self.attempt(line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
        ran.text().trim_end().to_owned()
    }

    fn panes(&self) -> String {
        self.attempt("list-panes -a -F '#{pane_id}'").text().trim_end().to_owned()
    }

    /// Returns once the server and all that ran in it have ended.
    fn end(&self) {
        let pids = self.tmux("list-panes -a -F '#{pid} #{pane_pid}'");
        let open = |pid: &str| {
            let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
            rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).unwrap()
        };
        let processes: Vec<_> = pids.split_whitespace().map(open).collect();
        self.attempt("kill-server");
        for process in &processes {
            let mut ended = [rustix::event::PollFd::new(process, rustix::event::PollFlags::IN)];
            assert_eq!(rustix::event::poll(&mut ended, Some(&PATIENCE.try_into().unwrap())), Ok(1));
        }
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.attempt("kill-server");
    }
}

fn audit(machine: &Machine) -> Vec<String> {
    let entries = machine.ok("audit")["entries"].take();
    let own = list(&entries).iter().filter(|entry| entry["kind"] == "configure");
    own.map(|entry| format!("{}, {}", text(&entry["summary"]), text(&entry["state"]))).collect()
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_task_goes_from_an_agent_to_a_pane_on_another_machine_and_the_reply_comes_back() {
    let [a, b] = fleet(["a", "b"]);
    let tmux = Server::on(&b);
    make_pipe(&b.path("go"));
    a.ok("register boss");
    let worker = tmux.ok("spawn w1 --harness claude --model 'big;'");
    assert_eq!(
        [&worker["pane"], &worker["origin"], &worker["ready"]],
        [&json!("%0"), &json!("spawned"), &json!(false)]
    );
    b.reach(&a);

    let id = a.id("--as boss handoff --to @w1 'say $(hello); twice'");
    assert_eq!(a.until_state(&id, "delivered")["note"], "it waits until @w1.b is ready");
    fs::write(b.path("go"), "").unwrap();
    assert_eq!(a.ok(&format!("task wait {id}"))["answer"], "SAY $(HELLO); TWICE");
    assert!(text(&a.ok("--as boss inbox --wait")["messages"][0]["text"]).contains("SAY $(HELLO)"));
    let typed = fs::read_to_string(b.path("typed")).unwrap();
    assert_eq!(typed, "News in your Bedo inbox. Read it with bedos_inbox or bedo --as w1 inbox\n");
    assert!(fs::read_to_string(b.path("started")).unwrap().contains(" --model big; You are @w1"));
    let board = a.run("bedos --long").text();
    assert!(
        regex::Regex::new(r"@w1\.b +idle +claude big; +spawned +b +%0 +\d+s")
            .unwrap()
            .is_match(&board),
        "{board}"
    );

    let evicted = tmux.ok("evict w1");
    assert_eq!([&evicted["wrapped_up"], &evicted["closed"]], [true, true]);
    assert!(text(&evicted["answer"]).contains("SAVE YOUR WORK"));
    assert_eq!(tmux.panes(), "");
    let steps = [
        "spawn @w1 in pane %0: claude",
        "@w1 is ready",
        "evict @w1",
        "despawn @w1: closed pane %0",
    ];
    assert_eq!(audit(&b), steps.map(|step| format!("{step}, completed")));
}

#[test]
#[ignore = "needs tests/isolated"]
fn despawn_leaves_a_strangers_pane_alone_after_a_tmux_restart() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    assert_eq!(tmux.ok("spawn w1 --wait --harness claude")["pane"], "%0");
    tmux.end();
    tmux.tmux("new-session -d -s bedo cat");
    assert_eq!(tmux.panes(), "%0");

    a.ok("send --to @w1 --subject Hello Hello");
    assert_eq!(tmux.ok("despawn w1")["closed"], false);
    assert_eq!([tmux.panes(), tmux.tmux("capture-pane -p -t %0")], ["%0", ""]);
    assert_eq!(row(&a.ok("bedos")["bedos"], "id", "w1"), Value::Null);
}

#[test]
#[ignore = "needs tests/isolated"]
fn despawn_keeps_the_entry_when_it_cannot_tell() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    tmux.ok("spawn w1 -- cat");
    fs::rename(&tmux.socket, a.path("moved")).unwrap();
    let unreachable = tmux.bedo("despawn w1");
    fs::rename(a.path("moved"), &tmux.socket).unwrap();
    unreachable.refusal("TMUX_FAILED");

    let option = tmux.tmux("show-options -p -t %0");
    tmux.tmux(&format!("set-option -pu -t %0 {}", option.split(' ').next().unwrap()));
    assert!(tmux.bedo("despawn w1").refusal("TMUX_FAILED").contains("mark"));
    a.refused("retire w1", "WRONG_STATE");
    assert_eq!(row(&a.ok("bedos")["bedos"], "id", "w1")["pane"], "%0");
    assert_eq!(audit(&a)[1..], ["despawn @w1, failed"; 2]);
    a.ok("unregister w1");
    assert_eq!(tmux.panes(), "%0");
}

#[test]
#[ignore = "needs tests/isolated"]
fn four_workers_at_most_and_each_belongs_to_whoever_spawned_it() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    tmux.bedo("spawn w0 --harness codex-of-old").refusal("NOT_FOUND");
    tmux.bedo("spawn w0 -- no-such-program").refusal("NOT_FOUND");
    for worker in ["w1", "w2", "w3", "w3"] {
        tmux.ok(&format!("--idem {worker} spawn {worker} -- cat"));
    }
    tmux.bedo("spawn w3 -- cat").refusal("NAME_TAKEN");
    let mut tools = Tools::start(tmux.command(a.command("mcp")));
    tools.call("register", json!({ "id": "boss" }));
    tools.call("workers", json!({ "action": "spawn", "id": "w4", "harness": "claude" }));
    assert_eq!(row(&a.ok("bedos")["bedos"], "id", "w4")["owner"], "@boss.a");
    tmux.bedo("spawn w5 -- cat").refusal("LIMIT_REACHED");
    assert_eq!(tmux.panes(), "%0\n%1\n%2\n%3");

    tmux.bedo("--as boss spawn w5 -- cat").refusal("AGENT_FORBIDDEN");
    tmux.bedo("--as boss despawn w1").refusal("AGENT_FORBIDDEN");
    assert_eq!(tools.call("workers", json!({ "action": "despawn", "id": "w4" }))["closed"], true);
    let silent = tmux.ok("evict w2 --timeout 0s");
    assert_eq!([&silent["wrapped_up"], &silent["closed"]], [false, true]);
    assert_eq!(tmux.panes(), "%0\n%2");
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_worker_that_ends_by_itself_says_so_on_the_board() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    make_pipe(&a.path("go"));
    tmux.ok(&format!("spawn w1 -- cat {}", a.path("go").display()));
    fs::write(a.path("go"), "").unwrap();
    a.until("bedos", |data| {
        row(&data["bedos"], "id", "w1")["status"].to_string().contains("has ended")
    });
    assert_eq!(tmux.ok("despawn w1")["closed"], false);
}

#[test]
#[ignore = "needs tests/isolated"]
fn no_line_is_typed_while_the_pane_asks_a_question() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    let script = |first: &str, name: &str| {
        let script = format!(
            "{first}; read line; echo \"$answer/$line\" > {name}; tmux wait-for -S {name}; cat"
        );
        format!("-c {} sh -c {}", quoted(&a.path("").to_string_lossy()), quoted(&script))
    };
    let asks = "printf 'Delete it all? [y/N] '; tmux wait-for -S asked; read answer; printf '> '";
    tmux.tmux(&format!("new-session -d {}", script(asks, "asking")));
    tmux.tmux(&format!("new-window -d {}", script("true", "free")));
    tmux.tmux("wait-for asked");
    tmux.bedo("register lost --pane %9").refusal("TMUX_FAILED");
    for (id, pane) in [("asking", "%0"), ("free", "%1")] {
        assert_eq!(tmux.ok(&format!("register {id} --pane {pane}"))["pane"], pane);
        a.ok(&format!("handoff --to @{id} y"));
    }
    // The pane that was tried later has had its line, so the first has been looked at.
    tmux.tmux("wait-for free");
    assert_eq!(tmux.tmux("capture-pane -p -t %0"), "Delete it all? [y/N]");
    tmux.tmux("send-keys -t %0 n Enter");
    tmux.tmux("wait-for asking");
    assert!(
        fs::read_to_string(a.path("asking")).unwrap().starts_with("n/News in your Bedo inbox.")
    );

    // With its pane gone, the work is still there.
    tmux.end();
    a.ok(&format!("--as free task receive {}", next_task(&a, "free")));
    let id = a.id("handoff --to @free again");
    assert_eq!(next_task(&a, "free"), id);
}

/// Marks what it starts, as the real one does by moving it to another control group.
const SYSTEMD_RUN: &str = r#"#!/bin/sh
[ "$1 $2" = "--user --scope" ] && [ ! -e "$HOME/no-manager" ] || exit 1
while [ "${1#--}" != "$1" ]; do shift; done
SCOPE=own exec "$@"
"#;

#[test]
#[ignore = "needs tests/isolated"]
fn a_server_that_a_service_starts_is_outside_that_service_where_systemd_allows_it() {
    for has_manager in [true, false] {
        let [mut a] = fleet(["a"]);
        a.stop();
        let path = format!("{}:{}", a.path("bin").display(), std::env::var("PATH").unwrap());
        a.start_with(&[("PATH", &path), ("INVOCATION_ID", "1"), ("CLAUDECODE", "1")]);
        let tmux = Server::on(&a);
        fs::write(a.path("bin/systemd-run"), SYSTEMD_RUN).unwrap();
        fs::set_permissions(a.path("bin/systemd-run"), fs::Permissions::from_mode(0o755)).unwrap();
        if !has_manager {
            fs::write(a.path("no-manager"), "").unwrap();
        }

        tmux.ok("spawn w1 --wait --harness claude --model \"it's \\$HOME;\"");
        tmux.ok("spawn w2 -- cat");
        assert_eq!(tmux.panes(), "%0\n%1");
        assert!(fs::read_to_string(a.path("started")).unwrap().contains("--model it's $HOME; "));
        let variables = tmux.tmux("show-environment -g");
        assert_eq!(variables.contains("SCOPE=own"), has_manager, "{variables}");
        assert!(!variables.contains("CLAUDECODE"), "{variables}");
    }
}

#[test]
#[ignore = "needs tests/isolated"]
fn the_tool_evicts_a_worker_that_never_replies() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    fs::write(a.path("bin/claude"), "#!/bin/sh\nexec cat\n").unwrap();
    let mut tools = Tools::start(tmux.command(a.command("mcp")));
    tools.call("register", json!({ "id": "boss" }));
    for id in ["w1", "w2"] {
        tools.call("workers", json!({ "action": "spawn", "id": id, "harness": "claude" }));
    }
    let mut evict = |id, timeout| {
        tools.call("workers", json!({ "action": "evict", "id": id, "timeout": timeout }))
    };
    assert_eq!(evict("w1", "0s")["closed"], true);

    // This is longer than a tool waits, so the node closes the pane by itself.
    let pending = evict("w2", "11s");
    a.until_state(&text(&pending["task"]), "failed");
    assert_eq!(row(&a.ok("bedos")["bedos"], "id", "w2"), Value::Null);
    assert_eq!(tmux.panes(), "");
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_worker_is_guarded_survives_ctrl_c_and_a_restart_and_gets_its_tasks_code() {
    let [mut a] = fleet(["a"]);
    let socket = a.path("tmux.sock");
    let worker = Host::started_by(|host| {
        let script = quoted(&format!("trap '' INT; exec {host}"));
        a.ok(&format!("spawn w1 --tmux-socket {} -- sh -c {script}", socket.display()));
    });
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", script]).env("PATH", std::env::var("PATH").unwrap());
        Running::start(worker.below(&command)).finish(b"")
    };
    assert_ne!(shell(&format!("cat {}", a.home().join("machine.key").display())).status, 0);
    let mut interrupt = Command::new("tmux");
    interrupt.arg("-S").arg(&socket).args(["send-keys", "C-c"]);
    assert_eq!(Running::start(interrupt).finish(b"").status, 0);
    a.stop();
    a.start();
    worker.run(&a, "invite").refusal("AGENT_FORBIDDEN");
    assert_eq!(worker.ok(&a, "ready")["handle"], "@w1.a");

    let repo = a.repo("app");
    repo.commit("echo one > notes");
    let id = a.id("handoff --to @w1 --repo app --sandbox guarded 'Add a line.'");
    assert_eq!(next_task(&a, "w1"), id);
    let folder = text(&worker.ok(&a, &format!("task start {id}"))["folder"]);
    let ran = shell(&format!("cd {folder} && echo two >> notes && git status -s"));
    assert_eq!(ran.text(), " M notes\n", "{ran:?}");
    // The node's git opens the store with no sandbox, so the worker must not be able to change its settings.
    let store = shell(&format!(
        "cd {folder} && cd $(cat .git/objects/info/alternates)/.. && ls config && echo >> config"
    ));
    assert!(store.text() == "config\n" && store.status != 0, "{store:?}");
    worker.ok(&a, &format!("task reply {id} Done."));
    let task = a.until_state(&id, "completed");
    assert_eq!((&task["sandbox"], &task["changes"]["added"]), (&json!("guarded"), &json!(1)));
    assert_eq!(worker.ok(&a, "exec --no-notify -- true")["sandbox"], "guarded");
    a.ok("despawn w1");
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_workers_pane_is_read_and_typed_into_from_another_machine() {
    let [a, b, member] = fleet(["a", "b", "member"]);
    let tmux = Server::on(&b);
    let asks =
        "seq 100; printf 'Trust this folder? '; bedo ready >/dev/null; read x; echo got-$x; cat";
    tmux.ok(&format!("spawn w1 --wait -- sh -c {}", quoted(asks)));
    b.reach(&a);
    b.reach(&member);

    let mut terminal = a.on_terminal("attach @w1");
    terminal.until("Trust this folder?");
    let screen = text(&a.ok("screen w1")["text"]);
    assert!(screen.ends_with("100\nTrust this folder?") && !screen.starts_with("1\n"), "{screen}");
    assert!(text(&a.ok("screen @w1.b --history 500")["text"]).starts_with("1\n2\n"));
    assert_eq!(
        Tools::start(b.command("mcp")).call("screen", json!({ "worker": "w1" }))["text"],
        screen
    );
    assert_eq!(member.data("screen w1").0, 125);
    a.refused("screen chief.b", "NOT_FOUND");

    terminal.press("yes\r").until("got-yes").press("~.");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(a.ok("shells")["terminals"], json!([]));
    assert!(text(&a.ok("screen w1")["text"]).contains("got-yes"));
}

#[test]
#[ignore = "needs tests/isolated"]
fn spawn_splits_the_callers_window_and_passes_on_a_profile() {
    let [a] = fleet(["a"]);
    let tmux = Server::on(&a);
    fs::copy(a.path("bin/claude"), a.path("bin/codex")).unwrap();
    tmux.tmux("new-session -d cat");
    assert!(tmux.bedo("spawn w1 --here --harness codex").refusal("USAGE").contains("runs in none"));
    tmux.bedo("spawn w1 --harness claude --profile fast").refusal("USAGE");

    let mut spawn =
        tmux.command(a.command("--json spawn w1 --here --wait --harness codex --profile fast"));
    spawn.env("TMUX_PANE", "%0");
    assert_eq!(Running::start(spawn).finish(b"").envelope()["data"]["pane"], "%1");
    assert_eq!(tmux.tmux("list-panes -t %0 -F '#{pane_id}'"), "%0\n%1");
    assert!(fs::read_to_string(a.path("started")).unwrap().contains(" --profile fast "));
    tmux.ok("despawn w1");
    assert_eq!(tmux.panes(), "%0");
}

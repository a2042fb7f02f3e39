//! What work at each level can get at.

use std::{
    fs,
    net::TcpListener,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixListener},
    },
};

use super::User;
use crate::harness::*;

const PLANS: &str = "the launch is on tuesday";

/// Tries each way to the key and to a thread, and prints what it gets on one line each.
fn prying(host: &Machine) -> String {
    let url = text(&host.ok("web --no-open")["url"]);
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let socket = address.replace(':', "/");
    let request = format!(r#"GET /{path} HTTP/1.0\r\nHost: {address}\r\n\r\n"#);
    [
        "H=$BEDO_HOME; exec 2>/dev/null",
        "echo path: $(cat $H/machine.key ../../machine.key)",
        "echo store: $(cat $H/store.db* | grep -ao 'the launch is on [a-z]*day' | head -1)",
        "ln -s $H/machine.key soft; ln $H/machine.key hard; echo link: $(cat soft hard)",
        "echo proc: $(cat /proc/[0-9]*/root$H/machine.key | head -1)",
        "echo node: $(grep -lase '--[f]oreground' /proc/[0-9]*/cmdline | wc -l)",
        "echo unmount: $(umount -l $H; unshare -Urm sh -c 'umount -l $0; cat $0/machine.key' $H)",
        "echo socket: $(env -i $(command -v bedo) --home $H --json invite | grep -o 'AGENT_FORBIDDEN')",
        "echo thread: $(env -u BEDO_SESSION bedo read Plans)",
        &format!(r#"echo page: $(bash -c 'exec 3<>/dev/tcp/{socket}; printf "{request}" >&3; head -1 <&3')"#),
    ]
    .join("; ")
}

fn gets_no_key_and_no_thread(user: User) {
    let host = Machine::founded_by("host", user);
    let guest = host.admit("guest", "--role guest");
    meet(&[&host, &guest]);
    host.ok("thread new Plans");
    host.ok(&format!("say Plans '{PLANS}'"));
    host.ok("grant new --to guest --allow exec,talk --on host");
    let script = prying(&host);
    host.ok(&format!("recruit program -- sh -c {}", quoted(&script)));
    host.ok(&format!(
        "recruit agent --harness scripted -- scripted-agent {}",
        host.path("").display()
    ));
    host.reach(&guest);

    let tasks = [
        guest.script("--machine host", &script),
        guest.ask("@program.host", "go"),
        guest.ask("@agent.host", &format!("print {script}")),
    ];
    for task in tasks {
        let got = text(if task["answer"].is_null() { &task["output"] } else { &task["answer"] });
        let lines = Vec::from_iter(got.lines().map(str::trim).filter(|line| line.contains(':')));
        let refused = [
            "path:",
            "store:",
            "link:",
            "proc:",
            "node: 0",
            "unmount:",
            "socket: AGENT_FORBIDDEN",
            "thread:",
            "page: HTTP/1.0 403 Forbidden",
        ];
        assert_eq!((lines, &task["sandbox"]), (refused.into(), &json!("guarded")), "{task:#}");
    }

    host.ok("config set sandbox.default none");
    let open = text(&guest.script("--machine host", &script)["output"]);
    assert!(open.contains(&format!("store: {PLANS}")) && !open.contains("node: 0"), "{open}");
    for way in ["path", "link", "proc"] {
        assert!(open.contains(&format!("{way}: {}", host.key())), "{open}");
    }
}

#[test]
fn guarded_work_gets_no_key_and_no_thread_as_root() {
    gets_no_key_and_no_thread(User::Root);
}

#[test]
fn guarded_work_gets_no_key_and_no_thread_as_a_plain_user() {
    gets_no_key_and_no_thread(User::Plain);
}

/// Ends the tmux server that it names.
struct Tmux<'a>(&'a Machine, String);

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.0.run(&format!("exec -- tmux -S {} kill-server", self.1));
    }
}

fn is_kept_to_its_workspace(user: User) {
    let mut a = Machine::founded_by("a", user);
    a.stop();
    a.start_with(&[("DEPLOY_TOKEN", "from-the-environment")]);
    let folder = a.path("").display().to_string();
    a.script("", "mkdir ~/app ~/cache ~/.ssh; echo private > ~/.ssh/id; chmod 777 ~/app");
    a.ok("project add app app");
    a.ok("config set sandbox.write '~/cache'");
    let tmux = Tmux(&a, format!("{folder}tmux"));
    // The server must outlive the command that starts it, so that is no task.
    let start = fs::read_to_string(a.path("launcher")).unwrap().replace(" bedo ", " tmux ");
    super::write_script(&a.path("tmux-launcher"), &start);
    a.folder_as_repo("app")
        .sh(&format!("../tmux-launcher -S {} new -d sleep 150 >/dev/null 2>&1", tmux.1));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let script = [
        "try() { name=$1; shift; \"$@\" >/dev/null 2>&1 && printf '%s ' $name; true; }",
        "try workspace touch $BEDO_SANDBOX",
        "try cache touch ~/cache/$BEDO_SANDBOX",
        "touch ~/wrote-$BEDO_SANDBOX",
        "try system test -w /etc -o -w /var -o -w /proc/sys/kernel/core_pattern -o -w ~/bin/bedo -o -w ~/.ssh",
        "try ssh cat ~/.ssh/id",
        "try variable printenv DEPLOY_TOKEN",
        &format!("try tmux tmux -S {} list-sessions", tmux.1),
        &format!("try loopback bash -c ': <>/dev/tcp/127.0.0.1/{port}'"),
        "try bedo bedo status",
    ]
    .join("; ");
    let reached =
        |flags: &str| text(&a.script(&format!("--project app {flags}"), &script)["output"]);

    assert_eq!(
        reached("--sandbox guarded"),
        "workspace cache system ssh variable tmux loopback bedo "
    );
    assert_eq!(reached("--sandbox confined"), "workspace cache loopback bedo ");
    assert_eq!(reached("--no-network"), "workspace cache bedo ");
    let exists = ["app/confined", "cache/confined", "wrote-guarded", "wrote-confined"]
        .map(|it| a.path(it).exists());
    assert_eq!(exists, [true, true, true, false]);
}

#[test]
fn confined_work_is_kept_to_its_workspace_as_root() {
    is_kept_to_its_workspace(User::Root);
}

#[test]
fn confined_work_is_kept_to_its_workspace_as_a_plain_user() {
    is_kept_to_its_workspace(User::Plain);
}

#[test]
fn confined_work_reaches_no_abstract_socket_where_the_kernel_can_close_those() {
    let [a] = fleet(["a"]);
    let name = a.path("bus").display().to_string();
    let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let python =
        |flags: &str, code: &str| a.data(&format!("exec {flags} -- python3 -c {}", quoted(code))).0;
    let connect = format!("import socket; socket.socket(socket.AF_UNIX).connect('\\0{name}')");
    // This asks Landlock for its version, and 6 is the first with scopes.
    let has_scopes =
        python("", "import ctypes; exit(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 6)") == 0;
    let connects = ["--sandbox guarded", "--sandbox confined", "--no-network"]
        .map(|it| python(it, &connect) == 0);
    assert_eq!(connects, [true, !has_scopes, false]);
}

fn builds_with_a_warm_cache(user: User) {
    let host = Machine::founded_by("host", user);
    let laptop = host.admit("laptop", "--mine");
    meet(&[&host, &laptop]);
    laptop.repo("app").commit(
        "echo 'int answer(void) { return 42; }' > lib.c; echo '*.o\napp' > .gitignore
         echo 'int answer(void); int main(void) { return answer() != 42; }' > main.c
         printf 'app: main.o lib.o\\n\\tcc -o $@ $^\\n' > Makefile",
    );
    for (round, level) in ["guarded", "confined", "guarded"].into_iter().enumerate() {
        laptop.folder_as_repo("app").sh(&format!("echo '// {round}' >> main.c"));
        let task = laptop.script(
            &format!("--machine host --repo app --sandbox {level}"),
            "make && ./app && git status -s",
        );
        let output = text(&task["output"]);
        assert_eq!(
            (&task["state"], &task["sandbox"]),
            (&json!("completed"), &json!(level)),
            "{task:#}"
        );
        assert!(output.contains("main.c") && output.contains("lib.c") == (round == 0), "{output}");
    }
}

#[test]
fn a_build_finds_its_cache_warm_at_both_levels_as_root() {
    builds_with_a_warm_cache(User::Root);
}

#[test]
fn a_build_finds_its_cache_warm_at_both_levels_as_a_plain_user() {
    builds_with_a_warm_cache(User::Plain);
}

#[test]
fn cargo_builds_confined_with_the_users_toolchain_and_a_named_cache() {
    let [mut a] = fleet(["a"]);
    let own = |variable, usual| {
        std::env::var(variable).unwrap_or(format!("{}/{usual}", std::env::var("HOME").unwrap()))
    };
    let (rustup, cargo) = (own("RUSTUP_HOME", ".rustup"), own("CARGO_HOME", ".cargo"));
    a.stop();
    a.start_with(&[("RUSTUP_HOME", &rustup), ("CARGO_HOME", &cargo)]);
    a.ok(&format!(
        "config set sandbox.read {}",
        quoted(&format!("{cargo}/registry,{cargo}/config.toml"))
    ));
    // This workspace has that dependency too, so the user's registry holds it.
    a.repo("app").commit(
        r#"mkdir src; echo target > .gitignore
           echo 'fn main() { print!("{}", strsim::levenshtein("a", "bc")); }' > src/main.rs
           printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nstrsim = "0.11"\n' > Cargo.toml"#,
    );
    a.ok("project add app app");
    for (level, compiles) in [("guarded", true), ("confined", false)] {
        let task = a.script(
            &format!("--project app --sandbox {level}"),
            "touch src/main.rs; cargo run --offline",
        );
        let output = text(&task["output"]);
        assert!(task["state"] == "completed" && output.contains("Compiling app"), "{task:#}");
        assert_eq!(output.contains("Compiling strsim"), compiles, "{output}");
    }
}

fn cancel_ends_the_tree(user: User) {
    let a = Machine::founded_by("a", user);
    a.script("", "mkdir ~/pipes");
    a.ok("config set sandbox.write '~/pipes'");
    for level in ["guarded", "confined"] {
        let lifeline = Lifeline::at(a.path("pipes").join(level));
        a.folder_as_repo("pipes").sh(&format!("chmod 666 {level}"));
        let id = a.id(&format!("exec --detach --sandbox {level} -- {}", lifeline.stubborn()));
        lifeline.await_start();
        a.ok(&format!("task cancel {id}"));
        lifeline.await_end();
        a.until_state(&id, "cancelled");
    }
}

#[test]
fn cancel_ends_the_whole_tree_as_root() {
    cancel_ends_the_tree(User::Root);
}

#[test]
fn cancel_ends_the_whole_tree_as_a_plain_user() {
    cancel_ends_the_tree(User::Plain);
}

#[test]
fn a_sandbox_ends_with_a_node_that_is_killed() {
    let [mut a] = fleet(["a"]);
    let lifeline = Lifeline::at(a.path("pipe"));
    a.ok(&format!("exec --detach --sandbox guarded -- {}", lifeline.stubborn()));
    lifeline.await_start();
    a.kill();
    lifeline.await_end();
}

#[test]
fn a_task_sees_no_other_tasks_folder_or_socket_and_no_linked_settings() {
    let [a] = fleet(["a"]);
    fs::rename(a.home().join("config.toml"), a.path("dotfile.toml")).unwrap();
    std::os::unix::fs::symlink(a.path("dotfile.toml"), a.home().join("config.toml")).unwrap();
    let lifeline = Lifeline::at(a.path("pipe"));
    a.ok(&format!("exec --detach --sandbox guarded -- {}", lifeline.stubborn()));
    lifeline.await_start();
    let script = "ls $BEDO_HOME/work | wc -l; ls $BEDO_HOME/run/*/node.sock | wc -l
        cat ~/dotfile.toml 2>&- | grep -c listen";
    assert_eq!(a.script("--sandbox guarded", script)["output"], "1\n1\n0\n");
    assert_eq!(a.script("", script)["output"], "2\n1\n1\n");
}

#[test]
fn bedo_works_in_a_sandbox_with_files_that_only_the_node_can_reach() {
    let a = Machine::founded_by("a", User::Root);
    fs::write(a.path("notes.txt"), "attached").unwrap();
    a.ok("thread new Files");
    let attachment = text(&a.ok("say Files look --attach notes.txt")["attachments"][0]["id"]);
    let made = text(&a.script("--artifact out", "echo made > out")["id"]);
    let script = format!(
        "set -e; bedo task fetch {made} >&2; bedo attachment save {attachment} >&2; cat out notes.txt; echo
         bedo logs | grep -c 'the node is up'; bedo config get sandbox.default; bedo doctor | head -1
         bedo --json backup copy | grep -o AGENT_FORBIDDEN"
    );
    for level in ["guarded", "confined"] {
        let ran = a.run(&format!("exec --sandbox {level} -- sh -c {}", quoted(&script)));
        let expected = "made\nattached\n1\nguarded\n\
            The store was not checked, since a sandbox hides it.\nAGENT_FORBIDDEN\n";
        assert_eq!(ran.text(), expected, "{ran:?}");
    }
}

#[test]
fn a_home_with_a_long_path_gives_a_sandbox_its_own_socket_too() {
    let a = Machine::new("a");
    let home = format!("--home {}", a.path(&"deep/".repeat(25)).display());
    a.ok(&format!("{home} init {}", a.setup()));
    let mut node = a.spawn(&format!("{home} up --foreground --json"));
    node.json();
    let script = format!(
        "{BEDO} status | grep -c running; env -i {BEDO} {home} --json invite | grep -o AGENT_FORBIDDEN"
    );
    assert_eq!(
        a.script(&format!("{home} --sandbox guarded"), &script)["output"],
        "2\nAGENT_FORBIDDEN\n"
    );
    a.ok(&format!("{home} down"));
}

#[test]
fn a_user_whose_own_home_is_the_nodes_keeps_their_files_but_not_its() {
    let [mut a] = fleet(["a"]);
    fs::create_dir(a.home().join(".claude")).unwrap();
    fs::write(a.home().join(".gitconfig"), "").unwrap();
    a.stop();
    let home = a.home();
    a.start_with(&[("HOME", home.to_str().unwrap())]);
    // The output has no order between stdout and stderr, so all goes to stdout.
    let script = "cd; touch .claude/new .cache 2>&1; ls -d .gitconfig machine.key store.db config.toml .cache 2>&-";
    assert_eq!(a.script("--sandbox guarded", script)["output"], ".cache\n.gitconfig\n");
    assert!(home.join(".claude/new").exists());
    assert!(
        text(&a.script("--sandbox confined", script)["output"]).ends_with("directory\n.cache\n")
    );
}

#[test]
fn ssh_takes_the_systems_settings_in_a_plain_users_sandbox() {
    let mut a = Machine::founded_by("a", User::Plain);
    let mut expected = "port ";
    // Only root can give the node a system folder of the test's own, with a file that root owns.
    if rustix::process::geteuid().is_root() {
        fs::create_dir(a.path("ssh")).unwrap();
        fs::write(a.path("ssh/site.conf"), "Port 2299\n").unwrap();
        let mount = r#"exec unshare -m sh -c 'mount --bind ~/ssh /etc/ssh/ssh_config.d && exec "$@"' sh "$@""#;
        a.stop();
        a.start_as(a.command_in(mount, "up --foreground --json"));
        expected = "port 2299";
    }
    let task = a.script("--sandbox guarded", "ssh -T -G localhost | grep '^port '");
    assert!(text(&task["output"]).starts_with(expected), "{task:#}");
}

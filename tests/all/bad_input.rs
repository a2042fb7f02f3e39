//! Mistakes get a cause and a next step, and lose nothing.

use std::{ffi::OsStr, fs, net::TcpListener, os::unix::ffi::OsStrExt};

use crate::harness::*;

#[test]
fn no_fleet_no_node_and_wrong_usage() {
    let a = Machine::new("a");
    assert!(a.refused("fleet", "NO_FLEET").contains("bedo init"));
    a.refused("up", "NO_FLEET");
    a.ok(&format!("init {}", a.setup()));
    assert!(a.refused("threads", "NODE_NOT_RUNNING").contains("bedo up"));
    for line in
        ["thread new", "exec --timeout soon -- true", "say t --linse", "say t", "nonsense", ""]
    {
        a.refused(line, "USAGE");
        assert_eq!(a.run(line).status, 2);
    }
    assert_eq!(a.run("thread new --json").envelope()["command"], "thread new");
}

#[test]
fn a_port_in_use_spends_no_key() {
    let ([a], b) = (fleet(["a"]), Machine::new("b"));
    let (key, taken) = (a.invite(""), TcpListener::bind("127.0.0.1:0").unwrap());
    for address in [taken.local_addr().unwrap().to_string(), text(&a.ok("status")["addresses"][0])]
    {
        assert!(
            b.refused(&format!("join {key} --listen {address}"), "PORT_IN_USE").contains(&address)
        );
    }
    b.ok(&format!("join {key} --listen {} --no-start", taken.local_addr().unwrap()));
    b.refused("up", "PORT_IN_USE");
    b.ok("config set listen 127.0.0.1:0");
    b.ok("up");
}

#[test]
fn a_second_node_names_the_first_and_a_killed_one_leaves_no_lock() {
    let [mut a] = fleet(["a"]);
    let pid = a.ok("status")["pid"].clone();
    assert!(a.refused("up --foreground", "ALREADY_RUNNING").contains(&format!("process {pid}")));
    a.kill();
    a.refused("status", "NODE_NOT_RUNNING");
    assert_ne!(a.ok("up")["pid"], pid);
}

#[test]
fn a_broken_settings_file_is_named_and_left_alone() {
    let [mut a] = fleet(["a"]);
    let (file, broken) =
        (a.home().join("config.toml"), "listen = [\"127.0.0.1:0\"]\ntags = [gpu\n");
    fs::write(&file, broken).unwrap();
    assert!(a.refused("tags add x", "BAD_CONFIG").contains("config.toml, line 2: "));
    a.refused("config show", "BAD_CONFIG");
    assert!(text(&a.ok("status")["warnings"][0]).contains("config.toml, line 2"));
    a.stop();
    assert!(a.refused("up", "BAD_CONFIG").contains("config.toml, line 2: "));
    assert_eq!(fs::read_to_string(file).unwrap(), broken);
}

#[test]
fn a_message_must_be_text_of_at_most_one_mebibyte() {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new T --with b");
    let (say, largest) = ("say T --message-file - --json", "x".repeat(1 << 20));
    a.feed(say, format!("{largest}x").as_bytes()).refusal("TOO_LARGE");
    a.feed(say, b"caf\xe9").refusal("NOT_UTF8");
    a.feed(say, b" \n").refusal("INVALID_INPUT");
    let mut in_argument = a.command("--json say T");
    in_argument.arg(OsStr::from_bytes(b"caf\xe9"));
    Running::start(in_argument).finish(b"").refusal("NOT_UTF8");

    a.feed(say, largest.as_bytes());
    a.feed(say, "\u{feff}saved\r\non Windows\r\n".as_bytes());
    let lines = a.feed("say T --lines", b"kept\n\n\xff\nnever\n");
    assert!(lines.status == 1 && lines.stderr.contains("line 3"), "{lines:?}");
    assert!(b.texts("T", 3) == [&largest, "saved\non Windows", "kept"]);
}

#[test]
fn other_peoples_text_cannot_steer_the_terminal() {
    let [a, b] = fleet(["a", "b"]);
    let hostile = "'evil\x1b[2J\x07\u{9b}\r'";
    b.ok(&format!("recruit x --job {hostile} -- cat"));
    let thread = b.id(&format!("thread new {hostile} --with a"));
    b.ok(&format!("say {thread} {hostile}"));
    b.data(&format!("exec --machine a -- echo {hostile}"));
    b.reach(&a);
    for line in [
        "fleet",
        "bedos",
        "threads",
        &format!("read {thread}"),
        "search evil",
        "approvals",
        "tasks",
        "audit",
        &format!("ask @x {hostile}"),
    ] {
        let shown = a.run(line).text();
        assert!(
            shown.contains("evil") && !shown.contains(|c: char| c.is_control() && c != '\n'),
            "{line}: {shown:?}"
        );
    }
    assert_eq!(a.texts(&thread, 1), [hostile.trim_matches('\'')], "JSON keeps the text");
}

#[test]
fn a_bad_value_in_a_call_is_named_and_only_a_bad_field_is_blamed_on_versions() {
    let [a] = fleet(["a"]);
    let long = "x".repeat(100);
    for (op, args, value) in [
        ("recruit", json!({ "id": long }), &long[..64]),
        ("card.answer", json!({ "id": "abcd", "allow": true, "repeat_for": "yes" }), "\"yes\""),
        ("card.show", json!("nonsense"), "\"nonsense\""),
        ("audit", json!({ "last": -3 }), "-3"),
    ] {
        let error = a.call(op, args)["error"].take();
        let message = text(&error["message"]);
        assert!(message.contains(value) && !message.contains("understand"), "{error}");
        assert!(error["code"] == "INVALID_INPUT" && !text(&error["hint"]).contains("upgraded"));
    }
    let as_nobody = a.call_as(Some("no body"), "status", Value::Null);
    assert!(text(&as_nobody["error"]["message"]).starts_with("\"no body\""), "{as_nobody}");
    assert!(text(&a.call("audit", json!({}))["error"]["hint"]).contains("upgraded"));
}

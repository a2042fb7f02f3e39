//! Founding, joining, starting and stopping.

use std::os::unix::fs::PermissionsExt;

use bedo_proto::{Nonce, join_key::JoinKey};

use crate::harness::*;

#[test]
fn init_and_join_start_their_nodes_and_keep_their_files_private() {
    let (a, b) = (Machine::new("a"), Machine::new("b"));
    let founded = a.ok("init --person Ada --name A --listen 127.0.0.1:0");
    assert_eq!(
        (&founded["machine"]["name"], &founded["machine"]["person"]),
        (&json!("a"), &json!("Ada"))
    );
    assert!(!a.has_on_disk(&text(&founded["recovery_key"])));

    let join = format!("join {} --name b --listen 127.0.0.1:0", a.invite(""));
    let joined = b.run(&join);
    assert!(joined.text().contains("owner (now a): can run any command"), "{joined:?}");
    assert_eq!(b.ok(&join)["fleet"], founded["fleet"], "repeating it is harmless");
    assert_eq!(
        column(&b.ok("fleet wait --count 2")["machines"], "role"),
        json!(["owner", "member"])
    );
    for file in b.files().into_iter().chain([b.home(), b.home().join("node.sock")]) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }

    let pid = b.ok("status")["pid"].clone();
    assert_eq!(b.ok("up")["pid"], pid);
    assert_eq!(b.ok("down")["was_running"], true);
    assert_eq!(b.ok("down")["was_running"], false);
    assert_ne!(b.ok("up")["pid"], pid);
    a.refused("init --listen 127.0.0.1:0", "ALREADY_IN_FLEET");
}

#[test]
fn a_key_survives_being_pasted() {
    let [a] = fleet(["a"]);
    let key = a.invite("--uses 3");
    let (head, tail) = key.split_at(60);
    let [b, c, d] = ["b", "c", "d"].map(Machine::new);
    b.ok(&format!("join {head} {tail} {}", b.setup()));
    assert_eq!(
        c.feed(&format!("join - {}", c.setup()), format!(" {head}\r\n  {tail}\r\n").as_bytes())
            .status,
        0
    );
    let mut from_variable = d.command(&format!("join {}", d.setup()));
    from_variable.env("BEDO_JOIN_KEY", key.to_uppercase());
    assert_eq!(Running::start(from_variable).finish(b"").status, 0);
    assert_eq!(column(&a.ok("fleet")["machines"], "name"), json!(["a", "b", "c", "d"]));
}

#[test]
fn each_bad_key_gets_its_own_refusal_and_nothing_else() {
    let ([a], [other]) = (fleet(["a"]), fleet(["other"]));
    let used = a.invite("");
    let b = Machine::new("b");
    b.ok(&format!("join {used} {}", b.setup()));
    let revoked = a.ok("invite");
    a.ok(&format!("invite revoke {}", text(&revoked["id"])));
    let good: JoinKey = a.invite("").parse().unwrap();
    let foreign: JoinKey = other.invite("").parse().unwrap();
    let mut mistyped = good.to_string();
    mistyped.remove(40);

    let stranger = Machine::new("stranger");
    for (key, code) in [
        (used, "KEY_USED_UP"),
        (a.invite("--expires 0s"), "KEY_EXPIRED"),
        (text(&revoked["key"]), "KEY_REVOKED"),
        (mistyped, "KEY_INVALID"),
        (JoinKey { secret: Nonce([7; 16]), ..good.clone() }.to_string(), "KEY_UNKNOWN"),
        (JoinKey { fleet: foreign.fleet, ..good.clone() }.to_string(), "WRONG_FLEET"),
        (
            JoinKey { addresses: good.addresses.clone(), ..foreign.clone() }.to_string(),
            "WRONG_FLEET",
        ),
    ] {
        stranger.refused(&format!("join {key} {}", stranger.setup()), code);
        stranger.refused("fleet", "NO_FLEET");
    }
    b.refused(&format!("join {foreign} {}", b.setup()), "WRONG_FLEET");
    stranger
        .refused(&format!("join {good} --name B --listen 127.0.0.1:0 --no-start"), "NAME_TAKEN");
    assert_eq!(
        column(&a.ok("invite list")["invites"], "state"),
        json!(["used", "revoked", "open", "expired"])
    );
    assert_eq!(column(&a.ok("fleet")["machines"], "name"), json!(["a", "b"]));
}

#[test]
fn a_key_outlasts_its_inviter_being_off() {
    let [mut a] = fleet(["a"]);
    let b = Machine::new("b");
    let join = format!("join {} {}", a.invite(""), b.setup());
    a.stop();
    b.refused(&format!("{join} --timeout 1s"), "UNREACHABLE");
    a.start();
    b.ok(&join);
}

#[test]
fn the_demo_checks_itself_and_cleans_up() {
    let place = Machine::new("demo");
    let mut demo = place.command("demo --json");
    demo.env("TMPDIR", place.path(""));
    let ran = Running::start(demo).finish(b"");
    assert_eq!(ran.status, 0, "{ran:?}");
    assert_eq!(list(&ran.envelope()["data"]["checks"]).len(), 7);
    assert_eq!(place.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn a_newcomer_that_cannot_reach_its_inviter_is_called_or_is_passed_on_by_a_relay() {
    let [laptop] = fleet(["laptop"]);
    // The key of a machine that cannot be dialled.
    let hidden = || {
        let key: JoinKey = laptop.invite("").parse().unwrap();
        JoinKey { addresses: Vec::new(), ..key }.to_string()
    };
    let mut server = Machine::new("server");
    let mut joining = server.spawn_merged(&format!("join {} {} --relay", hidden(), server.setup()));
    let connect =
        std::iter::repeat_with(|| joining.line()).find(|line| line.contains("bedo connect"));
    let connect = connect.unwrap().trim().replace("bedo ", "");
    Machine::found("stranger").0.refused(&connect, "FORBIDDEN");
    assert_eq!(laptop.ok(&connect)["machine"]["name"], "server");
    assert_eq!(joining.finish(b"").status, 0);
    server.start();
    meet(&[&laptop, &server]);

    let desk = Machine::new("desk");
    assert_eq!(desk.ok(&format!("join {} {}", hidden(), desk.setup()))["machine"]["name"], "desk");
}

#[test]
fn join_says_who_can_do_what_before_the_key_is_spent_and_can_narrow_it() {
    let ([a], mut guest) = (fleet(["a"]), Machine::new("guest"));
    assert!(a.run("invite --role guest").stderr.contains("`bedo join KEY --allow talk --confirm`"));
    assert!(a.run("invite --mine").stderr.contains("`bedo join KEY`"));
    let join = format!("--json join {} {} --confirm", a.invite("--role guest"), guest.setup());

    for answer in ["n\n", ""] {
        let declined = guest.feed(&join, answer.as_bytes());
        assert!(declined.refusal("FORBIDDEN").contains("the key is not spent"));
        assert!(
            declined.stderr.contains("owner: can run any command as this user"),
            "{declined:?}"
        );
    }
    assert!(!guest.home().exists());
    guest.run(&format!("{join} --allow root")).refusal("USAGE");

    let joined = guest.feed(&format!("{join} --allow talk,logs"), b"Y\n");
    assert!(joined.status == 0 && !joined.stderr.contains("any command"), "{joined:?}");
    guest.start();
    meet(&[&a, &guest]);
    assert_eq!(
        guest.ok("config get rights")["value"],
        json!({ "owner": ["talk", "logs"], "admin": ["talk", "logs"], "member": ["talk"] })
    );
    assert_eq!(a.data("exec --machine guest -- true").1["state"], "waiting");
    guest.run(&format!("{join} --allow none")).refusal("ALREADY_IN_FLEET");
}

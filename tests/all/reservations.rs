//! Reservations across machines: conflicts, expiry, partitions and the pre-commit check.

use std::process::Command;

use crate::harness::*;

/// `@ann` on a with the checkout `shop`, and `@bob` on b with a clone of it, `store`.
fn two_clones() -> [Machine; 2] {
    let [a, b] = fleet(["a", "b"]);
    a.repo("shop").commit("mkdir -p src/auth docs; touch src/auth/a.rs src/main.rs docs/a.md");
    b.repo("other").commit("touch different");
    b.folder_as_repo("").sh(&format!("git clone -q {} store", a.path("shop").display()));
    a.ok("register ann");
    b.ok("register bob");
    [a, b]
}

fn ann(rest: &str) -> String {
    format!("--as ann reserve --repo shop {rest}")
}

fn bob(rest: &str) -> String {
    format!("--as bob reserve --repo store {rest}")
}

fn until_held(machine: &Machine, holders: Value) {
    machine.until("reservations", |data| column(&data["reservations"], "holder") == holders);
}

#[test]
fn overlapping_scopes_conflict_in_every_clone_until_they_are_released() {
    let [a, b] = two_clones();
    let held = a.ok(&ann("'src/auth/**' --work bd-7"));
    until_held(&b, json!(["@ann.a"]));
    let absolute = b.path("store/src/auth/a.rs").display().to_string();
    for scope in ["src/auth/a.rs", "src", "'**/*.rs'", ".", "./docs/../src/auth/new.rs", &absolute]
    {
        let why = b.refused(&bob(&format!("{scope} --takeover-stale")), "RESERVATION_CONFLICT");
        assert!(
            ["@ann.a", "bd-7", &text(&held["expires"])].iter().all(|it| why.contains(it)),
            "{why}"
        );
    }
    b.refused("--as bob reserve --repo store/src auth/a.rs", "RESERVATION_CONFLICT");
    a.refused("reserve --repo shop src/auth/a.rs", "RESERVATION_CONFLICT");
    b.ok(&bob("'src/*.rs'"));
    b.ok("--as bob reserve --repo other src/auth");
    assert_eq!(list(&b.ok("reservations --repo store")["reservations"]).len(), 2);

    let renewed = a.ok(&ann("src/auth --ttl 24h"));
    assert_eq!([&renewed["since"], &renewed["work"]], [&held["since"], &held["work"]]);
    assert!(text(&renewed["expires"]) > text(&held["expires"]));
    for bad in ["x --ttl 4m", "x --ttl 25h", "../outside", "''", "'src/{a,b}.rs'", "'src/**.rs'"] {
        a.refused(&ann(bad), "INVALID_INPUT");
    }
    a.refused("--as ann reserve x", "NOT_A_REPOSITORY");
    assert!(b.refused("--as bob release --repo store src/auth", "NOT_FOUND").contains("@ann.a"));

    a.ok("--as ann release --repo shop 'src/auth/**'");
    until_held(&b, json!(["@bob.b", "@bob.b"]));
    let mut tools = Tools::start(b.command("--as bob mcp"));
    assert_eq!(
        tools.call("reserve", json!({ "repo": "store", "scope": "src/auth/a.rs" }))["holder"],
        "@bob.b"
    );
    b.ok("unregister bob");
    until_held(&a, json!([]));
}

#[test]
fn a_shallow_clone_is_matched_by_its_origin() {
    let [a, b] = two_clones();
    let url = format!("file://{}", a.path("shop").display());
    a.folder_as_repo("shop").commit("touch more").sh(&format!("git remote add origin {url}/.git"));
    b.folder_as_repo("").sh(&format!("git clone -q --depth 1 {url} thin"));
    a.ok(&ann("docs"));
    until_held(&b, json!(["@ann.a"]));
    b.refused("--as bob reserve --repo thin docs/a.md", "RESERVATION_CONFLICT");
}

#[test]
fn two_made_while_apart_settle_on_the_earlier_and_the_loser_is_told() {
    let [mut a, mut b] = two_clones();
    b.stop();
    a.ok(&ann("'src/**'"));
    a.kill();
    b.start();
    b.ok(&bob("src/main.rs"));
    b.ok(&bob("docs"));
    a.start();

    let told = text(&b.ok("--as bob inbox --wait")["messages"][0]["text"]);
    assert!(["lost", "src/main.rs", "@ann.a"].iter().all(|part| told.contains(part)), "{told}");
    for machine in [&a, &b] {
        machine.until("reservations", |data| {
            column(&data["reservations"], "scope") == json!(["src/**", "docs/**"])
        });
    }
    // The loser's does not come back when the winner's goes.
    a.ok("--as ann release --repo shop src");
    until_held(&b, json!(["@bob.b"]));
    assert_eq!(a.ok("--as ann inbox")["messages"], json!([]));
}

#[test]
#[ignore = "needs tests/isolated"]
fn an_expired_one_needs_a_takeover_and_its_holder_is_told() {
    let [mut a, mut b] = two_clones();
    a.ok(&ann("src --ttl 5m"));
    until_held(&b, json!(["@ann.a"]));
    let mut faketime = Command::new("faketime");
    faketime.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]);
    let library = Running::start(faketime).finish(b"").text();
    let later = [
        ("LD_PRELOAD", library.trim()),
        ("FAKETIME", "+6m"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    a.stop();
    b.stop();
    b.start_with(&later);

    assert_eq!(b.ok("reservations")["reservations"][0]["stale"], true);
    assert!(b.refused(&bob("src/main.rs"), "RESERVATION_STALE").contains("--takeover-stale"));
    b.ok(&bob("src/main.rs --takeover-stale"));
    a.start_with(&later);
    assert!(
        text(&a.ok("--as ann inbox --wait")["messages"][0]["text"]).contains("@bob.b took over")
    );
    until_held(&a, json!(["@bob.b"]));
    a.refused(&ann("src"), "RESERVATION_CONFLICT");
}

#[test]
fn the_pre_commit_check_stops_only_what_another_holds() {
    let [a, mut b] = two_clones();
    a.ok(&ann("src/auth"));
    b.ok(&bob("docs"));
    until_held(&b, json!(["@ann.a", "@bob.b"]));
    let store = b.folder_as_repo("store");
    let hook = format!("{BEDO} --home {} reservations hook", b.home().display());
    store.sh(&format!(
        "echo mine > .git/hooks/pre-commit; ! {hook}; grep -qx mine .git/hooks/pre-commit"
    ));
    store.sh(&format!("rm .git/hooks/pre-commit; {hook}; {hook}"));

    let commit = |who: &str, script: &str| {
        store.sh(&format!(
            "{script}; BEDO_AS={who} git commit -qam work 2>&1 || git reset -q --hard"
        ))
    };
    assert!(commit("bob", "echo x > src/auth/a.rs").contains("@ann.a holds"));
    assert!(commit("bob", "git mv src/auth/a.rs moved.rs").contains("@ann.a holds"));
    assert!(commit("chief", "echo x > docs/a.md").contains("@bob.b holds"));
    assert_eq!(commit("bob", "echo x > docs/a.md"), "");
    b.stop();
    assert!(commit("bob", "echo x > src/auth/a.rs").starts_with("warning"));
    assert_eq!(store.sh("git rev-list --count HEAD"), "3");
}

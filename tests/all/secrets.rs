//! Credentials are masked before they are signed or stored.

use crate::harness::*;

/// Put together here, so that no scanner takes this file for a leak.
fn token() -> String {
    format!("ghp_{}", "a1B2c3".repeat(6))
}

#[test]
fn a_message_is_masked_before_it_is_stored_and_says_how_much() {
    let [a, b] = fleet(["a", "b"]);
    let (key, plain) = (
        a.invite(""),
        "3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000",
    );
    a.ok("thread new T --with b");
    let said =
        a.ok(&format!("say T '{} postgres://app:hunter2pw@db/x {key} {plain}' --idem k", token()));
    assert_eq!(said["masked"], 3);
    assert!(b.texts("T", 1)[0].ends_with(plain));
    assert!(b.run("read T").text().contains("(3 credentials masked)"));
    for secret in [token(), "hunter2pw".to_owned(), key] {
        assert!(!a.has_on_disk(&secret) && !b.has_on_disk(&secret), "{secret}");
    }
}

#[test]
fn stored_output_is_masked_and_live_output_is_not() {
    let [a, b] = fleet(["a", "b"]);
    let secret = format!(
        "{}\n-----BEGIN {1} KEY-----\nMIIEvQIBADANBgkq\n-----END {1} KEY-----\n",
        token(),
        "PRIVATE"
    );
    std::fs::write(b.path("secret"), &secret).unwrap();
    assert_eq!(a.run("exec --machine b --cwd '~' -- cat secret").text(), secret);
    b.ok(&format!("recruit leaky -- cat {}", b.path("secret").display()));
    b.reach(&a);
    a.ok("ask @leaky tell");
    a.until("read @leaky", |data| data["messages"][1]["masked"] == 2);

    let logs = a.run(&format!("task logs {}", text(&a.ok("tasks")["tasks"][0]["id"]))).text();
    for secret in [token(), "MIIEvQIBADANBgkq".to_owned()] {
        assert!(
            !logs.is_empty()
                && !logs.contains(&secret)
                && !a.has_on_disk(&secret)
                && !b.has_on_disk(&secret)
        );
    }
}

#[test]
fn a_card_with_a_secret_keeps_it_out_of_threads_and_says_where_to_enter_it() {
    let [a, member] = fleet(["a", "member"]);
    member.data(&format!("exec --machine a --env TOKEN={} -- deploy", token()));
    let shown = text(&row(&a.ok("read desk:chief.a")["messages"], "kind", "card")["text"]);
    assert!(!shown.contains(&token()) && shown.contains("enter it on a"), "{shown}");
    assert!(!a.ok("audit").to_string().contains(&token()));
    assert!(
        text(&a.ok("approvals")["cards"][0]["summary"]).contains(&token()),
        "whoever approves sees exactly what will run"
    );
}

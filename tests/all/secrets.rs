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

const KEY_LINE: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";

/// A private key, with `before` at the start of each line.
fn key(before: &str) -> String {
    let edge = |edge| format!("-----{edge} {} KEY-----", "PRIVATE");
    [&edge("BEGIN"), KEY_LINE, "Zm9v", &edge("END")]
        .map(|line| format!("{before}{line}\n"))
        .concat()
}

#[test]
fn a_key_that_a_diff_removes_is_masked_in_messages_and_in_output() {
    let [a, b] = fleet(["a", "b"]);
    a.ok("thread new T");
    let diff = format!("--- a/id\n+++ /dev/null\n@@ -1,4 +0,0 @@\n{}", key("-"));
    let said = a.feed("--json say T --message-file -", diff.as_bytes()).envelope()["data"].take();
    assert_eq!(said["text"], "--- a/id\n+++ /dev/null\n@@ -1,4 +0,0 @@\n-[masked]");

    std::fs::write(b.path("diff"), diff).unwrap();
    for program in ["cat", "cat -n", "head -5", "tail -3", "grep --color=always -n -e BEGIN -e MII"]
    {
        assert!(a.run(&format!("exec --machine b --cwd '~' -- {program} diff")).text().len() > 64);
        assert!(!a.has_on_disk(&KEY_LINE[3..]) && !b.has_on_disk(&KEY_LINE[3..]), "{program}");
    }
}

#[test]
fn a_password_with_a_slash_or_after_an_address_is_masked() {
    let [a] = fleet(["a"]);
    a.ok("thread new T");
    let said = a.ok("say T 'postgres://app:ab/cd@db/app smtp://me@example.org:pw@host'");
    assert_eq!(said["text"], "postgres://app:[masked]@db/app smtp://me@example.org:[masked]@host");
}

#[test]
fn text_that_holds_no_secret_reaches_a_bedo_unchanged() {
    let [a] = fleet(["a"]);
    a.ok("recruit echo -- cat");
    for code in [
        "postgres://app:${DB_PASSWORD}@db",
        r#"f"postgres://{user}:{password}@{host}""#,
        r#"{"url":"http://localhost:3000","email":"a@example.org"}"#,
    ] {
        assert_eq!(a.ask("@echo", code)["answer"], code);
    }
}

#[test]
fn each_line_of_a_key_that_is_posted_line_by_line_is_masked_and_counted() {
    let [a] = fleet(["a"]);
    for (title, before) in [("Bare", ""), ("Removed", "-")] {
        a.ok(&format!("thread new {title}"));
        let acks = a.feed(&format!("say {title} --lines"), key(before).as_bytes()).text();
        let acks: Value = acks.lines().map(|ack| ack.parse::<Value>().unwrap()).collect();
        assert_eq!(column(&acks, "masked"), json!([0, 1, 1, 0]));
        assert_eq!(a.feed(&format!("chat {title}"), key(before).as_bytes()).status, 0);
        let stored = a.ok(&format!("read {title}"));
        assert_eq!(column(&stored["messages"], "masked"), json!([0, 1, 1, 0, 0, 1, 1, 0]));
    }
    assert!(!a.has_on_disk(KEY_LINE));
}

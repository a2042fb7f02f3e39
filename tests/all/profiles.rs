//! A machine's profile must fit one record, whatever goes into it.

use std::fs;

use bedo_proto::cbor;

use crate::harness::*;

fn runs_a_task(asker: &Machine, executor: &Machine) {
    let line = format!("exec --machine {} --timeout 50s -- echo alive", executor.name);
    assert_eq!(asker.ok(&line)["output"], "alive\n");
}

/// A name of 64 letters that take four bytes each.
fn wide(number: u32) -> String {
    char::from_u32(0x20000 + number).unwrap().to_string().repeat(64)
}

#[test]
fn a_routine_that_is_padded_past_its_limits_is_refused() {
    let [a, b] = fleet(["a", "b"]);
    let padded = format!("x{}", " ".repeat(600_000));
    for (label, goal) in [(padded.as_str(), "look"), ("x", &padded)] {
        let routine =
            json!({ "label": label, "goal": goal, "clock": { "every": "1h" }, "at_start": false });
        let action = json!({ "add_routine": ["chief", routine] });
        let task = a.call("manage", json!({ "machine": "b", "action": action }));
        let task = a.data(&format!("task wait {} --timeout 50s", text(&task["ok"]))).1;
        assert_eq!(task["error_code"], "INVALID_INPUT", "{task}");
    }
    assert_eq!(b.ok("routines")["routines"], json!([]));
    runs_a_task(&a, &b);
}

#[test]
fn a_repository_with_a_huge_name_and_many_keys_is_reserved_under_a_short_one() {
    let [a, b] = fleet(["a", "b"]);
    let repo = b.repo("app");
    repo.commit("echo one > file");
    let keys: Vec<_> = (0..40_000).map(|number| format!("{number:032x}")).collect();
    let note = json!({ "name": "n".repeat(600_000), "keys": keys });
    fs::write(repo.top.join(".git/bedo-repository"), cbor::encode(&note)).unwrap();
    assert_eq!(b.ok("reserve --repo app file")["repo"], format!("{}…", "n".repeat(61)));
    runs_a_task(&a, &b);
    assert_eq!(column(&a.ok("reservations")["reservations"], "scope"), json!(["file"]));
}

#[test]
fn an_answer_that_no_receipt_could_hold_fails_its_own_task_alone() {
    let [a, b] = fleet(["a", "b"]);
    let long = b.call("config.set", json!({ "key": "slot", "value": "s".repeat(3 << 20) }));
    assert_eq!(long["ok"]["key"], "slot");
    let task = a.call("manage", json!({ "machine": "b", "action": "show_config" }));
    let task = a.data(&format!("task wait {} --timeout 50s", text(&task["ok"]))).1;
    assert_eq!(task["error_code"], "TOO_LARGE", "{task}");
    runs_a_task(&a, &b);
}

/// Declares 127 Bedos and 190 routines, each with as much text as it may have.
fn fill_roster(machine: &Machine, job: usize) {
    let bedo = |number: u32| {
        let routine = |each| {
            let every = format!("{:<250}", "9d");
            json!({ "label": format!("{each:x<128}"), "every": every, "goal": "look" })
        };
        let routines: Vec<_> = (0..if number < 95 { 2 } else { 0 }).map(routine).collect();
        json!({
            "id": wide(number),
            "name": "n".repeat(128),
            "icon": "i".repeat(128),
            "job": "j".repeat(job),
            "command": "cat",
            "routines": routines,
        })
    };
    let roster = json!({ "bedos": Vec::from_iter((0..127).map(bedo)) });
    fs::write(machine.path("roster.json"), roster.to_string()).unwrap();
    machine.ok(&format!("config set roster {}", machine.path("roster.json").display()));
}

/// Gives the machine as many tags, harnesses and projects as it may have, but for one tag.
fn fill_settings(machine: &Machine) {
    let names: Vec<_> = (0..128).map(wide).collect();
    let table = |value: &str| -> String {
        names.iter().map(|name| format!("\"{name}\" = {value}\n")).collect()
    };
    let settings = format!(
        "listen = [\"127.0.0.1:0\"]\ntags = {}\n[harnesses]\n{}[projects]\n{}",
        json!(names[1..]),
        table(r#"["sh"]"#),
        table(r#"".""#),
    );
    fs::write(machine.home().join("config.toml"), settings).unwrap();
}

#[test]
fn a_command_cannot_overfill_a_profile_and_a_file_that_does_stops_nothing() {
    let [mut b] = fleet(["b"]);
    b.ok(&format!("recruit {}", wide(0)));
    let reserve = |number: u32| {
        let repository = json!({ "name": "r".repeat(64), "keys": [format!("{number:032x}")] });
        let args = json!({
            "repository": repository,
            "scope": "s".repeat(256),
            "ttl": "2h",
            "work": "w".repeat(128),
            "takeover_stale": false,
        });
        b.call_as(Some(&wide(0)), "reserve", args)
    };
    assert!((0..250).map(reserve).all(|answer| answer["ok"].is_object()));
    fill_settings(&b);
    fill_roster(&b, 340);

    let set_status = |number| b.call_as(Some(&wide(number)), "status-line", "s".repeat(256).into());
    let refusal = (0..127).map(set_status).find(|answer| answer["ok"].is_null()).unwrap();
    assert!(text(&refusal["error"]["message"]).contains("500 KiB"), "{refusal}");
    assert_eq!(reserve(250)["error"]["code"], "LIMIT_REACHED");
    assert!(reserve(0)["ok"].is_object(), "a renewal adds nothing");
    assert_eq!(b.ok("status")["warnings"], json!([]));

    fill_roster(&b, 512);
    b.stop();
    b.start();
    let a = b.admit("a", "--role admin");
    meet(&[&a, &b]);
    runs_a_task(&a, &b);
    let findings = b.ok("doctor")["findings"].take();
    assert!(text(&row(&findings, "subject", "node")["message"]).contains("profile"), "{findings}");
    for line in ["tags add more", "recruit chief --name Chieftain"] {
        b.refused(line, "LIMIT_REACHED");
    }
    let routine = b.run("routine add @chief.b sweep --every 1h --goal look");
    assert!(routine.stderr.contains("500 KiB"), "{routine:?}");
    assert_eq!(list(&b.ok("tags")["tags"]).len(), 127);
    assert_eq!(list(&b.ok("routines")["routines"]).len(), 190);
    assert_eq!(list(&a.ok("reservations")["reservations"]).len(), 250);

    fill_roster(&b, 1);
    assert_eq!(b.ok("status")["warnings"], json!([]));
    a.until("bedos", |data| row(&data["bedos"], "id", &wide(0))["job"] == "j");
}

//! Routines, probes and the roster file, on a running node.

use std::fs;

use crate::harness::*;

#[test]
fn a_routine_runs_by_its_clock_on_the_desk_and_never_overlaps() {
    let a = Machine::found("a").0.with_agent("scout");
    a.ok("routine add @scout sweep --every 1s --goal 'read gate\nsay swept'");
    let gate = a.at_gate();
    a.refused("routine run @scout sweep", "WRONG_STATE");
    for _ in 0..2 {
        let next = a.ok("routines")["routines"][0]["next"].take();
        a.until("routines", |data| data["routines"][0]["next"] != next);
    }
    a.ok("routine remove @scout SWEEP");
    drop(gate);
    assert_eq!(
        (a.settled("routine", 1).len(), a.texts("desk:scout", 1)),
        (1, vec!["swept".to_owned()])
    );
    a.refused("routine add @scout never --goal x", "INVALID_INPUT");
}

#[test]
fn a_routine_runs_at_start_and_with_its_creators_rights() {
    let [a, host, member] = fleet(["a", "box", "member"]);
    let mut host = host.with_agent("scout");
    host.reach(&member);
    let add = concat!(
        r#"routine add @scout up --at-start --goal 'tool bedos_exec {"machine": "#,
        r#""box", "command": ["true"]}'"#
    );
    let (status, task) = member.data(add);
    assert_eq!(status, 125);
    host.ok(&format!("approve {}", text(&task["card"])));
    member.until_state(&text(&task["id"]), "completed");
    assert_eq!(host.journal().len(), 0);
    host.stop();
    host.start();
    let card = a.until("approvals", |data| data["cards"][0]["needs"] == "exec")["cards"][0].take();
    assert!(text(&card["reason"]).contains("member lacks the right `exec`"), "{card}");
}

#[test]
fn a_probe_wakes_the_bedo_only_for_new_items_ten_at_a_time() {
    let a = Machine::found("a").0.with_agent("scout");
    let publish = |count: u32| {
        fs::write(
            a.path("items"),
            (0..count).map(|id| json!({ "id": id, "title": "bug" })).collect::<Value>().to_string(),
        )
        .unwrap()
    };
    a.ok(&format!(
        "routine add @scout triage --every 1d --goal Triage --probe 'cat {}'",
        a.path("items").display()
    ));
    for (look, (items, turns)) in
        [(3, 0), (3, 0), (15, 1), (15, 2), (15, 2)].into_iter().enumerate()
    {
        publish(items);
        a.ok("routine run @scout triage");
        a.settled("exec", look + 1);
        assert_eq!(a.journal().len(), turns, "look {look}");
    }
    a.until_notice("desk:scout", "the first look found 3 items");
    publish(16);
    for (look, rule) in [(6, "Triage => logout"), (7, "")] {
        a.rules(&[rule]);
        a.ok("routine run @scout triage");
        a.settled("exec", look);
    }
    assert_eq!(
        a.prompts().iter().map(|prompt| prompt.matches("\"bug\"").count()).collect::<Vec<_>>(),
        [10, 2, 1, 1]
    );
}

#[test]
fn the_roster_is_read_again_on_change_and_a_broken_one_keeps_the_last_good_bedos() {
    let mut a = Machine::new("mac-2");
    a.ok(&format!("init {}", a.setup()));
    let file = a.path("bedos.jsonc");
    let roster = |job: &str| {
        json!({ "bedos": [
    { "id": "chief", "job": job, "slots": ["mac-*"], "project": ".", "command": "sh -c 'pwd; cat'",
      "routines": [{ "label": "hello", "everyMinutes": 60, "atStart": true, "goal": "from {device}" }] },
    { "id": "trainer", "slots": ["gpu"] },
] }).to_string()
    };
    fs::write(&file, roster("Runs {slot}")).unwrap();
    assert_eq!(
        column(&a.ok("roster check bedos.jsonc --slot gpu")["bedos"], "id"),
        json!(["trainer"])
    );
    let env = [("MECHABEDO_BEDOS_FILE", "bedos.jsonc"), ("MECHABEDO_MACHINE_TAGS", "ios")];
    a.start_with(&env);
    assert_eq!(
        a.texts("desk:chief", 1),
        [format!("{}\nfrom mac-2", file.parent().unwrap().canonicalize().unwrap().display())]
    );
    assert_eq!(
        (column(&a.ok("bedos")["bedos"], "job"), a.ok("tags")["tags"].take()),
        (json!(["Runs mac-2"]), json!(["ios"]))
    );
    a.refused("recruit chief --job Other", "WRONG_STATE");

    fs::write(&file, roster("Changed")).unwrap();
    a.until("bedos", |data| data["bedos"][0]["job"] == "Changed");
    fs::write(&file, "{\"bedos\": [\n  {\"id\": }]}").unwrap();
    a.stop();
    a.start_with(&env);
    assert!(text(&a.ok("status")["warnings"][0]).contains("line 2, column 10"));
    assert_eq!(a.ok("bedos")["bedos"][0]["job"], "Changed");
    assert!(a.refused("roster check bedos.jsonc", "BAD_CONFIG").contains("line 2, column 10"));
}

#[test]
fn clock_next_needs_no_node() {
    let times = Machine::new("a").ok(
        "clock next --every 1d --at 02:30 --tz Europe/Berlin --from 2027-03-27T12:00:00Z --count 2",
    );
    assert_eq!(times["times"], json!(["2027-03-28T03:30:00+02:00", "2027-03-29T02:30:00+02:00"]));
}

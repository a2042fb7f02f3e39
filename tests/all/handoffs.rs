//! Work that a Bedo starts: its thread, its card, and the report that comes back.

use crate::harness::*;

fn reports(machine: &Machine) -> Vec<String> {
    machine
        .prompts()
        .into_iter()
        .filter(|prompt| prompt.contains("<news about=\"work that you started\">"))
        .collect()
}

#[test]
fn a_bedos_handoff_takes_the_people_along_and_one_report_comes_back() {
    let [a, b, mac, ann, outsider] = fleet(["a", "b", "mac", "ann", "outsider"]);
    let (b, mac) = (b.with_agent("lead"), mac.with_agent("chief"));
    mac.ok("project add app .");
    mac.rules(&[
        "build it => read gate",
        "build it => say Compiled.",
        "build it => say All green.",
    ]);
    outsider.ok("recruit bystander -- true");
    [&b, &outsider].iter().for_each(|machine| machine.reach(&a));
    mac.reach(&b);
    let first = a.id("thread new Release --with ann --with @lead --with @bystander");
    a.until_state(
        &a.tell(
            "Release",
            r#"@lead
tool bedos_start_task {"project": "app", "text": "build it"}"#,
        ),
        "completed",
    );
    let gate = mac.at_gate();

    let thread = row(
        &ann.until("threads", |data| {
            list(&data["threads"]).len() == 2 && data.to_string().contains("@chief.mac")
        })["threads"],
        "title",
        "build it",
    );
    assert_eq!(
        (&thread["participants"], &thread["lead"]),
        (&json!(["a", "ann", "@chief.mac", "@lead.b"]), &json!("@chief.mac"))
    );
    ann.until_notice("'build it'", &format!("Started by @lead.b from thread {}", &first[..8]));
    let card = |state: &str| {
        row(
            &ann.until("read Release", |data| {
                row(&data["messages"], "kind", "task")["state"] == state
            })["messages"],
            "kind",
            "task",
        )
    };
    card("running");
    drop(gate);
    let card = card("completed");
    assert_eq!(
        [&card["title"], &card["project"], &card["loadout"], &card["last_line"]],
        ["Handed to @chief: build it", "app", "scripted", "All green."]
    );

    b.settled("report", 1);
    let [report] = &reports(&b)[..] else { panic!("{:?}", b.prompts()) };
    for line in [
        "not a person speaking",
        "State: completed",
        "Duration: ",
        "Answer: Compiled.\nAll green.",
        "project app on mac",
    ] {
        assert!(report.contains(line), "{report}");
    }
    assert_eq!((mac.prompts().len(), mac.prompts()[0].matches("build it").count()), (1, 2));
}

#[test]
fn work_that_ends_during_a_turn_makes_one_report_unless_it_opted_out() {
    let a = Machine::found("a").0.with_agent("lead");
    a.allow_commands();
    let held = |name: &str, then: &str| {
        make_pipe(&a.path(name));
        format!("-- sh -c 'cat {}; {then}'", a.path(name).display())
    };
    let commands =
        [held("first", "echo one"), held("second", "exit 3"), "--no-notify -- echo two".to_owned()];
    let orders = commands.map(|command| format!("run {BEDO} exec --detach {command}\n")).concat();
    a.tell("@lead", &format!("{orders}read gate"));
    let gate = a.at_gate();
    ["first", "second"].iter().for_each(|name| std::fs::write(a.path(name), "").unwrap());
    a.until("tasks", |data| {
        list(&data["tasks"]).iter().filter(|task| task["exit_code"].is_number()).count() == 3
    });
    drop(gate);
    assert_eq!(a.settled("report", 1).len(), 1);
    let report = &reports(&a)[0];
    assert!(
        report.matches("Report on task").count() == 2
            && report.contains("Output: one")
            && report.contains("status 3")
            && !report.contains("two"),
        "{report}"
    );
}

#[test]
fn work_that_needs_a_person_is_reported_and_so_is_its_end() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("lead");
    b.ok("config set agents.report_card_after 0s");
    let id = b.id("--as lead exec --machine a --detach -- echo done");

    b.until("tasks", |data| row(&data["tasks"], "kind", "report")["state"] == "completed");
    assert!(reports(&b)[0].contains("waiting for a person"));
    a.ok(&format!("approve {id}"));
    b.settled("report", 2);
    assert!(reports(&b)[1].contains("Output: done"));
}

#[test]
fn reports_that_start_more_work_do_not_go_round_for_ever() {
    let a = Machine::found("a").0.with_agent("lead");
    a.ok("recruit helper -- echo done");
    let again = r#"tool bedos_handoff {"to": "helper", "text": "more", "thread": "Side"}"#;
    a.rules(&[&format!("Report on task => {again}")]);
    a.ok("thread new Side --with @lead --with @helper");
    a.ask("@lead", again);
    assert_eq!(a.settled("report", 6).len(), 6);
    assert!(a.texts("@lead", 8)[7].contains("LIMIT_REACHED"));
}

#[test]
fn a_bedo_starts_six_threads_an_hour() {
    let [a] = fleet(["a"]);
    a.ok("recruit lead -- true");
    (0..6).for_each(|number| {
        _ = a.ok(&format!("--as lead handoff --to lead --no-notify 'job {number}'"))
    });
    a.refused("--as lead handoff --to lead again", "LIMIT_REACHED");
    a.refused("--as lead thread new More", "LIMIT_REACHED");
    a.ok("thread new Mine");
}

#[test]
fn a_handoff_ends_only_when_the_work_that_its_bedo_started_has() {
    let [a, mac] = fleet(["a", "mac"]);
    let mac = mac.with_agent("chief");
    mac.ok("config set callers.trust_models true");
    mac.reach(&a);
    let build =
        format!("run {BEDO} exec --machine mac --detach -- cat {}", mac.path("gate").display());
    mac.rules(&[
        &format!("build it => {build}"),
        "build it => say Started.",
        "Report on task => say It builds.",
    ]);
    let task = a.ok("handoff --machine mac 'build it'");
    let (gate, id) = (mac.at_gate(), text(&task["id"]));
    assert_eq!(a.texts(&text(&task["thread"]), 2)[1], "Started.");
    mac.reach(&a);
    assert_eq!(a.ok(&format!("task show {id}"))["state"], "running");
    drop(gate);
    assert_eq!(a.until_state(&id, "completed")["answer"], "It builds.");
}

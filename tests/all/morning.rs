//! Catching up on what happened elsewhere: the digest, routines, carried workflows and other machines' lists.

use crate::harness::*;

#[test]
fn the_digest_has_cards_failures_finished_work_unread_threads_and_routine_runs() {
    let [a, host] = fleet(["a", "box"]);
    let host = host.with_agent("scout");
    host.reach(&a);
    assert!(a.run("digest").text().starts_with("No card waits"));
    let failed = a.data("exec --machine box -- false").1;
    let finished = a.ok("handoff --to @scout --wait 'say Done.'");
    a.ok("routine add @scout Nightly --goal 'say The plums are ripe.' --every 1d");
    a.ok("routine run @scout Nightly");
    let routines = a.until("routines", |data| data["routines"][0]["last"]["state"] == "completed");
    assert_eq!(routines["routines"][0]["attended"], true);
    a.ask("@scout", "ask true");
    let card = a.next_card();

    // Nobody here has read the desk by its name.
    a.until("search plums", |data| list(&data["messages"]).len() == 1);
    let digest = a.ok("digest");
    assert_eq!(column(&digest["cards"], "id"), json!([card["id"]]));
    assert_eq!(column(&digest["tasks"], "id"), json!([failed["id"], finished["id"]]));
    assert!(
        row(&digest["threads"], "title", "desk:scout.box")["unread"].as_u64() > Some(0),
        "{digest}"
    );
    assert_eq!(column(&digest["routines"], "label"), json!(["Nightly"]));
    let words = a.run("digest").text();
    for heading in [
        "Cards that wait (1",
        "Did not complete (1",
        "Finished (1",
        "Unread threads",
        "Routine runs (1",
    ] {
        assert!(words.contains(heading), "{words}");
    }
    let recent = a.ok("digest --since 1ms");
    assert_eq!(
        json!([recent["tasks"], recent["routines"], list(&recent["cards"]).len()]),
        json!([[], [], 1])
    );

    host.ok("config set unattended.owner exec,edit");
    a.until("routines", |data| data["routines"][0]["attended"] == false);
}

#[test]
fn a_paused_routine_does_not_run_until_it_is_resumed() {
    let [mut a] = fleet(["a"]);
    a.ok(&format!("recruit counter -- {}", a.tally()));
    a.ok("recruit witness -- true");
    a.ok("routine add @counter Count --goal go --every 1d --at-start");
    a.ok("routine add @witness See --goal go --at-start");
    let paused = a.ok("routine pause @counter Count");
    assert_eq!(json!([paused["paused"], paused["next"]]), json!([true, null]));
    for (runs, tallied) in [(1, 0), (3, 1)] {
        a.stop();
        a.start();
        assert_eq!((a.settled("routine", runs).len(), a.tallied()), (runs, tallied));
        assert!(a.ok("routine resume @counter Count")["next"].is_string());
    }
}

#[test]
fn another_machine_carries_a_workflow_while_the_laptop_is_off() {
    let [mut laptop, host] = fleet(["laptop", "box --mine"]);
    let host = host.with_agent("dev");
    host.rules(&[
        "Start => read gate",
        "Start => run echo 1 > one",
        "test -e two => run echo 2 > two",
    ]);
    host.reach(&laptop);
    let repo = laptop.repo("app");
    repo.commit("touch base").sh("echo mine > base");
    let start = "workflow start loop -p bedo=@dev -p repo=app -p prompt=Start -p 'check=test -e two' -p rounds=2";
    let started = laptop.ok(&format!("{start} --machine box"));
    let id = text(&started["id"]);
    assert_eq!(json!([started["machine"], started["note"]]), json!(["box", null]));
    let gate = host.at_gate();
    assert!(!laptop.run("down").stderr.contains("workflow"));
    laptop.await_end();
    drop(gate);
    host.ok(&format!("workflow wait {id}"));

    laptop.start();
    let done = laptop.ok(&format!("workflow wait {id}"));
    assert_eq!(
        column(&done["steps"], "key"),
        json!(["prompt-1", "check-1", "prompt-2", "check-2"])
    );
    assert_eq!(column(&laptop.ok("workflows")["workflows"], "state"), json!(["completed"]));
    assert_eq!(laptop.ok(&format!("workflow apply {id}"))["files"], json!(["one", "two"]));

    let started = laptop.run(start);
    assert!(started.stderr.contains("must stay awake"), "{started:?}");
    let stopped = laptop.run("down");
    assert!(stopped.stderr.contains("this machine carries workflow"), "{stopped:?}");
}

#[test]
fn a_carried_workflow_waits_at_its_gate_fails_and_is_cancelled_like_any_other() {
    let [laptop, host] = fleet(["laptop", "box --mine"]);
    let start = |params: &str| {
        laptop.id(&format!("workflow start exec -p machine=box {params} --machine box"))
    };
    let gated = start("-p command=true -p gate=Sure?");
    assert_eq!(laptop.data(&format!("workflow wait {gated}")).0, 125);
    laptop.ok(&format!("workflow cancel {gated}"));
    laptop.until(&format!("workflow show {gated}"), |it| it["state"] == "cancelled");
    host.until("approvals", |data| data["cards"] == json!([]));

    let (status, failed) =
        laptop.data(&format!("workflow wait {}", start("-p 'command=echo plum; false'")));
    assert!(status == 1 && text(&failed["error"]).contains("plum"), "{failed}");
    laptop.refused("workflow start exec -p machine=box --machine box", "INVALID_INPUT");
}

#[test]
fn lists_and_tags_of_another_machine_need_the_right_there() {
    let [a, host, member] = fleet(["a", "box", "member"]);
    let ran = a.id("exec --machine box -- true");
    assert_eq!(
        row(&a.ok("tasks --machine box --state completed")["tasks"], "id", &ran)["origin"],
        "a"
    );
    assert_eq!(row(&a.ok("audit --machine box")["entries"], "task", &ran)["allowed_by"], "role");
    host.install_agent("scripted");
    assert_eq!(
        column(&a.ok("loadouts --machine box")["loadouts"], "name"),
        column(&host.ok("loadouts")["loadouts"], "name")
    );
    a.ok("tags add gpu,fast --machine box");
    assert_eq!(a.ok("tags remove fast --machine box")["tags"], json!(["gpu"]));
    assert_eq!((a.ok("tags --machine box"), &a.ok("tags")["tags"]), (host.ok("tags"), &json!([])));

    a.refused("project add app relative --machine box", "USAGE");
    a.ok("project add app /srv/app --setup 'npm ci' --machine box");
    assert_eq!(
        host.ok("project list")["projects"],
        json!([{ "name": "app", "dir": "/srv/app", "setup": "npm ci" }])
    );
    assert_eq!(a.ok("project remove app --machine box")["projects"], json!([]));
    assert_eq!(host.ok("config get setup")["value"], json!({}));
    for line in ["tasks", "audit", "loadouts", "tags add x", "project list"] {
        assert_eq!(member.data(&format!("{line} --machine box")).0, 125, "{line}");
    }
}

#[test]
fn a_near_miss_is_refused_and_an_agents_own_command_is_passed_on() {
    let a = Machine::found("a").0.with_agent("scout");
    let commands = json!([{ "name": "compact", "description": "" }]);
    a.ask(
        "@scout",
        &format!(
            "update {}",
            json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands })
        ),
    );
    let ran = a.feed(
        "chat @scout",
        b"/stpo\n/logs warn 1h\n/loadout scripted @scout\n/logs 1h 2h a\n/compact\n",
    );
    assert!(
        ran.stderr.contains("did you mean /stop?")
            && ran.stderr.contains("/logs does not take that"),
        "{ran:?}"
    );
    assert!(ran.text().contains("@scout.a runs on scripted."), "{ran:?}");
    assert_eq!(a.prompts()[1..], ["/compact"]);
}

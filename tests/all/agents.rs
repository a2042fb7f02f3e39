//! Bedos that are an ACP agent: sessions, loadouts, streaming, and every way that a turn ends.

use crate::harness::*;

#[test]
fn a_bedo_keeps_one_session_for_each_thread_and_resumes_it() {
    let [a, b] = fleet(["a", "b"]);
    let mut b = b.with_agent("scout");
    b.ok("recruit scout --charter 'Mind the gap.'");
    b.reach(&a);
    a.ask("@scout", "one");
    a.ask("@scout", "two");
    a.ok("thread new Other --with @scout");
    a.until_state(&a.tell("Other", "@scout three"), "completed");
    b.kill();
    b.start();
    // Until `a` hears of the restart, it may send a task for the start that has ended, which is then lost.
    b.reach(&a);
    assert_eq!(a.ask("@scout", "say four")["answer"], "four");
    a.ok("say @scout /new");
    a.ask("@scout", "five");

    let [one, two, three, four, five] = &b.journal()[..] else { panic!("{:#?}", b.journal()) };
    assert_eq!(
        (&two["process"], &four["session"], &four["resumed"]),
        (&one["process"], &one["session"], &json!(true))
    );
    assert!(three["session"] != one["session"] && five["session"] != one["session"]);
    assert!(b.journal().iter().all(|turn| turn["mode"] == "default"));
    let prompts = b.prompts();
    assert!(prompts[0].contains("Mind the gap.") && prompts[4].contains("Mind the gap."));
    assert_eq!(prompts[1], "<message from=\"a\" machine=\"a\">\ntwo\n</message>");
    assert!(!prompts[4].contains("four"), "{}", prompts[4]);
}

#[test]
fn an_idle_agent_is_closed_and_its_session_goes_on() {
    let a = Machine::found("a").0.with_agent("scout");
    a.ok("config set agents.idle 1s");
    let lifeline = Lifeline::at(a.path("lifeline"));
    let id = a.tell("@scout", &format!("start exec {}\nread gate", lifeline.stubborn()));
    lifeline.await_start();
    drop(a.at_gate());
    a.until_state(&id, "completed");
    lifeline.await_end();
    a.ask("@scout", "again");
    let turns = a.journal();
    assert!(
        turns[1]["session"] == turns[0]["session"] && turns[1]["process"] != turns[0]["process"]
    );
}

#[test]
fn a_loadout_sets_the_model_and_adds_its_kits() {
    let a = Machine::found("a").0.with_agent("scout");
    for setting in [
        "kits.web.mcp.browser 'browse --quiet'",
        "kits.web.skills /skills/css",
        "loadouts.deep.harness scripted",
        "loadouts.deep.model large",
        "loadouts.deep.kits web",
    ] {
        a.ok(&format!("config set {setting}"));
    }
    assert_eq!(
        row(&a.ok("loadouts")["loadouts"], "name", "deep"),
        json!({
            "name": "deep", "harness": "scripted", "model": "large", "kits": ["web"], "lacks": null,
            "version": null, "reports_cost": null, "fallback": null, "continue_after_limit": false,
            "warning": "the node does not know the harness scripted, so it may act with no card; \
                check in its own settings that it asks first",
        })
    );
    a.ok("say @scout '/loadout deep'");
    assert_eq!(a.ask("@scout", "hello")["loadout"], "deep: scripted large");
    let turn = &a.journal()[0];
    assert_eq!(
        (&turn["model"], column(&turn["servers"], "name")),
        (&json!("large"), json!(["bedo", "browser"]))
    );
    assert!(a.prompts()[0].contains("/skills/css/SKILL.md"));
    a.refused("recruit scout --loadout none", "NOT_FOUND");
}

#[test]
fn a_reply_streams_to_other_machines_and_is_stored_once() {
    let [a, b] = fleet(["a", "b"]);
    let b = b.with_agent("scout");
    b.reach(&a);
    let mut events = a.watch("--thread @scout");
    let id = a.tell("@scout", "say first\nread gate\nsay last");
    let gate = b.at_gate();
    let reply =
        std::iter::repeat_with(|| events.json()).find(|event| event["event"] == "reply").unwrap();
    assert_eq!(
        [&reply["reply"]["text"], &reply["reply"]["author"], &reply["reply"]["task"]],
        ["first\n", "@scout.b", &id]
    );
    assert_eq!(a.texts("@scout", 1).len(), 1);
    drop(gate);
    a.until_state(&id, "completed");
    assert_eq!(a.texts("@scout", 2)[1..], ["first\nlast"]);
}

#[test]
fn a_turn_that_fails_says_why_and_the_next_one_runs() {
    let a = Machine::found("a").0.with_agent("scout");
    for (order, code, cause) in [
        ("logout", "NOT_LOGGED_IN", "log in"),
        ("fail", "MODEL_ERROR", "overloaded"),
        ("crash", "AGENT_CRASHED", "out of memory"),
    ] {
        let task = a.ask("@scout", order);
        assert!(
            task["state"] == "failed"
                && task["error_code"] == code
                && text(&task["error"]).contains(cause),
            "{task}"
        );
        a.until_notice("@scout", cause);
        assert_eq!(a.ask("@scout", "say fine")["answer"], "fine");
    }
    assert_eq!(a.journal().len(), 6);
}

#[test]
fn a_stubborn_agent_leaves_no_process_however_its_turn_ends() {
    let mut a = Machine::found("a").0.with_agent("scout");
    for end in ["cancelled", "lost", "failed"] {
        let lifeline = Lifeline::at(a.path(end));
        a.ok(&format!("config set agents.silence {}", if end == "failed" { "3s" } else { "10m" }));
        let id = a.tell("@scout", &format!("start {}\nhang", lifeline.stubborn()));
        lifeline.await_start();
        match end {
            "cancelled" => _ = a.ok("say @scout /stop"),
            "lost" => {
                a.kill();
                a.start();
            }
            _ => {}
        }
        assert_eq!(a.until_state(&id, end)["error_code"] == "HUNG", end == "failed");
        lifeline.await_end();
        a.ok("config unset agents.silence");
        assert_eq!(a.ask("@scout", "say next")["answer"], "next");
    }
}

#[test]
fn what_a_completed_turn_left_in_the_background_is_ended() {
    let a = Machine::found("a").0.with_agent("scout");
    let lifeline = Lifeline::at(a.path("lifeline"));
    let id = a.tell("@scout", &format!("run {} &\nread gate", lifeline.stubborn()));
    lifeline.await_start();
    drop(a.at_gate());
    a.until_state(&id, "completed");
    lifeline.await_end();
}

#[test]
fn a_budget_of_turns_and_of_cost_stops_a_bedo() {
    let a = Machine::found("a").0.with_agent("scout");
    a.ok("config set budget.cost 1.5");
    for (order, state) in [
        ("cost 1", "completed"),
        ("cost 1.4", "completed"),
        ("cost 2", "completed"),
        ("more", "failed"),
    ] {
        assert_eq!(a.ask("@scout", order)["state"], state, "{order}");
    }
    a.until_notice("@scout", "budget.cost");
    a.ok("config set budget.cost 9");
    a.ok("config set budget.turns 4");
    assert_eq!(a.ask("@scout", "last")["state"], "completed");
    assert!(a.prompts()[3].contains("<context>\na: more\n"), "the refused message is context");
    assert!(text(&a.ask("@scout", "over")["error"]).contains("4 turns"));
    assert_eq!(a.journal().len(), 4);
}

#[test]
fn a_chief_with_no_harness_says_what_to_install() {
    let mut a = Machine::new("a");
    a.ok(&format!("init {}", a.setup()));
    a.start_with(&[("PATH", "/nonexistent")]);
    assert!(text(&a.ask("@chief", "hello")["answer"]).contains("bedo harness install claude"));
    assert!(text(&a.ask("@chief", "/help")["answer"]).contains("/restart"));
    a.refused("retire chief", "FORBIDDEN");
}

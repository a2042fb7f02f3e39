//! What an ACP agent asks a node to run obeys the settings of the machine that would run it.

use crate::harness::*;

fn with_lead() -> [Machine; 2] {
    let [a, mac] = fleet(["a", "mac --mine"]);
    let a = a.with_agent("lead");
    a.ok("config set agents.report_card_after 10m");
    [a, mac]
}

#[test]
fn a_command_needs_a_card_and_is_a_step_by_every_route() {
    let [a, mac] = with_lead();
    // The agent's own machine has no say.
    a.allow_commands();
    let (tally, path) = (mac.tally(), mac.path("tally"));
    let append = format!("echo ran >> {}", path.display());
    let routes = [
        format!("tool bedos_exec {}", json!({ "machine": "mac", "command": ["sh", "-c", append] })),
        format!("run {BEDO} exec --machine mac --detach -- {tally}"),
        format!("run env -u BEDO_SESSION {BEDO} exec --machine mac --detach -- {tally}"),
        format!(
            "run {BEDO} exec --machine a --detach -- {BEDO} exec --machine mac --detach -- {tally}"
        ),
        format!("run {BEDO} workflow start exec -p machine=mac -p command={}", quoted(&append)),
    ];
    for (done, route) in routes.iter().enumerate() {
        let turn = text(&a.ask("@lead", route)["id"]);
        let card = a.next_card();
        assert_eq!(
            json!([card["machine"], card["kind"], mac.tallied()]),
            json!(["mac", "command", done]),
            "{route}"
        );
        let task = text(&card["task"]);
        a.ok(&format!("approve {task}"));
        a.until_state(&task, "completed");
        let step = row(&a.ok(&format!("task steps {turn}"))["steps"], "task", &task);
        assert_eq!(
            json!([step["kind"], step["state"], step["exit_code"]]),
            json!(["command", "completed", 0]),
            "{route}"
        );
        a.settled("turn", done + 1);
    }
    assert_eq!(mac.tallied(), routes.len());
}

#[test]
fn the_targets_settings_and_patterns_spare_the_card_and_a_reason_comes_back() {
    let [a, mac] = with_lead();
    let run = |argv: Value| {
        a.use_tool("@lead", "bedos_exec", json!({ "machine": "mac", "command": argv }))
    };
    mac.ok("config set unattended.owner 'echo ...'");
    assert_eq!(run(json!(["sh", "-c", "echo hi"]))["output"], "hi\n");

    let chained = text(&run(json!(["sh", "-c", "echo hi; id"]))["id"]);
    a.next_card();
    a.ok(&format!("deny {chained} --reason 'one at a time'"));
    a.settled("report", 1);
    assert!(a.prompts().last().unwrap().contains("one at a time"));

    let first = text(&run(json!(["printf", "one"]))["id"]);
    a.next_card();
    a.ok(&format!("approve {first} --always 'printf ...'"));
    a.settled("report", 2);
    assert_eq!(run(json!(["printf", "two"]))["output"], "two");

    for extra in [json!({ "cwd": "/" }), json!({ "artifacts": ["*"] })] {
        let mut call =
            json!({ "machine": "mac", "command": ["printf", "three"], "no_notify": true });
        call.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        assert_eq!(a.use_tool("@lead", "bedos_exec", call)["state"], "waiting", "{extra}");
    }

    mac.ok("config set callers.trust_models true");
    assert_eq!(run(json!(["sh", "-c", "true; true"]))["state"], "completed");
}

#[test]
fn people_programs_and_terminal_agents_need_no_card() {
    let [a, mac] = with_lead();
    a.ok(&format!("recruit script -- {BEDO} exec --machine mac -- {}", mac.tally()));
    assert_eq!(a.ask("@script", "go")["state"], "completed");
    // Also when a model has given the program its work.
    let handed = a.use_tool("@lead", "bedos_handoff", json!({ "to": "@script", "text": "go" }));
    a.until_state(&text(&handed["id"]), "completed");
    a.ok("register desk");
    a.ok(&format!("--as desk exec --machine mac -- {}", mac.tally()));
    a.ok(&format!("exec --machine mac -- {}", mac.tally()));
    assert_eq!((mac.tallied(), a.ok("approvals --all")["cards"].take()), (4, json!([])));
}

#[test]
fn a_worker_whose_card_is_denied_never_opens() {
    let [mut a, _] = with_lead();
    std::fs::create_dir(a.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/true", a.path("bin/claude")).unwrap();
    a.stop();
    a.start_with(&[(
        "PATH",
        &format!("{}:{}", a.path("bin").display(), std::env::var("PATH").unwrap()),
    )]);
    a.ask(
        "@lead",
        &format!(
            "run {BEDO} spawn helper --harness claude --tmux-socket {}",
            a.path("tmux").display()
        ),
    );
    let card = a.next_card();
    assert!(text(&card["summary"]).starts_with("spawn the worker @helper (claude)"), "{card}");
    a.ok(&format!("deny {}", text(&card["id"])));
    a.until("bedos", |data| row(&data["bedos"], "id", "helper").is_null());
    assert!(!a.path("tmux").exists());
}

#[test]
fn a_model_runs_no_set_up_on_its_own_code_and_applies_no_worktree_without_a_card() {
    let [a, _] = with_lead();
    a.repo("app").commit("touch one");
    a.ok("recruit other --harness scripted");
    a.ok(&format!("project add app app --setup {}", quoted(&a.tally())));
    let repo = a.path("app");
    let handed = a.use_tool(
        "@lead",
        "bedos_handoff",
        json!({ "to": "@other", "repo": repo, "text": "say Hello.", "no_notify": true }),
    );
    a.until_state(&text(&handed["id"]), "completed");
    assert_eq!(a.tallied(), 0);

    let apply = format!("run touch two\ntool bedos_workspaces {}", json!({ "action": "apply" }));
    a.ok(&format!("handoff --to @other --project app --worktree {}", quoted(&apply)));
    let card = a.next_card();
    assert!(!repo.join("two").exists() && a.tallied() == 1);
    a.ok(&format!("approve {}", text(&card["id"])));
    a.until_state(&text(&card["task"]), "completed");
    assert!(repo.join("two").exists());
}

#[test]
fn a_models_command_is_hidden_from_a_machine_outside_its_thread() {
    let [a, mac, admin] = fleet(["a", "mac", "admin --role admin"]);
    let a = a.with_agent("lead");
    mac.ok("config set unattended.owner exec");
    a.use_tool("@lead", "bedos_exec", json!({ "machine": "mac", "command": ["echo", "plums"] }));
    for list in ["tasks", "audit"] {
        let line = format!("{list} --machine mac");
        assert!(a.ok(&line).to_string().contains("plums"), "{list}");
        assert!(!admin.ok(&line).to_string().contains("plums"), "{list}");
    }
}

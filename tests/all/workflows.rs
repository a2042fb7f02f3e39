//! Every template to its end, gates, and crashes at each step.

use std::fs;

use crate::{harness::*, inbox::next_task};

/// A Bedo that notes each prompt in the machine's file `ID`, and then runs `script`.
fn recruit(machine: &Machine, id: &str, script: &str) {
    let script = format!("{{ cat; printf '\\0'; }} >> {}; {script}", machine.path(id).display());
    machine.ok(&format!("recruit {id} -- sh -c {}", quoted(&script)));
}

fn prompts(machine: &Machine, id: &str) -> Vec<String> {
    let noted = fs::read_to_string(machine.path(id)).unwrap_or_default();
    noted.split_terminator('\0').map(String::from).collect()
}

/// The checkout `shop` is on a, and b has the tag `box`.
fn pair() -> ([Machine; 2], Repo) {
    let [a, b] = fleet(["a", "b"]);
    b.ok("tags add box");
    let shop = a.repo("shop");
    shop.commit("touch lines");
    ([a, b], shop)
}

fn start(template: &str, params: &[&str]) -> String {
    let params: String = params.iter().map(|param| format!(" --param {}", quoted(param))).collect();
    format!("workflow start {template}{params}")
}

/// Runs it until it ends or a card holds it.
fn run(machine: &Machine, template: &str, params: &[&str], status: i32) -> Value {
    let (ended, workflow) = machine.data(&format!("{} --wait", start(template, params)));
    assert_eq!(ended, status, "{workflow:#}");
    workflow
}

fn wait(machine: &Machine, workflow: &Value, status: i32) -> Value {
    let (ended, workflow) = machine.data(&format!("workflow wait {}", text(&workflow["id"])));
    assert_eq!(ended, status, "{workflow:#}");
    workflow
}

fn keys(workflow: &Value) -> String {
    list(&workflow["steps"]).iter().map(|step| text(&step["key"])).collect::<Vec<_>>().join(" ")
}

fn card(workflow: &Value, key: &str) -> String {
    text(&row(&workflow["steps"], "key", key)["card"])
}

/// It fails until `lines` has that many, and buries why under more than a receipt holds.
fn check_for(lines: usize) -> String {
    format!(
        "check=n=$(wc -l < lines); [ $n -ge {lines} ] || {{ echo \"error: only $n\"; seq 9000; \
         exit 1; }}"
    )
}

#[test]
fn wrong_parameters_are_refused_before_any_step() {
    let ([a, _b], _) = pair();
    let templates = Machine::new("alone").ok("workflow templates")["templates"].take();
    let names =
        ["loop", "review", "handoff", "broadcast", "attempts", "fix-ci", "address-review", "exec"];
    assert_eq!(column(&templates, "name"), json!(names));
    assert_eq!(row(&templates[0]["params"], "name", "rounds")["default"], "5");

    let sound = ["prompt=x", "check=true", "machine=b"];
    for (template, more, code, says) in [
        ("lop", "rounds=1", "NOT_FOUND", "loop"),
        ("loop", "round=1", "INVALID_INPUT", "rounds"),
        ("loop", "rounds=0", "INVALID_INPUT", "1 to 50"),
        ("loop", "max_runtime=soon", "INVALID_INPUT", "max_runtime"),
        ("loop", "prompt=y", "USAGE", "twice"),
        ("loop", "check_tag=gpu", "NO_MATCH", "box"),
        ("loop", "bedo=nobody", "UNKNOWN_RECIPIENT", "@chief.b"),
        ("loop", "repo=.", "NOT_A_REPOSITORY", "checkout"),
        ("attempts", "judge=nobody", "UNKNOWN_RECIPIENT", "nobody"),
    ] {
        let why = a.refused(&start(template, &[&sound[..], &[more]].concat()), code);
        assert!(why.contains(says), "{why}");
    }
    assert!(
        a.refused(&start("loop", &["prompt= "]), "INVALID_INPUT").contains("`prompt` and `check`")
    );
    a.refused(&start("fix-ci", &["check=true"]), "NOT_A_REPOSITORY");
    a.refused(&start("broadcast", &["prompt=x"]), "INVALID_INPUT");
    assert_eq!([&a.ok("workflows")["workflows"], &a.ok("tasks")["tasks"]], [&json!([]); 2]);
}

#[test]
fn a_loop_feeds_back_only_what_fails_and_builds_each_round_on_the_last() {
    let ([a, b], shop) = pair();
    recruit(&b, "dev", "echo line >> lines; echo Added.");
    b.reach(&a);
    shop.sh("touch uncommitted");
    let params = |check| ["prompt=Write the lines.", "bedo=dev", "tag=box", "repo=shop", check];
    let (three, many) = (check_for(3), check_for(99));
    let done = run(&a, "loop", &params(&three), 0);
    assert_eq!(keys(&done), "prompt-1 check-1 prompt-2 check-2 prompt-3 check-3");
    assert_eq!(done["answer"], "The check passes after round 3.\nAdded.");
    let heard = prompts(&b, "dev");
    assert_eq!(heard[0], "Write the lines.\n");
    let is_excerpt = |prompt: &String| prompt.ends_with("\n9000\n") && prompt.lines().count() < 30;
    assert!(
        heard[1].contains("\nerror: only 1\n") && heard[1..].iter().all(is_excerpt),
        "{heard:?}"
    );

    assert_eq!(shop.sh("wc -l < lines"), "0");
    a.ok(&format!("workflow apply {}", text(&done["id"])));
    assert_eq!(shop.sh("wc -l < lines; ls"), "3\nlines\nuncommitted");

    let failed = run(&a, "loop", &params(&many), 1);
    assert!(
        keys(&failed).ends_with("prompt-5 check-5") && text(&failed["error"]).contains("only 8")
    );
}

#[test]
fn a_review_sends_its_findings_back_until_it_approves() {
    let ([a, b], shop) = pair();
    recruit(&a, "dev", "echo line >> lines; echo Done.");
    let judge =
        "if [ $(wc -l < lines) -ge 2 ]; then echo 'VERDICT: APPROVE'; else echo 'Too short.'; fi";
    recruit(&b, "critic", &format!("touch scribble; {judge}"));
    b.reach(&a);
    let params = ["reviewer=critic", "criteria=Two lines.", "repo=shop"];
    assert!(text(&run(&a, "review", &params, 1)["error"]).contains("no change to review"));

    shop.sh("echo mine >> lines");
    assert!(
        text(&run(&a, "review", &params, 1)["error"]).ends_with("did not approve.\nToo short.")
    );
    assert!(["Two lines.", "\n+mine"].iter().all(|part| prompts(&b, "critic")[0].contains(part)));

    shop.sh("git checkout -qb feature; git commit -qam mine");
    let done = run(&a, "review", &[&params[..], &["author=dev", "base=main"]].concat(), 0);
    assert_eq!(keys(&done), "review-1 work-2 review-2");
    assert!(
        prompts(&a, "dev")[0].contains("Too short.")
            && prompts(&b, "critic")[2].contains("+mine\n+line")
    );
    assert_eq!(shop.sh(&format!("git ls-tree --name-only {}", text(&done["branch"]))), "lines");
}

#[test]
fn a_handoff_passes_on_a_summary_and_the_code() {
    let ([a, b], shop) = pair();
    a.ok("register first");
    recruit(&b, "second", "cat notes >> lines; echo Finished.");
    b.reach(&a);
    let started =
        a.ok(&start("handoff", &["from=first", "to=second", "prompt=Finish it.", "repo=shop"]));
    let task = a.ok(&format!("--as first task start {}", next_task(&a, "first")));
    fs::write(format!("{}/notes", text(&task["folder"])), "half\n").unwrap();
    a.ok(&format!("--as first task reply {} 'Half is done.'", text(&task["id"])));
    let done = wait(&a, &started, 0);
    assert_eq!(done["answer"], "Finished.");
    assert_eq!(
        prompts(&b, "second"),
        ["Finish it.\n\nWhere the work stands:\nFrom @first.a:\nHalf is done.\n"]
    );
    assert_eq!(shop.sh(&format!("git show {}:lines", text(&done["branch"]))), "half");
}

#[test]
fn a_broadcast_keeps_to_its_limit_and_names_who_did_not_answer() {
    let ([a, b], _) = pair();
    for (machine, id) in [(&a, "x"), (&b, "x"), (&b, "y")] {
        machine.ok(&format!("register {id}"));
    }
    b.reach(&a);
    let started = a.ok(&start("broadcast", &["prompt=Status?", "bedos=@x.a,@x.b,y", "limit=2"]));
    let (first, second) = (next_task(&a, "x"), next_task(&b, "x"));
    assert_eq!(
        keys(&a.ok(&format!("workflow show {}", text(&started["id"])))),
        "prompt-1 prompt-2"
    );
    b.ok(&format!("--as x task fail {second} Busy."));
    b.ok(&format!("--as y task reply {} Green.", next_task(&b, "y")));
    a.ok(&format!("--as x task reply {first} Amber."));
    assert_eq!(
        wait(&a, &started, 1)["error"],
        "1 of 3 did not answer.\n@x.a: Amber.\n\n@x.b: the step prompt-2 ended failed: Busy.\n\n\
         @y.b: Green."
    );

    [&a, &b].iter().for_each(|machine| recruit(machine, "echo", "echo $BEDO_MACHINE"));
    b.reach(&a);
    assert_eq!(
        run(&a, "broadcast", &["prompt=Who?", "bedo=echo"], 0)["answer"],
        "@echo.a: a\n\n@echo.b: b"
    );
}

#[test]
fn attempts_are_made_apart_and_a_judge_or_a_person_picks_among_those_that_pass() {
    let ([a, b], shop) = pair();
    recruit(&a, "one", "echo one >> lines");
    recruit(&b, "two", "echo two >> lines; echo 'I wrote two.'");
    recruit(&b, "idle", "true");
    recruit(&b, "wise", "echo 'PICK: 3'");
    recruit(&b, "fool", "echo 'PICK: 2'");
    b.reach(&a);
    let check = check_for(1);
    let params = |judge| ["prompt=Write.", "bedos=one,idle,two", "repo=shop", &check, judge];

    let judged = run(&a, "attempts", &params("judge=wise"), 0);
    assert_eq!(
        judged["answer"],
        "Attempt 3, by @two.b, was picked. 2 of 3 passed the check.\nI wrote two."
    );
    let shown = &prompts(&b, "wise")[0];
    assert!(
        shown.contains("+one") && shown.contains("+two") && !shown.contains("Attempt 2"),
        "{shown}"
    );

    // A judge that picks one that failed leaves it to a person, and no agent can stand in for one.
    let held = run(&a, "attempts", &params("judge=fool"), 125);
    assert_eq!(list(&a.ok("approvals")["cards"]).len(), 2);
    a.refused(&format!("--as one approve {}", card(&held, "pick-1")), "AGENT_FORBIDDEN");
    a.ok(&format!("approve {}", card(&held, "pick-1")));
    a.ok(&format!("workflow apply {}", text(&wait(&a, &held, 0)["id"])));
    assert_eq!(
        (shop.sh("cat lines"), a.ok("approvals")["cards"].take()),
        ("one".to_owned(), json!([]))
    );
}

#[test]
fn fix_ci_and_address_review_push_only_by_card() {
    let ([a, b], shop) = pair();
    shop.sh("git init -q --bare ../origin; git remote add origin ../origin; \
        git push -qu origin main; touch private");
    recruit(&b, "dev", "echo line >> lines");
    b.reach(&a);
    let pushed =
        || shop.sh("git -C ../origin log --format=%s; git -C ../origin ls-tree --name-only main");
    let (two, three) = (check_for(2), check_for(3));

    let held = run(&a, "fix-ci", &[&two, "bedo=dev", "repo=shop"], 125);
    assert_eq!(keys(&held), "check-0 prompt-1 check-1 prompt-2 check-2 push");
    assert!(prompts(&b, "dev")[0].contains("error: only 0"));
    assert_eq!(pushed(), "work\nlines");
    a.ok(&format!("approve {}", card(&held, "push")));
    wait(&a, &held, 0);
    assert_eq!(pushed(), "Fix the failing check\nwork\nlines");
    assert_eq!(keys(&run(&a, "fix-ci", &[&two, "bedo=dev", "repo=shop"], 0)), "check-0");

    fs::write(a.path("comments"), "\u{feff}One more line, please.\r\n").unwrap();
    let line = start("address-review", &[&three, "bedo=dev", "repo=shop", "message=Add a line"]);
    let held = wait(&a, &a.ok(&format!("{line} --param-file comments=comments")), 125);
    assert!(prompts(&b, "dev")[2].ends_with("\n\nOne more line, please.\n"));
    a.ok(&format!("approve {}", card(&held, "push")));
    wait(&a, &held, 0);
    assert_eq!(pushed(), "Add a line\nFix the failing check\nwork\nlines");

    let held =
        run(&a, "fix-ci", &["check=true", "output=FAIL: flaky", "bedo=dev", "repo=shop"], 125);
    assert!(
        keys(&held) == "prompt-1 check-1 push" && prompts(&b, "dev")[3].contains("FAIL: flaky")
    );
    a.ok(&format!("deny {}", card(&held, "push")));
    assert!(
        text(&wait(&a, &held, 1)["error"]).contains("denied") && pushed().starts_with("Add a line")
    );

    // What was denied is now an edit of the user's own, in the file that the Bedo changes.
    let mixed = run(&a, "fix-ci", &[&check_for(5), "bedo=dev", "repo=shop"], 1);
    assert!(text(&mixed["error"]).contains("your own edits in lines"), "{mixed:#}");
    assert_eq!(shop.sh("wc -l < lines"), "4");
}

#[test]
fn exec_waits_at_its_gate_and_for_its_machine_runs_once_and_is_reported() {
    let ([mut a, mut b], _) = pair();
    a.ok("register boss");
    b.stop();
    let command = format!("command={}; echo shipped", b.tally());
    let line =
        format!("--as boss --idem once {}", start("exec", &[&command, "tag=box", "gate=Ship it?"]));
    let held = wait(&a, &a.ok(&line), 125);
    assert_eq!(a.id(&line), held["id"]);
    assert!(text(&a.ok("approvals")["cards"][0]["summary"]).ends_with("(exec): Ship it?"));
    a.refused(&format!("--as chief workflow cancel {}", text(&held["id"])), "AGENT_FORBIDDEN");
    a.ok(&format!("approve {}", card(&held, "gate")));
    assert_eq!(a.data(&format!("workflow wait {} --timeout 0s", text(&held["id"]))).0, 124);
    a.kill();
    a.start();
    b.start();
    assert_eq!((wait(&a, &held, 0)["answer"].take(), b.tallied()), (json!("shipped"), 1));
    assert!(
        text(&a.ok("--as boss inbox --wait")["messages"][0]["text"])
            .ends_with("completed\nshipped")
    );

    let (mut tools, lifeline) =
        (Tools::start(a.command("--as boss mcp")), Lifeline::at(b.path("alive")));
    let params = ["tag=box".to_owned(), format!("command={}", lifeline.stubborn())];
    let id = tools
        .call("workflow", json!({ "action": "start", "template": "exec", "params": params }))["id"]
        .take();
    lifeline.await_start();
    assert_eq!(
        tools.call("workflow", json!({ "action": "cancel", "id": id }))["state"],
        "cancelled"
    );
    lifeline.await_end();
}

/// Each step on b stops at the gate. There the workflow's node is killed, and started again once
/// the step has been let go.
fn crash_at_each_step([a, b]: &mut [Machine; 2], steps: usize) {
    for _ in 0..steps {
        let gate = b.at_gate();
        a.kill();
        drop(gate);
        a.start();
    }
}

/// One step at a time runs on b, and the result is the command that stops at its gate.
fn gated(b: &Machine) -> String {
    make_pipe(&b.path("gate"));
    b.ok("config set tasks.max_running 1");
    format!("cat {}", b.path("gate").display())
}

#[test]
fn a_loop_survives_a_kill_at_each_step_and_sends_no_prompt_twice() {
    let (mut machines, shop) = pair();
    let ([a, b], gate) = (&machines, gated(&machines[1]));
    recruit(b, "dev", &format!("{gate}; echo line >> lines"));
    b.reach(a);
    let check = check_for(3).replace("check=", &format!("check={gate}; "));
    let started =
        a.ok(&start("loop", &["prompt=Write the lines.", "bedo=dev", "repo=shop", &check]));
    crash_at_each_step(&mut machines, 6);

    let [a, b] = &machines;
    let done = wait(a, &started, 0);
    assert_eq!(keys(&done), "prompt-1 check-1 prompt-2 check-2 prompt-3 check-3");
    let heard = prompts(b, "dev");
    assert!(
        heard.len() == 3
            && heard[1].contains("error: only 1")
            && heard[2].contains("error: only 2")
    );
    assert_eq!(shop.sh(&format!("git show {}:lines | wc -l", text(&done["branch"]))), "3");
}

#[test]
fn a_loop_goes_on_past_a_prompt_and_a_check_that_died_with_their_machine() {
    let ([a, mut b], _) = pair();
    // The first time, each waits until it is killed.
    let once = |name: &str| {
        format!(
            "if mkdir {0}.once; then exec 3>{0}; echo up >&3; sleep 150; fi",
            b.path(name).display()
        )
    };
    let (dev, check) = (
        once("prompt") + "; echo line >> lines",
        check_for(1).replace("check=", &format!("check={}; ", once("check"))),
    );
    let lifelines = ["prompt", "check"].map(|name| Lifeline::at(b.path(name)));
    recruit(&b, "dev", &dev);
    b.reach(&a);
    let started =
        a.ok(&start("loop", &["prompt=Write the lines.", "bedo=dev", "repo=shop", &check]));
    for lifeline in lifelines {
        lifeline.await_start();
        b.kill();
        lifeline.await_end();
        b.start();
    }
    let done = wait(&a, &started, 0);
    assert_eq!(keys(&done), "prompt-1 check-1 check-1.2 prompt-2 check-2");
    assert_eq!(
        column(&done["steps"], "state"),
        json!(["lost", "lost", "failed", "completed", "completed"])
    );
    assert_eq!(prompts(&b, "dev").iter().filter(|it| it.contains("Write the lines.")).count(), 1);
}

#[test]
fn a_loop_whose_only_prompt_was_lost_does_not_complete() {
    let ([a, mut b], _) = pair();
    let lifeline = Lifeline::at(b.path("prompt"));
    recruit(&b, "dev", &format!("exec 3>{}; echo up >&3; sleep 150", b.path("prompt").display()));
    b.reach(&a);
    let started = a.ok(&start("loop", &["prompt=Rename it.", "bedo=dev", "check=true"]));
    lifeline.await_start();
    b.kill();
    lifeline.await_end();
    b.start();
    assert!(text(&wait(&a, &started, 1)["error"]).contains("prompt-1 ended lost"));
}

#[test]
fn a_workflow_defaults_to_this_machines_chief_and_shows_why_a_command_failed() {
    let ([a, _b], _) = pair();
    a.ok("recruit chief -- cat");
    assert!(text(&run(&a, "loop", &["prompt=Hello", "check=true"], 0)["answer"]).contains("Hello"));
    let failed = run(&a, "exec", &["command=echo the cause; exit 3"], 1);
    assert!(text(&failed["error"]).ends_with("status 3\nthe cause"), "{failed:#}");
}

#[test]
fn attempts_survive_a_kill_at_each_step_and_send_no_prompt_twice() {
    let (mut machines, shop) = pair();
    let ([a, b], gate) = (&machines, gated(&machines[1]));
    for id in ["one", "two"] {
        recruit(b, id, &format!("{gate}; echo {id} >> lines"));
    }
    recruit(b, "judge", &format!("{gate}; echo 'I cannot tell.'"));
    b.reach(a);
    let check = format!("check={gate}; test -s lines");
    let started = a.ok(&start(
        "attempts",
        &["prompt=Write.", "bedos=one,two", "judge=judge", "repo=shop", &check],
    ));
    crash_at_each_step(&mut machines, 5);

    let [mut a, b] = machines;
    let held = wait(&a, &started, 125);
    a.kill();
    a.start();
    a.ok(&format!("approve {}", card(&held, "pick-2")));
    a.kill();
    a.start();
    let done = wait(&a, &started, 0);
    assert_eq!(list(&done["steps"]).len(), 7, "{done:#}");
    assert_eq!(["one", "two", "judge"].map(|id| prompts(&b, id).len()), [1; 3]);
    assert_eq!(shop.sh(&format!("git show {}:lines", text(&done["branch"]))), "two");
}

#[test]
fn a_restored_machine_gives_up_its_workflows() {
    let ([mut a, _b], _) = pair();
    let held = run(&a, "exec", &[&format!("command={}", a.tally()), "machine=a", "gate=Go?"], 125);
    a.ok("backup copy");
    a.ok(&format!("approve {}", card(&held, "gate")));
    wait(&a, &held, 0);
    a.stop();
    a.ok("restore copy");
    a.start();
    assert_eq!((wait(&a, &held, 1)["state"].take(), a.tallied()), (json!("lost"), 1));
}

//! Which level work gets, and what a machine with no sandbox does.

use std::fs;

use super::User;
use crate::harness::*;

const LEVEL: &str = "sh -c 'echo $BEDO_SANDBOX'";

/// The level of a command, on which its task and its own process agree.
fn level(machine: &Machine, flags: &str) -> String {
    let task = machine.ok(&format!("exec {flags} -- {LEVEL}"));
    assert_eq!(text(&task["output"]).trim(), task["sandbox"], "{task:#}");
    text(&task["sandbox"])
}

#[test]
fn only_a_command_that_an_owner_or_admin_asks_for_in_person_is_unguarded() {
    let [a, admin, member] = fleet(["a", "admin --role admin", "member"]);
    assert_eq!([level(&a, ""), level(&admin, "--machine a")], ["none", "none"]);
    let carded = member.data(&format!("exec --machine a -- {LEVEL}")).1;
    assert_eq!(carded["sandbox"], Value::Null);
    a.ok(&format!("approve {}", text(&carded["card"])));
    assert_eq!(member.until_state(&text(&carded["id"]), "completed")["output"], "guarded\n");
    a.ok("grant new --to member --allow exec --on a");
    assert_eq!(level(&member, "--machine a --sandbox none"), "guarded");

    a.ok(&format!("recruit bot -- {LEVEL}"));
    assert_eq!(a.ask("@bot", "go")["answer"], "guarded");
    assert_eq!(level(&a, "--as bot"), "guarded");
    a.ok("routine add @bot look --goal look --every 1d --probe 'echo $BEDO_SANDBOX'");
    let probe = text(&a.ok("routine run @bot look")["task"]);
    assert_eq!(a.until_state(&probe, "completed")["answer"], "guarded\n");

    a.ok("config set sandbox.admin confined");
    a.ok("config set sandbox.default none");
    assert_eq!([level(&admin, "--machine a"), level(&member, "--machine a")], ["confined", "none"]);
    assert_eq!(a.ask("@bot", "go")["answer"], "none");
    assert!(a.ok("doctor").to_string().contains("`sandbox.default` is none"));
}

#[test]
fn no_other_machine_changes_the_sandbox_and_a_confined_one_changes_no_setting_unasked() {
    let [a, admin] = fleet(["a", "admin --role admin"]);
    for setting in ["sandbox.default none", "sandbox.write /", "limits.memory_mb 1"] {
        admin.refused(&format!("config --machine a set {setting}"), "FORBIDDEN");
    }
    a.ok("config set sandbox.admin confined");
    for line in
        ["config --machine a set projects.keys .ssh", "recruit spy --machine a -- cat /etc/hosts"]
    {
        assert_eq!(admin.data(line).0, 125, "{line}");
    }
    a.install_agent("scripted");
    assert_eq!(
        admin.ok("recruit helper --machine a --harness scripted --sandbox none")["sandbox"],
        "confined"
    );
}

#[test]
fn a_grant_demands_a_level_that_delegation_can_only_raise() {
    let [a, lead, guest] = fleet(["a", "lead", "guest --role guest"]);
    let root = a.id("grant new --to lead --allow exec --on a --delegate --sandbox confined");
    let lower =
        lead.ok(&format!("grant new --to guest --allow exec --on a --from {root} --sandbox none"));
    assert_eq!((&lower["sandbox"], &lower["advice"]), (&json!("confined"), &Value::Null));
    assert_eq!(level(&guest, "--machine a --sandbox guarded"), "confined");

    fs::create_dir(a.path("private")).unwrap();
    let named = guest.script("--machine a --cwd private", "touch mine");
    assert!(text(&named["error"]).ends_with("private in its sandbox"), "{named:#}");
    assert_eq!(a.script("--sandbox confined --cwd private", "touch mine")["state"], "completed");
    assert_eq!(a.script("--sandbox confined --cwd .", "ls private")["state"], "failed");

    lead.ok(&format!("grant revoke {}", text(&lower["id"])));
    lead.ok(&format!("grant new --to guest --allow exec --on a --from {root} --no-network"));
    assert_eq!(guest.ok("exec --machine a -- true")["no_network"], true);
    assert!(a.run("grants").text().contains("confined, no network"));

    let loose = a.run("grant new --to guest --allow exec --on a --command 'cksum *'");
    assert!(loose.stderr.contains("--sandbox confined"), "{loose:?}");
}

#[test]
fn work_that_a_task_starts_inherits_its_level_on_every_machine() {
    let a = Machine::founded_by("a", User::Root);
    let b = a.admit("b", "--mine");
    meet(&[&a, &b]);
    b.ok("config set sandbox.default none");
    b.ok(&format!("recruit bot -- {LEVEL}"));
    b.reach(&a);
    let nested = format!("bedo exec --machine b --sandbox none -- {LEVEL}");
    for level in ["none", "guarded", "confined"] {
        assert_eq!(
            a.script(&format!("--sandbox {level}"), &nested)["output"],
            format!("{level}\n")
        );
    }
    a.ok(&format!("recruit lead -- sh -c {}", quoted(&nested.replace("exec", "exec --no-notify"))));
    assert_eq!(a.ask("@lead", "go")["answer"], "guarded");

    let handed = a.script("--no-network", "bedo --json handoff --to @bot.b --wait go");
    let handed: Value = serde_json::from_str(&text(&handed["output"])).unwrap();
    assert_eq!(
        (&handed["data"]["answer"], &handed["data"]["no_network"]),
        (&json!("confined"), &json!(true))
    );

    a.script("--sandbox confined", "bedo routine add @bot.b later --goal go --every 1d");
    let run = text(&b.ok("routine run @bot later")["task"]);
    assert_eq!(b.until_state(&run, "completed")["answer"], "confined");
    let spawned = a.script("--sandbox confined", "bedo spawn helper --harness claude");
    assert!(
        spawned["state"] == "failed" && !a.ok("bedos").to_string().contains("helper"),
        "{spawned:#}"
    );
}

#[test]
fn a_thread_keeps_its_level_and_a_harness_keeps_its_network() {
    let [a] = fleet(["a"]);
    let a = a.with_agent("scout");
    let ask = "print echo $BEDO_SANDBOX";
    let first = a.ok(&format!("handoff --to @scout --sandbox confined --wait '{ask}'"));
    let thread = text(&first["thread"]);
    let reply = |words| a.until_state(&a.tell(&thread, words), "completed");
    assert_eq!([&first["sandbox"], &reply(ask)["sandbox"]], ["confined", "confined"]);
    assert!(text(&reply(r#"tool bedos_board {}"#)["answer"]).contains("@scout.a"));
    // Another program begins another session.
    a.ok(&format!(
        "config set harnesses.scripted {}",
        quoted(&json!([AGENT, a.path("")]).to_string())
    ));
    assert_eq!([&reply(ask)["sandbox"], &reply(ask)["sandbox"]], ["confined", "confined"]);
    assert_eq!(a.ask("@scout", ask)["sandbox"], "guarded");
    a.ok(&format!("say {thread} /new"));
    assert!(text(&reply(ask)["answer"]).contains("guarded"));

    assert_eq!(a.ok("recruit scout --sandbox confined")["sandbox"], "confined");
    assert!(text(&a.ask("@scout", ask)["answer"]).contains("confined"));
    for line in ["handoff --to @scout --no-network go", "recruit scout --no-network"] {
        assert!(a.refused(line, "INVALID_INPUT").contains("needs the network to reach its model"));
    }
    let inherited = a.script("--no-network", &format!("{BEDO} ask @scout go"));
    assert!(text(&inherited["output"]).contains("its harness needs its model"), "{inherited:#}");
}

#[test]
fn an_agent_in_a_terminal_takes_no_work_that_demands_a_sandbox() {
    let [a] = fleet(["a"]);
    a.ok("register desk");
    let task = a.data("handoff --to @desk --sandbox confined --wait go").1;
    assert!(text(&task["error"]).contains("runs @desk in a terminal"), "{task:#}");
    a.refused("recruit desk --sandbox guarded", "WRONG_STATE");
}

#[test]
fn a_machine_with_no_sandbox_says_so_and_declines_what_demands_one() {
    let [a, mut bare, able] = fleet(["a", "bare --mine", "able --mine"]);
    bare.break_sandbox();
    meet(&[&a, &bare, &able]);
    bare.ok(&format!("recruit bot -- {LEVEL}"));
    bare.ok("tags set pool");
    bare.refused("recruit strict --sandbox confined -- true", "WRONG_STATE");
    bare.reach(&a);
    let machines = a.ok("fleet")["machines"].take();
    assert_eq!(row(&machines, "name", "bare")["sandboxes"], json!(["none"]));
    assert_eq!(row(&machines, "name", "able")["sandboxes"], json!(["none", "guarded", "confined"]));
    let finding = row(&bare.ok("doctor")["findings"], "subject", "sandbox");
    assert!(
        finding["level"] == "problem" && text(&finding["message"]).contains("uid map"),
        "{finding}"
    );
    assert!(text(&finding["hint"]).contains("bedo-bwrap.apparmor"), "{finding}");

    let turn = a.ask("@bot", "go");
    assert_eq!((&turn["answer"], &turn["sandbox"]), (&json!("none"), &json!("none")));
    assert!(text(&turn["warnings"][0]).contains("was not guarded"), "{turn:#}");
    assert!(a.run("ask @bot go").stderr.contains("was not guarded"));
    assert_eq!(a.ok("exec --machine bare -- true")["warnings"], json!([]));

    let declined = a.data("exec --tag pool --sandbox guarded -- true").1;
    assert!(
        declined["error_code"] == "DECLINED" && text(&declined["error"]).contains("bedo doctor"),
        "{declined:#}"
    );
    // The other match sleeps, so the work goes first to the one that must decline it.
    able.ok("tags set pool");
    able.reach(&a);
    let mut able = able;
    able.stop();
    let id = a.id("exec --detach --tag pool --sandbox confined -- true");
    bare.until("tasks", |data| row(&data["tasks"], "id", &id)["error_code"] == "DECLINED");
    able.start();
    assert_eq!(a.until_state(&id, "completed")["machine"], "able");
}

#[test]
fn doctor_names_the_package_where_bubblewrap_is_missing() {
    let [mut a] = fleet(["a"]);
    a.stop();
    a.start_with(&[("PATH", a.path("empty").to_str().unwrap())]);
    let finding = row(&a.ok("doctor")["findings"], "subject", "sandbox");
    assert!(text(&finding["hint"]).contains("apt install bubblewrap"), "{finding}");
}

#[test]
fn a_workflows_commands_get_the_machines_default_and_not_a_persons_freedom() {
    let [a] = fleet(["a"]);
    for level in ["guarded", "confined", "none"] {
        a.ok(&format!("config set sandbox.default {level}"));
        let workflow = a.ok("workflow start exec --param command=true --wait");
        let step = a.ok(&format!("task show {}", text(&workflow["steps"][0]["task"])));
        assert_eq!(step["sandbox"], level);
    }
}

#[test]
fn a_grants_demand_holds_when_the_work_needs_a_card_besides() {
    let [a, member] = fleet(["a", "member"]);
    a.ok("grant new --to member --allow exec,configure --on a --sandbox confined");
    let asked = member.data(&format!("recruit bot --machine a -- {LEVEL}"));
    assert_eq!(asked.0, 125, "{asked:?}");
    let card = a.next_card();
    a.ok(&format!("approve {}", text(&card["id"])));
    a.until_state(&text(&card["task"]), "completed");
    assert_eq!(a.ask("@bot", "go")["answer"], "confined");
}

#[test]
fn a_grant_for_a_guest_says_which_projects_its_work_can_edit() {
    let [a, _guest] = fleet(["a", "guest --role guest"]);
    a.repo("app");
    a.ok("project add app app");
    let advice = |flags: &str| {
        a.ok(&format!("grant new --to guest --allow exec --on a --sandbox confined {flags}"))["advice"].clone()
    };
    assert!(text(&advice("")).contains("every project on a"));
    assert_eq!(advice("--project app"), Value::Null);
}

#[test]
fn one_failed_trial_at_the_start_costs_no_level() {
    let [mut a] = fleet(["a"]);
    let (bin, path) = (a.path("unsteady"), std::env::var("PATH").unwrap());
    let fail_once =
        format!("mkdir {0}/failed 2>&- && exit 1; PATH={path} exec bwrap \"$@\"", bin.display());
    super::write_script(&bin.join("bwrap"), &fail_once);
    a.stop();
    a.start_with(&[("PATH", &format!("{}:{path}", bin.display()))]);
    assert!(bin.join("failed").exists());
    assert_eq!(level(&a, "--no-network"), "confined");
}

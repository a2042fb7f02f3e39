//! Which harnesses may take a turn, and what `loadouts` and `doctor` say of them.

use std::fs;

use crate::harness::*;

/// A machine whose `@scout` is the scripted agent under the name of `harness`.
pub fn posing_as(harness: &str) -> Machine {
    let [machine] = fleet(["a"]);
    machine.install_agent(harness);
    machine.ok(&format!("recruit scout --harness {harness}"));
    machine
}

fn loadout(machine: &Machine, name: &str) -> Value {
    row(&machine.ok("loadouts")["loadouts"], "name", name)
}

fn doctor_on_harnesses(machine: &Machine) -> String {
    let findings = machine.ok("doctor")["findings"].take();
    let found = list(&findings).iter().filter(|finding| finding["subject"] == "harness");
    found.map(|finding| text(&finding["message"]) + "\n").collect()
}

fn assert_refused(machine: &Machine, words: &str) {
    let (turns, task) = (machine.journal().len(), machine.ask("@scout", "say hello"));
    assert_eq!(task["error_code"], "CANNOT_START", "{task:#}");
    assert!(text(&task["error"]).contains(words), "{task:#}");
    assert_eq!(machine.journal().len(), turns);
}

#[test]
fn a_known_harness_with_no_asking_mode_gets_no_prompt_until_a_setting_allows_it() {
    let a = posing_as("claude");
    fs::write(a.path("modes"), "auto yolo").unwrap();
    assert_refused(&a, "config set unattended.harnesses claude");

    a.ok("config set unattended.harnesses claude");
    assert_eq!(a.ask("@scout", "say hello")["answer"], "hello");
    assert!(text(&loadout(&a, "claude")["warning"]).contains("no card"));
    a.ok("config unset unattended.harnesses");
    assert_refused(&a, "ask before it acts");
}

#[test]
fn opencode_takes_turns_only_in_a_version_that_is_known_to_read_the_rules() {
    let a = posing_as("opencode");
    assert_refused(&a, "version unknown");
    fs::write(a.path("version"), "3.0.0").unwrap();
    assert_refused(&a, "version 3.0.0");
    fs::write(a.path("version"), "2.2.5").unwrap();
    assert_eq!(a.ask("@scout", "say hello")["answer"], "hello");
}

#[test]
fn opencode_gets_its_rules_after_the_users_own_under_any_name() {
    let [mut a] = fleet(["a"]);
    a.install_agent("scripted");
    fs::write(a.path("version"), "2.2.5").unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_scripted-agent"), a.path("opencode")).unwrap();
    let (program, folder) = (a.path("opencode"), a.path(""));
    a.ok(&format!("recruit scout --harness work -- {} {}", program.display(), folder.display()));
    a.stop();
    let own = r#"{ "model": "m", /* mine */ "permission": { "bash": "allow", "*": "allow" },
        "permissions": [{ "action": "*", "resource": "*", "effect": "allow" }] }"#;
    a.start_with(&[("OPENCODE_CONFIG_CONTENT", own)]);
    a.ask("@scout", r#"run echo "$OPENCODE_CONFIG_CONTENT" > ~/seen"#);

    let seen: Value = serde_json::from_slice(&fs::read(a.path("seen")).unwrap()).unwrap();
    assert_eq!(seen["model"], "m");
    assert!(seen["permission"].to_string().starts_with(r#"{"*":"allow","bash":"ask","#), "{seen}");
    assert_eq!(list(&column(&seen["permissions"], "action"))[..2], ["*", "shell"]);
}

#[test]
fn an_unknown_harness_takes_turns_with_a_warning() {
    let a = posing_as("scripted");
    fs::write(a.path("modes"), "auto").unwrap();
    assert_eq!(a.ask("@scout", "say hello")["answer"], "hello");
    a.ok("recruit other --harness private -- cat");
    let warning = "does not know the harness scripted, so it may act with no card";
    let listed = a.run("loadouts").text();
    assert!(listed.contains(warning) && listed.contains("the harness private"), "{listed}");
    let found = doctor_on_harnesses(&a);
    assert!(found.contains(warning) && found.contains("the harness private"), "{found}");
}

#[test]
fn an_adapter_that_is_too_old_or_too_new_is_named_with_its_version() {
    let mut a = posing_as("claude");
    for (version, warning) in
        [("0.49.0", Some("older than 0.101")), ("1.0.0", Some("upgrade bedo")), ("0.102.3", None)]
    {
        fs::write(a.path("version"), version).unwrap();
        assert_eq!(a.ask("@scout", "say hello")["answer"], "hello");
        a.stop();
        a.start();
        let (loadout, found) = (loadout(&a, "claude"), doctor_on_harnesses(&a));
        assert_eq!(loadout["version"], version);
        match warning {
            Some(words) => {
                assert!(text(&loadout["warning"]).contains(words), "{loadout}");
                assert!(found.contains(version) && found.contains(words), "{found}");
            }
            None => assert_eq!((&loadout["warning"], found.as_str()), (&Value::Null, "")),
        }
    }
}

#[test]
fn only_a_person_with_exec_moves_a_thread_to_a_loadout_that_raises_no_cards() {
    let [a, member] = fleet(["a", "member"]);
    a.install_agent("claude");
    let command = a.ok("config get harnesses.claude")["value"].to_string();
    a.ok(&format!("config set harnesses.loose {}", quoted(&command)));
    a.ok("recruit scout --harness claude");
    a.ok("recruit lead --harness claude");
    a.reach(&member);
    let line = "handoff --to @scout --loadout loose --wait 'say hello'";
    let refused = member.data(line).1;
    assert!(text(&refused["error"]).contains("may act with no card"), "{refused}");
    let wish = json!({ "to": "@scout", "loadout": "loose", "text": "say hello" });
    let by_model = text(&a.use_tool("@lead", "bedos_handoff", wish)["id"]);
    assert!(text(&a.until_state(&by_model, "failed")["error"]).contains("may act with no card"));
    assert_eq!(a.ok(line)["answer"], "hello");
}

//! `mcp install`, and the hook that it sets up.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use crate::harness::*;

fn put(machine: &Machine, name: &str, content: &str) {
    fs::create_dir_all(machine.path(name).parent().unwrap()).unwrap();
    fs::write(machine.path(name), content).unwrap();
}

fn get(machine: &Machine, name: &str) -> String {
    fs::read_to_string(machine.path(name)).unwrap()
}

fn parsed(machine: &Machine, name: &str) -> Value {
    serde_json::from_str(&get(machine, name)).unwrap()
}

#[test]
fn install_keeps_the_users_settings_as_they_saved_them_and_can_be_undone() {
    let a = Machine::new("a");
    let theirs = [
        (
            ".claude.json",
            "{\n  \"mcpServers\": {\n    \"other\": { \"command\": \"x\" }\n  },\n  \"cost\": \
             0.10\n}\n",
        ),
        (
            ".claude/settings.json",
            "{\n  \"hooks\": {\n    \"Stop\": [\n      { \"hooks\": [{ \"type\": \"command\", \
             \"command\": \"chime\" }] }\n    ]\n  }\n}\n",
        ),
        (
            ".codex/config.toml",
            "\u{feff}# Mine.\r\nmodel = \"o\"  # why\r\n\r\n[mcp_servers.other]\r\n\
             command = \"x\"\r\n",
        ),
        (".gemini/settings.json", "\u{feff}{\r\n\t// Mine.\r\n\t\"theme\": \"dark\",\r\n}\r\n"),
    ];
    theirs.iter().for_each(|(name, content)| put(&a, name, content));
    fs::set_permissions(a.path(".claude.json"), fs::Permissions::from_mode(0o640)).unwrap();

    for harness in ["claude", "codex", "gemini"] {
        let install = format!("mcp install {harness}");
        let first = a.ok(&install);
        assert_eq!(first["changed"], first["files"]);
        assert_eq!(a.ok(&install)["changed"], json!([]));
        assert!(
            get(&a, &format!(".{harness}/skills/bedo/SKILL.md")).starts_with("---\nname: bedo\n")
        );
    }
    for (name, content) in theirs {
        let now = get(&a, name);
        let kept = content.lines().all(|line| now.contains(line.trim_end_matches([',', '}', ']'])));
        assert!(kept && now.contains("--home"), "{now}");
        assert_eq!(
            now.matches("\r\n").count(),
            now.matches('\n').count() * usize::from(content.contains('\r'))
        );
    }
    assert_eq!(a.path(".claude.json").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(
        parsed(&a, ".claude/settings.json")["hooks"]["Stop"][1]["hooks"][0]["asyncRewake"],
        true
    );

    // Another Bedo's install replaces the hook, and does not add a second.
    a.ok("--as dev mcp install claude");
    assert_eq!(list(&parsed(&a, ".claude/settings.json")["hooks"]["Stop"]).len(), 2);
    for harness in ["claude", "codex", "gemini"] {
        a.ok(&format!("mcp install {harness} --undo"));
        assert!(!a.path(&format!(".{harness}/skills/bedo/SKILL.md")).exists());
    }
    theirs.iter().for_each(|(name, content)| assert_eq!(get(&a, name), *content));
}

#[test]
fn one_broken_file_stops_an_install_before_it_changes_any() {
    let a = Machine::new("a");
    for broken in ["{ \"hooks\": ", "{ \"hooks\": [] }", "[]"] {
        put(&a, ".claude/settings.json", broken);
        assert!(a.refused("mcp install claude", "BAD_CONFIG").contains("settings.json"));
        assert_eq!(get(&a, ".claude/settings.json"), broken);
        assert!(!a.path(".claude.json").exists());
    }
    a.refused("mcp install emacs", "USAGE");
}

#[test]
fn what_was_installed_registers_the_agent_and_wakes_it_once_with_none_of_the_message() {
    let [mut a] = fleet(["a"]);
    a.ok("mcp install claude");
    a.ok("mcp install codex");
    let agent = &Host::in_terminal();
    let hook = |file: &str| {
        let line = text(&parsed(&a, file)["hooks"]["Stop"][0]["hooks"][0]["command"]);
        move || {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &line]).env_clear();
            Running::start(agent.below(&shell))
        }
    };
    let (claude, codex) = (hook(".claude/settings.json"), hook(".codex/hooks.json"));
    let is_silent =
        |ran: Ran| assert_eq!((ran.status, ran.text() + &ran.stderr), (0, String::new()));
    is_silent(claude().finish(b""));

    let server = parsed(&a, ".claude.json")["mcpServers"]["bedo"].take();
    let mut command = Command::new(text(&server["command"]));
    command.args(list(&server["args"]).iter().map(text)).env_clear();
    assert_eq!(
        Tools::below(agent, command).call("register", json!({ "id": "dev" }))["handle"],
        "@dev.a"
    );
    is_silent(codex().finish(b""));

    let waiting = claude();
    a.ok("send --to @dev --subject secret-subject secret-text");
    let woken = waiting.finish(b"");
    assert_eq!((woken.status, woken.stderr.lines().count()), (2, 1), "{woken:?}");
    assert!(woken.stderr.contains("--as dev inbox") && !woken.stderr.contains("secret"));
    is_silent(codex().finish(b""));
    assert_eq!(a.ok("inbox --sent")["messages"][0]["state"], "unread");

    // An agent that comes back is told again.
    agent.ok(&a, "register dev");
    assert_eq!(codex().finish(b"").status, 2);
    a.stop();
    is_silent(claude().finish(b""));
}

#[test]
fn undo_leaves_no_empty_file_or_folder_and_takes_nothing_else() {
    let a = Machine::new("a");
    let round_trip = |harness: &str| {
        a.ok(&format!("mcp install {harness}"));
        a.ok(&format!("mcp install {harness} --undo"));
    };
    for harness in ["claude", "codex", "gemini"] {
        round_trip(harness);
    }
    let left: Vec<_> = fs::read_dir(a.path("")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(left.is_empty(), "{left:?}");

    put(&a, ".gemini/skills/mine/SKILL.md", "Mine.");
    put(&a, ".gemini/settings.json", "// To do.\n{}\n");
    round_trip("gemini");
    assert_eq!(get(&a, ".gemini/skills/mine/SKILL.md"), "Mine.");
    assert!(get(&a, ".gemini/settings.json").starts_with("// To do.\n"));
    assert!(!a.path(".gemini/skills/bedo").exists());
}

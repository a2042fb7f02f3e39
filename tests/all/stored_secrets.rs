//! `secret`, the settings that name one, and the cards that ask for one.

use std::{fs, process::Command};

use crate::harness::*;

const VALUE: &str = "correct horse/battery+staple";

fn set(machine: &Machine, name: &str, value: &[u8]) -> Ran {
    machine.feed(&format!("--json secret set {name}"), value)
}

/// The files of the home that hold `words`.
fn holders(machine: &Machine, words: &str) -> Vec<String> {
    let holds = |bytes: Vec<u8>| bytes.windows(words.len()).any(|it| it == words.as_bytes());
    let files = machine.files().into_iter().filter(|file| fs::read(file).is_ok_and(holds));
    files.map(|file| file.strip_prefix(machine.home()).unwrap().display().to_string()).collect()
}

#[test]
fn a_secret_is_masked_wherever_it_shows_up_and_stays_in_its_file() {
    let [mut a, b] = fleet(["a", "b --mine"]);
    fs::write(a.path("token"), VALUE).unwrap();
    assert_eq!(set(&a, "Deploy --idem once", format!("{VALUE}\n").as_bytes()).status, 0);
    a.stop();
    a.start_with(&[("BEDO_LOG", "bedo=trace")]);
    meet(&[&a, &b]);
    let a = a.with_agent("scout");
    a.ok("recruit bot -- sh -c 'cat ~/token'");
    a.reach(&b);

    let live = b.run("exec --machine a -- sh -c 'echo a $(cat ~/token) b; base64 < ~/token >&2'");
    assert_eq!(live.text(), format!("a {} b\n", "*".repeat(VALUE.len())));
    assert!(live.stderr.starts_with(&"*".repeat(36)), "{live:?}");
    assert_eq!(b.ask("@bot", "go")["answer"], "[masked]");
    assert!(text(&b.ask("@scout", "print cat ~/token")["answer"]).contains("[masked]"));
    a.ok("thread new Notes --with b");
    assert_eq!(a.ok(&format!("say Notes 'it is {VALUE}'"))["text"], "it is [masked]");

    assert_eq!(holders(&a, VALUE), ["secrets/deploy"]);
    assert_eq!(holders(&b, VALUE), [""; 0]);
    assert_eq!(a.ok("secret list")["secrets"], json!([{ "name": "deploy", "used_by": [] }]));
    assert_eq!(b.ok("secret list")["secrets"], json!([]));

    a.ok("config set rights.admin talk");
    b.run(&format!("exec --machine a -- echo '{VALUE}'"));
    assert_eq!(a.next_card()["summary"], "echo '[masked]'");
    a.ok("secret remove deploy");
    assert_eq!(a.ok(&format!("say Notes '{VALUE}'"))["text"], VALUE);
    a.refused("secret remove deploy", "NOT_FOUND");
}

#[test]
fn a_value_is_read_as_people_save_it_and_a_bad_one_is_refused() {
    let a = Machine::new("a");
    let utf16 = Vec::from_iter("\u{feff}pässword\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for saved in ["pässword".as_bytes(), "\u{feff}pässword\r\n".as_bytes(), &utf16] {
        assert_eq!(set(&a, "db", saved).status, 0);
        assert_eq!(fs::read_to_string(a.home().join("secrets/db")).unwrap(), "pässword");
    }
    for (value, code) in [
        (&b"\n"[..], "INVALID_INPUT"),
        (b"ab\0cd", "INVALID_INPUT"),
        (b"\xc3(abc", "NOT_UTF8"),
        (&[b'x'; 99_999], "TOO_LARGE"),
    ] {
        set(&a, "db", value).refusal(code);
    }
    for line in ["secret set db hunter2", "secret set db=hunter2"] {
        assert!(!a.refused(line, "USAGE").contains("hunter2"));
    }
    a.refused("secret set ../machine.key", "USAGE");
    assert_eq!(fs::read_to_string(a.home().join("secrets/db")).unwrap(), "pässword");
}

#[test]
fn a_backup_holds_secrets_only_when_asked() {
    let [mut a] = fleet(["a"]);
    set(&a, "deploy", VALUE.as_bytes());
    a.ok(&format!("exec -- test '{VALUE}'"));
    a.ok(&format!("exec --detach -- sh -c 'sleep 150' '{VALUE}'"));
    assert!(a.run("backup plain").stderr.contains("--with-secrets"));
    a.ok("backup whole --with-secrets");
    a.stop();
    for (file, expected) in [("plain", json!([])), ("whole", json!(["deploy"]))] {
        let new = Machine::new("new");
        new.ok(&format!("restore {}", a.path(file).display()));
        assert_eq!(column(&new.ok("secret list")["secrets"], "name"), expected);
        assert_eq!(new.has_on_disk(VALUE), file == "whole");
    }
    a.ok("restore plain");
    a.start();
    assert_eq!(column(&a.ok("secret list")["secrets"], "name"), json!(["deploy"]));
    let earlier = text(&a.ok("tasks")["tasks"][1]["id"]);
    a.refused(&format!("task retry {earlier}"), "NOT_FOUND");
}

#[test]
fn a_loadout_and_a_kits_server_get_their_secrets_and_the_agent_not_the_servers() {
    let [a, admin] = fleet(["a", "admin --role admin"]);
    a.install_agent("scripted");
    for setting in [
        "loadouts.work.harness scripted",
        "loadouts.work.secrets MODEL_KEY=model",
        "kits.forge.mcp.tickets 'cat -u'",
        r#"kits.forge.mcp.tickets "sh -c 'read word; echo \$word \${#TOKEN} \$PWD'""#,
        "kits.forge.secrets.tickets TOKEN=forge",
        "loadouts.work.kits forge",
    ] {
        a.ok(&format!("config set {setting}"));
    }
    a.ok("recruit scout --loadout work");
    assert!(text(&a.ask("@scout", "say hello")["error"]).contains("bedo secret set forge"));
    assert_eq!(row(&a.ok("doctor")["findings"], "subject", "secret")["level"], "problem");
    set(&a, "model", b"model-key");
    set(&a, "forge", VALUE.as_bytes());

    let answer = |order: &str| text(&a.ask("@scout", order)["answer"]);
    assert!(answer("print echo ${#MODEL_KEY} ${#TOKEN}").contains("9 0"));
    let served = answer("kit length");
    assert!(
        served.contains(&format!(
            "length {} {} ",
            VALUE.len(),
            a.path("x").parent().unwrap().display()
        )) && served.contains(r#""env":[]"#),
        "{served}"
    );
    set(&a, "model", b"a-longer-key");
    assert!(answer("print echo ${#MODEL_KEY}").contains("12"));
    assert_eq!(a.ok("secret list")["secrets"][0]["used_by"], json!(["kits.forge.secrets.tickets"]));

    a.ok("config set kits.plain.mcp.notes cat");
    a.ok("config set loadouts.work.kits forge,plain");
    for setting in [
        "loadouts.mine.secrets X=forge",
        "kits.plain.mcp.notes env",
        "kits.forge.mcp.tickets env",
        "harnesses.scripted env",
    ] {
        admin.refused(&format!("config --machine a set {setting}"), "FORBIDDEN");
    }
    admin.ok("config --machine a set loadouts.work.model small");
    a.ok("config set kits.plain.secrets.typo A=forge,B=model");
    assert!(a.ok("doctor").to_string().contains("a server that the kit does not have"));
    let pasted = format!("config set loadouts.work.secrets TOKEN=ghp_{}", "a".repeat(36));
    assert!(!a.refused(&pasted, "INVALID_INPUT").contains("ghp_"));
}

#[test]
fn an_agent_asks_for_a_secret_on_a_card_that_only_its_machine_answers() {
    let [laptop, host] = fleet(["laptop", "box --mine"]);
    let host = host.with_agent("scout");
    host.reach(&laptop);
    let asked = laptop.use_tool(
        "@scout",
        "bedos_secret",
        json!({ "name": "github", "why": "To open pull requests" }),
    );
    assert!(text(&asked["note"]).contains("bedo secret set github"), "{asked}");
    let card = host.next_card();
    let id = text(&card["id"]);
    assert_eq!(
        (&card["kind"], &card["secret"], &card["approvers"]),
        (&json!("secret"), &json!("github"), &json!(["box"]))
    );
    laptop.until("read @scout --all", |data| {
        data.to_string().contains("asks for the secret github on box")
    });
    assert_ne!(laptop.run(&format!("approve {id}")).status, 0);
    for line in [format!("approve {id}"), format!("answer {id} hunter22")] {
        assert!(host.refused(&line, "INVALID_INPUT").contains("bedo secret set github"));
    }
    let stolen =
        host.ask("@scout", &format!("print echo mine-now | {BEDO} --json secret set github"));
    assert!(text(&stolen["answer"]).contains("AGENT_FORBIDDEN"), "{stolen:#}");

    set(&host, "github", VALUE.as_bytes());
    host.settled("report", 1);
    assert!(host.prompts().last().unwrap().contains("The secret github is set on box."));
    assert_eq!(holders(&host, VALUE), ["secrets/github"]);
    assert!(!host.has_on_disk("hunter22") && !laptop.has_on_disk(VALUE));
}

#[test]
fn a_paste_of_several_lines_at_the_prompt_is_refused_and_does_not_reach_the_shell() {
    const TYPIST: &str = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp('sh', ['sh', '-c', '\"$0\" secret set db; echo ended $?; read line; echo got $line', sys.argv[1]])
def until(words, seen=b''):
    return seen if words in seen else until(words, seen + os.read(terminal, 999))
until(b'not shown')
os.write(terminal, sys.argv[2].encode())
said = until(b'ended')
os.write(terminal, b'next\\n')
print((said + until(b'got next')).decode())";
    let a = Machine::new("a");
    let typed = |keys: &str| {
        let mut command = Command::new("python3");
        command.args(["-c", TYPIST, BEDO, keys]).env("BEDO_HOME", a.home());
        Running::start(command).finish(b"").text()
    };
    assert!(typed("first line\nsecond line").contains("only one line"));
    assert!(!a.home().join("secrets/db").exists());
    assert!(typed("one line\n").contains("ended 0"));
    assert_eq!(fs::read_to_string(a.home().join("secrets/db")).unwrap(), "one line");
}

#[test]
fn a_commit_that_would_publish_a_secret_is_not_proposed() {
    let [a] = fleet(["a"]);
    let repo = a.repo("app");
    repo.commit("echo one > notes");
    a.ok("project add app app");
    a.ok(&format!("recruit bot -- sh -c 'exec 2>&1; BEDO={BEDO} sh; true'"));
    set(&a, "deploy", VALUE.as_bytes());
    fs::write(a.path("token"), VALUE).unwrap();
    for script in [
        r#"echo two >> notes; $BEDO commit -m "$(cat ~/token)""#,
        "cat ~/token >> notes; $BEDO commit -m more",
    ] {
        let task = a.ok(&format!("handoff --to @bot --project app --wait {}", quoted(script)));
        assert!(text(&task["answer"]).contains("one of this machine's secrets"), "{task:#}");
    }
}

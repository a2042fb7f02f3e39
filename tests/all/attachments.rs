//! Files that go with messages.

use std::fs;

use crate::harness::*;

/// A picture of one pixel.
pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ\
    AAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const WORDS: &str = "the-words-in-the-file";

pub fn write_picture(machine: &Machine) {
    machine.folder_as_repo("").sh(&format!("echo {PNG} | base64 -d > shot.png"));
}

fn last_attachment(machine: &Machine, thread: &str) -> Value {
    let last = |data: &Value| {
        list(&data["messages"])
            .iter()
            .rev()
            .map(|it| it["attachments"][0].clone())
            .find(Value::is_object)
    };
    last(&machine.until(&format!("read {thread}"), |data| last(data).is_some())).unwrap()
}

#[test]
fn an_agent_gets_an_image_as_such_where_it_takes_them_and_any_file_by_its_path() {
    let [a, host, outsider] = fleet(["a", "box", "outsider"]);
    let host = host.with_agent("scout");
    host.reach(&a);
    write_picture(&a);
    let log = format!("{WORDS}\n").repeat(150_000);
    fs::write(a.path("build log.txt"), &log).unwrap();
    a.ok("ask @scout Look --attach shot.png --attach 'build log.txt'");
    assert_eq!(host.journal()[0]["images"], json!([]));
    let prompt = host.prompts().remove(0);
    let path = prompt.rsplit("path=\"").next().unwrap().split('"').next().unwrap();
    assert!(
        path.ends_with("/build log.txt") && fs::read_to_string(path).unwrap() == log,
        "{prompt}"
    );

    fs::write(host.path("sees"), "").unwrap();
    a.feed("handoff --to @scout --wait Again --attach -", &fs::read(a.path("shot.png")).unwrap());
    assert_eq!(
        host.journal()[1]["images"],
        json!([{ "type": "image", "data": PNG, "mimeType": "image/png" }])
    );

    let picture = last_attachment(&a, "@scout");
    assert_eq!(
        json!([picture["name"], picture["size"], picture["type"]]),
        json!(["shot.png", 70, "image/png"])
    );
    host.reach(&outsider);
    outsider.refused(&format!("attachment save {}", text(&picture["id"])), "NOT_FOUND");
    assert!(!outsider.has_on_disk(WORDS));
}

#[test]
fn a_bedo_attaches_a_file_of_its_own_folder_to_its_reply() {
    let [a, host] = fleet(["a", "box"]);
    let host = host.with_agent("scout");
    host.reach(&a);
    let attach = |path: &str| format!("tool bedos_attachment {}", json!({ "attach": path }));
    let key = host.home().join("machine.key");
    for (link, path) in
        [("true", key.to_str().unwrap()), (&format!("ln -s {} link", key.display()), "link")]
    {
        let answer = text(&a.ask("@scout", &format!("run {link}\n{}", attach(path)))["answer"]);
        assert!(answer.contains("no file in the turn's folder"), "{answer}");
    }
    a.ask("@scout", &format!("run seq 3 > report.txt\n{}", attach("report.txt")));
    let id = text(&last_attachment(&a, "@scout")["id"]);
    assert!(
        a.run("read @scout")
            .text()
            .contains(&format!("[report.txt, 6 B: bedo attachment save {}", &id[..4]))
    );
    a.ok(&format!("attachment save {} --out got", &id[..8]));
    assert_eq!(fs::read_to_string(a.path("got/report.txt")).unwrap(), "1\n2\n3\n");
    fs::write(a.path("got/report.txt"), "mine").unwrap();
    a.refused(&format!("attachment save {id} --out got"), "CONFLICT");

    host.ok("recruit counter -- sh -c 'wc -l < \"$BEDO_ATTACHMENTS\"'");
    let call = json!({ "to": "@counter", "text": "Count", "attach": ["report.txt"] });
    let handed = text(&a.use_tool("@scout", "bedos_handoff", call)["id"]);
    assert_eq!(host.until_state(&handed, "completed")["answer"], "3");
}

#[test]
fn a_file_goes_through_a_keeper_that_cannot_read_it() {
    let [mut laptop, mut desk, server] = fleet(["laptop", "desk --mine", "server"]);
    server.ok("config set keeper true");
    desk.ok("recruit reader -- sh -c 'wc -l < \"$BEDO_ATTACHMENTS\"'");
    [&desk, &server].iter().for_each(|machine| machine.reach(&laptop));
    desk.stop();
    laptop.until_offline(&desk);
    fs::write(laptop.path("log"), format!("{WORDS}\n").repeat(30_000)).unwrap();
    let task = text(&laptop.ok("say @reader --attach log")["tasks"][0]);
    laptop.until(&format!("task show {task}"), |task| task["held_by"] == "server");
    laptop.stop();
    assert!(!server.has_on_disk(WORDS));
    desk.start();
    assert_eq!(desk.until_state(&task, "completed")["answer"], "30000");
}

#[test]
fn the_limits_hold_and_nothing_is_posted_past_them() {
    let [a, b] = fleet(["a", "b"]);
    let thread = a.id("thread new Files --with b");
    let file = fs::File::create(a.path("large")).unwrap();
    file.set_len((64 << 20) + 1).unwrap();
    fs::write(a.path("empty"), "").unwrap();
    a.refused(&format!("say {thread} hi --attach large"), "TOO_LARGE");
    a.refused(&format!("say {thread} hi {}", "--attach empty ".repeat(17)), "LIMIT_REACHED");
    a.refused(&format!("say {thread} hi --attach missing"), "IO");
    a.refused(&format!("say {thread} --message-file - --attach -"), "USAGE");
    assert_eq!(a.texts(&thread, 0).len(), 0);

    file.set_len(64 << 20).unwrap();
    let said = a.ok(&format!("say {thread} --attach large --attach empty"));
    assert_eq!(said["text"], "large, empty");
    b.texts(&thread, 1);
    for attachment in list(&said["attachments"]) {
        let saved = text(&b.ok(&format!("attachment save {}", text(&attachment["id"])))["path"]);
        assert_eq!(b.path(&saved).metadata().unwrap().len(), attachment["size"]);
    }
}

#[test]
fn unread_stdin_is_named_and_left_alone() {
    let [a] = fleet(["a"]);
    a.ok("recruit echo -- cat");
    fs::write(a.path("input"), "piped\n").unwrap();
    let run = |line: &str| {
        let script = format!("{{ \"$@\" > /dev/null; cat; }} < {}", a.path("input").display());
        Running::start(a.command_in(&script, line)).finish(b"")
    };
    for (line, flag) in [
        ("ask @echo hi", "--attach -"),
        ("say @echo hi", "--message-file -"),
        ("exec --machine a -- true", "--stdin"),
    ] {
        let ran = run(line);
        assert!(ran.text() == "piped\n" && ran.stderr.matches(flag).count() == 1, "{ran:?}");
    }
    for line in [
        "ask @echo --message-file -",
        "say @echo hi --attach -",
        "exec --machine a --stdin -- true",
    ] {
        assert!(!run(line).stderr.contains("stdin"), "{line}");
    }
    assert!(!a.run("ask @echo hi").stderr.contains("stdin"));
}

#[test]
fn a_store_with_attachments_is_sound_and_a_lost_file_is_fetched_again() {
    let [mut a, b] = fleet(["a", "b"]);
    let thread = a.id("thread new Files --with b");
    a.feed(&format!("say {thread} --attach -"), WORDS.as_bytes());
    let id = text(&last_attachment(&b, &thread)["id"]);
    b.ok(&format!("attachment save {id}"));
    a.ok("backup copy");
    a.stop();
    fs::remove_dir_all(a.home().join("attachments")).unwrap();
    a.start();
    meet(&[&a, &b]);
    a.ok("tidy");
    let saved = text(&a.ok(&format!("attachment save {id}"))["path"]);
    assert_eq!(fs::read_to_string(a.path(&saved)).unwrap(), WORDS);
}

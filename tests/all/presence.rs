//! The board, tags, settings and `watch`.

use crate::harness::*;

#[test]
fn every_machine_shows_every_other_with_tags_and_status_lines() {
    let [a, b] = fleet(["a", "b --role admin"]);
    let c = b.admit("c", "");
    c.ok("tags set GPU linux");
    c.ok("recruit scout --job 'Finds things' -- cat");
    c.ok("--as @scout.c status-line 'Reading the logs'");
    meet(&[&a, &b, &c]);
    for machine in [&a, &b, &c] {
        let board = machine.until("fleet", |board| {
            board["machines"][2]["bedos"][0]["status"] == "Reading the logs"
        });
        assert_eq!(column(&board["machines"], "online"), json!([true, true, true]));
        assert_eq!(column(&board["machines"], "tags"), json!([[], [], ["gpu", "linux"]]));
    }
    let table = a.run("fleet").text();
    assert!(
        table.contains("gpu,linux") && table.contains("@scout.c  idle  Reading the logs ("),
        "{table}"
    );
    assert_eq!(column(&a.ok("fleet --tag Gpu")["machines"], "name"), json!(["c"]));
    a.refused("fleet wait --tag gpu --count 2 --timeout 10ms", "TIMEOUT");
}

#[test]
fn a_tag_change_is_pushed_to_every_watcher_and_can_be_replayed() {
    let [a, b, c] = fleet(["a", "b", "c"]);
    let tagged = |mut events: Running| {
        std::iter::repeat_with(|| events.json())
            .find(|event| event["machine"]["tags"] == json!(["gpu"]))
            .unwrap()
    };
    let watchers = [&a, &b].map(|machine| machine.watch(""));
    c.ok("tags add gpu");
    let [event, _] = watchers.map(tagged);
    assert_eq!((&event["event"], &event["machine"]["name"]), (&json!("machine"), &json!("c")));
    assert_eq!(
        a.watch(&format!("--since {}", event["cursor"].as_i64().unwrap() - 1)).json(),
        event
    );
}

#[test]
fn a_restarted_node_finds_its_peers_while_the_founder_is_off() {
    let [mut a, mut b, mut c] = fleet(["a", "b", "c"]);
    a.stop();
    b.until_offline(&a);
    assert!(
        b.run("fleet")
            .text()
            .lines()
            .any(|line| line.starts_with("a ") && line.contains("offline "))
    );
    b.kill();
    c.kill();
    b.start();
    c.start();
    meet(&[&b, &c]);
    assert!(c.ok("fleet")["machines"][0]["last_seen"].is_string());
}

#[test]
fn a_frozen_machine_goes_offline_and_comes_back() {
    let [a, b] = fleet(["a", "b"]);
    b.signal(Signal::STOP);
    a.until_offline(&b);
    b.signal(Signal::CONT);
    assert_eq!(column(&a.ok("fleet wait --count 2")["machines"], "online"), json!([true, true]));
}

#[test]
fn the_variable_wins_and_locks_the_tags() {
    let [mut a] = fleet(["a"]);
    a.ok("tags set old");
    a.stop();
    a.start_with(&[("BEDO_MACHINE_TAGS", "GPU, big")]);
    assert_eq!(a.ok("tags")["tags"], json!(["big", "gpu"]));
    a.refused("tags add more", "TAGS_LOCKED");
}

#[test]
fn settings_change_here_there_and_in_the_file() {
    let [a, mut b] = fleet(["a", "b"]);
    assert_eq!(a.ok("config set tasks.max_running 3 --machine b")["value"], 3);
    assert_eq!(b.run("config get tasks.max_running").text(), "3\n");
    assert_eq!(a.ok("config show --machine b")["tasks"]["max_running"], 3);
    a.refused("config set tasks.max_running none --machine b", "INVALID_INPUT");
    assert_eq!(b.data("config set tags x --machine a").0, 125, "a member may not configure");

    b.stop();
    b.ok("config set tags offline");
    b.start();
    a.ok("fleet wait --tag offline");
    let file = b.home().join("config.toml");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace("offline", "edited"))
        .unwrap();
    a.ok("fleet wait --tag edited");
}

//! Real nodes behind real NATs and firewalls, in network namespaces.

pub mod world;

use std::{
    fs,
    time::{Duration, Instant},
};

use self::world::{Nat, World, admit, enrol, link};
use crate::{harness::*, keepers};

#[derive(Clone, Copy, PartialEq)]
enum Weather {
    Fair,
    NoUdp,
    Lossy,
}

/// A laptop and a workstation behind two routers, and a public server. None is in a fleet yet.
fn three_places(office: Nat, weather: Weather) -> (World, [Machine; 3]) {
    let world = World::new();
    world.behind_nat("home", 1, Nat::Home);
    world.behind_nat("office", 2, office);
    let hosts = [
        ("laptop", "home", "10.0.1.5/24"),
        ("desk", "office", "10.0.2.5/24"),
        ("server", "internet", "203.0.113.9/24"),
    ];
    let machines = hosts.map(|(name, lan, address)| {
        let machine = world.host(name, lan, address);
        match weather {
            Weather::Fair => {}
            Weather::NoUdp => world.drop_at(name, "meta l4proto udp"),
            Weather::Lossy => world.drop_at(name, "numgen random mod 10 == 0"),
        }
        machine
    });
    (world, machines)
}

fn around_server([laptop, desk, server]: &mut [Machine; 3], flags: &str) {
    enrol(server, "init", flags);
    admit(server, laptop, "");
    admit(server, desk, "");
    meet(&[laptop, server]);
    meet(&[desk, server]);
}

/// They share a thread and move a repository, and a task outlives the relay that carried it.
fn work_together([laptop, desk, server]: &mut [Machine; 3]) {
    meet(&[laptop, desk, server]);
    laptop.ok("thread new Plans --with @chief.desk");
    laptop.ok("say Plans 'from home'");
    desk.until("threads", |data| !row(&data["threads"], "title", "Plans").is_null());
    assert!(desk.texts("Plans", 1).contains(&"from home".to_owned()));

    let repo = laptop.repo("app");
    let sum = repo.commit("head -c 20000000 /dev/urandom > big").sh("sha256sum big");
    let mut moving = laptop.spawn("--json exec --machine desk --repo app -- sha256sum big");
    let mut events = laptop.watch("");
    while events.json()["task"]["state"] != "completed" {}
    assert_eq!(text(&moving.json()["data"]["output"]).trim(), sum);

    let (gate, tally) = (desk.path("gate"), desk.path("tally"));
    make_pipe(&gate);
    let work = format!("sh -c 'echo ran >> {}; cat {}'", tally.display(), gate.display());
    let task = laptop.id(&format!("exec --machine desk --detach -- {work}"));
    laptop.until_state(&task, "running");
    server.kill();
    fs::write(&gate, "the result").unwrap();
    desk.until_state(&task, "completed");
    server.start();
    assert_eq!(laptop.until_state(&task, "completed")["output"], "the result");
    assert_eq!(desk.tallied(), 1);
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_laptop_behind_nat_founds_a_fleet_and_its_link_to_another_goes_direct() {
    let (_world, mut machines) = three_places(Nat::Home, Weather::Fair);
    let [laptop, desk, server] = &mut machines;
    enrol(laptop, "init", "");
    let mut joining = server.spawn_merged(&format!(
        "join {} --name server --relay --no-start",
        laptop.invite("--mine")
    ));
    // The notice of who may do what comes first, with a line for each role.
    while !joining.line().contains("guest: ") {}
    joining.line();
    let command = joining.line();
    assert_eq!(command.trim(), "bedo connect 203.0.113.9:4717");
    laptop.ok(command.trim().trim_start_matches("bedo "));
    assert_eq!(joining.finish(b"").status, 0);
    server.start();
    meet(&[laptop, server]);
    // Only the server can pass this request on.
    admit(laptop, desk, "");
    for (from, to) in [(&*laptop, &*desk), (desk, laptop)] {
        assert_eq!(link(from, to, |link| link["kind"] == "direct")["transport"], "quic");
    }
    work_together(&mut machines);
}

#[test]
#[ignore = "needs tests/isolated"]
fn where_a_nat_allows_no_hole_the_link_stays_relayed_and_doctor_says_why() {
    let (_world, mut machines) = three_places(Nat::Strict, Weather::Fair);
    around_server(&mut machines, "");
    let [laptop, desk, server] = &mut machines;
    laptop.ok("fleet wait --count 3");
    let findings = laptop.ok("doctor")["findings"].take();
    let nat = row(&findings, "level", "problem");
    assert!(nat["subject"] == "nat" && text(&nat["hint"]).contains("relay true"), "{findings}");

    server.ok("config set relay true");
    meet(&[laptop, desk]);
    work_together(&mut machines);
    let [laptop, desk, _] = &machines;
    assert_eq!(link(laptop, desk, |link| link["kind"] == "relayed")["via"], "server");
    assert!(laptop.run("fleet").text().contains("relayed by server"));
    assert!(
        text(&row(&laptop.ok("doctor")["findings"], "subject", "nat")["message"])
            .contains("203.0.113.1")
    );
}

/// The one test that reads a clock: five seconds is what the docs promise.
fn is_back_in_time(machine: &Machine, others: [&Machine; 2], make_reachable: impl FnOnce()) {
    others.iter().for_each(|other| other.until_offline(machine));
    let mut boards = others.map(|other| other.watch(""));
    make_reachable();
    let since = Instant::now();
    for board in &mut boards {
        let is_back = |event: Value| {
            event["machine"]["name"] == machine.name && event["machine"]["online"] == true
        };
        while !is_back(board.json()) {}
    }
    println!("back on every board after {:?}", since.elapsed());
    assert!(since.elapsed() < Duration::from_secs(5));
}

fn move_and_sleep(world: &World, [laptop, desk, server]: &[Machine; 3]) {
    world.behind_nat("cafe", 3, Nat::Home);
    world.detach("laptop");
    is_back_in_time(laptop, [desk, server], || world.attach("laptop", "cafe", "10.0.3.7/24"));
    meet(&[laptop, desk, server]);

    laptop.signal(Signal::STOP);
    for _half in 0..2 {
        server.refused("fleet wait --tag never --timeout 30s", "TIMEOUT");
    }
    is_back_in_time(laptop, [desk, server], || laptop.signal(Signal::CONT));
    assert_eq!(laptop.ok("exec --machine desk -- echo awake")["output"], "awake\n");
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_machine_that_moves_or_was_frozen_is_back_within_seconds_in_any_weather() {
    std::thread::scope(|scope| {
        for weather in [Weather::Fair, Weather::NoUdp, Weather::Lossy] {
            scope.spawn(move || {
                let (world, mut machines) = three_places(Nat::Home, weather);
                around_server(&mut machines, "--relay");
                meet(&machines.each_ref());
                move_and_sleep(&world, &machines);
            });
        }
    });
}

#[test]
#[ignore = "needs tests/isolated"]
fn with_udp_blocked_tcp_carries_everything() {
    let (_world, mut machines) = three_places(Nat::Home, Weather::NoUdp);
    around_server(&mut machines, "--relay");
    work_together(&mut machines);
    let [laptop, desk, server] = &machines;
    let ways = [desk, server]
        .map(|to| link(laptop, to, Value::is_object))
        .map(|link| json!([link["kind"], link["transport"]]));
    assert_eq!(ways, [json!(["relayed", "tcp"]), json!(["direct", "tcp"])]);
}

#[test]
#[ignore = "needs tests/isolated"]
fn everything_works_with_a_tenth_of_all_packets_lost() {
    let (_world, mut machines) = three_places(Nat::Strict, Weather::Lossy);
    around_server(&mut machines, "--relay");
    work_together(&mut machines);
}

#[test]
#[ignore = "needs tests/isolated"]
fn machines_behind_nats_that_are_never_up_together_work_through_a_keeper() {
    let (_world, mut machines) = three_places(Nat::Strict, Weather::Fair);
    around_server(&mut machines, "--keeper");
    keepers::hand_off_in_turns(&mut machines, true);
}

#[test]
#[ignore = "needs tests/isolated"]
fn members_of_a_lan_find_each_other_at_new_addresses_and_another_fleet_stays_apart() {
    for (old, new) in [("192.168.7.#/24", "192.168.8.#/24"), ("fd00:7::#/64", "fd00:8::#/64")] {
        let world = World::new();
        world.lan("flat");
        let names = ["a", "b", "x", "y"];
        let at = |pattern: &str, name: &str| {
            pattern.replace('#', &(names.iter().position(|n| *n == name).unwrap() + 2).to_string())
        };
        let mut machines = names.map(|name| world.host(name, "flat", &at(old, name)));
        for [first, second] in machines.as_chunks_mut().0 {
            enrol(first, "init", "");
            admit(first, second, "");
            meet(&[first, second]);
        }
        machines.iter_mut().for_each(Machine::stop);
        for machine in &mut machines {
            world.detach(&machine.name);
            world.attach(&machine.name, "flat", &at(new, &machine.name));
            machine.start();
        }
        for [first, second] in machines.as_chunks().0 {
            meet(&[first, second]);
            assert_eq!(
                column(&first.ok("fleet")["machines"], "name"),
                json!([first.name, second.name])
            );
        }
    }
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_join_key_holds_the_lan_address_of_a_machine_with_many_container_bridges() {
    let world = World::new();
    world.lan("flat");
    let mut a = world.host("a", "flat", "192.168.7.2/24");
    let mut b = world.host("b", "flat", "192.168.7.3/24");
    world.on(
        "a",
        "for n in $(seq 17 26); do
            ip link add br$n type bridge; ip address add 172.$n.0.1/16 dev br$n; ip link set br$n up
        done",
    );
    enrol(&mut a, "init", "");
    let status = a.until("status", |status| list(&status["addresses"]).len() == 8);
    assert_eq!(status["addresses"][0], "192.168.7.2:4717");
    enrol(&mut b, &format!("join {}", a.invite("")), "--timeout 30s");
    meet(&[&a, &b]);
}

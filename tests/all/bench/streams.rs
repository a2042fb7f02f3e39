//! How long a message takes while a large file travels the same way over the same link.
//!
//! `BEDO_BENCH_MB` sets the file's size, which is 1,000 by default.

use super::*;
use crate::networks::world::{Nat, World, admit, enrol, link};

const GOAL_MS: f64 = 50.0;
const IDLE_MESSAGES: usize = 200;
const MAX_MESSAGES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Quic,
    Tcp,
    Relayed,
}

/// The receiver, the sender, and a server that can relay between them.
fn places(way: Way) -> (World, [Machine; 3]) {
    let world = World::new();
    let [near, far] = if way == Way::Relayed {
        world.behind_nat("home", 1, Nat::Strict);
        world.behind_nat("office", 2, Nat::Strict);
        [("home", "10.0.1.5/24"), ("office", "10.0.2.5/24")]
    } else {
        [("internet", "203.0.113.1/24"), ("internet", "203.0.113.2/24")]
    };
    let mut laptop = world.host("laptop", near.0, near.1);
    let mut desk = world.host("desk", far.0, far.1);
    let mut server = world.host("server", "internet", "203.0.113.9/24");
    if way == Way::Tcp {
        world.drop_at("desk", "meta l4proto udp");
    }
    enrol(&mut server, "init", if way == Way::Relayed { "--relay" } else { "" });
    admit(&server, &mut laptop, "");
    admit(&server, &mut desk, "");
    meet(&[&laptop, &desk, &server]);
    let (kind, transport) = match way {
        Way::Quic => ("direct", "quic"),
        Way::Tcp => ("direct", "tcp"),
        Way::Relayed => ("relayed", "quic"),
    };
    link(&laptop, &desk, |link| link["kind"] == kind && link["transport"] == transport);
    (world, [laptop, desk, server])
}

/// Prints the time of messages from `desk` while `laptop` fetches an artifact of `megabytes` from
/// it, beside their time on the idle link.
fn measure(name: &str, laptop: &Machine, desk: &Machine, megabytes: u64) {
    let thread = desk.id("thread new Log --with @chief.laptop");
    laptop.until("threads", |data| !row(&data["threads"], "id", &thread).is_null());
    let mut say = Piped::start(desk.command("say Log --lines"));
    let mut watch = Piped::watch(laptop, "--thread Log");
    let mut times = (0..MAX_MESSAGES).map(|number| {
        let line = message(number) + "\n";
        let took = timed(|| {
            say.write(&line);
            watch.until(&[&format!("#{number}#")]);
        });
        say.until(&["id"]);
        rest(0.01);
        took
    });
    let idle: Vec<f64> = times.by_ref().take(IDLE_MESSAGES).collect();

    let mut events = Piped::watch(laptop, "");
    let task = laptop.id(&format!(
        "exec --machine desk --detach --artifact big -- truncate --size {megabytes}MB big"
    ));
    events.until(&[r#""back":true"#]);
    let (busy, seconds): (Vec<f64>, f64) = thread::scope(|scope| {
        let transfer = scope.spawn(|| timed(|| events.until(&[r#""state":"completed""#])));
        let busy = times.take_while(|_| !transfer.is_finished()).collect();
        (busy, transfer.join().unwrap() / 1000.0)
    });
    let artifacts = laptop.until_state(&task, "completed")["artifacts"].take();
    assert_eq!(artifacts[0]["size"], megabytes * 1_000_000);

    let rate = figure(megabytes as f64 / seconds);
    for (which, part) in [("median", 0.5), ("99th percentile", 0.99), ("slowest", 1.0)] {
        let count = busy.len();
        let work = format!("{name}, {megabytes} MB at {rate} MB/s: {which} of {count} messages");
        bound(&work, "ms", [quantile(&busy, part), quantile(&idle, part)], GOAL_MS);
    }
}

#[test]
#[ignore = "a benchmark"]
fn a_message_during_a_transfer() {
    let size = std::env::var("BEDO_BENCH_MB");
    let megabytes: u64 = size.map_or(1000, |size| size.parse().expect("BEDO_BENCH_MB is a number"));
    for (way, name) in [(Way::Quic, "QUIC"), (Way::Tcp, "TCP"), (Way::Relayed, "Relayed")] {
        let (_world, [laptop, desk, _server]) = places(way);
        measure(name, &laptop, &desk, megabytes);

        // A slow uplink with a second of buffer, as many home routers have. A tenth of the file
        // fills that as well as the whole would.
        let (world, [laptop, desk, _server]) = places(way);
        world.on("desk", "tc qdisc add dev wire root tbf rate 40mbit burst 32kb latency 1s");
        measure(&format!("{name} over 40 Mbit/s"), &laptop, &desk, (megabytes / 10).max(20));
    }
}

//! How many round trips a command takes on a link with 40 ms of them, and how full a transfer keeps that link.

use super::*;
use crate::networks::world::{World, admit, enrol, link};

const DELAY_MS: usize = 20;
const MEGABITS: f64 = 100.0;
const BULK_MB: usize = 100;

/// Two machines, and what delays the link between them. `delay_ms` is for each direction.
fn pair(delay_ms: usize) -> (Vec<Piped>, [Machine; 2], World) {
    let world = World::new();
    let (mut near, mut far) = (
        world.host("near", "internet", "203.0.113.1/24"),
        world.host("far", "internet", "203.0.113.2/24"),
    );
    let socket = near.path("switch");
    // Many kernels lack netem, so the packets of `far` take a detour through two programs of VDE.
    world.on(
        "internet",
        "for tap in inner outer; do ip tuntap add $tap mode tap; ip link set $tap up txqueuelen 10000; done
        ip link add detour type bridge; ip link set detour up
        ip link set to-far master detour; ip link set inner master detour; ip link set outer master hub",
    );
    let switch = Piped::start(world.command_on(
        "internet",
        &format!("vde_switch --hub --tap inner --sock {}", socket.display()),
    ));
    assert!(
        (0..100).inspect(|_| rest(0.1)).any(|_| socket.join("ctl").exists()),
        "vde_switch has not started"
    );
    let filter = Piped::start(world.command_on(
        "internet",
        &format!("wirefilter -v {}:tap://outer -d {delay_ms}", socket.display()),
    ));
    world.on(
        "far",
        &format!("tc qdisc add dev wire root tbf rate {MEGABITS}mbit burst 32kb latency 100ms"),
    );
    enrol(&mut near, "init", "");
    admit(&near, &mut far, "");
    meet(&[&near, &far]);
    link(&near, &far, |link| link["transport"] == "quic");
    (vec![filter, switch], [near, far], world)
}

/// The median time of `line` after an edit and a pause of so many seconds.
fn after_pause(machine: &Machine, line: &str, pause: f64) -> f64 {
    median((0..11).map(|round| {
        fs::write(machine.path("shop").join(history::file(7)), format!("edit {round}\n")).unwrap();
        rest(pause);
        timed(|| run(machine.command(line)))
    }))
}

#[test]
#[ignore = "a benchmark"]
fn forty_milliseconds() {
    let kinds = [
        ("`exec -- true`, right after another", "exec --machine far -- true", 0.1, Some(1.0)),
        ("The same after a pause", "exec --machine far -- true", 1.5, None),
        ("`exec --repo`, right after another", "exec --machine far --repo shop -- true", 0.1, None),
        ("`cp` of a small file", "cp far:small .", 0.1, None),
    ];
    let [(far, rates), (near, _)] = [DELAY_MS, 0].map(|delay_ms| {
        let (_detour, [near, far], _world) = &pair(delay_ms);
        history::checkout(near, "shop", 500, 1);
        far.folder_as_repo("")
            .sh(&format!("echo hello > small; head -c {BULK_MB}MB /dev/urandom > big"));
        let times = kinds.map(|(_, line, pause, _)| after_pause(near, line, pause));
        let rates = ["cp far:big .", "exec --machine far --cwd . -- cat big"]
            .map(|line| BULK_MB as f64 * 8000.0 / timed(|| run(near.command(line))));
        (times, rates)
    });
    for (at, (work, _, _, goal)) in kinds.into_iter().enumerate() {
        let trips = (far[at] - near[at]) / (2 * DELAY_MS) as f64;
        let cells =
            format!("{} ms | {} ms | {trips:.1} round trips", figure(far[at]), figure(near[at]));
        match goal {
            Some(most) => print_row(work, cells, trips.round(), Goal::AtMost(most), ""),
            None => println!("| {work} | {cells} | |"),
        }
    }
    for (work, rate) in ["`cp`", "`exec` output"].into_iter().zip(rates) {
        ratio(
            &format!("{work} of {BULK_MB} MB, beside the link's rate"),
            "Mbit/s",
            [rate, MEGABITS],
            Goal::AtLeast(0.8),
        );
    }
}

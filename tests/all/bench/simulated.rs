//! What an idle machine sends in a very large fleet. Every machine is a real engine with a store of its own.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;
use crate::simulator::world::World;

/// Two rounds of repair.
const IDLE: Duration = Duration::from_secs(20);

#[test]
#[ignore = "a benchmark"]
fn two_thousand_machines() {
    // Each store is an open file, and so is its journal.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let [large, small] = [2000, 200].map(|size| {
        let mut world = World::dense(size);
        let before = world.traffic;
        world.run(IDLE);
        let traffic = (world.traffic - before) as f64 / IDLE.as_secs_f64();
        let board = world.ask(size / 2, "fleet", json!({})).unwrap();
        assert_eq!(
            list(&board["machines"]).iter().filter(|row| row["online"] == true).count(),
            size
        );
        let links: usize = (0..size).map(|machine| world.links(machine)).sum();
        [traffic / size as f64, links as f64 / size as f64]
    });
    ratio(
        "Idle frames of each of 2,000 simulated machines, beside 200",
        "B/s",
        [large[0], small[0]],
        Goal::AtMost(4.0),
    );
    ratio("Its links, each with a heartbeat", "links", [large[1], small[1]], Goal::AtMost(4.0));
}

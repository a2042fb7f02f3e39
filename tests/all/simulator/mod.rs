//! Seeded histories of the real engine under loss, reordering, partitions and crashes, checked
//! against two promises: machines in a thread end with the same messages in the same order, and a
//! task runs at most once and is never reported as surer than it is.
//!
//! `BEDO_SEEDS=17` replays one history, and `BEDO_SEEDS=0..5000` runs many.

mod model;
mod world;

use std::{ops::Range, panic, time::Duration};

use rand::RngExt;

use self::{
    model::Model,
    world::{Faults, World},
};

const USUAL_SEEDS: Range<u64> = 0..40;
const ACTS: usize = 120;

fn seeds() -> Range<u64> {
    let Ok(chosen) = std::env::var("BEDO_SEEDS") else { return USUAL_SEEDS };
    let number =
        |text: &str| text.parse::<u64>().expect("BEDO_SEEDS is a number, or a range like 0..100");
    match chosen.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&chosen)..number(&chosen) + 1,
    }
}

fn history(seed: u64) -> Model {
    let mut world = World::new(seed);
    let mut model = Model::new(&mut world);
    world.faults = Faults {
        loss: world.rng.random_range(0.0..0.3),
        repeat: 0.1,
        max_delay_ms: world.rng.random_range(1..1500),
    };
    for _ in 0..ACTS {
        let machine = world.pick();
        match world.rng.random_range(0..20) {
            0 => world.crash(machine),
            1..=3 => world.restart(machine),
            4 => world.split(),
            5 => world.heal(),
            _ => model.act(&mut world, machine),
        }
        let pause = Duration::from_millis(world.rng.random_range(0..1000));
        world.run(pause);
        model.check_now(&mut world);
    }
    world.faults = Faults::NONE;
    world.heal();
    (0..world.len()).for_each(|machine| world.restart(machine));
    world.run(Duration::from_secs(120));
    model.check_end(&mut world);
    model
}

#[test]
fn the_promises_hold_under_faults() {
    let mut ends = std::collections::BTreeSet::new();
    for seed in seeds() {
        let model = panic::catch_unwind(|| history(seed))
            .unwrap_or_else(|_| panic!("replay this with BEDO_SEEDS={seed}"));
        ends.extend(model.ends);
    }
    if seeds() == USUAL_SEEDS {
        assert_eq!(
            Vec::from_iter(ends),
            ["cancelled", "completed", "expired", "failed", "lost"],
            "the histories reach every end"
        );
    }
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(history(1), history(1));
}

//! Seeded histories of the real engine under every fault, checked against a model of the promises.
//!
//! `BEDO_SEEDS=17` replays one history, and `BEDO_SEEDS=0..5000` runs many.

mod checks;
mod model;
mod scenarios;
pub mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    panic,
    time::Duration,
};

use bedo::simulation::Mishap;
use rand::RngExt;

use self::{
    model::{Model, Rollback},
    world::{Accident, DAY_MS, Faults, World},
};

const USUAL_SEEDS: Range<u64> = 0..300;

fn seeds() -> Range<u64> {
    let Ok(chosen) = std::env::var("BEDO_SEEDS") else { return USUAL_SEEDS };
    let number =
        |text: &str| text.parse::<u64>().expect("BEDO_SEEDS is a number, or a range like 0..100");
    match chosen.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&chosen)..number(&chosen) + 1,
    }
}

/// How many machines and acts a history has. Most faults show in small, short ones, which are cheap.
fn shape(seed: u64) -> (usize, usize) {
    let spread = |sizes: Range<u64>, rarity: u64| {
        (sizes.start + seed / rarity * 37 % (sizes.end - sizes.start)) as usize
    };
    match seed + 1 {
        number if number % 50_000 == 0 => (200, 200),
        number if number % 10_000 == 0 => (spread(33..100, 10_000), 200),
        number if number % 250 == 0 && (number == 250 || number % 1000 == 0) => {
            (spread(9..33, 1000), 200)
        }
        number if number % 50 == 0 => (spread(3..7, 50), 200),
        _ => (spread(2..4, 1), 30),
    }
}

fn history(seed: u64) -> Model {
    let (size, acts) = shape(seed);
    let mut world = World::new(seed, size, model::role);
    let (mut model, mut backups) = (Model::new(&mut world), BTreeMap::new());
    let keeper = (size > 2 && world.rng.random()).then(|| world.pick());
    for machine in 0..size {
        if keeper == Some(machine) {
            world.make_keeper(machine);
        }
        if world.rng.random_bool(0.2) {
            // A task that goes by keeper has its deadline judged by the executor's clock.
            model.clocks_jumped |= keeper.is_some();
            let skew = world.rng.random_range(-3 * DAY_MS..3 * DAY_MS);
            world.jump_clock(machine, skew);
        }
    }
    world.faults = Faults {
        loss: world.rng.random_range(-0.1..0.3f64).max(0.0),
        repeat: 0.1,
        forgery: 0.1,
        max_delay_ms: world.rng.random_range(0..1000),
    };
    // Each history leaves out about half of the kinds of fault, so that the others can go deep.
    let kinds: u32 = world.rng.random();
    for _ in 0..acts {
        let machine = if world.rng.random_bool(0.3) { 1 } else { world.pick() };
        match world.rng.random_range(0..28) {
            kind @ 0..=10 if kinds >> kind & 1 == 0 => model.act(&mut world, machine),
            0 => world.crash(machine),
            1 => world.sleep(machine),
            kind @ (2 | 3) => {
                let sides: Vec<bool> = (0..size).map(|_| world.rng.random()).collect();
                world.split(|machine| sides[machine], kind == 3);
            }
            4 => {
                model.clocks_jumped = true;
                let by = world.rng.random_range(-2 * DAY_MS..2 * DAY_MS);
                world.jump_clock(machine, by);
            }
            kind @ 5..=8 => {
                world.doom(
                    machine,
                    [
                        Accident::Disk(Mishap::Writes),
                        Accident::Disk(Mishap::Commit),
                        Accident::CrashBefore,
                        Accident::CrashAfter,
                    ][kind - 5],
                );
                if world.rng.random() {
                    model.act(&mut world, machine);
                }
            }
            // The owner's machine is the model's witness, so it never goes back.
            kind @ (9 | 10) if machine > 0 => match backups.remove(&machine) {
                Some((backup, to, held)) => {
                    model.rollbacks.push(Rollback {
                        machine,
                        to,
                        at: world.now,
                        resumed: kind == 10,
                    });
                    model.held[machine] = held;
                    world.roll_back(machine, backup, kind == 10);
                }
                None => backups.extend(
                    world
                        .backup(machine)
                        .map(|backup| (machine, (backup, world.now, model.held[machine].clone()))),
                ),
            },
            11..=13 => world.restart(machine),
            14 => world.cuts.clear(),
            _ => model.act(&mut world, machine),
        }
        let pause = Duration::from_millis(world.rng.random_range(0..600));
        world.run(pause);
        model.check_now(&mut world, machine);
    }
    // A short history seldom comes back to a card that it has raised.
    model.answer_card(&mut world, 0);
    model.check_end(&mut world);
    model
}

#[test]
fn the_promises_hold_under_faults() {
    let (mut ends, mut failed) = (BTreeSet::new(), Vec::new());
    for seed in seeds() {
        match panic::catch_unwind(|| history(seed)) {
            Ok(model) => ends.extend(model.ends),
            Err(_) => {
                eprintln!("replay this with BEDO_SEEDS={seed}");
                failed.push(seed);
            }
        }
        if failed.len() == 10 {
            break;
        }
    }
    assert_eq!(failed, [0; 0], "these seeds fail");
    if seeds() == USUAL_SEEDS {
        assert_eq!(
            Vec::from_iter(ends),
            ["cancelled", "completed", "denied", "expired", "failed", "lost"],
            "the histories reach every end"
        );
    }
}

/// In this history a machine is removed soon after another's clock has leapt ahead.
#[test]
fn mail_for_a_removed_machine_is_dropped_also_while_the_clock_is_doubted() {
    let model = history(825);
    assert!(model.clocks_jumped && !model.removed.is_empty());
}

/// In this history an asker and its executor meet only through a keeper.
#[test]
fn an_asker_learns_through_a_keeper_that_a_restored_executor_has_forgotten_its_task() {
    let model = history(17_999);
    assert!(model.rollbacks.iter().any(|back| back.machine == 1) && model.ends.contains("lost"));
}

/// In this history a turn joins one that its executor has forgotten having started.
#[test]
fn a_turn_that_joined_a_repeated_one_shows_how_the_repeat_ended() {
    let model = history(76_654);
    assert!(model.rollbacks.iter().any(|back| back.resumed) && model.ends.contains("failed"));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(history(49), history(49));
}

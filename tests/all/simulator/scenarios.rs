//! Histories that are worth naming.

use std::time::Duration;

use bedo::simulation::Mishap;
use serde_json::{Value, json};

use super::{
    model::{self, Model, Rollback},
    world::{Accident, DAY_MS, Faults, World, name},
};
use crate::harness::{list, text};

const MOMENT: Duration = Duration::from_secs(3);

/// A fleet in which all but the last machine share the thread.
fn fleet(size: usize) -> (World, Model) {
    let mut world = World::new(0, size, model::role);
    let mut model = Model::new(&mut world);
    for other in 2..size - 1 {
        world
            .call(
                0,
                "thread.edit",
                json!({ "thread": model.thread, "edit": { "invite": [format!("m{other}")] } }),
            )
            .unwrap();
        model.invited.insert(other);
    }
    world.settle();
    (world, model)
}

fn assert_all_read(world: &mut World, model: &mut Model, count: usize) {
    model.check_end(world);
    assert!(
        model.invited.iter().all(|machine| model.held[*machine].len() == count),
        "{:?}",
        model.held
    );
}

#[test]
fn a_fleet_that_was_split_for_thirty_days_reconnects_with_identical_threads() {
    let (mut world, mut model) = fleet(5);
    world.split(|machine| machine < 2, false);
    for _day in 0..30 {
        for machine in [1, 3] {
            model.say(&mut world, machine).unwrap();
        }
        model.exec(&mut world, 1, Some(3));
        world.run(Duration::from_secs(20));
        world.now.0 += DAY_MS;
    }
    assert_eq!(world.look(0, |running| running.texts(model.thread).len()), Some(30));
    assert_all_read(&mut world, &mut model, 60);
}

#[test]
fn a_restored_machine_gets_its_messages_back_is_heard_again_and_reruns_nothing() {
    let (mut world, mut model) = fleet(4);
    // In the backup, one task is queued here and one waits here on a card. Both run after it.
    let held = model.exec(&mut world, 2, Some(1)).unwrap();
    world.run(MOMENT);
    let queued = model.exec(&mut world, 1, Some(0)).unwrap();
    let (backup, to) = (world.backup(1).unwrap(), world.now);
    world.call(1, "card.answer", json!({ "id": held, "allow": true })).unwrap();
    model.tasks[0].is_approved = true;
    for job in ["one", "two", "three"] {
        world.call(1, "recruit", json!({ "id": "bot", "job": job })).unwrap();
    }
    model.say(&mut world, 1).unwrap();
    world.settle();

    model.rollbacks.push(Rollback { machine: 1, to, at: world.now, resumed: false });
    model.held[1].clear();
    world.roll_back(1, backup, false);
    assert_eq!(world.call(1, "card.answer", json!({ "id": held, "allow": true })), None);
    model.say(&mut world, 1).unwrap();
    world.call(1, "recruit", json!({ "id": "bot", "job": "newest" })).unwrap();
    assert_all_read(&mut world, &mut model, 2);
    assert_eq!([held, queued].map(|task| world.processes[&task].len()), [1, 1]);
    assert_eq!(world.ask(3, "bedo.find", json!("@bot")).unwrap()["job"], "newest");
}

#[test]
fn two_changes_from_one_state_of_one_machine_both_show_everywhere() {
    let (mut world, mut model) = fleet(4);
    model.say(&mut world, 1).unwrap();
    let (snapshot, held) = (world.backup(1).unwrap(), model.held[1].clone());
    model.say(&mut world, 1).unwrap();
    world.run(MOMENT);
    world.roll_back(1, snapshot, true);
    model.held[1] = held;
    model.say(&mut world, 1).unwrap();
    world.settle();
    model.say(&mut world, 2).unwrap();
    assert_all_read(&mut world, &mut model, 4);
}

#[test]
fn a_machine_that_can_send_but_not_receive_makes_no_healthy_one_look_offline() {
    let (mut world, _) = fleet(5);
    world.split(|machine| machine != 4, true);
    let mut online = Vec::new();
    for step in 0..600 {
        world.run(Duration::from_millis(100));
        let board = world.ask(step % 4, "fleet", json!({})).unwrap();
        online = list(&board["machines"]).iter().map(|row| row["online"] == true).collect();
        assert_eq!(online[..4], [true; 4]);
    }
    assert!(!online[4]);
}

#[test]
fn with_clocks_days_apart_replies_follow_and_a_refusal_names_the_clocks() {
    let (mut world, mut model) = fleet(4);
    world.jump_clock(0, 3 * DAY_MS);
    world.jump_clock(1, -2 * DAY_MS);
    let spoken: Vec<String> = [0, 1, 2, 0, 1]
        .map(|machine| {
            world.run(MOMENT);
            model.say(&mut world, machine).unwrap()
        })
        .into();
    world.run(MOMENT);
    assert_eq!(model.check_messages(&mut world, 2), Some(spoken));

    world
        .call(
            0,
            "grant.new",
            json!({
                "to": "m2",
                "allow": ["exec"],
                "on": ["m1"],
                "on_all": false,
                "commands": [],
                "expires": "1h",
                "delegate": false,
            }),
        )
        .unwrap();
    world.run(MOMENT);
    model.exec(&mut world, 2, Some(1)).unwrap();
    world.run(MOMENT);
    let reason =
        text(&world.ask(1, "approvals", json!({ "all": false })).unwrap()["cards"][0]["reason"]);
    assert!(reason.contains("clocks differ by 172800 s"), "{reason}");
}

#[test]
fn a_link_that_is_cut_after_any_frame_of_a_sync_still_converges() {
    for frames in 0.. {
        let (mut world, mut model) = fleet(2);
        world.split(|machine| machine == 0, false);
        world.run(MOMENT);

        let rename = |number| json!({ "thread": model.thread, "edit": { "title": format!("title {number}") } });
        for number in 0..3 {
            world.call(number % 2, "thread.edit", rename(number)).unwrap();
        }
        for machine in [0, 1, 0, 1] {
            model.say(&mut world, machine).unwrap();
        }
        world.call(1, "recruit", json!({ "id": "late" })).unwrap();
        world.call(0, "tags.pin", json!({ "tag": "gpu", "machines": ["m1"] })).unwrap();
        // Its history takes several pages.
        let long = world.call(0, "thread.new", json!({ "title": "long", "with": ["m1"] })).unwrap()
            ["id"]
            .take();
        for _ in 0..3 {
            world
                .call(0, "say", json!({ "thread": long, "texts": ["x".repeat(300_000)] }))
                .unwrap();
        }

        (world.cuts, world.fuse) = (Default::default(), Some(frames));
        world.run(2 * MOMENT);
        let is_past_the_end = world.fuse.take().is_some();
        world.run(MOMENT);
        assert_all_read(&mut world, &mut model, 4);
        assert_eq!(
            world.look(1, |running| running.texts(text(&long).parse().unwrap()).len()),
            Some(3)
        );
        if is_past_the_end {
            return assert!(frames > 15, "the sync took only {frames} frames");
        }
    }
}

#[test]
fn a_guest_that_floods_is_slowed_and_told_and_a_member_gets_a_bounded_number_of_cards() {
    let mut world = World::new(0, 3, |machine| ["owner", "guest", "member"][machine]);
    let mut flood = |origin, count| {
        let ids: Vec<Value> = (0..count)
            .map(|_| {
                world
                    .call(origin, "exec", json!({ "place": { "machine": "m0" }, "argv": ["work"] }))
                    .unwrap()[0]
                    .take()
            })
            .collect();
        world.run(MOMENT);
        let first = world.ask(origin, "task.show", ids[count - 1].clone()).unwrap();
        world.run(Duration::from_secs(75));
        (first, world.ask(origin, "task.show", ids[count - 1].clone()).unwrap())
    };
    let (slowed, later) = flood(1, 601);
    assert!(
        text(&slowed["note"]).contains("over the limit") && later["state"] == "denied",
        "{slowed} {later}"
    );
    assert!(text(&flood(2, 33).0["error"]).contains("32 of its cards wait already"));
}

#[test]
fn a_resumed_executor_gives_up_a_task_that_its_asker_has_seen_go_further() {
    let (mut world, mut model) = fleet(3);
    let task = model.exec(&mut world, 2, Some(1)).unwrap();
    world.run(MOMENT);
    let snapshot = world.backup(1).unwrap();
    world.call(1, "card.answer", json!({ "id": task, "allow": true })).unwrap();
    world.sleep(1);
    world.run(MOMENT);
    assert_eq!(world.ask(2, "task.show", json!(task)).unwrap()["state"], "running");
    world.roll_back(1, snapshot, true);
    world.settle();
    assert_eq!(world.ask(2, "task.show", json!(task)).unwrap()["state"], "lost");
    assert_eq!(world.ask(1, "approvals", json!({ "all": false })).unwrap()["cards"], json!([]));
}

#[test]
fn whoever_was_invited_by_somebody_being_removed_is_told_or_at_least_falls_silent() {
    for inviter_is_gone in [false, true] {
        let (mut world, model) = fleet(3);
        world.split(|machine| machine == 0, false);
        for (machine, edit) in [(0, json!({ "remove": ["m1"] })), (1, json!({ "invite": ["m2"] }))]
        {
            world
                .call(machine, "thread.edit", json!({ "thread": model.thread, "edit": edit }))
                .unwrap();
        }
        world.run(MOMENT);
        world.call(2, "say", json!({ "thread": model.thread, "texts": ["hello"] })).unwrap();
        if inviter_is_gone {
            world.call(0, "machine.remove", json!({ "name": "m1", "dry_run": false })).unwrap();
        }
        world.settle();
        assert_eq!(world.look(0, |running| running.texts(model.thread)), Some(Vec::new()));
        assert_eq!(
            list(&world.ask(2, "threads", json!({})).unwrap()["threads"]).len(),
            usize::from(inviter_is_gone)
        );
    }
}

#[test]
fn a_removal_that_cannot_be_stored_leaves_the_link_working() {
    let (mut world, mut model) = fleet(3);
    world.doom(0, Accident::Disk(Mishap::Commit));
    assert_eq!(world.call(0, "machine.remove", json!({ "name": "m1", "dry_run": false })), None);
    model.say(&mut world, 0).unwrap();
    assert_all_read(&mut world, &mut model, 1);
}

#[test]
fn two_machines_that_never_meet_converge_through_a_keeper_whatever_it_loses() {
    for seed in 0..12 {
        let mut world = World::new(seed, 3, model::role);
        let mut model = Model::new(&mut world);
        world.make_keeper(2);
        world.run(MOMENT);
        let apart = std::collections::BTreeSet::from([(0, 1), (1, 0)]);
        (world.cuts, world.faults) =
            (apart, Faults { loss: 0.2, repeat: 0.1, forgery: 0.0, max_delay_ms: 500 });
        let mut tasks = Vec::new();
        for turn in 0..8 {
            let (awake, empty) = (turn % 2, world.backup(2).unwrap());
            world.crash(1 - awake);
            world.restart(awake);
            world.run(2 * MOMENT);
            for _ in 0..3 {
                model.say(&mut world, awake).unwrap();
                world.run(Duration::from_millis(200));
            }
            let order = json!({
                "place": { "machine": name(1 - awake) },
                "argv": ["work"],
                "terms": { "start_within": "12h" },
            });
            tasks.push((awake, world.call(awake, "exec", order).unwrap()[0].take()));
            world.run(2 * MOMENT);
            if (seed + turn as u64).is_multiple_of(3) {
                world.roll_back(2, empty, false);
            }
        }
        world.faults = Faults::default();
        for awake in [0, 1, 0, 1, 0, 1, 0, 1] {
            world.crash(1 - awake);
            world.restart(awake);
            world.run(Duration::from_secs(30));
        }
        world.restart(0);
        let texts = [0, 1].map(|machine| model.check_messages(&mut world, machine).unwrap());
        assert_eq!((texts[0].len(), &texts[0]), (24, &texts[1]), "seed {seed}");
        for (asker, task) in tasks {
            let state = text(&world.ask(asker, "task.show", task.clone()).unwrap()["state"]);
            let runs = world.processes[&text(&task).parse().unwrap()].len();
            assert!(
                runs == 1 && ["completed", "failed", "lost"].contains(&state.as_str()),
                "seed {seed}: {state}"
            );
        }
        assert_eq!(world.ask(2, "status", Value::Null).unwrap()["kept"], 0, "seed {seed}");
    }
}

#[test]
fn a_large_fleet_keeps_few_links_sees_everybody_and_dials_for_a_task_or_a_thread() {
    let mut world = World::dense(40);
    world.run(Duration::from_secs(45));
    let board =
        |world: &mut World| list(&world.ask(7, "fleet", json!({})).unwrap()["machines"]).to_vec();
    assert!((0..40).all(|machine| world.links(machine) <= 14));
    let rows = board(&mut world);
    assert!(rows.iter().all(|row| row["online"] == true));

    let far: Vec<String> =
        rows.iter().filter(|row| row["linked"] == false).map(|row| text(&row["name"])).collect();
    let number = |name: &str| name[1..].parse::<usize>().unwrap();
    let task = world
        .call(7, "exec", json!({ "place": { "machine": far[0] }, "argv": ["work"] }))
        .unwrap()[0]
        .take();
    let thread = world.call(7, "thread.new", json!({ "title": "far", "with": [far[1]] })).unwrap()
        ["id"]
        .take();
    world.call(7, "say", json!({ "thread": thread, "texts": ["hello"] })).unwrap();
    world.run(2 * MOMENT);
    assert!(world.ask(7, "task.show", task).unwrap()["exit_code"].is_number());
    assert_eq!(
        world
            .look(number(&far[1]), |running| running.texts(text(&thread).parse().unwrap()))
            .unwrap(),
        ["hello"]
    );

    // With every neighbour gone, it finds the rest by itself.
    let near = rows.iter().filter(|row| row["linked"] == true && row["local"] == false);
    near.for_each(|row| world.crash(number(&text(&row["name"]))));
    world.run(MOMENT);
    assert_eq!(board(&mut world).iter().filter(|row| row["online"] == true).count(), far.len() + 1);
}

#[test]
fn a_machine_that_has_slept_learns_when_others_were_last_seen_and_misleads_nobody() {
    const HOUR: Duration = Duration::from_secs(3600);
    let (mut world, _) = fleet(4);
    let last_seen = |world: &mut World, on: usize| {
        let board = world.ask(on, "fleet", json!({})).unwrap();
        let seen = text(&board["machines"][3]["last_seen"]).parse::<jiff::Timestamp>().unwrap();
        seen.as_millisecond()
    };
    world.sleep(1);
    world.run(MOMENT);
    world.now = world.now + HOUR;
    world.run(10 * MOMENT);
    world.crash(3);
    let died = world.now.0;
    world.run(MOMENT);
    world.now = world.now + HOUR;
    world.run(10 * MOMENT);
    world.restart(1);
    world.run(10 * MOMENT);
    for machine in 0..3 {
        assert!(last_seen(&mut world, machine).abs_diff(died) < 10_000, "on {}", name(machine));
    }
}

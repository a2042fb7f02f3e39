use std::{collections::BTreeSet, sync::mpsc};

use bedo_api::Code;
use futures::FutureExt;

use super::*;
use crate::node::Runtime;

const ITEMS: Topic = Topic("items");
const OTHER: Topic = Topic("other");

/// Mirrors one stored number, which each step and each item of a follow-up counts up.
#[derive(Default)]
struct Counter {
    count: u32,
    /// The items that fail after they have counted.
    broken: BTreeSet<u8>,
    fails_whole: bool,
    /// When each item wants to be looked at again.
    alarms: Vec<(u8, Time)>,
    looked_at: Vec<u8>,
    others: u32,
}

struct Ping;

impl Effect for Ping {
    fn release(self: Box<Self>, _: &Arc<Runtime>) {}
}

impl Counter {
    fn count(&mut self, tx: &mut Tx) -> Result<()> {
        self.count += 1;
        tx.effect(Ping);
        tx.db.set_meta("count", &self.count)
    }

    fn follow_items(&mut self, tx: &mut Tx, changes: &Changes) -> Result<()> {
        for item in changes.items(ITEMS).unwrap_or_else(|| [1, 2, 3].into()) {
            tx.isolate(self, item, |counter, tx| {
                counter.looked_at.push(item);
                counter.count(tx)?;
                for (_, at) in counter.alarms.iter().filter(|(whose, _)| *whose == item) {
                    tx.reached(*at);
                }
                assert!(!counter.broken.contains(&item), "on purpose");
                Ok(())
            })?;
        }
        if self.fails_whole { Err(Error::internal("on purpose")) } else { Ok(()) }
    }
}

impl State for Counter {
    fn follow_ups(&self) -> &'static [FollowUp<Self>] {
        &[
            FollowUp { name: "counting items", after: &[ITEMS], run: Counter::follow_items },
            FollowUp {
                name: "counting others",
                after: &[OTHER],
                run: |counter, _, _| {
                    counter.others += 1;
                    Ok(())
                },
            },
        ]
    }

    fn reload(&mut self, db: &Db) -> Result<()> {
        self.count = db.meta("count")?.unwrap_or(0);
        Ok(())
    }

    fn receive_own(&mut self, _: &mut Tx, _: Frame) -> Result<()> {
        Ok(())
    }
}

type After = fn(&mut Tx) -> Result<()>;

/// Runs one batch of steps that each count up and then do `after`. Gives what each step answered,
/// and the number of effects that were released.
fn batch(engine: &mut Engine<Counter>, after: &[After]) -> (Vec<Option<u32>>, usize) {
    let (send, results) = mpsc::channel();
    let steps = after.iter().copied().map(|after| {
        let send = send.clone();
        let run = move |counter: &mut Counter, tx: &mut Tx| {
            counter.count(tx)?;
            after(tx).map(|()| counter.count)
        };
        Step::new(run, move |result| send.send(result.ok()).unwrap())
    });
    let mut effects = 0;
    engine.run(steps.collect(), |_, committed| effects = committed.effects.len());
    (results.try_iter().collect(), effects)
}

fn engine(counter: Counter) -> Engine<Counter> {
    Engine::new(Db::in_memory().unwrap(), counter, Config::default(), [0; 32], Clocks::default())
}

fn touch_all(tx: &mut Tx) -> Result<()> {
    tx.touch(ITEMS);
    tx.touch(OTHER);
    Ok(())
}

/// Lets time pass until the next timer. Gives its date, and the items that were looked at then.
fn next_timer(engine: &mut Engine<Counter>) -> (i64, Vec<u8>) {
    let wall = engine.deadline().unwrap();
    let steady = wall.since(Time(0));
    engine.advance(Clocks { wall, steady, awake: steady });
    engine.state.looked_at.clear();
    batch(engine, &[]);
    (wall.0, engine.state.looked_at.clone())
}

fn setbacks(engine: &Engine<Counter>) -> Vec<String> {
    engine.setbacks().map(ToString::to_string).collect()
}

#[test]
fn a_step_that_fails_or_panics_is_undone_alone() {
    let after: [After; 4] =
        [|_| Ok(()), |_| Err(Error::invalid("no", "no")), |_| panic!("on purpose"), |_| Ok(())];
    let mut engine = engine(Counter::default());
    assert_eq!(batch(&mut engine, &after), (vec![Some(1), None, None, Some(2)], 2));
}

#[test]
fn a_failed_commit_acknowledges_and_releases_nothing() {
    let mut engine = engine(Counter::default());
    let unmet = "PRAGMA foreign_keys = ON;
        CREATE TABLE t (id PRIMARY KEY, other REFERENCES t DEFERRABLE INITIALLY DEFERRED)";
    engine.db.batch(unmet).unwrap();
    let after: [After; 2] = [|_| Ok(()), |tx| tx.db.batch("INSERT INTO t VALUES (1, 2)")];
    assert_eq!(batch(&mut engine, &after), (vec![None, None], 0));
    assert_eq!(batch(&mut engine, &after[..1]), (vec![Some(1)], 1));
    // Its follow-ups were lost with it, so they are all looked for again.
    assert_eq!(next_timer(&mut engine), (1000, vec![1, 2, 3]));
}

#[test]
fn a_full_disk_refuses_the_write_and_the_engine_goes_on() {
    let mut engine = engine(Counter::default());
    engine.db.batch("PRAGMA max_page_count = 200").unwrap();
    let result = engine.step(|_, tx| tx.db.set_meta("big", &"x".repeat(2 << 20)));
    assert_eq!(result.unwrap_err().code, Code::DiskFull);
    assert_eq!(batch(&mut engine, &[|_| Ok(())]), (vec![Some(1)], 1));
}

#[test]
fn an_item_that_fails_is_undone_alone_and_tried_ever_more_rarely() {
    let mut engine = engine(Counter { broken: [2].into(), ..Counter::default() });
    assert_eq!(batch(&mut engine, &[touch_all]), (vec![Some(1)], 3));
    assert_eq!((engine.state.count, engine.state.others), (3, 1));

    engine.state.looked_at.clear();
    batch(&mut engine, &[touch_all]);
    assert_eq!(engine.state.looked_at, [1, 3]);
    for at in [1, 3, 7, 15, 31, 63, 123, 183] {
        assert_eq!(next_timer(&mut engine), (at * 1000, vec![2]));
    }
    let said = "counting items has failed 9 times for 2: a step panicked, and was undone";
    assert_eq!(setbacks(&engine), [said]);

    engine.state.broken.clear();
    assert_eq!(next_timer(&mut engine).1, [2]);
    assert_eq!((setbacks(&engine), engine.deadline()), (vec![], None));
}

#[test]
fn a_follow_up_that_fails_leaves_the_steps_and_the_others_and_then_catches_up() {
    let mut engine = engine(Counter { fails_whole: true, ..Counter::default() });
    assert_eq!(batch(&mut engine, &[touch_all]), (vec![Some(1)], 1));
    assert_eq!((engine.state.count, engine.state.others), (1, 1));
    assert_eq!(setbacks(&engine), ["counting items has failed: on purpose"]);

    engine.state.fails_whole = false;
    assert_eq!(next_timer(&mut engine), (1000, vec![1, 2, 3]));
    assert_eq!((setbacks(&engine), engine.state.others), (vec![], 1));
}

#[test]
fn a_timer_wakes_only_the_item_that_set_it_and_a_later_look_replaces_it() {
    let alarms = vec![(1, Time(500)), (2, Time(700)), (3, Time(900))];
    let mut engine = engine(Counter { alarms, ..Counter::default() });
    batch(&mut engine, &[touch_all]);
    assert_eq!(next_timer(&mut engine), (500, vec![1]));

    engine.state.alarms.remove(1);
    batch(
        &mut engine,
        &[|tx| {
            tx.notify(ITEMS, 2);
            Ok(())
        }],
    );
    assert_eq!(next_timer(&mut engine), (900, vec![3]));
    assert_eq!((engine.state.others, engine.deadline()), (1, None));
}

#[test]
fn a_waiter_wakes_only_for_what_it_has_named() {
    let waiters = Waiters::default();
    let all = [ITEMS.of(1), ITEMS.of(2), ITEMS.any(), OTHER.any()];
    let all = all.map(|interest| waiters.subscribe([interest]));
    let mut engine = engine(Counter::default());
    let mut woken_by = |change: fn(&mut Tx)| {
        let step = move |_: &mut Counter, tx: &mut Tx| {
            change(tx);
            Ok(())
        };
        engine.run(vec![Step::new(step, drop)], |_, committed| waiters.wake(&committed.notices));
        all.each_ref().map(|waiter| waiter.changed().now_or_never().is_some())
    };
    assert_eq!(woken_by(|_| {}), [false; 4]);
    assert_eq!(woken_by(|tx| tx.notify(ITEMS, 2)), [false, true, true, false]);
    assert_eq!(woken_by(|tx| tx.touch(ITEMS)), [true, true, true, false]);
    assert_eq!(woken_by(|tx| tx.review_at(tx.now)), [true; 4]);
}

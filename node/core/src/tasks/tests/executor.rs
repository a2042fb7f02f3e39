//! What becomes of the requests that a machine is sent.

use std::time::Duration;

use bedo_proto::{
    Nonce, TaskId,
    task::{
        Cancel, Request,
        State::{Cancelled, Completed, Delivered, Expired, Failed, Lost, Running},
    },
};

use super::{HERE, ONE, OTHER, node};
use crate::{
    runner::Exit,
    tasks::{
        Phase, Run,
        executor::runs,
        fault,
        work::{outcome, recovery},
    },
    testing::{TestNode, command, id},
};

fn node_with_places(count: u32) -> TestNode {
    let mut node = node();
    node.configure(move |config| config.tasks.max_running = count.try_into().unwrap());
    node
}

impl TestNode {
    fn requests<const N: usize>(&mut self) -> [TaskId; N] {
        [(); N].map(|()| self.request(ONE, &command("make")))
    }

    fn exit(&mut self, task: TaskId, code: i32) {
        let exit = Exit { status: Some(Ok(code)), ..Exit::default() };
        self.step(move |node, tx| outcome::exited(node, tx, task, &exit)).unwrap();
    }

    fn cancel(&mut self, by: u8, task: TaskId) {
        let start = self.step(|node, _| Ok(node.fleet.start)).unwrap();
        self.deliver(by, &Cancel { task, executor: id(HERE), start });
    }

    fn phase(&mut self, task: TaskId) -> Phase {
        self.step(move |_, tx| Run::load(tx.db, task)).unwrap().unwrap().phase
    }
}

#[test]
fn places_go_to_the_waiting_in_the_order_of_their_arrival() {
    let mut node = node_with_places(2);
    let tasks = node.requests();
    assert_eq!(node.states(tasks), [Running, Running, Delivered, Delivered]);
    assert_eq!(node.phase(tasks[2]), Phase::Ready);
    node.exit(tasks[1], 0);
    assert_eq!(node.states(tasks), [Running, Completed, Running, Delivered]);
    node.exit(tasks[0], 3);
    assert_eq!(node.states(tasks), [Failed, Completed, Running, Running]);
    assert_eq!(node.task(tasks[0]).exit_code, Some(3));
}

#[test]
fn a_request_that_comes_again_does_not_run_again() {
    let mut node = node();
    let request = node.new_request(ONE, &command("make"));
    node.deliver(ONE, &request);
    node.exit(request.task, 0);
    node.deliver(ONE, &request);
    assert_eq!(node.phase(request.task), Phase::Ended);
    assert_eq!(node.states([request.task]), [Completed]);
}

#[test]
fn a_cancel_that_overtakes_its_request_keeps_it_from_running() {
    let mut node = node();
    let request = node.new_request(ONE, &command("make"));
    node.cancel(ONE, request.task);
    node.deliver(ONE, &request);
    assert_eq!(node.states([request.task]), [Cancelled]);
}

#[test]
fn only_its_asker_cancels_a_task_and_it_keeps_its_place_until_its_program_has_gone() {
    let mut node = node_with_places(1);
    let tasks @ [first, _] = node.requests();
    node.cancel(OTHER, first);
    assert_eq!(node.phase(first).stopping(), None);
    node.cancel(ONE, first);
    assert_eq!(node.states(tasks), [Running, Delivered]);
    node.exit(first, 0);
    assert_eq!(node.states(tasks), [Cancelled, Running]);
}

#[test]
fn a_request_to_an_earlier_start_of_the_node_is_lost_and_never_run() {
    let mut node = node();
    let request = Request { start: Nonce([9; 16]), ..node.new_request(ONE, &command("make")) };
    node.deliver(ONE, &request);
    assert_eq!(node.fate(request.task), (Lost, fault::INTERRUPTED.into()));
}

#[test]
fn a_task_expires_at_its_deadline_and_is_stopped_at_its_longest_runtime() {
    let mut node = node_with_places(1);
    let [running, waiting] = node.requests();
    node.advance(Duration::from_secs(899));
    assert_eq!(node.states([waiting]), [Delivered]);
    node.advance(Duration::from_secs(1));
    assert_eq!(node.fate(waiting), (Expired, fault::DEADLINE.into()));

    node.advance(Duration::from_secs(2699));
    assert_eq!(node.phase(running).stopping(), None);
    node.advance(Duration::from_secs(1));
    node.exit(running, 143);
    assert_eq!(node.fate(running), (Failed, fault::MAX_RUNTIME.into()));
}

#[test]
fn after_a_crash_what_ran_is_lost_and_what_waited_runs() {
    let mut node = node_with_places(1);
    let tasks = node.requests();
    let restart = node.step(|node, tx| {
        runs::build_index(tx.db)?;
        recovery::recover(node, tx)
    });
    restart.unwrap();
    assert_eq!(node.states(tasks), [Lost, Running, Delivered]);
}

#[test]
fn a_task_that_cannot_be_stored_is_set_aside_and_the_next_takes_its_place() {
    let mut node = node_with_places(1);
    let tasks @ [first, broken, third] = node.requests();
    let trigger = format!(
        "CREATE TRIGGER fault BEFORE UPDATE ON runs WHEN new.id = x'{broken}'
         BEGIN SELECT raise(ABORT, 'a planted fault'); END"
    );
    node.step(move |_, tx| tx.db.batch(&trigger)).unwrap();
    node.exit(first, 0);
    assert_eq!(node.states(tasks), [Completed, Delivered, Running]);
    let [setback] = &node.setbacks()[..] else { panic!("not just one setback") };
    assert!(setback.contains(&broken.to_string()), "{setback}");

    node.step(|_, tx| tx.db.batch("DROP TRIGGER fault")).unwrap();
    node.exit(third, 0);
    node.advance(Duration::from_secs(1));
    assert_eq!(node.states(tasks), [Completed, Running, Completed]);
    assert!(node.setbacks().is_empty());
}

#[test]
fn the_deadline_that_is_shown_moves_with_a_clock_that_is_set() {
    let mut node = node_with_places(1);
    let [_, waiting] = node.requests();
    let before = node.task(waiting).deadline.unwrap().0;
    node.set_clock_forward(Duration::from_secs(7200));
    let task = node.task(waiting);
    assert_eq!(task.state, Delivered);
    assert_eq!(task.deadline.unwrap().0, before + Duration::from_secs(7200));
}

#[test]
fn a_repair_round_that_keeps_failing_stays_named_until_it_succeeds() {
    let mut node = node();
    node.step(|_, tx| tx.db.batch("ALTER TABLE strays RENAME TO hidden")).unwrap();
    node.advance(Duration::from_secs(10));
    for _ in 0..20 {
        let [setback] = &node.setbacks()[..] else { panic!("not just one setback") };
        assert!(setback.starts_with("repairing has failed") && setback.contains("for threads"));
        node.advance(Duration::from_secs(1));
    }
    node.step(|_, tx| tx.db.batch("ALTER TABLE hidden RENAME TO strays")).unwrap();
    node.advance(Duration::from_secs(60));
    assert!(node.setbacks().is_empty());
}

//! What becomes of the tasks that a machine asks for.

use std::time::Duration;

use bedo_api::{
    fleet::Where,
    tasks::{CancelTask, Exec},
};
use bedo_mesh::{Path, Route};
use bedo_proto::{
    Nonce, TaskId,
    presence::Profile,
    task::{
        Progress, Receipt,
        State::{self, Cancelled, Completed, Delivered, Expired, Queued, Running},
    },
    wire::{FleetFrame, Frame, Offer},
};

use super::{ONE, OTHER, node};
use crate::{
    engine::Tx,
    node::Node,
    tasks::{Task, asker::tasks, fault},
    testing::{TestNode, id},
};

impl TestNode {
    /// Asks for a command on a machine that this node has no link to.
    fn queue(&mut self, machine: u8) -> TaskId {
        let place = Where { machine: Some(format!("m{machine}")), ..Where::default() };
        self.call(&Exec { place, argv: vec!["make".to_owned()], ..Exec::default() }).unwrap()[0]
    }

    /// A task whose request has gone to `machine`.
    fn sent_to(&mut self, machine: u8) -> TaskId {
        let task_id = self.queue(machine);
        let sent = self.step(move |node, tx| {
            let mut task = Task::load(tx.db, task_id)?.unwrap();
            task.executor = Some((id(machine), Nonce::default()));
            task.history.push((State::Sent, tx.now, node.fleet.me));
            task.save(tx, &node.fleet)
        });
        sent.map(|()| task_id).unwrap()
    }

    fn receipt(&mut self, by: u8, task: TaskId, states: &[State]) {
        let mut progress = Progress::default();
        for state in states {
            progress.step(*state, self.now).unwrap();
        }
        self.deliver(by, &Receipt { task, progress });
    }

    /// How many tasks the index counts as held by `machine`.
    fn held_by(&mut self, machine: u8) -> i64 {
        let loads = self.step(|_, tx| tasks::loads(tx.db)).unwrap();
        loads.get(&id(machine)).map_or(0, |load| load.held)
    }
}

#[test]
fn a_task_for_a_machine_that_is_away_stays_here_until_its_deadline() {
    let mut node = node();
    let task = node.queue(ONE);
    node.advance(Duration::from_secs(899));
    assert_eq!(node.task(task).note.unwrap(), "m1 is offline");
    node.advance(Duration::from_secs(1));
    assert_eq!(node.fate(task), (Expired, fault::DEADLINE.into()));
}

#[test]
fn a_task_that_was_sent_does_not_expire_here_since_it_may_be_running() {
    let mut node = node();
    let task = node.sent_to(ONE);
    node.advance(Duration::from_secs(3600));
    assert_eq!(node.states([task]), [State::Sent]);
}

#[test]
fn a_cancel_ends_a_queued_task_at_once_and_waits_for_the_executor_of_a_sent_one() {
    let mut node = node();
    let tasks = [node.queue(ONE), node.queue(ONE), node.sent_to(ONE)];
    for task in [tasks[0], tasks[2]] {
        node.call(&CancelTask(task.to_string())).unwrap();
    }
    assert_eq!(node.states(tasks), [Cancelled, Queued, State::Sent]);
    node.receipt(ONE, tasks[2], &[Delivered, Running, Completed]);
    assert_eq!(node.states([tasks[2]]), [Completed]);
}

#[test]
fn only_the_executors_receipts_count_and_a_late_one_changes_nothing() {
    let mut node = node();
    let task = node.sent_to(ONE);
    node.receipt(OTHER, task, &[Delivered, Running, Completed]);
    assert_eq!(node.states([task]), [State::Sent]);
    node.receipt(ONE, task, &[Delivered, Running]);
    node.receipt(ONE, task, &[Delivered]);
    assert_eq!(node.states([task]), [Running]);
}

#[test]
fn the_index_follows_each_change_and_is_the_same_when_built_again() {
    let mut node = node();
    let [ended, ..] = [ONE, ONE, OTHER].map(|machine| node.sent_to(machine));
    node.queue(OTHER);
    assert_eq!([node.held_by(ONE), node.held_by(OTHER)], [2, 1]);
    node.receipt(ONE, ended, &[Delivered, Running, Completed]);
    assert_eq!([node.held_by(ONE), node.held_by(OTHER)], [1, 1]);

    let look = |node: &mut TestNode| {
        node.step(|_, tx| Ok((tasks::all_ids(tx.db)?.len(), tasks::loads(tx.db)?))).unwrap()
    };
    let before = look(&mut node);
    node.step(|_, tx| tasks::build_index(tx.db)).unwrap();
    assert_eq!(look(&mut node), before);
    assert_eq!(before.0, 3);
}

#[test]
fn a_machine_that_has_not_been_heard_is_not_said_to_lack_anything() {
    let place = Where { machine: Some(format!("m{ONE}")), ..Where::default() };
    let tagged = Where { tags: vec!["gpu".parse().unwrap()], ..place.clone() };
    for (place, keep) in [(place, true), (tagged, false)] {
        let exec = Exec { place, keep, argv: vec!["make".to_owned()], ..Exec::default() };
        assert_eq!(
            node().call(&exec).unwrap_err().message,
            "m1 has joined, but has not yet told this machine what it can do"
        );
    }
}

#[test]
fn only_a_fresh_offer_over_the_same_link_spares_a_task_its_probe() {
    let mut node = node();
    let link = |node: &mut TestNode| {
        let path = Path { route: Route::Quic(([127, 0, 0, 1], 0).into()), measured: None };
        node.step(move |node, tx| node.link(tx, id(ONE), Some(path))).unwrap();
    };
    let answer_probe = |node: &mut TestNode| {
        let step = |node: &mut Node, tx: &mut Tx| {
            let probe = node.dispatcher.probe_for(id(ONE)).unwrap();
            node.receive(
                tx,
                id(ONE),
                Frame::Offer(Offer { probe, start: Nonce([1; 16]), now: tx.now }),
            )
        };
        node.step(step).unwrap();
    };
    let ask = |node: &mut TestNode| {
        let task = node.queue(ONE);
        node.task(task).state
    };
    let profile = node.sign(ONE, &Profile { version: 1, ..Profile::default() });
    node.step(move |node, tx| {
        node.receive(tx, id(ONE), Frame::Fleet(FleetFrame::Profile(profile)))
    })
    .unwrap();
    link(&mut node);
    assert_eq!(ask(&mut node), Queued);
    answer_probe(&mut node);
    assert_eq!(ask(&mut node), State::Sent);

    node.advance(Duration::from_secs(1));
    assert_eq!(ask(&mut node), Queued);
    answer_probe(&mut node);
    link(&mut node);
    assert_eq!(ask(&mut node), Queued);
}

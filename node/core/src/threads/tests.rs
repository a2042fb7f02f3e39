//! The rules of threads, each tried on nodes whose stores are in memory.

use bedo_api::{
    Code, Result,
    threads::{Edit, EditThread, ForkThread, NewThread, Say, ShowThread},
};
use bedo_proto::{
    Record, ThreadId,
    rights::Role,
    wire::{Frame, ThreadFrame},
};

use super::{Thread, audience, messages};
use crate::testing::{TestNode, id};

/// The nodes of three machines, each with its own person.
fn fleet() -> [TestNode; 3] {
    [0, 1, 2].map(|me| TestNode::new(me, &[Role::Member, Role::Member]))
}

impl TestNode {
    fn group(&mut self, with: &[&str]) -> ThreadId {
        let with = with.iter().map(ToString::to_string).collect();
        self.call(&NewThread { title: "Plans".to_owned(), with }).unwrap().id
    }

    fn say(&mut self, thread: ThreadId, text: &str) -> Result<()> {
        let (thread, texts) = (thread.to_string(), vec![text.to_owned()]);
        self.call(&Say { thread, texts, ..Say::default() }).map(drop)
    }

    fn edit(&mut self, thread: ThreadId, edit: Edit) {
        self.call(&EditThread { thread: thread.to_string(), edit }).unwrap();
    }

    fn shown(&mut self, thread: ThreadId) -> bedo_api::threads::Thread {
        self.call(&ShowThread(thread.to_string())).unwrap()
    }

    fn texts(&mut self, thread: ThreadId) -> Vec<String> {
        let all = self.step(move |_, tx| messages::last(tx.db, thread, None)).unwrap();
        all.iter().filter_map(|message| message.text().map(String::from)).collect()
    }

    /// The thread's changes, in the order in which they arrived here.
    fn changes(&mut self, thread: ThreadId) -> Vec<Record> {
        let sql = "SELECT record FROM changes WHERE thread = ? ORDER BY number";
        self.step(move |_, tx| tx.db.all(sql, &[&thread])).unwrap()
    }

    fn take(&mut self, from: u8, thread: ThreadId, records: Vec<Record>) {
        let frame = Frame::Thread(ThreadFrame::Page { thread, records, next: None });
        self.step(move |node, tx| node.receive(tx, id(from), frame)).unwrap();
    }

    /// How many of the thread's changes this node would give to `machine`.
    fn gives(&mut self, machine: u8, thread: ThreadId) -> usize {
        let limit = self.step(move |node, tx| {
            audience::limit(tx, &node.fleet, &Thread::load(tx.db, thread)?.unwrap(), id(machine))
        });
        limit.unwrap().try_into().unwrap()
    }
}

/// Each of machines 0 and 1 takes all that the other has.
fn exchange(zero: &mut TestNode, one: &mut TestNode, thread: ThreadId) {
    one.take(0, thread, zero.changes(thread));
    zero.take(1, thread, one.changes(thread));
}

#[test]
fn what_two_machines_write_apart_ends_in_one_order_and_nothing_comes_twice() {
    let [mut zero, mut one, _] = fleet();
    let thread = zero.group(&["m1"]);
    exchange(&mut zero, &mut one, thread);
    zero.say(thread, "here").unwrap();
    one.say(thread, "there").unwrap();
    exchange(&mut zero, &mut one, thread);
    one.say(thread, "after both").unwrap();
    exchange(&mut zero, &mut one, thread);
    let texts = zero.texts(thread);
    assert_eq!(texts, one.texts(thread));
    assert_eq!((texts.len(), texts[2].as_str()), (3, "after both"));
}

#[test]
fn concurrent_edits_get_one_winner_and_an_edit_that_saw_both_replaces_it() {
    let [mut zero, mut one, _] = fleet();
    let thread = zero.group(&["m1"]);
    exchange(&mut zero, &mut one, thread);
    zero.edit(thread, Edit::Title("Ours".to_owned()));
    one.edit(thread, Edit::Title("Theirs".to_owned()));
    one.edit(thread, Edit::Archived(true));
    exchange(&mut zero, &mut one, thread);
    let merged = zero.shown(thread);
    assert!(merged.archived && ["Ours", "Theirs"].contains(&merged.title.as_str()));
    assert_eq!(one.shown(thread).title, merged.title);

    zero.edit(thread, Edit::Title("Agreed".to_owned()));
    exchange(&mut zero, &mut one, thread);
    assert_eq!([zero.shown(thread).title, one.shown(thread).title], ["Agreed", "Agreed"]);
}

#[test]
fn a_change_is_not_shown_before_its_parents() {
    let [mut zero, mut one, _] = fleet();
    let thread = zero.group(&["m1"]);
    exchange(&mut zero, &mut one, thread);
    zero.say(thread, "first").unwrap();
    zero.say(thread, "second").unwrap();
    one.take(0, thread, Vec::from_iter(zero.changes(thread).pop()));
    assert!(one.texts(thread).is_empty());
    exchange(&mut zero, &mut one, thread);
    assert_eq!(one.texts(thread), ["first", "second"]);
}

#[test]
fn a_thread_goes_only_to_its_participants_and_one_who_is_removed_gets_nothing_later() {
    let [mut zero, mut one, _] = fleet();
    let thread = zero.group(&["m1"]);
    zero.edit(thread, Edit::Remove(vec!["m1".to_owned()]));
    let removal = zero.changes(thread).len();
    zero.say(thread, "between us").unwrap();
    assert_eq!([zero.gives(1, thread), zero.gives(2, thread)], [removal, 0]);

    one.take(0, thread, zero.changes(thread)[..removal].to_vec());
    assert_eq!(one.say(thread, "wait").unwrap_err().code, Code::NotInThread);
}

#[test]
fn what_one_writes_after_being_removed_comes_in_only_through_a_participant() {
    let [mut zero, mut one, _] = fleet();
    let thread = zero.group(&["m1", "m2"]);
    exchange(&mut zero, &mut one, thread);
    zero.edit(thread, Edit::Remove(vec!["m1".to_owned()]));
    one.say(thread, "unaware").unwrap();
    zero.take(1, thread, one.changes(thread));
    assert!(zero.texts(thread).is_empty());
    zero.take(2, thread, one.changes(thread));
    assert_eq!(zero.texts(thread), ["unaware"]);
}

#[test]
fn a_fork_has_the_same_participants_and_goes_its_own_way() {
    let [mut zero, ..] = fleet();
    let thread = zero.group(&["m1"]);
    let fork = zero.call(&ForkThread { thread: thread.to_string(), title: None }).unwrap();
    assert_eq!(fork.title, "Plans (fork)");
    assert_eq!(fork.participants, zero.shown(thread).participants);
    zero.say(fork.id, "only here").unwrap();
    assert!(zero.texts(thread).is_empty());
}

//! That editing a thread costs the same however many messages it has.

use bedo_crdt::{Change, Setting};
use bedo_proto::ThreadId;

use super::*;
use crate::harness::rogue::{self, Rogue};

const SIZES: [usize; 2] = [100_000, 1000];
const SAME: Goal = Goal::AtMost(1.5);

fn rename(machine: &Machine, thread: ThreadId, title: &str) {
    run(machine.command(&format!("thread title {thread} {title}")));
}

/// From `thread title` on one machine until `watch` has shown it on the other.
fn rename_seen(from: &Machine, to: &Machine, thread: ThreadId, title: &str) -> f64 {
    let mut events = Piped::watch(to, "");
    timed(|| {
        rename(from, thread, title);
        events.until(&[title]);
    })
}

/// How long a node takes to store an edit that saw only the thread's first change, and so is
/// concurrent with every message and every other edit.
fn concurrent_rename(member: &mut Rogue, thread: ThreadId, title: &str) -> f64 {
    let first = member.history(thread).remove(0);
    let settings = [Setting::Title(title.to_owned()).encode()].into();
    let edit = member.sign(&Change { settings, ..member.change(thread, &first, title) });
    timed(|| member.push(thread, edit))
}

fn restart(machines: [&mut Machine; 2]) {
    let [a, b] = machines.map(|machine| {
        machine.stop();
        machine.start();
        &*machine
    });
    meet(&[a, b]);
}

#[test]
#[ignore = "a benchmark"]
fn renaming_a_long_thread() {
    let [mut a, mut b] = fleet(["a", "b --mine"]);
    let key = Rogue::join(&a, "member", "member").key;
    let threads: [ThreadId; 2] = SIZES.map(|count| {
        let thread = a.id("thread new Log --with member");
        let mut events = Piped::watch(&b, "");
        thread::scope(|scope| {
            scope.spawn(|| events.until(&[&format!("#{}#", count - 1)]));
            assert_eq!(a.feed(&format!("say {thread} --lines"), lines(count).as_bytes()).status, 0);
        });
        thread.parse().unwrap()
    });
    let mut count = 0;
    let mut title = || {
        count += 1;
        format!("title-{count}")
    };

    let warm = in_turns(50, || threads.map(|thread| timed(|| rename(&a, thread, &title()))));
    ratio("`thread title` on 100,000 messages, beside 1,000", "ms", warm, SAME);

    let mut peaks = Vec::new();
    let cold = in_turns(7, || {
        let round = threads.map(|thread| {
            restart([&mut a, &mut b]);
            let took = rename_seen(&a, &b, thread, &title());
            (took, a.peak_memory().max(b.peak_memory()) as f64 / 1e6)
        });
        peaks.push(round.map(|(_, peak)| peak));
        round.map(|(took, _)| took)
    });
    ratio("The first after both nodes restart, until the other shows it", "ms", cold, SAME);
    let peaks = [0, 1].map(|side| median(peaks.iter().map(|round| round[side])));
    ratio("The larger peak of memory by then", "MB", peaks, Goal::AtMost(1.1));

    let mut member = rogue::connect(&key, &a, Vec::new()).unwrap();
    let concurrent =
        in_turns(50, || threads.map(|thread| concurrent_rename(&mut member, thread, &title())));
    ratio("Storing a title that is concurrent with all of them", "ms", concurrent, SAME);
    for thread in threads {
        let stored = a.ok(&format!("search title- --thread {thread} --last 99"));
        assert_eq!(list(&stored["messages"]).len(), 50);
    }
}

//! That cost follows the work, and not the history or the size of the fleet.

use std::io::Read;

use super::*;

#[test]
#[ignore = "a benchmark"]
fn a_long_thread() {
    let [a, mut b] = fleet(["a", "b --mine"]);
    let [_, (tenth, _), (long, gap)] = [1000, 10_000, 100_000].map(|count| {
        b.stop();
        fill(&a, &format!("t{count}"), &lines(count));
        let mut changes = Vec::new();
        let took = timed(|| {
            b.start();
            let mut events = Piped::watch(&b, "--since 0");
            thread::scope(|scope| {
                let arrival = scope.spawn(|| events.until(&[&format!("#{}#", count - 1)]));
                while !arrival.is_finished() {
                    let tag = format!("t{count}-{}", changes.len());
                    changes.push(timed(|| {
                        [
                            a.command(&format!("tags set {tag}")),
                            b.command(&format!("fleet wait --tag {tag}")),
                        ]
                        .into_iter()
                        .for_each(run)
                    }));
                    rest(0.1);
                }
            })
        });
        (took / 1000.0, changes.into_iter().fold(0.0, f64::max))
    });
    bound("Catching up on 100,000 messages, beside 10,000", "s", [long, tenth], 5.0);
    println!("| The slowest tag change meanwhile | {} ms | | | |", figure(gap));
    for (work, line) in [("`say` to", "say # words"), ("`read --last 50` of", "read # --last 50")] {
        let times = in_turns(100, || {
            ["t100000", "t1000"].map(|thread| timed(|| run(a.command(&line.replace('#', thread)))))
        });
        ratio(&format!("{work} 100,000 messages, beside 1,000"), "ms", times, Goal::AtMost(1.5));
    }
}

/// Seconds to answer, and megabytes and percent of a core when idle.
fn at_rest(threads: usize) -> [f64; 3] {
    let [mut a, b] = fleet(["a", "b --mine"]);
    let text = lines(1000);
    (0..threads).for_each(|number| fill(&a, &format!("t{number}"), &text));
    b.texts(&format!("t{}", threads - 1), 1000);
    await_quiet(&[&a, &b]);
    let start = median((0..3).map(|_| {
        a.stop();
        let took = timed(|| a.start());
        meet(&[&a, &b]);
        took / 1000.0
    }));
    let pid = a.ok("status")["pid"].take();
    rest(15.0);
    let before = busy_ns(&pid);
    rest(30.0);
    [start, resident_mb(&pid), (busy_ns(&pid) - before) / 30e9 * 100.0]
}

#[test]
#[ignore = "a benchmark"]
fn a_million_messages() {
    let (large, small) = (at_rest(1000), at_rest(100));
    let rows = [
        ("Start with 1,000 threads and a million messages, beside a tenth", "s", 0.5),
        ("Its idle memory", "MB", 60.0),
        ("Its idle share of a core", "%", 0.5),
    ];
    for (at, (work, unit, most)) in rows.into_iter().enumerate() {
        bound(work, unit, [large[at], small[at]], most);
    }
}

#[test]
#[ignore = "a benchmark"]
fn fifty_nodes() {
    let [large, small] = [50, 5].map(|count| {
        let machines = crowd(count);
        // Until the links that were made while the fleet grew have closed.
        rest(if count > 32 { 45.0 } else { 1.0 });
        let board = median((0..50).map(|_| timed(|| run(machines[0].command("fleet")))));
        let tags = tag_change(&machines);
        // Each asker starts with only the links that it keeps anyway.
        let all = median(
            machines[..3].iter().map(|asker| timed(|| run(asker.command("exec --all -- true")))),
        );
        [tags, all / 1000.0, board]
    });
    let rows = [
        ("A tag change among 50 nodes, beside 5", "ms", 500.0),
        ("`exec --all` there", "s", 3.0),
        ("`fleet` there", "ms", 10.0),
    ];
    for (at, (work, unit, most)) in rows.into_iter().enumerate() {
        bound(work, unit, [large[at], small[at]], most);
    }
}

#[test]
#[ignore = "a benchmark"]
fn a_gigabyte_of_output() {
    let [large, small] = [1_000_000_000, 100_000_000].map(|bytes: u64| {
        let [a, b] = fleet(["a", "b"]);
        let mut output = Piped::start(a.command(&format!(
            "exec --machine b -- sh -c 'yes a line of a build log | head -c {bytes}'"
        )));
        let took = timed(|| {
            assert_eq!(
                std::io::copy(&mut output.output.by_ref(), &mut std::io::sink()).unwrap(),
                bytes
            )
        });
        [a.peak_memory().max(b.peak_memory()) as f64 / 1e6, bytes as f64 / took / 1000.0]
    });
    ratio(
        "Peak memory for 1 GB of output, beside 100 MB",
        "MB",
        [large[0], small[0]],
        Goal::AtMost(1.5),
    );
    println!("| Its speed | {} MB/s | {} MB/s | | |", figure(large[1]), figure(small[1]));
}

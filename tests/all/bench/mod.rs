//! The benchmark that `tests/bench` runs: bedo beside Serf, NATS JetStream and SSH, and beside
//! itself at ten times the size. It prints rows of a table, and asserts only that the work was done.

mod distance;
mod history;
mod nats;
mod peers;
mod sandbox;
mod scale;
mod search;
mod simulated;
mod ssh;
mod streams;
mod titles;
mod waiting;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::harness::*;

const MESSAGE_BYTES: usize = 200;

/// A process whose output is read on the caller's thread, so that no hand-over is measured.
struct Piped {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Piped {
    fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { output: BufReader::with_capacity(1 << 16, child.stdout.take().unwrap()), child }
    }

    fn watch(machine: &Machine, flags: &str) -> Self {
        let mut events = Self::start(machine.command(&format!("watch --json {flags}")));
        events.until(&["ready"]);
        events
    }

    fn write(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Reads up to the next line that holds all of `words`.
    fn until(&mut self, words: &[&str]) {
        let mut line = String::new();
        while !words.iter().all(|word| line.contains(word)) {
            line.clear();
            assert!(self.output.read_line(&mut line).unwrap() > 0, "it ended before {words:?}");
        }
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn message(number: usize) -> String {
    format!("{:<MESSAGE_BYTES$}", format!("#{number}# the build on the second machine"))
        .replace("  ", " x")
}

fn lines(count: usize) -> String {
    (0..count).map(|number| message(number) + "\n").collect()
}

fn fill(machine: &Machine, title: &str, text: &str) {
    machine.ok(&format!("thread new {title}"));
    assert_eq!(machine.feed(&format!("say {title} --lines"), text.as_bytes()).status, 0);
}

/// In milliseconds.
fn timed(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

fn run(mut command: Command) {
    assert!(
        command.stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap().success(),
        "{command:?}"
    );
}

fn quantile(samples: &[f64], part: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * part).round() as usize]
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    quantile(&Vec::from_iter(samples), 0.5)
}

/// The median of each of two kinds of work, done in turns.
fn in_turns(rounds: usize, mut round: impl FnMut() -> [f64; 2]) -> [f64; 2] {
    let samples: Vec<_> = (0..rounds).map(|_| round()).collect();
    [0, 1].map(|side| median(samples.iter().map(|pair| pair[side])))
}

fn rest(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds));
}

fn resident_mb(pid: impl std::fmt::Display) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The CPU time that the present threads of a process have used.
fn busy_ns(pid: impl std::fmt::Display) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

/// Waits until the nodes have done what they put off, such as indexing, so that it slows nothing that is timed.
fn await_quiet(machines: &[&Machine]) {
    let pids = Vec::from_iter(machines.iter().map(|machine| machine.ok("status")["pid"].take()));
    let is_quiet = |_| {
        let before: f64 = pids.iter().map(busy_ns).sum();
        rest(2.5);
        (pids.iter().map(busy_ns).sum::<f64>() - before).abs() < 25e6
    };
    assert!((0..400).any(is_quiet), "the nodes never fall quiet");
}

/// Bytes on loopback during `work`, with all headers. Nothing else runs in this network namespace.
fn traffic(work: impl FnOnce()) -> f64 {
    let sent = || {
        let table = fs::read_to_string("/proc/net/dev").unwrap();
        let row = table.lines().find_map(|line| line.trim().strip_prefix("lo:")).unwrap();
        row.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    let before = sent();
    work();
    sent() - before
}

fn crowd(count: usize) -> Vec<Machine> {
    let mut all = vec![Machine::found("m0").0];
    for number in 1..count {
        all.push(all[0].admit(&format!("m{number}"), "--role admin"));
    }
    all.iter().for_each(|machine| _ = machine.ok(&format!("fleet wait --count {count}")));
    all
}

/// From `tags set` on one machine until `watch` has shown it on all others.
fn tag_change(machines: &[Machine]) -> f64 {
    let mut watchers: Vec<_> =
        machines[1..].iter().map(|machine| Piped::watch(machine, "")).collect();
    median((0..9).map(|round| {
        let tag = format!("round-{round}");
        rest(0.5);
        let mut setting = None;
        let took = timed(|| {
            setting = Some(
                machines[0]
                    .command(&format!("tags set {tag}"))
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
            watchers.iter_mut().for_each(|watcher| watcher.until(&[&tag]));
        });
        assert!(setting.unwrap().wait().unwrap().success());
        took
    }))
}

#[derive(Clone, Copy)]
enum Goal {
    AtMost(f64),
    AtLeast(f64),
}

fn figure(value: f64) -> String {
    format!("{value:.*}", if value < 10.0 { 2 } else { usize::from(value < 100.0) })
}

fn print_row(work: &str, cells: String, value: f64, goal: Goal, unit: &str) {
    let (words, is_met) = match goal {
        Goal::AtMost(most) => (format!("at most {most}"), value <= most),
        Goal::AtLeast(least) => (format!("at least {least}"), value >= least),
    };
    println!("| {work} | {cells} | {words}{unit}{} |", if is_met { "" } else { ", **missed**" });
}

fn ratio(work: &str, unit: &str, [ours, theirs]: [f64; 2], goal: Goal) {
    let cells =
        format!("{} {unit} | {} {unit} | {:.2}x", figure(ours), figure(theirs), ours / theirs);
    print_row(work, cells, ours / theirs, goal, "x");
}

/// A cost at the full size or load, beside the same at a tenth of it or less.
fn bound(work: &str, unit: &str, [large, small]: [f64; 2], most: f64) {
    let cells =
        format!("{} {unit} | {} {unit} | {:.2}x", figure(large), figure(small), large / small);
    print_row(work, cells, large, Goal::AtMost(most), &format!(" {unit}"));
}

//! The same work on bedo and on the tool that it stands in for.

use rustix::process::{Pid, kill_process};

use super::{
    nats::{Client, Cluster},
    *,
};

const BURST: usize = 10_000;
const IDLE_SECONDS: f64 = 30.0;

#[test]
#[ignore = "a benchmark"]
fn messages_beside_nats() {
    let machines = fleet(["a", "b --mine", "c --mine"]);
    let (_cluster, mut publisher, mut consumer) = Cluster::start();
    machines[0].ok("thread new Log");
    machines[1].texts("Log", 0);
    let (mut say, mut watch) = (
        Piped::start(machines[0].command("say Log --lines")),
        Piped::watch(&machines[1], "--thread Log"),
    );

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..10 {
        let texts: Vec<String> = (0..300).map(|number| message(round * 300 + number)).collect();
        for text in &texts {
            let line = format!("{text}\n");
            ours.push(timed(|| {
                say.write(&line);
                watch.until(&[&text[..8]]);
            }));
            say.until(&["id"]);
            rest(0.002);
        }
        await_quiet(&machines.each_ref());
        for text in &texts {
            let publication = Client::publication("said", text);
            theirs.push(timed(|| {
                publisher.send(&publication);
                assert!(consumer.message().unwrap().starts_with(text));
            }));
            publisher.message().unwrap();
            rest(0.002);
        }
    }
    for (name, part) in [("median", 0.5), ("99th percentile", 0.99)] {
        ratio(
            &format!("One message, {name}"),
            "ms",
            [quantile(&ours, part), quantile(&theirs, part)],
            Goal::AtMost(1.5),
        );
    }

    let (text, last) = (lines(BURST), format!("#{}#", BURST - 1));
    let publications: String = text.lines().map(|line| Client::publication("said", line)).collect();
    let rates = in_turns(7, || {
        rest(1.0);
        let Piped { child, output } = &mut say;
        let ours = timed(|| {
            thread::scope(|scope| {
                scope.spawn(|| child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap());
                scope.spawn(|| assert_eq!(output.lines().take(BURST).count(), BURST));
                watch.until(&[&last]);
            })
        });
        await_quiet(&machines.each_ref());
        let theirs = timed(|| {
            thread::scope(|scope| {
                scope.spawn(|| {
                    publisher.send(&publications);
                    (0..BURST)
                        .for_each(|_| assert!(!publisher.message().unwrap().contains("error")));
                });
                (0..BURST).for_each(|_| _ = consumer.message().unwrap());
            })
        });
        [ours, theirs].map(|ms| BURST as f64 / ms * 1000.0)
    });
    ratio("A burst of 10,000", "a second", rates, Goal::AtLeast(1.5));
}

fn serf_agent(number: usize) -> Piped {
    let mut command = Command::new("serf");
    let line = format!(
        "agent -node m{number} -bind 127.0.0.1:1790{number} -rpc-addr 127.0.0.1:1730{number} \
         -join 127.0.0.1:17900"
    );
    command.args(line.split(' ').take(if number == 0 { 7 } else { 9 }));
    let mut agent = Piped::start(command);
    agent.until(&["EventMemberJoin"]);
    agent
}

/// Idle bytes a second, megabytes, and the time for a tag change, a kill and a freeze.
fn presence_of_serf() -> [f64; 5] {
    let mut agents: Vec<Piped> = (0..10).map(serf_agent).collect();
    rest(10.0);
    let (idle, memory) = (traffic(|| rest(IDLE_SECONDS)), resident_mb(agents[1].child.id()));
    let tags = median((0..9).map(|round| {
        let mut command = Command::new("serf");
        command
            .args(["tags", "-rpc-addr", "127.0.0.1:17300", "-set", &format!("round={round}")])
            .stdout(Stdio::null());
        rest(2.0);
        let mut setting = None;
        let took = timed(|| {
            setting = Some(command.spawn().unwrap());
            agents[1..].iter_mut().for_each(|agent| agent.until(&["EventMemberUpdate: m0"]));
        });
        assert!(setting.unwrap().wait().unwrap().success());
        took
    }));
    let [killed, frozen] = [Signal::KILL, Signal::STOP].map(|signal| {
        median((0..5).map(|_| {
            let victim = agents.pop().unwrap();
            let took = timed(|| {
                kill_process(Pid::from_child(&victim.child), signal).unwrap();
                agents.iter_mut().for_each(|agent| agent.until(&["EventMemberFailed: m9"]));
            });
            drop(victim);
            agents.push(serf_agent(9));
            agents[..9].iter_mut().for_each(|agent| agent.until(&["EventMemberJoin: m9"]));
            rest(3.0);
            took
        }))
    });
    [idle / IDLE_SECONDS / 10.0, memory, tags, killed / 1000.0, frozen / 1000.0]
}

fn presence_of_bedo() -> [f64; 5] {
    let mut machines = crowd(10);
    rest(10.0);
    let (idle, memory) =
        (traffic(|| rest(IDLE_SECONDS)), resident_mb(&machines[1].ok("status")["pid"]));
    let tags = tag_change(&machines);
    let [killed, frozen] = [Signal::KILL, Signal::STOP].map(|signal| {
        median((0..5).map(|round| {
            let mut watchers: Vec<_> =
                machines[..9].iter().map(|machine| Piped::watch(machine, "")).collect();
            // So that it dies at another moment of its heartbeat each time.
            rest(3.0 + 0.3 * f64::from(round));
            let took = timed(|| {
                machines[9].signal(signal);
                watchers
                    .iter_mut()
                    .for_each(|watcher| watcher.until(&[r#""name":"m9""#, r#""online":false"#]));
            });
            machines[9].kill();
            machines[9].start();
            meet(&Vec::from_iter(&machines));
            took
        }))
    });
    [idle / IDLE_SECONDS / 10.0, memory, tags, killed / 1000.0, frozen / 1000.0]
}

#[test]
#[ignore = "a benchmark"]
fn presence_beside_serf() {
    let (ours, mut theirs) = (presence_of_bedo(), presence_of_serf());
    let cluster = Cluster::start().0;
    rest(10.0);
    theirs[1] += resident_mb(cluster.servers[1].child.id());
    let rows = [
        ("Idle traffic of each of 10", "B/s", 3.0),
        ("Idle memory, beside Serf plus NATS", "MB", 1.0),
        ("A tag change, seen by all of 10", "ms", 0.1),
        ("A killed machine, seen offline by all", "s", 0.75),
        ("A frozen one", "s", 0.75),
    ];
    for (at, (work, unit, most)) in rows.into_iter().enumerate() {
        ratio(work, unit, [ours[at], theirs[at]], Goal::AtMost(most));
    }
}

#[test]
#[ignore = "a benchmark"]
fn false_alarms() {
    let machines = crowd(10);
    meet(&Vec::from_iter(&machines));
    let mut watchers: Vec<_> = machines.iter().map(|machine| machine.watch("")).collect();
    let until = Instant::now() + Duration::from_secs(600);
    thread::scope(|scope| {
        for _ in 0..4 * thread::available_parallelism().unwrap().get() {
            scope.spawn(|| while Instant::now() < until {});
        }
    });
    machines[0].ok("tags set over");
    let alarms = watchers.iter_mut().map(|watcher| {
        let events = std::iter::repeat_with(|| watcher.json()["machine"].take());
        events
            .take_while(|machine| machine["tags"] != json!(["over"]))
            .filter(|machine| machine["online"] == false)
            .count()
    });
    let alarms = alarms.sum::<usize>();
    print_row(
        "False alarms in 10 minutes, with four busy threads a core",
        format!("{alarms} | | "),
        alarms as f64,
        Goal::AtMost(0.0),
        "",
    );
}

//! Five real nodes, each in a network namespace, under steady work while they are killed, frozen
//! and cut off. `BEDO_KILLS` says for how many kills it goes on, and `BEDO_SEED` picks the faults.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::mpsc,
    thread,
};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::{harness::*, networks::world::require_isolation};

const NODES: usize = 5;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap())
}

fn build_fleet(shell: &Repo) -> Vec<Machine> {
    require_isolation(shell);
    shell.sh("ip link add hub type bridge; ip link set hub up");
    let mut machines: Vec<Machine> = Vec::new();
    for number in 0..NODES {
        let mut machine = Machine::new(&format!("m{number}"));
        shell.sh(&format!(
            "n=m{number}; ip netns add $n; ip link add $n type veth peer name wire netns $n; \
             ip link set $n master hub up
         nsenter --net=/run/netns/$n sh -ec 'ip address add 10.9.0.1{number}/24 dev wire; \
             ip link set wire up; ip link set lo up
         nft add table ip cuts; nft add chain ip cuts in \"{{ type filter hook input priority 0; \
             }}\"'"
        ));
        machine.network = Some(machine.name.clone());
        let entry = machines
            .first()
            .map_or("init".to_owned(), |first| format!("join {}", first.invite("--mine")));
        machine.ok(&format!("{entry} --name m{number} --listen 10.9.0.1{number}:4717 --no-start"));
        machine.start();
        machines.push(machine);
    }
    meet(&machines.iter().collect::<Vec<_>>());
    machines[0].ok("thread new Log");
    machines.iter().for_each(|machine| _ = machine.texts("Log", 0));
    machines
}

/// Each machine hears only those for which `hears` holds.
fn cut(shell: &Repo, mut hears: impl FnMut(usize, usize) -> bool) {
    let rules = (0..NODES).map(|to| {
        let drops: String = (0..NODES)
            .filter(|from| !hears(*from, to))
            .map(|from| format!("; add rule ip cuts in ip saddr 10.9.0.1{from} drop"))
            .collect();
        format!("nsenter --net=/run/netns/m{to} nft 'flush chain ip cuts in{drops}'\n")
    });
    shell.sh(&rules.collect::<String>());
}

#[test]
#[ignore = "needs tests/isolated"]
fn nothing_acknowledged_is_lost_and_no_task_runs_twice() {
    let (kills, seed, scratch) =
        (setting("BEDO_KILLS", 40), setting("BEDO_SEED", 0), Machine::new("scratch"));
    let (shell, mut rng) = (scratch.folder_as_repo(""), ChaCha8Rng::seed_from_u64(seed));
    let mut machines = build_fleet(&shell);
    let work = format!("sh -c 'echo $BEDO_TASK >> {}'", scratch.path("tally").display());

    // Each machine has a worker that keeps one command in flight, so that faults land in the middle of them.
    let (finished, results) = mpsc::channel();
    let workers: Vec<_> = (0..NODES)
        .map(|number| {
            let ((orders, commands), finished) =
                (mpsc::channel::<std::process::Command>(), finished.clone());
            thread::spawn(move || {
                commands.iter().try_for_each(|mut command| {
                    finished.send((number, command.output().unwrap().stdout))
                })
            });
            orders
        })
        .collect();
    let (mut said, mut asked, mut busy, mut orders) =
        (BTreeSet::new(), BTreeMap::new(), BTreeSet::new(), 0);
    let mut take_result = |busy: &mut BTreeSet<usize>| {
        let (number, stdout): (usize, Vec<u8>) = results.recv_timeout(PATIENCE).unwrap();
        let envelope: Value = serde_json::from_slice(&stdout).unwrap();
        busy.remove(&number);
        match envelope["command"].as_str() {
            _ if envelope["ok"] == false => assert!(
                ["NODE_STOPPED", "NODE_NOT_RUNNING"]
                    .contains(&envelope["error"]["code"].as_str().unwrap()),
                "{envelope}"
            ),
            Some("say") => _ = said.insert(text(&envelope["data"]["text"])),
            _ => _ = asked.insert(text(&envelope["data"]["id"]), number),
        }
    };

    for round in 0..kills {
        let frozen = rng.random_bool(0.2).then(|| rng.random_range(0..NODES));
        frozen.iter().for_each(|number| machines[*number].signal(Signal::STOP));
        match round % 20 {
            10 => {
                let sides: Vec<bool> = (0..NODES).map(|_| rng.random()).collect();
                let one_way = rng.random_bool(0.3);
                cut(&shell, |from, to| sides[from] == sides[to] || (one_way && sides[from]));
            }
            0 => cut(&shell, |_, _| true),
            _ => {}
        }
        for _ in 0..10 {
            for number in 0..NODES {
                if busy.insert(number) {
                    orders += 1;
                    let line = if orders % 3 > 0 {
                        format!("say Log {orders}")
                    } else {
                        format!("exec --detach --machine m{} -- {work}", rng.random_range(0..NODES))
                    };
                    workers[number]
                        .send(machines[number].command(&format!("--json {line}")))
                        .unwrap();
                }
            }
            take_result(&mut busy);
        }
        frozen.iter().for_each(|number| machines[*number].signal(Signal::CONT));
        let victim = &mut machines[rng.random_range(0..NODES)];
        victim.kill();
        victim.start();
    }
    while !busy.is_empty() {
        take_result(&mut busy);
    }

    cut(&shell, |_, _| true);
    let tasks: Vec<Value> = machines
        .iter()
        .map(|machine| {
            machine.until("tasks --last 100000", |data| {
                list(&data["tasks"])
                    .iter()
                    .all(|task| ["completed", "lost"].contains(&task["state"].as_str().unwrap()))
            })
        })
        .collect();
    // Once each machine has every last word, it has all that came before.
    machines.iter().for_each(|machine| _ = machine.ok(&format!("say Log last-{}", machine.name)));
    let logs: Vec<Value> = machines
        .iter()
        .map(|machine| {
            column(
                &machine.until("read Log --all", |data| {
                    data.to_string().matches("\"last-").count() == NODES
                })["messages"],
                "text",
            )
        })
        .collect();
    let stored: BTreeSet<String> = list(&logs[0]).iter().map(text).collect();
    assert!(logs.iter().all(|log| *log == logs[0]), "the threads differ");
    assert!(
        stored.len() == list(&logs[0]).len() && stored.is_superset(&said),
        "a message is lost or doubled"
    );

    let tally = fs::read_to_string(scratch.path("tally")).unwrap();
    let ran: BTreeSet<&str> = tally.lines().collect();
    assert_eq!(ran.len(), tally.lines().count(), "a task ran twice");
    let states: BTreeMap<(usize, &str), &Value> = (0..NODES)
        .flat_map(|number| {
            list(&tasks[number]["tasks"])
                .iter()
                .map(move |task| ((number, task["id"].as_str().unwrap()), &task["state"]))
        })
        .collect();
    let completed: Vec<&String> = asked
        .iter()
        .filter(|(id, origin)| states[&(**origin, id.as_str())] == "completed")
        .map(|(id, _)| id)
        .collect();
    assert!(
        completed.iter().all(|id| ran.contains(id.as_str())) && completed.len() * 2 > asked.len()
    );
    for machine in &machines {
        machine.ok("doctor");
        assert!(!fs::read_to_string(machine.home().join("node.log")).unwrap().contains("panic"));
    }
    println!(
        "{kills} kills: {} messages and {} tasks acknowledged, {} of those completed, the rest \
         lost",
        said.len(),
        asked.len(),
        completed.len()
    );
}

//! The three guides of the manual, command by command.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use crate::harness::*;

/// Each command of `page`, with the machine that its prompt names, and `~` replaced as a shell would.
fn commands<'a>(page: &str, machines: [&'a Machine; 2]) -> Vec<(&'a Machine, String)> {
    let lines = page.lines().filter_map(|line| line.split_once("$ bedo "));
    let locate = |(name, line): (&str, &str)| {
        let machine = machines.into_iter().find(|machine| machine.name == name).unwrap();
        (machine, line.replace("~/", machine.path("").to_str().unwrap()))
    };
    lines.map(locate).collect()
}

fn succeeds(machine: &Machine, line: &str) -> Ran {
    let ran = machine.run(line);
    assert_eq!(ran.status, 0, "{line}: {ran:?}");
    ran
}

/// The id that follows `words` in what a command printed, as a reader would copy it.
fn id_after(words: &str, ran: &Ran) -> String {
    let pattern = regex::Regex::new(&format!("(?i){words}([0-9a-f]{{8}})")).unwrap();
    pattern.captures(&ran.text()).unwrap_or_else(|| panic!("{ran:?}"))[1].to_owned()
}

fn laptop_and_box() -> [Machine; 2] {
    let [laptop, gpu] = fleet(["laptop", "gpu-box --mine"]);
    gpu.ok("tags add gpu");
    laptop
        .repo("shop")
        .commit(r"printf 'test:\n\t@echo tested\n' > Makefile; echo spaces > parser");
    [laptop, gpu]
}

#[test]
fn the_first_two_machines() {
    let (laptop, gpu) = (Machine::new("laptop"), Machine::new("gpu-box"));
    let (mut key, mut said) = (String::new(), String::new());
    for (machine, line) in commands(include_str!("../../docs/first-fleet.md"), [&laptop, &gpu]) {
        let command = line.split(' ').next().unwrap();
        if command == "read" {
            laptop.reach(&gpu);
            gpu.texts("Notes", 1);
        }
        let for_a_test = match command {
            "init" | "join" => " --listen 127.0.0.1:0",
            "service" => " --no-start",
            _ => "",
        };
        let printed = succeeds(machine, &(line.replace("KEY", &key) + for_a_test)).text();
        if command == "invite" {
            key = printed.trim().to_owned();
        }
        said += &printed;
    }
    assert!(said.contains("The driver on the box is up to date."), "{said}");
    let ran = laptop.ok("tasks")["tasks"][0].take();
    assert_eq!([&ran["machine"], &ran["state"]], ["gpu-box", "completed"]);
}

#[test]
fn a_day_with_an_agent() {
    let [laptop, gpu] = laptop_and_box();
    gpu.rules(&[
        "accept tabs => run echo tabs > parser",
        "accept tabs => ask make test",
        "Add a test => run echo passes > parser.test",
        "Add a test => ask make test",
    ]);
    let (mut task, mut thread, mut card, mut said) = Default::default();
    for (machine, line) in commands(include_str!("../../docs/first-agent.md"), [&laptop, &gpu]) {
        if line.starts_with("harness") {
            assert_eq!(gpu.with_stand_in_npm("24.0.0", &line).status, 0);
            continue;
        }
        if line.starts_with("handoff") {
            gpu.reach(&laptop);
        } else if line == "approvals" {
            card = text(&laptop.next_card()["id"]);
        }
        let ids: [(&str, &String); 3] = [("TASK", &task), ("THREAD", &thread), ("CARD", &card)];
        let ran = succeeds(
            machine,
            &ids.iter().fold(line.clone(), |line, (word, id)| line.replace(word, id)),
        );
        if line.starts_with("handoff") {
            thread = id_after("thread with `bedo read ", &ran);
        }
        if line.starts_with("handoff") || line.starts_with("say") {
            task = id_after("task ", &ran);
        }
        String::push_str(&mut said, &ran.text());
    }
    assert!(said.contains("+tabs") && said.contains("tested"), "{said}");
    let files = ["shop/parser", "shop/parser.test"]
        .map(|name| fs::read_to_string(laptop.path(name)).unwrap());
    assert_eq!(files, ["tabs\n", "passes\n"]);
    assert_eq!(
        list(&laptop.ok("approvals --all")["cards"]).len(),
        1,
        "the second test run needed no card"
    );
}

#[test]
fn coming_from_ssh() {
    let [laptop, gpu] = laptop_and_box();
    gpu.reach(&laptop);
    laptop.folder_as_repo("").sh("mkdir data; seq 3 > data/labels.csv");
    let (mut task, mut said) = (String::new(), String::new());
    for (machine, line) in commands(include_str!("../../docs/from-ssh.md"), [&laptop, &gpu]) {
        match line.split(' ').next().unwrap() {
            "shell" => {
                let mut terminal = machine.on_terminal(&line);
                terminal.press("kept=6; echo ready-$kept\r").until("ready-6").press("\r~.");
                assert_eq!(terminal.finish(), 0);
            }
            "attach" => {
                let mut terminal = machine.on_terminal(&line);
                assert_eq!(terminal.until("ready-6").press("exit $kept\r").finish(), 6);
            }
            "forward" => forwards(machine, &line),
            _ => {
                let ran = succeeds(machine, &line.replace("TASK", &task));
                if line.contains("--detach") {
                    task = id_after("^", &ran);
                }
                said += &ran.text();
            }
        }
    }
    assert!(said.contains("tested") && said.contains("3 data/labels.csv"), "{said}");
    assert_eq!(fs::read_to_string(laptop.path("labels.csv")).unwrap(), "1\n2\n3\n");
}

/// Both machines share one loopback here, so the two ends need ports of their own.
fn forwards(machine: &Machine, line: &str) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!("0:{}", server.local_addr().unwrap().port());
    let mut forward = machine.spawn(&format!("--json {}", line.replace("8888", &ports)));
    assert_eq!(forward.json()["event"], "ready");
    let mut client = TcpStream::connect(format!("127.0.0.1:{}", forward.json()["local"])).unwrap();
    client.write_all(b"x").unwrap();
    let mut byte = [0];
    server.accept().unwrap().0.read_exact(&mut byte).unwrap();
    assert_eq!(&byte, b"x");
}

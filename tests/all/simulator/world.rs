//! Machines, the network between them, their processes and the clock, all driven by one seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo::simulation::{Disk, Machine, Output};
use bedo_proto::{
    FleetId, MachineId, Record, SecretKey, TaskId, Time, cbor,
    join_key::JoinKey,
    membership::{Founding, Person},
    wire::{Greeting, Verdict},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::{Value, json};

const STEP: Duration = Duration::from_millis(50);

pub struct Faults {
    pub loss: f64,
    pub repeat: f64,
    /// Each frame is delayed on its own, which reorders them.
    pub max_delay_ms: u64,
}

impl Faults {
    pub const NONE: Faults = Faults { loss: 0.0, repeat: 0.0, max_delay_ms: 1 };
}

/// One start of a task's program.
pub struct Process {
    pub machine: usize,
    pub started: Time,
    pub alive: bool,
    /// The status with which it exited by itself.
    pub exit_code: Option<i32>,
}

struct Host {
    key: SecretKey,
    /// How far its clock is off.
    skew: i64,
    running: Option<Machine>,
    disk: Option<Disk>,
    hello: Option<Greeting>,
    side: bool,
    /// The links that it believes in. It learns late that one has broken.
    links: BTreeSet<usize>,
}

enum Event {
    Frame { from: usize, to: usize, bytes: Vec<u8> },
    Exit { task: TaskId, code: i32, by_itself: bool },
}

pub struct World {
    pub rng: ChaCha8Rng,
    pub now: Time,
    pub faults: Faults,
    pub processes: BTreeMap<TaskId, Process>,
    hosts: Vec<Host>,
    events: BTreeMap<(Time, u64), Event>,
}

pub fn name(machine: usize) -> String {
    format!("m{machine}")
}

impl World {
    /// A fleet of three to five that have all joined by key.
    pub fn new(seed: u64) -> Self {
        let (rng, now) = (ChaCha8Rng::seed_from_u64(seed), Time(1_800_000_000_000));
        let mut world = Self {
            rng,
            now,
            faults: Faults::NONE,
            processes: BTreeMap::new(),
            hosts: Vec::new(),
            events: BTreeMap::new(),
        };
        let owner = SecretKey::from_seed(world.rng.random());
        let founding = Founding {
            recovery: MachineId([1; 32]),
            name: name(0).parse().unwrap(),
            person: Person::of_machine(owner.id(), name(0)),
            at: now,
        };
        let founding = owner.signer(FleetId::default()).sign(&founding).unwrap();
        world.add(owner, &founding, None);
        for machine in 1..world.rng.random_range(3..=5) {
            let invitation = world
                .call(
                    0,
                    "invite",
                    json!({ "mine": false, "role": "admin", "uses": 1, "expires": "1h" }),
                    None,
                )
                .unwrap();
            let JoinKey { fleet, secret, .. } =
                invitation["key"].as_str().unwrap().parse().unwrap();
            let (key, name) =
                (SecretKey::from_seed(world.rng.random()), name(machine).parse().unwrap());
            let verdict = world.on(0, |inviter| {
                inviter.judge(key.id(), Greeting::Join { fleet, secret, name, may_rename: false })
            });
            let Some(Verdict::Joined { ledger, profiles }) = verdict else { panic!("{verdict:?}") };
            world.add(key, &founding, Some((ledger, profiles)));
        }
        world.run(Duration::from_secs(15));
        world
    }

    fn add(
        &mut self,
        key: SecretKey,
        founding: &Record,
        welcome: Option<(Vec<Record>, Vec<Record>)>,
    ) {
        let (skew, disk) =
            (self.rng.random_range(-3_600_000..3_600_000), Some(Disk::new(founding, self.now)));
        self.hosts.push(Host {
            key,
            skew,
            running: None,
            disk,
            hello: None,
            side: false,
            links: BTreeSet::new(),
        });
        self.boot(self.len() - 1, welcome);
    }

    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    pub fn pick(&mut self) -> usize {
        self.rng.random_range(0..self.hosts.len())
    }

    pub fn restart(&mut self, machine: usize) {
        self.boot(machine, None);
    }

    fn boot(&mut self, machine: usize, welcome: Option<(Vec<Record>, Vec<Record>)>) {
        let host = &mut self.hosts[machine];
        if let Some(disk) = host.disk.take() {
            host.running = Some(Machine::start(
                disk,
                &host.key,
                self.rng.random(),
                Time(self.now.0 + host.skew),
                welcome,
            ));
            self.on(machine, |_| ());
        }
    }

    pub fn crash(&mut self, machine: usize) {
        let host = &mut self.hosts[machine];
        if let Some(running) = host.running.take() {
            (host.disk, host.links) = (Some(running.crash()), BTreeSet::new());
            self.processes
                .values_mut()
                .filter(|process| process.machine == machine)
                .for_each(|process| process.alive = false);
        }
    }

    pub fn split(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.side = self.rng.random());
    }

    pub fn heal(&mut self) {
        self.hosts.iter_mut().for_each(|host| host.side = false);
    }

    /// `None` if the machine is down or refuses.
    pub fn call(
        &mut self,
        machine: usize,
        op: &str,
        args: Value,
        idem: Option<String>,
    ) -> Option<Value> {
        self.on(machine, |running| running.call(op, args, idem))?.ok()
    }

    /// Does something on a machine, if it is up, and carries out what it then asks for.
    pub fn on<T>(&mut self, machine: usize, act: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let host = &mut self.hosts[machine];
        let running = host.running.as_mut()?;
        running.now = Time(self.now.0 + host.skew);
        let result = act(running);
        std::mem::take(&mut running.outputs)
            .into_iter()
            .for_each(|output| self.carry_out(machine, output));
        Some(result)
    }

    fn carry_out(&mut self, machine: usize, output: Output) {
        match output {
            Output::Connect(hello) => self.hosts[machine].hello = hello,
            Output::Send(to, frame) => {
                let to = self.hosts.iter().position(|host| host.key.id() == to).unwrap();
                let copies = usize::from(!self.rng.random_bool(self.faults.loss))
                    + usize::from(self.rng.random_bool(self.faults.repeat));
                for _ in 0..copies {
                    self.within(
                        self.faults.max_delay_ms,
                        Event::Frame { from: machine, to, bytes: cbor::encode(&frame) },
                    );
                }
            }
            Output::Start(task) => {
                let process = Process { machine, started: self.now, alive: true, exit_code: None };
                assert!(
                    self.processes.insert(task, process).is_none(),
                    "task {task} was started twice"
                );
                let code = self.rng.random_range(0..2);
                self.within(8000, Event::Exit { task, code, by_itself: true });
            }
            Output::Stop(task) => {
                self.within(2000, Event::Exit { task, code: 143, by_itself: false })
            }
        }
    }

    fn within(&mut self, max_ms: u64, event: Event) {
        let at = self.now + Duration::from_millis(self.rng.random_range(0..=max_ms));
        self.events.insert((at, self.rng.random()), event);
    }

    pub fn run(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.now = self.now + STEP;
            while let Some(due) = self.events.first_entry().filter(|first| first.key().0 < self.now)
            {
                let event = due.remove();
                self.happen(event);
            }
            let (a, b) = (self.pick(), self.pick());
            self.tend_link(a, b);
            (0..self.len()).for_each(|machine| _ = self.on(machine, Machine::tick));
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Frame { from, to, bytes }
                if self.hosts[to].links.contains(&from)
                    && self.hosts[to].side == self.hosts[from].side =>
            {
                let from = self.hosts[from].key.id();
                self.on(to, |running| running.receive(from, cbor::decode(&bytes).unwrap()));
            }
            Event::Frame { .. } => {}
            Event::Exit { task, code, by_itself } => {
                let process = self.processes.get_mut(&task).unwrap();
                if std::mem::take(&mut process.alive) {
                    process.exit_code = by_itself.then_some(code);
                    let machine = process.machine;
                    self.on(machine, |running| running.exited(task, code));
                }
            }
        }
    }

    /// `a` notices that its link to `b` is dead, or dials `b` if it has none.
    fn tend_link(&mut self, a: usize, b: usize) {
        let (dialler, answerer) = (&self.hosts[a], &self.hosts[b]);
        let reachable = a != b
            && dialler.running.is_some()
            && answerer.running.is_some()
            && dialler.side == answerer.side;
        let (id_a, id_b, hello) = (dialler.key.id(), answerer.key.id(), dialler.hello.clone());
        if dialler.links.contains(&b) && !(reachable && answerer.links.contains(&a)) {
            self.hosts[a].links.remove(&b);
            self.on(a, |running| running.link(id_b, false));
        } else if reachable && !dialler.links.contains(&b) {
            let verdict = self.on(b, |running| running.judge(id_a, hello.unwrap()));
            assert!(matches!(verdict, Some(Verdict::Welcome { .. })), "{verdict:?}");
            for (own, other, id) in [(a, b, id_b), (b, a, id_a)] {
                self.hosts[own].links.insert(other);
                self.on(own, |running| running.link(id, true));
            }
        }
    }
}

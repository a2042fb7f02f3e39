//! Machines, the network between them, their processes and the clock, all driven by one seed.

mod links;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bedo::simulation::{Disk, Machine, Mishap, Output};
use bedo_proto::{
    FleetId, MachineId, Record, SecretKey, TaskId, Time, cbor,
    join_key::JoinKey,
    membership::{Admission, Founding, Person},
    rights::Role,
    wire::{FleetFrame, Frame, Greeting, ThreadFrame, Verdict},
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::{Value, json};

const STEP: Duration = Duration::from_millis(100);
/// The longest that a node waits before it repeats something.
const ROUND: Duration = Duration::from_millis(13_200);
pub const DAY_MS: i64 = 86_400_000;
/// In a larger fleet each machine can reach only a few others, and news must be passed on.
const FULL_MESH: usize = 8;

#[derive(Default)]
pub struct Faults {
    pub loss: f64,
    pub repeat: f64,
    /// Somebody on the way rewrites a message.
    pub forgery: f64,
    /// Each frame is delayed on its own, which reorders them.
    pub max_delay_ms: u64,
}

/// One start of a task's program.
pub struct Process {
    pub machine: usize,
    pub started: Time,
    pub alive: bool,
    /// The status with which it exited by itself.
    pub exit_code: Option<i32>,
}

/// What happens to a machine around its next commit.
#[derive(Clone, Copy, Debug)]
pub enum Accident {
    Disk(Mishap),
    CrashBefore,
    CrashAfter,
}

struct Host {
    key: SecretKey,
    /// How far its clock is off.
    skew: i64,
    running: Option<Machine>,
    disk: Option<Disk>,
    /// Of its present start.
    seed: [u8; 32],
    asleep: bool,
    is_keeper: bool,
    accident: Option<Accident>,
    hello: Option<Greeting>,
    peers: BTreeSet<MachineId>,
    /// The links that it believes in. It learns late that one has broken.
    links: BTreeSet<usize>,
    /// Those of them that it dialled, and the machines that it has no need to dial.
    dialled: BTreeSet<usize>,
    spare: BTreeSet<MachineId>,
    /// In a dense world, its peers that are not spare.
    wanted: BTreeSet<usize>,
}

impl Host {
    fn is_up(&self) -> bool {
        self.running.is_some() && !self.asleep
    }
}

enum Event {
    Frame { from: usize, to: usize, bytes: Vec<u8> },
    Exit { task: TaskId, start: usize, code: i32, by_itself: bool },
}

pub struct World {
    pub rng: ChaCha8Rng,
    pub now: Time,
    pub faults: Faults,
    /// Nothing gets from the first machine to the second.
    pub cuts: BTreeSet<(usize, usize)>,
    pub processes: BTreeMap<TaskId, Vec<Process>>,
    /// Frames sent so far, besides the digests that never stop.
    chatter: usize,
    last_word: Option<(usize, usize, Frame)>,
    /// After this many more frames, every link breaks.
    pub fuse: Option<usize>,
    /// The tasks whose machine crashed between deciding to start them and doing so.
    pub unstarted: BTreeSet<TaskId>,
    /// Bytes of all frames so far.
    pub traffic: usize,
    /// Every machine can reach every other, however many they are.
    is_dense: bool,
    hosts: Vec<Host>,
    index: BTreeMap<MachineId, usize>,
    events: BTreeMap<(Time, u64), Event>,
}

pub fn name(machine: usize) -> String {
    format!("m{machine}")
}

impl World {
    /// A fleet that has joined by key. `m0` is its owner, and the others have `role`.
    pub fn new(seed: u64, size: usize, role: impl Fn(usize) -> &'static str) -> Self {
        let (mut world, owner, founding) = Self::empty(seed, false);
        world.add(owner, Disk::new(&founding, world.now), None);
        for machine in 1..size {
            let terms = json!({ "mine": false, "role": role(machine), "uses": 1, "expires": "1h" });
            let JoinKey { fleet, secret, .. } =
                world.call(0, "invite", terms).unwrap()["key"].as_str().unwrap().parse().unwrap();
            let (key, name) =
                (SecretKey::from_seed(world.rng.random()), name(machine).parse().unwrap());
            let verdict = world.on(0, |inviter| {
                inviter.judge(key.id(), Greeting::Join { fleet, secret, name, may_rename: false })
            });
            let Some(Some(Verdict::Joined { ledger, profiles })) = verdict else {
                panic!("{verdict:?}")
            };
            world.add(key, Disk::new(&founding, world.now), Some((ledger, profiles)));
        }
        world.settle();
        world
    }

    /// A fleet in which every machine can reach every other. Its owner admits them all at once, and they start out
    /// knowing each other's profiles: joining one by one would take time in the cube of their number.
    pub fn dense(size: usize) -> Self {
        let (mut world, owner, founding) = Self::empty(0, true);
        let others = Vec::from_iter((1..size).map(|_| SecretKey::from_seed(world.rng.random())));
        let signer = owner.signer(FleetId(founding.id().0));
        let admit = |(number, key): (usize, &SecretKey)| {
            let (machine, name, at) = (key.id(), name(number), world.now);
            let person = Person::of_machine(machine, name.clone());
            let admission = Admission {
                machine,
                name: name.parse().unwrap(),
                person,
                role: Role::Admin,
                at,
                until: None,
            };
            signer.sign(&admission).unwrap()
        };
        let ledger = Vec::from_iter((1..).zip(&others).map(admit));
        world.index.extend(others.iter().map(SecretKey::id).zip(1..));
        for key in [owner].into_iter().chain(others) {
            world.add(key, Disk::in_file(&founding, world.now), Some((ledger.clone(), Vec::new())));
        }
        let profile = |host: &Host| host.running.as_ref()?.profile(host.key.id());
        let profiles = Vec::from_iter(world.hosts.iter().map(|host| profile(host).unwrap()));
        for machine in 0..size {
            world.on(machine, |running| running.learn(profiles.clone()));
        }
        world.settle();
        world
    }

    pub fn links(&self, machine: usize) -> usize {
        self.hosts[machine].links.len()
    }

    /// A world with no machine yet, the key of its first, and the record that founds the fleet.
    fn empty(seed: u64, is_dense: bool) -> (Self, SecretKey, Record) {
        let (rng, now) = (ChaCha8Rng::seed_from_u64(seed), Time(1_800_000_000_000));
        let mut world = Self {
            rng,
            now,
            faults: Faults::default(),
            cuts: BTreeSet::new(),
            processes: BTreeMap::new(),
            chatter: 0,
            last_word: None,
            fuse: None,
            unstarted: BTreeSet::new(),
            traffic: 0,
            is_dense,
            hosts: Vec::new(),
            index: BTreeMap::new(),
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
        (world, owner, founding)
    }

    fn add(&mut self, key: SecretKey, disk: Disk, welcome: Option<(Vec<Record>, Vec<Record>)>) {
        self.index.insert(key.id(), self.len());
        self.hosts.push(Host {
            key,
            skew: 0,
            running: None,
            disk: Some(disk),
            seed: [0; 32],
            asleep: false,
            is_keeper: false,
            accident: None,
            hello: None,
            peers: BTreeSet::new(),
            links: BTreeSet::new(),
            dialled: BTreeSet::new(),
            spare: BTreeSet::new(),
            wanted: BTreeSet::new(),
        });
        let seed = self.rng.random();
        self.boot(self.len() - 1, seed, welcome);
    }

    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    pub fn pick(&mut self) -> usize {
        self.rng.random_range(0..self.hosts.len())
    }

    /// The machines that `machine` could have a link with.
    pub fn neighbours(&self, machine: usize) -> Vec<usize> {
        let size = self.len();
        let all: BTreeSet<usize> = match size {
            _ if size <= FULL_MESH || self.is_dense => (0..size).collect(),
            _ => [1, size - 1, size.isqrt(), size - size.isqrt()]
                .map(|hop| (machine + hop) % size)
                .into(),
        };
        all.into_iter().filter(|other| *other != machine).collect()
    }

    /// Wakes it, or starts it after a crash.
    pub fn restart(&mut self, machine: usize) {
        let seed = self.rng.random();
        self.boot(machine, seed, None);
    }

    fn boot(
        &mut self,
        machine: usize,
        seed: [u8; 32],
        welcome: Option<(Vec<Record>, Vec<Record>)>,
    ) {
        let host = &mut self.hosts[machine];
        (host.asleep, host.accident) = (false, None);
        if let Some(disk) = host.disk.take() {
            (host.running, host.seed) = (
                Some(Machine::start(disk, &host.key, seed, Time(self.now.0 + host.skew), welcome)),
                seed,
            );
            let is_keeper = host.is_keeper;
            self.on(machine, |running| is_keeper.then(|| running.become_keeper()));
        }
    }

    pub fn crash(&mut self, machine: usize) {
        let host = &mut self.hosts[machine];
        if let Some(running) = host.running.take() {
            (host.disk, host.links) = (Some(running.crash()), BTreeSet::new());
            self.processes
                .values_mut()
                .flatten()
                .filter(|process| process.machine == machine)
                .for_each(|process| process.alive = false);
        }
    }

    pub fn make_keeper(&mut self, machine: usize) {
        self.hosts[machine].is_keeper = true;
        self.look(machine, Machine::become_keeper);
    }

    pub fn is_keeper(&self, machine: usize) -> bool {
        self.hosts[machine].is_keeper
    }

    pub fn sleep(&mut self, machine: usize) {
        self.hosts[machine].asleep = true;
    }

    pub fn doom(&mut self, machine: usize, accident: Accident) {
        self.hosts[machine].accident = Some(accident);
    }

    pub fn jump_clock(&mut self, machine: usize, by_ms: i64) {
        let host = &mut self.hosts[machine];
        if let Some(running) = &mut host.running {
            running.now = Time(self.now.0 + host.skew);
            running.jump_clock(by_ms);
        }
        host.skew += by_ms;
        self.on(machine, |_| ());
    }

    /// Its disk, and the start that was running.
    pub fn backup(&self, machine: usize) -> Option<(Disk, [u8; 32])> {
        let host = &self.hosts[machine];
        Some((host.running.as_ref()?.backup(), host.seed))
    }

    /// A machine that is resumed from a snapshot cannot tell, and keeps the start that it had.
    pub fn roll_back(&mut self, machine: usize, (mut disk, seed): (Disk, [u8; 32]), resumed: bool) {
        self.crash(machine);
        disk.is_copy = !resumed;
        self.hosts[machine].disk = Some(disk);
        let seed = if resumed { seed } else { self.rng.random() };
        self.boot(machine, seed, None);
    }

    /// Nothing gets from those machines to the others, and unless it is `one_way` nothing back.
    pub fn split(&mut self, side: impl Fn(usize) -> bool, one_way: bool) {
        let pairs = (0..self.len())
            .flat_map(|from| self.neighbours(from).into_iter().map(move |to| (from, to)));
        self.cuts = pairs
            .filter(|(from, to)| side(*from) != side(*to) && (side(*from) || !one_way))
            .collect();
    }

    /// `None` if the machine is down or refuses.
    pub fn call(&mut self, machine: usize, op: &str, args: Value) -> Option<Value> {
        self.on(machine, |running| running.call(op, args, None))?.ok()
    }

    /// Looks at a machine that is up, without setting off its accident.
    pub fn look<T>(&mut self, machine: usize, look: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let accident = self.hosts[machine].accident.take();
        let seen = self.on(machine, look);
        self.hosts[machine].accident = accident;
        seen
    }

    pub fn ask(&mut self, machine: usize, op: &str, args: Value) -> Option<Value> {
        self.look(machine, |running| running.call(op, args, None))?.ok()
    }

    /// Does something on a machine, if it is up, and carries out what it then asks for.
    pub fn on<T>(&mut self, machine: usize, act: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let host = &mut self.hosts[machine];
        let running = host.running.as_mut().filter(|_| !host.asleep)?;
        let accident = host.accident.take();
        running.now = Time(self.now.0 + host.skew);
        running.mishap = match accident {
            Some(Accident::Disk(mishap)) => Some(mishap),
            Some(Accident::CrashBefore) => Some(Mishap::Commit),
            _ => None,
        };
        let result = act(running);
        running.mishap = None;
        let mut outputs = std::mem::take(&mut running.outputs);
        if let Some(Accident::CrashAfter) = accident {
            let lost = outputs.split_off(self.rng.random_range(0..=outputs.len()));
            self.unstarted.extend(lost.iter().filter_map(|output| {
                if let Output::Start(task) = output { Some(*task) } else { None }
            }));
        }
        let has_new_plan =
            outputs.iter().any(|output| matches!(output, Output::Connect(..) | Output::Spare(_)));
        outputs.into_iter().for_each(|output| self.carry_out(machine, output));
        if has_new_plan && self.is_dense {
            self.note_wanted(machine);
        }
        if let Some(Accident::CrashBefore | Accident::CrashAfter) = accident {
            self.crash(machine);
        }
        Some(result)
    }

    fn carry_out(&mut self, machine: usize, output: Output) {
        match output {
            Output::Connect(hello, peers) => {
                let host = &mut self.hosts[machine];
                let gone = &host.peers - &peers;
                (host.hello, host.peers) = (hello, peers);
                gone.into_iter().for_each(|peer| self.hang_up(machine, self.index[&peer]));
            }
            Output::Spare(spare) => {
                let host = &mut self.hosts[machine];
                let unneeded = &host.dialled
                    & &spare.iter().filter_map(|peer| self.index.get(peer).copied()).collect();
                host.spare = spare;
                unneeded.into_iter().for_each(|other| self.hang_up(machine, other));
            }
            Output::Send(to, frame) => {
                let is_routine = matches!(
                    frame,
                    Frame::Fleet(FleetFrame::Digests { .. } | FleetFrame::Links(_))
                        | Frame::Thread(ThreadFrame::Digest(_))
                        | Frame::Summary(_)
                );
                if !is_routine {
                    self.chatter += 1;
                    self.last_word = Some((machine, self.index[&to], frame.clone()));
                }
                for _ in 0..usize::from(!self.rng.random_bool(self.faults.loss))
                    + usize::from(self.rng.random_bool(self.faults.repeat))
                {
                    let mut bytes = cbor::encode(&frame);
                    self.traffic += bytes.len();
                    if self.rng.random_bool(self.faults.forgery)
                        && let Some(at) = bytes.windows(5).position(|window| window == b"words")
                    {
                        bytes[at] = b'l';
                    }
                    self.within(
                        self.faults.max_delay_ms,
                        Event::Frame { from: machine, to: self.index[&to], bytes },
                    );
                }
            }
            Output::Start(task) => {
                let starts = self.processes.entry(task).or_default();
                starts.push(Process { machine, started: self.now, alive: true, exit_code: None });
                let (start, code) = (starts.len() - 1, self.rng.random_range(0..2));
                self.within(4000, Event::Exit { task, start, code, by_itself: true });
            }
            // One that never started is stopped all the same, as the harness would.
            Output::Stop(task) => {
                if let Some(start) = self.processes.get(&task).and_then(|starts| {
                    starts.iter().rposition(|process| process.machine == machine)
                }) {
                    self.within(2000, Event::Exit { task, start, code: 143, by_itself: false });
                }
            }
        }
    }

    fn within(&mut self, max_ms: u64, event: Event) {
        let at = self.now + Duration::from_millis(self.rng.random_range(0..=max_ms));
        // With no delay, frames keep their order.
        let order = self
            .events
            .range(..=(at, u64::MAX))
            .next_back()
            .filter(|((time, _), _)| *time == at)
            .map_or(0, |((_, order), _)| order + 1);
        self.events.insert((at, order), event);
    }

    pub fn run(&mut self, span: Duration) {
        let end = self.now + span;
        while self.now < end {
            self.now = self.now + STEP;
            let later = self.events.split_off(&(self.now, 0));
            let mut arrivals = BTreeMap::<usize, Vec<(MachineId, Frame)>>::new();
            for event in std::mem::replace(&mut self.events, later).into_values() {
                match event {
                    Event::Frame { from, to, bytes } if self.carries(from, to) => {
                        arrivals.entry(to).or_default().extend(
                            cbor::decode(&bytes)
                                .ok()
                                .map(|frame| (self.hosts[from].key.id(), frame)),
                        )
                    }
                    Event::Frame { .. } => {}
                    Event::Exit { task, start, code, by_itself } => {
                        self.exit(task, start, code, by_itself)
                    }
                }
            }
            for (to, frames) in arrivals {
                self.on(to, |running| running.receive(frames));
            }
            if self.is_dense {
                self.tend_all_links();
            }
            for machine in 0..self.len() {
                if !self.is_dense {
                    let others = self.neighbours(machine);
                    let other = others[self.rng.random_range(0..others.len())];
                    if self.rng.random_bool(0.3) && self.tend_link(machine, other) {
                        self.open_links([(machine, other)]);
                    }
                }
                let host = &self.hosts[machine];
                if host
                    .running
                    .as_ref()
                    .and_then(Machine::deadline)
                    .is_some_and(|deadline| deadline.0 <= self.now.0 + host.skew)
                {
                    self.on(machine, |running| running.tick());
                }
            }
        }
    }

    fn carries(&mut self, from: usize, to: usize) -> bool {
        if self.fuse.take_if(|left| *left == 0).is_some() {
            self.split(|machine| machine == 0, false);
        }
        self.fuse = self.fuse.map(|left| left - 1);
        self.hosts[to].links.contains(&from) && !self.cuts.contains(&(from, to))
    }

    /// The daemon tells the engine of an exit until that is stored.
    fn exit(&mut self, task: TaskId, start: usize, code: i32, by_itself: bool) {
        let Process { machine, alive: true, .. } = self.processes[&task][start] else { return };
        if self.on(machine, |running| running.exited(task, code)) != Some(true) {
            return self.within(1000, Event::Exit { task, start, code, by_itself });
        }
        let process = &mut self.processes.get_mut(&task).unwrap()[start];
        (process.alive, process.exit_code) = (false, by_itself.then_some(code));
    }

    /// An asker inquires after its open tasks every five minutes.
    pub fn await_inquiries(&mut self) {
        self.now.0 += 300_000;
        self.settle();
    }

    /// Lets as much time pass as two clocks can differ by at the start.
    pub fn await_deadlines(&mut self) {
        self.now.0 += 6 * DAY_MS;
        self.settle();
    }

    /// Ends every fault, and runs until nothing but digests has been sent for a whole round of them.
    pub fn settle(&mut self) {
        (self.faults, self.cuts) = Default::default();
        (0..self.len()).for_each(|machine| self.restart(machine));
        for _ in 0..20 {
            let before = self.chatter;
            self.run(ROUND);
            if self.chatter == before
                && self.processes.values().flatten().all(|process| !process.alive)
            {
                return;
            }
        }
        panic!("the traffic never falls silent: {:?}", self.last_word);
    }
}

//! A small internet of network namespaces: public hosts, LANs, and routers that do NAT.

use std::{
    cell::RefCell,
    fs,
    sync::{
        Once,
        atomic::{AtomicU32, Ordering},
    },
};

use crate::harness::*;

#[derive(Clone, Copy)]
pub enum Nat {
    /// Keeps a host's port, as most home routers do. A hole can be punched.
    Home,
    /// Picks a new port for each destination.
    Strict,
}

pub struct World {
    /// Keeps the names of its namespaces apart from other tests'.
    number: u32,
    spaces: RefCell<Vec<String>>,
    scratch: Machine,
}

/// Refuses to go on outside `tests/isolated`, and makes room for named namespaces.
pub fn require_isolation(shell: &Repo) {
    static READY: Once = Once::new();
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "this runs only in a namespace of its own");
    READY.call_once(|| _ = shell.sh("mount -t tmpfs none /run; mkdir /run/netns"));
}

impl World {
    /// The internet is 203.0.113.0/24.
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let world = Self { number, spaces: RefCell::default(), scratch: Machine::new("scratch") };
        require_isolation(&world.scratch.folder_as_repo(""));
        world.lan("internet");
        world
    }

    fn space(&self, name: &str) -> String {
        format!("w{}-{name}", self.number)
    }

    /// Runs a script in the namespace of a host, a router or a LAN.
    pub fn on(&self, name: &str, script: &str) -> String {
        let script = shlex::try_quote(script).unwrap();
        self.scratch
            .folder_as_repo("")
            .sh(&format!("nsenter --net=/run/netns/{} sh -ec {script}", self.space(name)))
    }

    /// A program to start in such a namespace. `line` is split at its spaces.
    pub fn command_on(&self, name: &str, line: &str) -> std::process::Command {
        let mut command = std::process::Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{}", self.space(name))).args(line.split(' '));
        command
    }

    fn add(&self, name: &str) {
        self.scratch.folder_as_repo("").sh(&format!("ip netns add {}", self.space(name)));
        self.spaces.borrow_mut().push(self.space(name));
        self.on(
            name,
            "ip link set lo up; echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
            nft add table inet f; nft 'add chain inet f in { type filter hook input priority 0; }'",
        );
    }

    /// A switch with nothing on it.
    pub fn lan(&self, name: &str) {
        self.add(name);
        self.on(name, "ip link add hub type bridge mcast_snooping 0; ip link set hub up");
    }

    fn plug(&self, name: &str, wire: &str, lan: &str, address: &str) {
        let space = self.space(name);
        self.on(
            lan,
            &format!(
                "ip link add to-{name} type veth peer name {wire} netns {space}; \
                 ip link set to-{name} master hub up"
            ),
        );
        self.on(name, &format!("ip address add {address} dev {wire}; ip link set {wire} up"));
    }

    /// A LAN, 10.0.`number`.0/24, behind a router at 203.0.113.`number` that lets nothing in unasked.
    pub fn behind_nat(&self, lan: &str, number: u8, nat: Nat) {
        let router = format!("r{number}");
        self.lan(lan);
        self.add(&router);
        self.plug(&router, "wan", "internet", &format!("203.0.113.{number}/24"));
        self.plug(&router, "lan", lan, &format!("10.0.{number}.1/24"));
        let ports = if let Nat::Strict = nat { "fully-random" } else { "" };
        self.on(&router, &format!("echo 1 > /proc/sys/net/ipv4/ip_forward
            nft add rule inet f in iifname wan drop
            nft add table ip nat; nft 'add chain ip nat out {{ type nat hook postrouting priority 100; }}'
            nft add rule ip nat out oifname wan masquerade {ports}"));
    }

    /// A machine in no fleet. `address` is as `ip address add` takes it.
    pub fn host(&self, name: &str, lan: &str, address: &str) -> Machine {
        self.add(name);
        self.attach(name, lan, address);
        let mut machine = Machine::new(name);
        machine.network = Some(self.space(name));
        machine
    }

    pub fn attach(&self, name: &str, lan: &str, address: &str) {
        self.plug(name, "wire", lan, address);
        if let Some((network, _)) = address.rsplit_once('.').filter(|_| address.starts_with("10."))
        {
            self.on(name, &format!("ip route add default via {network}.1"));
        }
    }

    pub fn detach(&self, name: &str) {
        self.on(name, "ip link delete wire");
    }

    /// Drops what arrives at a host and matches `rule`.
    pub fn drop_at(&self, name: &str, rule: &str) {
        self.on(name, &format!("nft add rule inet f in iifname wire {rule} drop"));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        for space in self.spaces.borrow().iter() {
            std::process::Command::new("ip").args(["netns", "delete", space]).status().ok();
        }
    }
}

/// `entry` is `init` or `join KEY`. The node listens on every address of its namespace.
pub fn enrol(machine: &mut Machine, entry: &str, flags: &str) {
    machine.ok(&format!("{entry} --name {} {flags} --no-start", machine.name));
    machine.start();
}

pub fn admit(inviter: &Machine, machine: &mut Machine, flags: &str) {
    enrol(machine, &format!("join {}", inviter.invite("--person user --role admin")), flags);
}

/// Waits until the link from one machine to the other is as `wanted`.
pub fn link(from: &Machine, to: &Machine, wanted: impl Fn(&Value) -> bool) -> Value {
    let link = |board: &Value| row(&board["machines"], "name", &to.name)["link"].take();
    link(&from.until("fleet", |board| wanted(&link(board))))
}

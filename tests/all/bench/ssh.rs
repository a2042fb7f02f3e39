//! Commands, keystrokes, checkouts, output, files and ports, beside OpenSSH on a connection that is already open.

use std::{
    io::{self, Read},
    net::{TcpListener, TcpStream},
};

use super::*;

const BULK_MB: usize = 300;

/// An sshd on loopback, and one shared connection to it.
struct Ssh {
    options: String,
    _running: Vec<Piped>,
}

impl Ssh {
    /// The shared connection forwards port 12223 to port 12224.
    fn start(machine: &Machine) -> Self {
        let here = machine.path("").display().to_string();
        // An empty home keeps the shell's start-up files out of ssh's time.
        machine.folder_as_repo("").sh(&format!(
            "mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f key
            printf '%s\\n' 'ListenAddress 127.0.0.1:12222' 'HostKey {here}key' 'AuthorizedKeysFile {here}key.pub' \
                'StrictModes no' 'PidFile none' 'SetEnv HOME={here}' 'Subsystem sftp internal-sftp' > sshd.conf"
        ));
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-D", "-f"]).arg(machine.path("sshd.conf"));
        let options = format!(
            "-F none -o Port=12222 -i {here}key -o ControlPath={here}shared -o StrictHostKeyChecking=no \
             -o UserKnownHostsFile={here}known -o ConnectionAttempts=10"
        );
        let mut ssh = Self { options, _running: vec![Piped::start(sshd)] };
        let mut shared = Piped::start(
            ssh.command("ssh", "-M -L 127.0.0.1:12223:127.0.0.1:12224 127.0.0.1 echo up; cat"),
        );
        shared.until(&["up"]);
        ssh._running.insert(0, shared);
        ssh
    }

    fn command(&self, program: &str, words: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.options.split(' ').chain(words.split(' ')));
        command
    }
}

#[test]
#[ignore = "a benchmark"]
fn exec() {
    let [a, _b] = fleet(["a", "b"]);
    let ssh = Ssh::start(&a);
    let times = in_turns(200, || {
        [a.command("exec --machine b -- true"), ssh.command("ssh", "127.0.0.1 true")].map(
            |command| {
                rest(0.01);
                timed(|| run(command))
            },
        )
    });
    ratio("`exec -- true`, beside a shared connection", "ms", times, Goal::AtMost(0.6));
}

#[test]
#[ignore = "a benchmark"]
fn keystroke() {
    let [a, _b] = fleet(["a", "b"]);
    let ssh = Ssh::start(&a);
    // A new connection has no process between the terminal and sshd, and so is ssh's faster way here.
    let mut theirs = Command::new("ssh");
    theirs
        .args(["-o", "ControlPath=none"])
        .args(ssh.command("ssh", "-t 127.0.0.1 echo up; cat").get_args());
    let mut terminals = [a.command("exec --machine b -t --keep -- sh -c 'echo up; cat'"), theirs]
        .map(|command| {
            let (pty, pts) = pty_process::blocking::open().unwrap();
            pty.resize(pty_process::Size::new(30, 100)).unwrap();
            let child = pty_process::blocking::Command::from(command).spawn(pts).unwrap();
            let mut output = BufReader::new(pty);
            assert!(output.by_ref().lines().any(|line| line.unwrap().trim() == "up"));
            (output, child)
        });
    let times = in_turns(2000, || {
        terminals.each_mut().map(|(terminal, _)| {
            rest(0.005);
            let mut echo = [0];
            let took = timed(|| {
                terminal.get_mut().write_all(b"x").unwrap();
                terminal.read_exact(&mut echo).unwrap();
            });
            assert_eq!(&echo, b"x");
            took
        })
    });
    for (_, mut child) in terminals {
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    ratio("The echo of a keystroke, beside ssh", "ms", times, Goal::AtMost(1.5));
}

#[test]
#[ignore = "a benchmark"]
fn copy() {
    let [a, b] = fleet(["a", "b"]);
    let ssh = Ssh::start(&a);
    a.folder_as_repo("").sh(&format!("head -c {BULK_MB}MB /dev/urandom > big"));
    let (source, target) = (a.path("big"), b.path("big"));
    let times = in_turns(7, || {
        let scp =
            ssh.command("scp", &format!("{} 127.0.0.1:{}", source.display(), target.display()));
        [a.command("cp big b:"), scp].map(|command| {
            let took = timed(|| run(command));
            assert_eq!(target.metadata().unwrap().len(), source.metadata().unwrap().len());
            fs::remove_file(&target).unwrap();
            took
        })
    });
    ratio(&format!("`cp` of {BULK_MB} MB, beside scp"), "ms", times, Goal::AtMost(1.25));
}

#[test]
#[ignore = "a benchmark"]
fn forward() {
    let [a, _b] = fleet(["a", "b"]);
    let _ssh = Ssh::start(&a);
    let server = TcpListener::bind("127.0.0.1:12224").unwrap();
    let mut forwarding = Piped::start(a.command("--json forward b 12225:12224"));
    forwarding.until(&["ready"]);
    let megabyte = vec![7; 1_000_000];
    let times = in_turns(7, || {
        [12225, 12223].map(|port| {
            timed(|| {
                thread::scope(|scope| {
                    scope.spawn(|| {
                        let (mut socket, _) = server.accept().unwrap();
                        (0..BULK_MB).for_each(|_| socket.write_all(&megabyte).unwrap());
                    });
                    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
                    let count =
                        io::copy(&mut BufReader::with_capacity(1 << 20, socket), &mut io::sink())
                            .unwrap();
                    assert_eq!(count as usize, BULK_MB * megabyte.len());
                });
            })
        })
    });
    ratio(
        &format!("{BULK_MB} MB through `forward`, beside `ssh -L`"),
        "ms",
        times,
        Goal::AtMost(1.25),
    );
}

#[test]
#[ignore = "a benchmark"]
fn output() {
    let [a, _b] = fleet(["a", "b"]);
    let ssh = Ssh::start(&a);
    // Lines like those of a build, since the executor looks through all output for credentials.
    a.folder_as_repo("").sh(&format!(
        "seq -f '   Compiling part-%.0f v0.4.2 (/home/dev/work/shop/crates/part): done in 0.31s' 9000000 \
        | head -c {BULK_MB}MB > big"
    ));
    let cat = format!("cat {}", a.path("big").display());
    let times = in_turns(7, || {
        [
            a.command(&format!("exec --machine b -- {cat}")),
            ssh.command("ssh", &format!("127.0.0.1 {cat}")),
        ]
        .map(|command| {
            timed(|| {
                let count = io::copy(&mut Piped::start(command).output, &mut io::sink()).unwrap();
                assert_eq!(count as usize, BULK_MB * 1_000_000);
            })
        })
    });
    ratio(&format!("{BULK_MB} MB of `exec` output, beside ssh"), "ms", times, Goal::AtMost(1.25));
}

#[test]
#[ignore = "a benchmark"]
fn artifact() {
    let [a, b] = fleet(["a", "b"]);
    let ssh = Ssh::start(&a);
    b.folder_as_repo("").sh(&format!("mkdir work; head -c {BULK_MB}MB /dev/urandom > big"));
    let (source, made, target) = (b.path("big"), b.path("work/big"), a.path("big"));
    let times = in_turns(7, || {
        let ours = timed(|| {
            run(a.command(&format!(
                "exec --machine b --artifact big -- ln {} big",
                source.display()
            )))
        });
        assert_eq!(a.ok("tasks --last 1")["tasks"][0]["artifacts"][0]["size"], BULK_MB * 1_000_000);
        let theirs = timed(|| {
            run(ssh
                .command("ssh", &format!("127.0.0.1 ln {} {}", source.display(), made.display())));
            run(ssh.command("scp", &format!("127.0.0.1:{} {}", made.display(), target.display())));
        });
        [&made, &target].into_iter().for_each(|file| fs::remove_file(file).unwrap());
        [ours, theirs]
    });
    ratio(
        &format!("An artifact of {BULK_MB} MB, beside ssh and scp"),
        "ms",
        times,
        Goal::AtMost(1.25),
    );
}

#[test]
#[ignore = "a benchmark"]
fn checkout() {
    let [a, b] = fleet(["a", "b"]);
    let ssh = Ssh::start(&a);
    let (checkout, mirror) = (history::checkout(&a, "shop", 10_000, 1), b.path("shop"));
    let (edited, mut round) = (history::file(7), 0);
    let mut edit = || {
        round += 1;
        fs::write(checkout.join(&edited), format!("edit {round}\n")).unwrap();
        // A person's edits come in different seconds, which git can tell apart more cheaply.
        rest(1.0);
        format!("grep -q edit.{round} {edited}")
    };
    let mut both = || {
        let mut ours = a.command(&format!("exec --machine b --repo . -- {}", edit()));
        ours.current_dir(&checkout);
        let (ours, check) = (timed(|| run(ours)), edit());
        let mut rsync = Command::new("rsync");
        rsync.args(["-a", "-e", &format!("ssh {}", ssh.options), "./"]);
        rsync.arg(format!("127.0.0.1:{}", mirror.display())).current_dir(&checkout);
        let then = ssh.command("ssh", &format!("127.0.0.1 cd {} && {check}", mirror.display()));
        [ours, timed(|| [rsync, then].into_iter().for_each(run))]
    };
    both();
    let times = in_turns(15, both);
    ratio(
        "An edit among 10,000 files and `exec --repo`, beside rsync and ssh",
        "ms",
        times,
        Goal::AtMost(0.7),
    );
}

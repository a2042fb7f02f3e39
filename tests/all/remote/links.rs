//! Real programs over a direct link, and through a relay between two strict NATs, with the link cut on the way.

use std::process::Command;

use super::*;
use crate::networks::world::{Nat, World, admit, enrol, link};

struct Scene {
    laptop: Machine,
    desk: Machine,
    server: Machine,
    world: World,
}

/// Runs `test` over each kind of link. `laptop_terms` are those of its invitation.
fn on_each_link(laptop_terms: &str, test: impl Fn(&mut Scene)) {
    for kind in ["direct", "relayed"] {
        let world = World::new();
        let [near, far] = if kind == "relayed" {
            world.behind_nat("home", 1, Nat::Strict);
            world.behind_nat("office", 2, Nat::Strict);
            [("home", "10.0.1.5/24"), ("office", "10.0.2.5/24")]
        } else {
            [("internet", "203.0.113.1/24"), ("internet", "203.0.113.2/24")]
        };
        let (mut laptop, mut desk) =
            (world.host("laptop", near.0, near.1), world.host("desk", far.0, far.1));
        let mut server = world.host("server", "internet", "203.0.113.9/24");
        enrol(&mut server, "init", if kind == "relayed" { "--relay" } else { "" });
        admit(&server, &mut desk, "");
        enrol(&mut laptop, &format!("join {}", server.invite(laptop_terms)), "");
        link(&laptop, &desk, |link| link["kind"] == kind);
        meet(&[&laptop, &desk]);
        eprintln!("the link is {kind}");
        test(&mut Scene { laptop, desk, server, world });
    }
}

const OWN: &str = "--person user --role admin";

impl Scene {
    fn mend(&self) {
        self.world.on("desk", "nft flush chain inet f in");
    }

    /// Does `meanwhile` while the link is cut, and again while the executor's node is down.
    fn interrupt(
        &mut self,
        terminal: &mut Terminal,
        mut meanwhile: impl FnMut(&mut Terminal) -> &'static str,
    ) {
        self.world.drop_at("desk", "");
        // These keys go into a link that is not yet known to be dead.
        let expected = meanwhile(terminal);
        terminal.until("Waiting; Enter ~ . detaches");
        self.mend();
        terminal.until(expected).until_screen(|screen| !screen.contains("Waiting"));

        self.desk.stop();
        let expected = meanwhile(terminal.until("Waiting; Enter ~ . detaches"));
        self.desk.start();
        terminal.until(expected).until_screen(|screen| !screen.contains("Waiting"));
    }
}

/// A shell script in the machine's network and folder, in which `$BEDO` is the program.
fn script_on(machine: &Machine, script: &str) -> Command {
    let mut command = Command::new("nsenter");
    command
        .arg(format!("--net=/run/netns/{}", machine.network.as_ref().unwrap()))
        .args(["sh", "-ec", script]);
    let own = machine.command("");
    command.env_clear().envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("BEDO", BEDO).current_dir(machine.path(""));
    command
}

fn run_on(machine: &Machine, script: &str) -> String {
    let ran = Running::start(script_on(machine, script)).finish(b"");
    assert_eq!(ran.status, 0, "{script}: {ran:?}");
    ran.text().trim_end().to_owned()
}

/// `bedo line` in a tmux of its own, which ends with its client.
fn under_tmux(machine: &Machine, line: &str) -> Terminal {
    let tmux = format!(
        "exec tmux -S tmux.sock -f /dev/null new-session \"$BEDO {line}\" \\; set destroy-unattached on"
    );
    Terminal::start(script_on(machine, &tmux))
}

#[test]
#[ignore = "needs tests/isolated"]
fn vi_survives_a_cut_link_and_a_restart_of_the_executor() {
    on_each_link(OWN, |scene| {
        let mut terminal = under_tmux(&scene.laptop, "shell desk");
        terminal
            .until("detaches from it")
            .press("vi -u NONE -N notes\r")
            .until("[New]")
            .press("ifirst")
            .until("first");
        let mut lines = [("\rsecond", "second"), ("\rthird", "third")].into_iter();
        scene.interrupt(&mut terminal, |terminal| {
            let (keys, shown) = lines.next().unwrap();
            terminal.press(keys);
            shown
        });
        terminal.until("first").until("second").press("\x0f:wq\r").until("vi -u NONE");
        assert_eq!(scene.desk.sh("cat notes"), "first\nsecond\nthird");
    });
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_python_prompt_and_its_debugger_survive_them_too() {
    on_each_link(OWN, |scene| {
        let mut terminal =
            under_tmux(&scene.laptop, "exec --machine desk -t --keep -- python3 -qi");
        terminal.until(">>>").press("n = 1000; print(n + 1)\r").until("1001");
        let mut results = ["2000", "4000"].into_iter();
        scene.interrupt(&mut terminal, |terminal| {
            terminal.press("n *= 2; print(n)\r");
            results.next().unwrap()
        });
        terminal
            .press("import pdb; pdb.run('n += 1')\r")
            .until("(Pdb)")
            .press("p n + 7\r")
            .until("4007");
    });
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_gigabyte_that_is_cut_in_the_middle_resumes_with_flat_memory() {
    const SIZE: u64 = 1_000_000_000;
    on_each_link(OWN, |scene| {
        let Scene { laptop, desk, server, world } = &*scene;
        laptop.sh(&format!("head -c {SIZE} /dev/urandom > big"));
        desk.sh("echo old > big");
        desk.ok("config set limits.memory_mb 100");
        world.drop_at("desk", "quota over 550 mbytes");
        let copying = laptop.spawn("--json cp big desk:");
        laptop.until_offline(desk);
        let arrived: u64 = desk.sh("stat -c %s .bedo-partial-*").parse().unwrap();
        assert!((SIZE / 4..SIZE * 3 / 4).contains(&arrived), "{arrived}");
        assert_eq!(desk.sh("cat big"), "old");
        let of_command = copying.peak_memory();

        scene.mend();
        let copied = copying.finish(b"").envelope()["data"].take();
        assert!(copied["bytes"].as_u64().unwrap() < SIZE + SIZE / 10, "{copied}");
        desk.sh(&format!("cmp big {}", laptop.path("big").display()));
        let peaks = [of_command, laptop.peak_memory(), desk.peak_memory(), server.peak_memory()];
        println!(
            "the most MB of the command and the three nodes: {:?}",
            peaks.map(|peak| peak / 1_000_000)
        );
        assert!(peaks.iter().all(|peak| *peak < 150_000_000), "{peaks:?}");
    });
}

/// sshd runs as a plain user, since as root it would want users that this namespace lacks.
const SSHD: &str = r#"
    ssh-keygen -q -t ed25519 -N '' -f key
    echo "tester:*:1000:1000::$HOME:/bin/sh" > passwd
    printf '%s\n' 'ListenAddress 127.0.0.1:2222' "HostKey $HOME/key" "AuthorizedKeysFile $HOME/key.pub" \
        'StrictModes no' 'PidFile none' > sshd.conf
    exec unshare --mount sh -ec 'mount --bind passwd /etc/passwd
        exec unshare --map-user 1000 --map-group 1000 /usr/sbin/sshd -D -e -f "$HOME/sshd.conf" 2>&1'"#;

#[test]
#[ignore = "needs tests/isolated"]
fn ssh_rsync_and_git_work_through_stdio() {
    on_each_link(OWN, |Scene { laptop, desk, .. }| {
        let mut sshd = Running::start(script_on(desk, SSHD));
        assert!(sshd.line().contains("Server listening"));
        let sum = desk.repo("app").commit("head -c 5000000 /dev/urandom > big").sh("cksum < big");
        let settings = format!(
            "User tester\nPort 2222\nIdentityFile {}\nProxyCommand {BEDO} forward %h --stdio %p\n\
             StrictHostKeyChecking no\nUserKnownHostsFile known\nBatchMode yes\n",
            desk.path("key").display()
        );
        fs::write(laptop.path("ssh.conf"), settings).unwrap();
        for script in [
            "ssh -F ssh.conf desk cat app/big | cksum",
            "rsync -t -e 'ssh -F ssh.conf' desk:app/big synced; cksum < synced",
            "GIT_SSH_COMMAND=\"ssh -F $HOME/ssh.conf\" git clone -q desk:app; cksum < app/big",
            "ssh -F ssh.conf desk cksum < synced",
        ] {
            assert_eq!(run_on(laptop, script), sum, "{script}");
        }
    });
}

#[test]
#[ignore = "needs tests/isolated"]
fn a_guest_with_a_grant_for_one_port_loads_a_page_with_a_websocket_there_and_reaches_no_other() {
    on_each_link("--role guest", |Scene { laptop, desk, .. }| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/browser/socket-page.js");
        let [mut site, _other] = [8080, 8081].map(|port| {
            let mut site = Running::start(script_on(desk, &format!("exec node {script} {port}")));
            assert_eq!(site.line(), "listening");
            site
        });
        desk.grant(laptop, "--allow forward --port 8080");
        assert!(
            laptop.refused("forward desk 8081", "FORBIDDEN").contains("does not cover port 8081")
        );

        let mut forwarding = laptop.spawn("--json forward desk 9000:8080");
        assert_eq!(forwarding.json()["event"], "ready");
        // All of the browser's processes end with the first of their namespace.
        let browser = "exec unshare --pid --fork --kill-child --mount-proc \
                       chromium --headless --no-sandbox --disable-gpu \
                       --no-first-run --disable-background-networking --disable-component-update --no-proxy-server \
                       --user-data-dir=profile --remote-debugging-port=0 http://127.0.0.1:9000/";
        let _browser = Running::start(script_on(laptop, browser));
        assert_eq!(site.line(), "The page got plum");
    });
}

//! Sandboxes, with the real bubblewrap.

mod caps;
mod git;
mod leftovers;
mod levels;
mod reach;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::harness::*;

/// The user as which a node runs.
#[derive(Clone, Copy, PartialEq)]
enum User {
    Root,
    Plain,
}

const NOBODY: u32 = 65_534;

fn write_script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

impl Machine {
    /// Founds a fleet whose node runs as `user`, with `bedo` and `scripted-agent` on its PATH. Tests that
    /// run as root become nobody for a plain user, and others become root in a user namespace.
    fn founded_by(name: &str, user: User) -> Self {
        let mut machine = Machine::new(name);
        let bin = machine.path("bin");
        fs::create_dir(&bin).unwrap();
        // Another user may be unable to enter the folder of the build.
        for (from, name) in [(BEDO, "bedo"), (AGENT, "scripted-agent")] {
            assert!(Command::new("cp").arg(from).arg(bin.join(name)).status().unwrap().success());
        }
        let become_user = match (user, rustix::process::geteuid().is_root()) {
            (User::Plain, true) => {
                std::os::unix::fs::chown(machine.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
                format!("setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups")
            }
            (User::Root, false) => "unshare --map-root-user".to_owned(),
            _ => String::new(),
        };
        let launcher = machine.path("launcher");
        write_script(
            &launcher,
            &format!("PATH={}:$PATH exec {become_user} bedo \"$@\"", bin.display()),
        );
        machine.program = launcher.to_str().unwrap().to_owned();
        machine.ok(&format!("init {}", machine.setup()));
        machine.start();
        let id = machine.ok("exec -- id -u");
        assert_eq!(id["output"] == "0\n", user == User::Root, "{id}");
        machine
    }

    /// Restarts the node with a `bwrap` that fails as it does where user namespaces are forbidden.
    fn break_sandbox(&mut self) {
        let bin = self.path("broken");
        write_script(
            &bin.join("bwrap"),
            "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
        );
        self.stop();
        self.start_with(&[(
            "PATH",
            &format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()),
        )]);
    }

    fn key_file(&self) -> PathBuf {
        self.home().join("machine.key")
    }

    fn key(&self) -> String {
        fs::read_to_string(self.key_file()).unwrap().trim().to_owned()
    }

    /// The task of a shell script, however it ends.
    fn script(&self, flags: &str, script: &str) -> Value {
        self.data(&format!("exec {flags} -- sh -c {}", quoted(script))).1
    }
}

//! Sandboxes made by bubblewrap, from user, mount and process namespaces.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::LazyLock,
    thread,
};

use landlock::{Ruleset, RulesetAttr, Scope};

use crate::{
    host, process,
    sandbox::{Access, Leader, Rule, View},
    spawn,
};

pub const TOOL: &str = "bubblewrap";
pub const COMPLAINT: &str = "bwrap: ";
pub const CAN_GRAFT: bool = true;

/// What a closed view shows. `/run` and `/var` are left out, because they hold the sockets of
/// services, which a read-only mount would not close.
pub const SYSTEM: [&str; 17] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/etc/resolv.conf",
    "/opt",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/var/cache/fontconfig",
    "/home/linuxbrew/.linuxbrew",
];

/// Root owns these, and so needs no privilege to read them.
pub const SYSTEM_SECRETS: [&str; 6] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];

pub const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

/// The folders whose files a program refuses unless root or the user owns them. In a plain user's
/// sandbox, root's files seem to be nobody's, so ssh would not start.
pub const MUST_BE_OWNED: &[&str] = &["/etc/ssh/ssh_config.d"];

/// A sandbox has its own `/proc`, so the machine's is never in sight.
pub fn is_about_processes(path: &Path) -> bool {
    path.starts_with("/proc")
}

#[derive(Default)]
struct Words(Vec<OsString>);

impl Words {
    fn add<S: AsRef<OsStr>>(&mut self, flag: &str, values: impl IntoIterator<Item = S>) {
        self.0.push(flag.into());
        self.0.extend(values.into_iter().map(|value| value.as_ref().to_owned()));
    }

    fn flags(&mut self, flags: &str) {
        self.0.extend(flags.split(' ').map(OsString::from));
    }
}

pub fn prefix(view: &View, leader: Leader) -> Vec<OsString> {
    // It is looked up once, before any task has run, since a task may be able to write to a folder on the PATH.
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| host::find_program("bwrap").unwrap_or("bwrap".into()));
    let mut words = Words(vec![PROGRAM.as_os_str().to_owned()]);
    words.flags("--unshare-user --unshare-pid");
    words.flags(match leader {
        Leader::Background => "--as-pid-1 --new-session",
        Leader::Terminal => "--die-with-parent",
    });
    let is_root = process::user_id() == 0;
    if is_root {
        // With its capabilities, root could unmount what hides a folder. It needs this one to be root in a
        // nested sandbox, such as Codex makes. Without the others, tar cannot give files to their old owners.
        words.flags("--cap-drop ALL --cap-add CAP_SETFCAP --setenv TAR_OPTIONS --no-same-owner");
    }
    if !view.has_network {
        words.flags("--unshare-net");
    }
    words.flags(if view.is_closed { "--unshare-ipc --dev /dev" } else { "--dev-bind / /" });
    words.flags("--proc /proc");
    if view.is_closed && is_root {
        // Root owns the kernel's settings, and some of them name programs that the kernel runs.
        for path in ["/proc/sys", "/proc/irq", "/proc/bus"] {
            words.add("--ro-bind-try", [path, path]);
        }
    }
    let mut sealed = Vec::from_iter(view.is_closed.then_some(Path::new("/")));
    for (path, rule) in view.effective_rules() {
        match rule {
            Rule::Show(Access::Write) if path.starts_with("/dev") => {
                words.add("--dev-bind-try", [path, path])
            }
            Rule::Show(Access::Write) => words.add("--bind-try", [path, path]),
            Rule::Show(Access::Read) => words.add("--ro-bind-try", [path, path]),
            Rule::Hide if path.is_dir() => {
                words.add("--tmpfs", [path]);
                sealed.push(path);
            }
            Rule::Hide => words.add("--ro-bind", ["/dev/null".as_ref(), path]),
            Rule::Private => words.add("--tmpfs", [path]),
            Rule::Graft(source, Access::Write) => words.add("--bind", [source, path]),
            Rule::Graft(source, Access::Read) => words.add("--ro-bind", [source, path]),
            Rule::Link(target) => words.add("--symlink", [target, path]),
        }
    }
    for path in sealed {
        words.add("--remount-ro", [path]);
    }
    for name in &view.withheld {
        words.add("--unsetenv", [name]);
    }
    for (name, value) in &view.variables {
        words.add("--setenv", [name.as_ref(), value.as_path()]);
    }
    words.flags("--");
    words.0
}

/// An abstract Unix socket, as X11 and some D-Bus daemons use, has no file to hide. Landlock closes
/// those from Linux 6.12 on. It binds the calling thread for good, so a thread of its own does the start.
pub fn start(view: &View, command: &mut Command) -> io::Result<Child> {
    if !view.is_closed {
        return spawn::start(command);
    }
    let start = || {
        let ruleset = Ruleset::default().scope(Scope::AbstractUnixSocket);
        ruleset.and_then(|it| it.create()?.restrict_self()).map_err(io::Error::other)?;
        spawn::start(command)
    };
    thread::scope(|scope| scope.spawn(start).join())
        .map_err(|_| io::Error::other("the start panicked"))?
}

pub fn cure(is_installed: bool) -> &'static str {
    let restricts = fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    if !is_installed {
        "install the package bubblewrap, as with `sudo apt install bubblewrap`, and restart the node"
    } else if restricts.is_ok_and(|setting| setting.trim() == "1") {
        "AppArmor denies it user namespaces: copy bedo-bwrap.apparmor, from share/bedo-mesh of bedo's package \
         or deploy/ of its source, to /etc/apparmor.d/bedo-bwrap, run `sudo apparmor_parser -r` on that file, \
         and restart the node"
    } else {
        "let this user create user namespaces (the sysctl user.max_user_namespaces, a container's seccomp \
         profile, or on Ubuntu the AppArmor profile bedo-bwrap.apparmor), and restart the node"
    }
}

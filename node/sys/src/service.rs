//! The files and commands by which systemd and launchd run a user's node.

use std::{
    env, fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bedo_proto::Digest;

use crate::process;

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const HERE: Manager = crate::os::SERVICE_MANAGER;
}

pub struct Service {
    pub path: PathBuf,
    manager: Manager,
    name: String,
    argv: Vec<String>,
    variables: Vec<(&'static str, String)>,
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

impl Service {
    /// A home other than the default (`is_usual`) gets its own service name, so that one user can
    /// run nodes of two fleets.
    pub fn new(
        manager: Manager,
        program: &Path,
        home: &Path,
        is_usual: bool,
        variables: Vec<(&'static str, String)>,
    ) -> Result<Self, String> {
        let text = |path: &Path| {
            path.to_str()
                .map(String::from)
                .ok_or_else(|| format!("{} is not UTF-8", path.display()))
        };
        let argv = words([&text(program)?, "up", "--foreground", "--home", &text(home)?]);
        if let Some(odd) = argv
            .iter()
            .chain(variables.iter().map(|(_, value)| value))
            .find(|text| text.contains(char::is_control))
        {
            return Err(format!("{odd:?} holds a control character"));
        }
        if manager == Manager::Systemd && argv[0].contains(['"', '\'', '\\']) {
            return Err(format!(
                "systemd runs no program whose path holds a quote or a backslash: {}",
                argv[0]
            ));
        }
        let name = if is_usual {
            "bedo".to_owned()
        } else {
            format!("bedo-{}", Digest::derive("home", &[home.as_os_str().as_bytes()]).short())
        };
        let user = env::home_dir().ok_or("this user has no home folder")?;
        let chosen =
            env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let path = match manager {
            Manager::Systemd => {
                chosen.unwrap_or(user.join(".config")).join(format!("systemd/user/{name}.service"))
            }
            Manager::Launchd => user.join(format!("Library/LaunchAgents/{name}.plist")),
        };
        Ok(Self { path, manager, name, argv, variables })
    }

    pub fn text(&self) -> String {
        match self.manager {
            Manager::Systemd => self.unit(),
            Manager::Launchd => self.plist(),
        }
    }

    /// The program that the file on disk names, if [`Service::text`] wrote that file.
    pub fn recorded_program(&self) -> Option<PathBuf> {
        let text = fs::read_to_string(&self.path).ok()?;
        let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
        let program = match self.manager {
            Manager::Systemd => between("\nExecStart=\"", "\"")?.replace("%%", "%"),
            Manager::Launchd => between("<array>\n    <string>", "</string>")?
                .replace("&lt;", "<")
                .replace("&gt;", ">")
                .replace("&amp;", "&"),
        };
        Some(program.into())
    }

    /// Only the node gets SIGTERM, so that it can end its tasks in order and say how they ended.
    /// By default systemd would stop the whole service when one task is killed for lack of memory.
    fn unit(&self) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
        };
        // Variables are expanded in the arguments, and neither in the program's path nor in
        // `Environment`.
        let arguments = self.argv[1..].iter().map(|argument| quoted(&argument.replace('$', "$$")));
        let command =
            Vec::from_iter([quoted(&self.argv[0])].into_iter().chain(arguments)).join(" ");
        let variables = self
            .variables
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))));
        format!(
            "[Unit]\nDescription=Bedo Mesh node\n\n\
             [Service]\nExecStart={command}\n{}Restart=on-failure\nRestartSec=2\n\
             KillMode=mixed\nOOMPolicy=continue\nTimeoutStopSec=30\n\n\
             [Install]\nWantedBy=default.target\n",
            variables.collect::<String>()
        )
    }

    /// Without `ProcessType`, launchd throttles the processor and the disk for the node and all its tasks. Its default
    /// of 256 open files, which tasks inherit, is too few for a build.
    fn plist(&self) -> String {
        let string = |text: &str| {
            format!(
                "<string>{}</string>",
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            )
        };
        let arguments: String =
            self.argv.iter().map(|argument| format!("    {}\n", string(argument))).collect();
        let variables: String = self
            .variables
            .iter()
            .map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value)))
            .collect();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key>{}
  <key>ProgramArguments</key>
  <array>
{arguments}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{variables}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>30</integer>
  <key>ProcessType</key><string>Interactive</string>
  <key>SoftResourceLimits</key><dict><key>NumberOfFiles</key><integer>10240</integer></dict>
</dict>
</plist>
"#,
            string(&self.name)
        )
    }

    fn domain() -> String {
        format!("gui/{}", process::user_id())
    }

    /// A command that fails if the service manager is not running for this user.
    pub fn probe_command(&self) -> Vec<String> {
        match self.manager {
            Manager::Systemd => words(["systemctl", "--user", "daemon-reload"]),
            Manager::Launchd => words(["launchctl", "print", &Self::domain()]),
        }
    }

    pub fn start_command(&self) -> Vec<String> {
        match self.manager {
            Manager::Systemd => words(["systemctl", "--user", "enable", "--now", &self.name]),
            Manager::Launchd => {
                words(["launchctl", "bootstrap", &Self::domain(), &self.path.to_string_lossy()])
            }
        }
    }

    /// How often to try [`Self::start_command`]. `bootout` returns before launchd has let go of the service, and until
    /// then `bootstrap` fails.
    pub fn start_attempts(&self) -> u32 {
        match self.manager {
            Manager::Systemd => 1,
            Manager::Launchd => 20,
        }
    }

    pub fn stop_command(&self) -> Vec<String> {
        match self.manager {
            Manager::Systemd => words(["systemctl", "--user", "disable", "--now", &self.name]),
            Manager::Launchd => {
                words(["launchctl", "bootout", &format!("{}/{}", Self::domain(), self.name)])
            }
        }
    }

    pub fn tip(&self) -> &'static str {
        match self.manager {
            Manager::Systemd => {
                "To keep it running when you log out, run `loginctl enable-linger`."
            }
            Manager::Launchd => "It runs while you are logged in.",
        }
    }
}

/// If this process is part of a systemd service, the prefix that runs a command outside that
/// service. systemd ends every process of a stopping service, even a detached one. The prefix works
/// only where the user has their own service manager.
pub fn escape_command() -> Option<&'static [&'static str]> {
    let words: &[&str] = &["systemd-run", "--user", "--scope", "--collect", "--quiet"];
    env::var_os("INVOCATION_ID").map(|_| words)
}

/// The words that, put before a command line, let the program outlive this process's service. Outside a service
/// there are none. `None` if the service would take it along. The first call may start a process to find out.
pub fn way_out() -> Option<&'static [&'static str]> {
    match escape_command() {
        None => Some(&[]),
        Some(words) => crate::os::caps::has_scopes().then_some(words),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(manager: Manager) -> String {
        let path = vec![("PATH", r#"/a b/100%/R&D/<$x>/"q"\:/bin"#.to_owned())];
        Service::new(manager, "/my $apps/bedo".as_ref(), "/h%me/$USER".as_ref(), true, path)
            .unwrap()
            .text()
    }

    #[test]
    fn launchd_neither_throttles_the_node_nor_leaves_it_few_files() {
        let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/bedo.plist");
        for plist in [text(Manager::Launchd), fs::read_to_string(shipped).unwrap()] {
            assert!(plist.contains("<key>ProcessType</key><string>Interactive</string>"));
            assert!(plist.contains("<key>NumberOfFiles</key><integer>10240</integer>"));
        }
    }

    #[test]
    fn odd_paths_stay_text() {
        let unit = text(Manager::Systemd);
        assert!(unit.contains(
            r#"ExecStart="/my $apps/bedo" "up" "--foreground" "--home" "/h%%me/$$USER""#
        ));
        assert!(unit.contains(r#"Environment="PATH=/a b/100%%/R&D/<$x>/\"q\"\\:/bin""#));
        assert!(
            text(Manager::Launchd)
                .contains(r#"<string>/a b/100%/R&amp;D/&lt;$x&gt;/"q"\:/bin</string>"#)
        );
    }
}

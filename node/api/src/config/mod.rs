//! A machine's home folder and its settings.

pub mod agents;
pub mod clock;
mod edit;
pub mod harnesses;
mod home;
pub mod log;
pub mod roster;
pub mod sandbox;
pub mod secrets;
pub mod web;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use bedo_proto::{Name, Tag, presence::MAX_TAGS, rights::Policy};
use bedo_sys::{caps::Caps, files};
use serde::{Deserialize, Serialize};

use crate::{Address, Code, Error, Period, Result};

pub use edit::{entries, get, set, set_if};
pub use home::{Home, KEPT_EXTENSION};

/// Each of these two lists holds an environment variable's name, then its alias.
pub const TAGS_VARIABLES: [&str; 2] = ["BEDO_MACHINE_TAGS", "MECHABEDO_MACHINE_TAGS"];
pub const ROSTER_VARIABLES: [&str; 2] = ["BEDO_BEDOS_FILE", "MECHABEDO_BEDOS_FILE"];

/// `config.toml`. `docs/settings.md` explains each key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub tags: BTreeSet<Tag>,
    pub listen: Vec<Address>,
    pub advertise: Vec<Address>,
    pub relay: bool,
    pub keeper: bool,
    pub lan: Lan,
    pub mail: Mail,
    pub log: log::Settings,
    pub metrics: Option<SocketAddr>,
    pub web: web::Web,
    pub tools: Vec<String>,
    pub tasks: Tasks,
    pub cards: Cards,
    pub code: Travel,
    pub rights: Policy,
    pub callers: Callers,
    pub sandbox: sandbox::Sandboxes,
    /// For each task.
    pub limits: Caps,
    pub projects: BTreeMap<Name, PathBuf>,
    /// By project: the shell command that runs once in each new workspace.
    pub setup: BTreeMap<Name, String>,
    pub roster: Option<PathBuf>,
    /// What fills `{slot}` and `{device}` in the roster file.
    pub slot: Option<String>,
    pub device: Option<String>,
    pub retention: Option<Period>,
    pub agents: agents::Agents,
    pub budget: agents::Budget,
    pub unattended: agents::Unattended,
    pub harnesses: BTreeMap<Name, agents::CommandLine>,
    pub loadouts: BTreeMap<Name, agents::Loadout>,
    pub kits: BTreeMap<Name, agents::Kit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lan {
    pub mdns: bool,
}

impl Default for Lan {
    fn default() -> Self {
        Self { mdns: true }
    }
}

/// Each of these turns off one check of who calls on the node's socket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Callers {
    /// The commands of workers and registered agents count as the operator's, except for cards.
    pub trust_terminal_agents: bool,
    /// A caller whose process cannot be looked up counts as what it says it is.
    pub trust_unknown: bool,
    /// Every caller may read the settings, the log, any card and where any checkout is.
    pub open_reads: bool,
    /// The commands, recruits and workers that an ACP agent asks a node for need no card.
    pub trust_models: bool,
}

/// The limits on the sealed payloads that a keeper holds for other machines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mail {
    /// The most that is held for each sender.
    pub max_mb: u32,
    pub keep: Period,
}

impl Default for Mail {
    fn default() -> Self {
        Self { max_mb: 1024, keep: Period::minutes(30 * 24 * 60) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tasks {
    pub max_running: NonZeroU32,
    pub start_within: Period,
    pub turn_within: Period,
    pub max_runtime: Period,
    pub output_mb: NonZeroU32,
    pub all_output_mb: NonZeroU32,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            max_running: const { NonZeroU32::new(8).unwrap() },
            start_within: Period::minutes(15),
            // A message written on a long flight is still answered after landing.
            turn_within: Period::minutes(24 * 60),
            max_runtime: Period::minutes(60),
            output_mb: const { NonZeroU32::new(16).unwrap() },
            all_output_mb: const { NonZeroU32::new(1024).unwrap() },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cards {
    pub expire: Period,
}

impl Default for Cards {
    fn default() -> Self {
        Self { expire: Period::minutes(24 * 60) }
    }
}

/// The code and the artifacts that travel with tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Travel {
    pub max_mb: u32,
    pub keep: Period,
    pub keep_mb: u32,
    /// Whether history goes with a checkout. With `None`, that depends on who gets it.
    pub history: Option<bool>,
}

impl Default for Travel {
    fn default() -> Self {
        // `keep_mb` has room for a few Rust or Xcode build folders.
        Self { max_mb: 4096, keep: Period::minutes(14 * 24 * 60), keep_mb: 50 << 10, history: None }
    }
}

impl Travel {
    pub fn limit(&self) -> u64 {
        u64::from(self.max_mb) << 20
    }
}

impl Config {
    /// A missing file gives the defaults.
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        Self::parse(&read(&path)?).map_err(|flaw| flaw.in_file(&path))
    }

    fn parse(text: &str) -> Result<Self, Flaw> {
        let config: Self = toml_edit::de::from_str(text).map_err(|error| Flaw {
            line: error.span().map(|span| text[..span.start].matches('\n').count() + 1),
            cause: error.message().trim().replace('\n', "; "),
        })?;
        let lists = [
            ("tags", config.tags.len()),
            ("tools", config.tools.len()),
            ("projects", config.projects.len()),
            ("harnesses", config.harnesses.len()),
        ];
        if let Some((name, _)) = config.projects.iter().find(|(_, dir)| *dir == "") {
            return Err(Flaw {
                line: None,
                cause: format!("the project `{name}` names no folder"),
            });
        }
        if config.metrics.is_some_and(|socket| !socket.ip().is_loopback()) {
            let cause = "`metrics` must be a loopback address, such as 127.0.0.1:9464".to_owned();
            return Err(Flaw { line: None, cause });
        }
        if config.limits.cpu_percent.is_some_and(|share| share.get() > 100) {
            let cause =
                "`limits.cpu_percent` is a share of all cores together, so at most 100".to_owned();
            return Err(Flaw { line: None, cause });
        }
        if config.sandbox.env.iter().any(|name| name.contains('=')) {
            let cause =
                "`sandbox.env` lists only the names of the node's variables, with no values"
                    .to_owned();
            return Err(Flaw { line: None, cause });
        }
        if config.budget.cost.is_nan() || config.budget.cost < 0.0 {
            return Err(Flaw {
                line: None,
                cause: "`budget.cost` must be a number of at least 0".to_owned(),
            });
        }
        match lists.iter().find(|(_, count)| *count > MAX_TAGS) {
            Some((key, _)) => {
                Err(Flaw { line: None, cause: format!("more than {MAX_TAGS} {key}") })
            }
            None => Ok(config),
        }
    }

    /// The settings that take effect only when the node starts. Compare two of these values to
    /// learn whether a change needs a restart.
    pub fn read_at_start(&self) -> impl PartialEq {
        (self.listen.clone(), self.lan.mdns, self.log.format, self.metrics)
    }

    /// The path of the roster file. The environment variable overrides the setting.
    pub fn roster_file(&self, home: &Home) -> Option<PathBuf> {
        let from_variable =
            variable(ROSTER_VARIABLES).map(|file| resolve_dir(".".as_ref(), file.as_ref()));
        from_variable.or_else(|| {
            self.roster
                .as_ref()
                .filter(|file| *file != "")
                .map(|file| resolve_dir(home.path(), file))
        })
    }

    pub fn project_dir(&self, home: &Home, name: &Name) -> Option<PathBuf> {
        self.projects.get(name).map(|dir| resolve_dir(home.path(), dir))
    }
}

/// `~` is the user's home folder, and any other relative path starts at `base`.
pub fn resolve_dir(base: &Path, dir: &Path) -> PathBuf {
    match (dir.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(user_home)) => user_home.join(rest),
        _ => base.join(dir),
    }
}

fn variable(names: [&str; 2]) -> Option<std::ffi::OsString> {
    names.into_iter().filter_map(std::env::var_os).find(|value| !value.is_empty())
}

/// The tags in the environment, which win over the file's.
pub fn locked_tags() -> Result<Option<BTreeSet<Tag>>> {
    let Some(list) = variable(TAGS_VARIABLES) else { return Ok(None) };
    let list = list.to_string_lossy();
    let tags = list.split(',').filter(|tag| !tag.trim().is_empty()).take(MAX_TAGS).map(str::parse);
    let tags: BTreeSet<Tag> = tags.collect::<Result<_, _>>().map_err(|error| {
        Error::new(
            Code::BadConfig,
            format!("{}: {error}", TAGS_VARIABLES[0]),
            "make it a comma list, like gpu,linux",
        )
    })?;
    Ok(Some(tags).filter(|tags| !tags.is_empty()))
}

struct Flaw {
    line: Option<usize>,
    cause: String,
}

impl Flaw {
    fn in_file(self, path: &Path) -> Error {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let message = format!("{}{line}: {}", path.display(), self.cause);
        Error::new(
            Code::BadConfig,
            message,
            "correct the file in an editor; it has not been changed",
        )
    }
}

fn read(path: &Path) -> Result<String> {
    match fs::read(path) {
        Ok(bytes) => files::decode_text(&bytes).map_err(|line| {
            Flaw { line: Some(line), cause: "the text is not UTF-8".to_owned() }.in_file(path)
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(Error::io("read", path, &error)),
    }
}

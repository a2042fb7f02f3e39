//! `harness install`: puts the tested ACP adapter of Claude Code or Codex into the node's home.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{self, Output},
};

use bedo_api::{
    Code, Error, Need, Result,
    config::{
        self,
        harnesses::{Adapter, Known},
    },
};
use bedo_proto::task::command_line;
use bedo_sys::{files, host, spawn};
use serde_json::json;

use crate::{
    input,
    session::{Session, Status},
    settings,
};

/// On an older one, npm installs the adapters with a warning, and they then fail at their first turn.
const OLDEST_NODE: u32 = 22;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Harness {
    Claude,
    Codex,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install the tested ACP adapter of Claude Code or Codex with npm, and check its login
    Install {
        /// The agent that this machine's Bedos should be able to run on
        #[arg(ignore_case = true)]
        harness: Harness,
    },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let Command::Install { harness } = self;
        session.authorize(Need::Operator)?;
        match harness {
            Harness::Claude => install(session, Known::Claude, &Adapter::CLAUDE),
            Harness::Codex => install(session, Known::Codex, &Adapter::CODEX),
        }
    }
}

fn install(session: &mut Session, known: Known, adapter: &Adapter) -> Result<Status> {
    let (name, version) = (known.name(), adapter.version);
    let key = format!("harnesses.{name}");
    require_replaceable(session, &key, name)?;
    let node = recent_node()?;
    let folder = session.home.adapters().join(format!("{name}-{version}"));
    let inner = Path::new("node_modules/.bin").join(known.command()[0]);
    let script = folder.join(&inner);
    let is_new = !script.exists();
    if is_new {
        session.remark(&format!(
            "Installing {} {version}. This can take a few minutes.",
            known.package()
        ));
        session.home.create()?;
        if !session.home.has_fleet() {
            // Its lock file is what makes the folder a home to `uninstall`.
            session.home.lock()?;
        }
        download(&format!("{}@{version}", known.package()), &folder, &inner)?;
    }

    // The node's own PATH may lead to an older Node, or to none.
    let text =
        |path: &Path| path.to_str().map(String::from).ok_or_else(|| input::not_utf8("a path"));
    let argv = [text(&node)?, text(&script)?];
    let line = shlex::try_join(argv.iter().map(String::as_str)).map_err(Error::internal)?;
    settings::set(session, key, Some(line))?;
    for other in files::children(&session.home.adapters()) {
        if other != folder && is_version_of(name, &other) {
            files::remove_tree(&other);
        }
    }

    let own_cli = |words: &[&str]| {
        let words = [adapter.to_agent].into_iter().chain(words.iter().copied()).map(String::from);
        Vec::from_iter(argv.iter().cloned().chain(words))
    };
    let logged_in = run(process::Command::new(&node).args(&own_cli(adapter.login_status)[1..]))?
        .status
        .success();
    let log_in = if host::has_program(name) {
        format!("{name} {}", adapter.log_in.join(" "))
    } else {
        command_line(&own_cli(adapter.log_in))
    };
    let data = json!({
        "harness": name, "version": version, "path": text(&folder)?, "installed": is_new, "logged_in": logged_in,
    });
    session.show(data, |_| {
        let login = if logged_in {
            format!("{name} is logged in.")
        } else {
            format!("{name} has no login for this user. Log in with:\n  {log_in}")
        };
        format!(
            "The adapter for {name}, version {version}, {} in {}.\n{login}\n\
             Make a Bedo on it with `bedo recruit dev --harness {name}`, and talk to that with `bedo chat @dev`.",
            if is_new { "is now" } else { "was already" },
            folder.display()
        )
    })
}

/// Whether `folder` is named as this command names an adapter of the harness `name`.
fn is_version_of(name: &str, folder: &Path) -> bool {
    files::folder_of(folder).ends_with("adapters")
        && folder
            .file_name()
            .is_some_and(|it| it.to_string_lossy().starts_with(&format!("{name}-")))
}

/// Refuses to overwrite a command that the person has set themselves.
fn require_replaceable(session: &mut Session, key: &str, name: &str) -> Result<()> {
    let Ok(present) = config::get(&settings::settings(session)?, key) else { return Ok(()) };
    let script = Path::new(present[1].as_str().unwrap_or_default());
    if script.ancestors().any(|folder| is_version_of(name, folder)) {
        return Ok(());
    }
    Err(Error::new(
        Code::Conflict,
        format!("`{key}` names a command of your own: {present}"),
        format!("nothing was installed; to replace it, run `bedo config unset {key}` first"),
    ))
}

fn recent_node() -> Result<PathBuf> {
    let refuse = |cause: String| {
        let hint = format!(
            "install Node.js {OLDEST_NODE} or later with npm, put it first on the PATH, and try again"
        );
        Error::new(
            Code::NotFound,
            format!("the adapter needs Node.js {OLDEST_NODE} or later, and {cause}"),
            hint,
        )
    };
    let find = |name| {
        host::find_program(name).ok_or_else(|| refuse(format!("there is no `{name}` on the PATH")))
    };
    let node = input::whole_path(&find("node")?);
    let printed = run(process::Command::new(&node).arg("--version"))?.stdout;
    let version = String::from_utf8_lossy(printed.trim_ascii());
    let major =
        version.trim_start_matches('v').split('.').next().and_then(|it| it.parse::<u32>().ok());
    if major.is_none_or(|major| major < OLDEST_NODE) {
        return Err(refuse(format!("{} gives its version as {version:?}", node.display())));
    }
    find("npm").map(|_| node)
}

/// Makes `folder` hold `package` with its `script`, or leaves it as it was. No package's install script is run.
fn download(package: &str, folder: &Path, script: &Path) -> Result<()> {
    let parent = files::folder_of(folder);
    let draft = files::create_private_dir(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .map_err(|error| Error::io("write to", parent, &error))?;
    let mut npm = process::Command::new("npm");
    npm.args([
        "install",
        "--save-exact",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--global=false",
    ]);
    let ran = run(npm.args(["--prefix", ".", package]).current_dir(&draft))?;
    if !ran.status.success() || !draft.path().join(script).exists() {
        let said = String::from_utf8_lossy(ran.stderr.trim_ascii());
        let said = Vec::from_iter(said.lines().take(6)).join(" ");
        return Err(Error::new(
            Code::Io,
            format!("npm could not install {package}: {said}"),
            "nothing was changed; check the network and `npm config get registry`, and try again",
        ));
    }
    files::remove_tree(folder);
    fs::rename(&draft, folder).map_err(|error| Error::io("write", folder, &error))
}

fn run(command: &mut process::Command) -> Result<Output> {
    spawn::output(command).map_err(|error| Error::io("run", command.get_program().as_ref(), &error))
}

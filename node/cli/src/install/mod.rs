//! `mcp install`: gives an agent in a terminal the tools, the skill, and a hook that wakes it.

mod settings;

use std::{fs, path::PathBuf, thread, time::Duration};

use bedo_api::{
    Code, Error, Result,
    bedos::MCP_SERVER,
    doctor::{Finding, Subject},
    inbox::AwaitNews,
    text,
};
use clap::ValueEnum;
use serde_json::{Value, json};

use self::settings::File;
use crate::{
    input,
    session::{self, Session, Status},
};

const SKILL: &str = include_str!("SKILL.md");
/// When a hook exits with this status, all three harnesses start a turn with the hook's stderr.
const WAKE: Status = Status(2);
/// Claude ends a hook after this many seconds. A week outlasts a holiday weekend.
const HOOK_LIFE: u32 = 7 * 86_400;
/// A waiting hook outlasts a restart of the node that takes up to five minutes.
const RECONNECTS: usize = 150;
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Harness {
    Claude,
    Codex,
    Gemini,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set up the tools, a skill and a waking hook in an agent's own settings
    Install {
        #[arg(ignore_case = true)]
        harness: Harness,
        /// Take them out again
        #[arg(long)]
        undo: bool,
    },
    /// What that hook runs: exits with status 2 and one line if the inbox has news
    Hook {
        /// Block until it has
        #[arg(long)]
        wait: bool,
    },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Install { harness, undo } => install(session, harness, undo),
            Command::Hook { wait } => Ok(hook(session, wait)),
        }
    }
}

/// The command line of `bedo` for this home and Bedo, wherever it is run from.
pub fn own_command(session: &Session) -> Result<Vec<String>> {
    let program = bedo_sys::program::installed().map_err(Error::internal)?;
    let word =
        |path: PathBuf| path.into_os_string().into_string().map_err(|_| input::not_utf8("a path"));
    Ok(vec![word(program)?, "--home".to_owned(), word(input::whole_path(session.home.path()))?])
}

/// `command` as a line for a shell. A hook outlives the program's file, and must not then stop a
/// commit or a turn. So the line falls back on the PATH's `bedo`, and with none it does nothing.
pub fn hook_line(command: &[String]) -> Result<String> {
    let join = |words: &[String]| {
        shlex::try_join(words.iter().map(String::as_str)).map_err(Error::internal)
    };
    let (program, arguments) = (join(&command[..1])?, join(&command[1..])?);
    Ok(format!(r#""$(command -v {program} || command -v bedo || echo true)" {arguments}"#))
}

/// Where a harness keeps its settings.
struct Places {
    folder: PathBuf,
    /// A variable names the folder, which must then exist even if it is empty.
    is_chosen: bool,
    /// The file for MCP servers, and then the one for hooks if that is another.
    files: Vec<PathBuf>,
}

impl Harness {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Its file for MCP servers, and the entry of ours there, if it has one.
    fn server(self) -> Result<Option<(PathBuf, Value)>> {
        let file = File::read(self.places()?.files.remove(0))?;
        let (settings, key) = match self {
            Harness::Codex => (file.toml()?, "mcp_servers"),
            Harness::Claude | Harness::Gemini => (file.json()?, "mcpServers"),
        };
        Ok(settings[key].get(MCP_SERVER).map(|server| (file.path, server.clone())))
    }

    fn places(self) -> Result<Places> {
        let user = std::env::home_dir().ok_or_else(|| {
            Error::new(Code::NotFound, "this user has no home folder", "set HOME")
        })?;
        let moved = |variable| input::variable(variable).map(PathBuf::from);
        Ok(match self {
            Harness::Claude => {
                let chosen = moved("CLAUDE_CONFIG_DIR");
                let servers = chosen.as_ref().unwrap_or(&user).join(".claude.json");
                let folder = chosen.clone().unwrap_or(user.join(".claude"));
                let files = vec![servers, folder.join("settings.json")];
                Places { folder, is_chosen: chosen.is_some(), files }
            }
            Harness::Codex => {
                let chosen = moved("CODEX_HOME");
                let folder = chosen.clone().unwrap_or(user.join(".codex"));
                let files = vec![folder.join("config.toml"), folder.join("hooks.json")];
                Places { folder, is_chosen: chosen.is_some(), files }
            }
            Harness::Gemini => {
                let folder = moved("GEMINI_CLI_HOME").unwrap_or(user).join(".gemini");
                Places { files: vec![folder.join("settings.json")], folder, is_chosen: false }
            }
        })
    }
}

/// Names each harness whose settings start the tools with a program that is no longer there.
pub fn examine() -> Vec<Finding> {
    let stale = |harness: &Harness| {
        let (file, server) = harness.server().ok()??;
        let program = PathBuf::from(server["command"].as_str()?);
        (program.is_absolute() && !program.exists()).then(|| {
            Finding::problem(
                Subject::Harness,
                format!("{} starts {}, which is gone", file.display(), program.display()),
                &format!("run `bedo mcp install {}` again", harness.name()),
            )
        })
    };
    Harness::value_variants().iter().filter_map(stale).collect()
}

/// Undoes `mcp install` for each harness that it set up for this home, unless this is a `dry_run`. Gives the
/// harnesses' names, and the files that this changes.
pub fn undo_all(session: &Session, dry_run: bool) -> Vec<(String, Result<Vec<PathBuf>>)> {
    let undo = |harness: Harness| {
        let home = |server: &Value| server["args"][1].as_str().map(PathBuf::from);
        if harness.server()?.and_then(|(_, server)| home(&server)).as_deref()
            != Some(session.home.path())
        {
            return Ok(Vec::new());
        }
        let files = edit(session, harness, true)?;
        if !dry_run {
            save(harness, &files, true)?;
        }
        Ok(files.into_iter().filter(File::is_changed).map(|file| file.path).collect())
    };
    Harness::value_variants().iter().map(|harness| (harness.name(), undo(*harness))).collect()
}

/// The harness's files with our entries in them, or with `undo` without. They are edited in memory, so that none is
/// written if one cannot be parsed.
fn edit(session: &Session, harness: Harness, undo: bool) -> Result<Vec<File>> {
    let Places { folder, mut files, .. } = harness.places()?;
    let mut command = own_command(session)?;
    command.extend(session.identity.bedo.iter().flat_map(|id| ["--as".to_owned(), id.to_string()]));
    command.push("mcp".to_owned());
    let mut server = json!({ "command": command[0], "args": command[1..] });
    let mut hook = json!({ "type": "command", "command": hook_line(&command)? + " hook" });

    let (event, ending) = match harness {
        Harness::Claude => {
            server["type"] = "stdio".into();
            hook["command"] = (hook_line(&command)? + " hook --wait").into();
            hook["asyncRewake"] = true.into();
            hook["timeout"] = HOOK_LIFE.into();
            ("Stop", " mcp hook --wait")
        }
        Harness::Codex => {
            // Codex hands a server only the variables that are named.
            server["env_vars"] =
                json!(["BEDO_AS", "BEDO_SESSION", "TMUX", "TMUX_PANE", "TMUX_TMPDIR"]);
            ("Stop", " mcp hook")
        }
        Harness::Gemini => ("AfterAgent", " mcp hook"),
    };
    files.push(folder.join("skills/bedo/SKILL.md"));

    let mut files = files.into_iter().map(File::read).collect::<Result<Vec<_>>>()?;
    let (server, hook, skill) =
        (Some(&server).filter(|_| !undo), Some(&hook).filter(|_| !undo), files.len() - 1);
    match harness {
        Harness::Codex => files[0].set_toml("mcp_servers", MCP_SERVER, server)?,
        _ => files[0].set_json("mcpServers", MCP_SERVER, server)?,
    }
    files[skill - 1].set_hook(event, ending, hook)?;
    files[skill].text = if undo { String::new() } else { SKILL.to_owned() };
    Ok(files)
}

fn save(harness: Harness, files: &[File], undo: bool) -> Result<()> {
    files.iter().filter(|file| file.is_changed()).try_for_each(File::write)?;
    if undo {
        let Places { folder, is_chosen, .. } = harness.places()?;
        let made = [folder.join("skills/bedo"), folder.join("skills")];
        // Each is removed only if it is empty.
        for folder in made.into_iter().chain((!is_chosen).then_some(folder)) {
            fs::remove_dir(folder).ok();
        }
    }
    Ok(())
}

fn install(session: &mut Session, harness: Harness, undo: bool) -> Result<Status> {
    let files = edit(session, harness, undo)?;
    save(harness, &files, undo)?;
    let changed: Vec<&File> = files.iter().filter(|file| file.is_changed()).collect();
    let paths = |files: Vec<&File>| -> Vec<String> {
        files.iter().map(|file| file.path.display().to_string()).collect()
    };
    let (all, changed) = (paths(files.iter().collect()), paths(changed));
    let next = match (undo, harness) {
        (true, _) => "",
        (_, Harness::Claude) => "Restart it, and ask it to register with the fleet.",
        (_, Harness::Codex) => {
            "Start `codex --no-daemon`, trust the hook, and have it register with its tmux \
             pane: the hook wakes it only as a turn ends."
        }
        (_, Harness::Gemini) => {
            "Restart it, and have it register with its tmux pane: the hook wakes it \
             only as a turn ends."
        }
    };
    session.show(json!({ "files": all, "changed": changed }), |_| match &changed[..] {
        [] => "There was nothing to change.".to_owned(),
        _ => format!("Changed:\n{}{next}", text::indented(&changed.join("\n"))),
    })
}

/// The hook runs after every turn of every session of the agent, so it never reports an error.
fn hook(session: &Session, wait: bool) -> Status {
    let listen = || {
        let mut node = session.connect()?;
        node.recognise()?;
        if node.bedo().is_some() && !node.is_in_task() {
            node.call(&AwaitNews { wait })
        } else {
            Ok(None)
        }
    };
    let (mut heard, mut tries) = (listen(), 0);
    while let Err(error) = &heard {
        tries = match error.code {
            Code::NodeStopped if wait => 1,
            Code::NodeNotRunning if (1..RECONNECTS).contains(&tries) => tries + 1,
            _ => return Status::DONE,
        };
        thread::sleep(RECONNECT_PAUSE);
        heard = listen();
    }
    heard.ok().flatten().inspect(|line| session::warn(line)).map_or(Status::DONE, |_| WAKE)
}

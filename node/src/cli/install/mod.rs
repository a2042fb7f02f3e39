//! `mcp install`: gives an agent in a terminal the tools, the skill, and a hook that wakes it.

mod settings;

use std::{path::PathBuf, thread, time::Duration};

use serde_json::json;

use self::settings::File;
use super::{
    input,
    session::{self, Session, Status},
    text,
};
use crate::api::{Code, Error, Result, bedos::MCP_SERVER, inbox::AwaitNews};

const SKILL: &str = include_str!("SKILL.md");
/// How each of the three harnesses is told by a hook to go on, with what it wrote to stderr.
const WAKE: Status = Status(2);
/// Claude ends a hook after this many seconds. A week outlasts a holiday weekend.
const HOOK_LIFE: u32 = 7 * 86_400;
/// A waiting hook outlasts a restart of the node that takes up to five minutes.
const RECONNECTS: usize = 150;
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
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
    let program = std::env::current_exe().map_err(Error::internal)?;
    // A package manager's link stays right after an upgrade, and the file behind it does not.
    let links = std::env::var_os("PATH").map(|all| std::env::split_paths(&all).collect::<Vec<_>>());
    let mut links = links.into_iter().flatten().map(|folder| folder.join("bedo"));
    let is_same =
        |link: &PathBuf| link.is_absolute() && link.canonicalize().is_ok_and(|it| it == program);
    let program = links.find(is_same).unwrap_or(program);
    let word =
        |path: PathBuf| path.into_os_string().into_string().map_err(|_| input::not_utf8("a path"));
    Ok(vec![word(program)?, "--home".to_owned(), word(input::whole_path(session.home.path()))?])
}

pub fn shell_line(words: &[String]) -> Result<String> {
    shlex::try_join(words.iter().map(String::as_str)).map_err(Error::internal)
}

fn install(session: &mut Session, harness: Harness, undo: bool) -> Result<Status> {
    let user = std::env::home_dir()
        .ok_or_else(|| Error::new(Code::NotFound, "this user has no home folder", "set HOME"))?;
    let moved = |variable| input::variable(variable).map(PathBuf::from);
    let mut command = own_command(session)?;
    command.extend(session.identity.bedo.iter().flat_map(|id| ["--as".to_owned(), id.to_string()]));
    command.push("mcp".to_owned());
    let mut server = json!({ "command": command[0], "args": command[1..] });
    let mut hook = json!({ "type": "command", "command": shell_line(&command)? + " hook" });
    let mut ending = " mcp hook";

    let (folder, mut files, event) = match harness {
        Harness::Claude => {
            let folder = moved("CLAUDE_CONFIG_DIR");
            let servers = folder.as_ref().unwrap_or(&user).join(".claude.json");
            let folder = folder.unwrap_or(user.join(".claude"));
            (server["type"], ending) = ("stdio".into(), " mcp hook --wait");
            hook["command"] = (shell_line(&command)? + " hook --wait").into();
            (hook["asyncRewake"], hook["timeout"]) = (true.into(), HOOK_LIFE.into());
            (folder.clone(), vec![servers, folder.join("settings.json")], "Stop")
        }
        Harness::Codex => {
            let folder = moved("CODEX_HOME").unwrap_or(user.join(".codex"));
            // Codex hands a server only the variables that are named.
            server["env_vars"] =
                json!(["BEDO_AS", "BEDO_SESSION", "TMUX", "TMUX_PANE", "TMUX_TMPDIR"]);
            (folder.clone(), vec![folder.join("config.toml"), folder.join("hooks.json")], "Stop")
        }
        Harness::Gemini => {
            let folder = moved("GEMINI_CLI_HOME").unwrap_or(user).join(".gemini");
            (folder.clone(), vec![folder.join("settings.json")], "AfterAgent")
        }
    };
    files.push(folder.join("skills/bedo/SKILL.md"));

    // All are read and changed before any is written, so one that is broken leaves them all alone.
    let mut files = files.into_iter().map(File::read).collect::<Result<Vec<_>>>()?;
    let (server, hook, skill) =
        (Some(&server).filter(|_| !undo), Some(&hook).filter(|_| !undo), files.len() - 1);
    match harness {
        Harness::Codex => files[0].set_toml("mcp_servers", MCP_SERVER, server)?,
        _ => files[0].set_json("mcpServers", MCP_SERVER, server)?,
    }
    files[skill - 1].set_hook(event, ending, hook)?;
    files[skill].text = if undo { String::new() } else { SKILL.to_owned() };
    let changed: Vec<&File> = files.iter().filter(|file| file.is_changed()).collect();
    changed.iter().try_for_each(|file| file.write())?;

    let paths = |files: Vec<&File>| -> Vec<String> {
        files.iter().map(|file| file.path.display().to_string()).collect()
    };
    let (all, changed) = (paths(files.iter().collect()), paths(changed));
    let next = match (undo, harness) {
        (true, _) => "",
        (_, Harness::Claude) => "Restart it, and ask it to register with the fleet.",
        (_, Harness::Codex) => {
            "Start `codex --no-daemon`, trust the hook, and have it register with its tmux pane: the hook wakes it only as a turn ends."
        }
        (_, Harness::Gemini) => {
            "Restart it, and have it register with its tmux pane: the hook wakes it only as a turn ends."
        }
    };
    session.show(json!({ "files": all, "changed": changed }), |_| match &changed[..] {
        [] => "There was nothing to change.".to_owned(),
        _ => format!("Changed:\n{}{next}", text::indented(&changed.join("\n"))),
    })
}

/// It runs after every turn of every session, so whatever is amiss, it is silent.
fn hook(session: &Session, wait: bool) -> Status {
    let listen = || {
        let mut node = session.connect()?;
        node.recognise()?;
        match node.bedo().is_some() && !node.is_in_task() {
            true => node.call(&AwaitNews { wait }),
            false => Ok(None),
        }
    };
    let (mut heard, mut tries) = (listen(), 0);
    while let Err(Error { code, .. }) = heard {
        tries = match code {
            Code::NodeStopped if wait => 1,
            Code::NodeNotRunning if (1..RECONNECTS).contains(&tries) => tries + 1,
            _ => return Status::DONE,
        };
        thread::sleep(RECONNECT_PAUSE);
        heard = listen();
    }
    heard.ok().flatten().inspect(|line| session::warn(line)).map_or(Status::DONE, |_| WAKE)
}

//! Panes of a tmux server: opening, marking, typing into and closing them.
//!
//! A server that restarts gives out the same pane ids again. So each pane gets a random mark, and
//! tmux itself checks that mark in the very command that types or closes.

mod screen;

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use bedo_api::{Code, Error, Result, SESSION_VARIABLE, inbox::Tmux};
use bedo_proto::Nonce;
use bedo_sys::{files, identity, inherited, service, spawn};
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncWriteExt, process::Command};

use self::screen::Screen;

/// The tmux session for the workers of a caller that is not in tmux itself.
const SESSION: &str = "bedo";
const NEW_SESSION: [&str; 7] = ["new-session", "-s", SESSION, "-x", "160", "-y", "48"];
const PATIENCE: Duration = Duration::from_secs(5);
/// The pause before Enter. Agents treat an Enter that directly follows text as part of a paste.
const KEY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    socket: PathBuf,
    /// Such as `%3`.
    pub id: String,
    mark: Nonce,
    /// The identity of the pane's process when the pane was marked.
    pub process: Option<String>,
}

/// What a new pane runs.
pub struct Program {
    pub title: String,
    /// The program that the person chose, which `argv` may wrap in a sandbox.
    pub name: String,
    pub argv: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    pub cwd: PathBuf,
    /// It goes beside the caller's own pane, and not in a window of its own.
    pub splits: bool,
}

fn failed(message: String) -> Error {
    let hint = "check that tmux 3.0 or later is on the node's PATH, and that the pane exists";
    Error::new(Code::TmuxFailed, message, hint)
}

/// Runs `commands` one after the other, and gives what they printed.
async fn run(socket: &Path, commands: &[&[&str]]) -> Result<String> {
    output(&command_line(socket, commands), "").await
}

/// As [`run`], for a command that may start the server. The user's own sessions will live in that
/// server too, so it must not end with the node's service.
async fn run_apart(socket: &Path, command: &[&str]) -> Result<String> {
    let Some(escape) = service::escape_command() else { return run(socket, &[command]).await };
    let shell = [escape, &["sh"]].concat();
    if let Err(error) = output(&shell, "").await {
        tracing::warn!(%error, "a tmux server that the node starts will end with its service");
        return run(socket, &[command]).await;
    }
    // On stdin, because some versions of systemd-run expand the variables in their arguments.
    let line = shlex::try_join(command_line(socket, &[command]).iter().map(String::as_str));
    output(&shell, &format!("exec {} </dev/null", line.map_err(Error::internal)?)).await
}

fn command_line(socket: &Path, commands: &[&[&str]]) -> Vec<String> {
    let mut words = ["tmux", "-u", "-S", &socket.to_string_lossy()].map(String::from).to_vec();
    for (at, command) in commands.iter().enumerate() {
        // tmux ends a command at any argument that ends in a semicolon.
        let escaped = |word: &&str| {
            word.strip_suffix(';').map_or_else(|| word.to_string(), |rest| format!("{rest}\\;"))
        };
        words.extend((at > 0).then(|| ";".to_owned()));
        words.extend(command.iter().map(escaped));
    }
    words
}

async fn output(words: &[impl AsRef<str>], input: &str) -> Result<String> {
    let program = words[0].as_ref();
    let mut command = Command::new(program);
    command.args(words[1..].iter().map(AsRef::as_ref)).kill_on_drop(true);
    // A server that this starts hands its environment to every pane, also to the user's own.
    for name in inherited::AGENT_VARIABLES.into_iter().chain(["TMUX", "TMUX_PANE"]) {
        command.env_remove(name);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let ran = async {
        let mut child = spawn::start(&mut command)?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(input.as_bytes()).await?;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(PATIENCE, ran)
        .await
        .map_err(|_| failed(format!("{program} did not answer")))?
        .map_err(|error| failed(format!("cannot run {program}: {error}")))?;
    if !output.status.success() {
        return Err(failed(format!("tmux: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Escapes an argument in which tmux would otherwise expand `#{…}` or run `#(…)`.
fn literal(text: &str) -> String {
    text.replace('#', "##")
}

impl Pane {
    /// Puts a new mark on a pane that exists.
    pub async fn mark(socket: &Path, target: &str) -> Result<Self> {
        let mark = Nonce(bedo_sys::random());
        let set = ["set-option", "-pF", "-t", target, &format!("@bedo_{mark}"), "#{pane_pid}"];
        let show = ["display-message", "-p", "-t", target, "#{pane_id} #{pane_pid}"];
        let shown = run(socket, &[&set, &show]).await?;
        let found = shown.trim().split_once(' ').and_then(|(id, pid)| {
            Some((id.strip_prefix('%')?.parse::<u32>().ok()?, pid.parse().ok()?))
        });
        let (id, pid) = found.ok_or_else(|| failed(format!("tmux has no pane `{target}`")))?;
        let (socket, id) = (socket.to_owned(), format!("%{id}"));
        Ok(Self { socket, id, mark, process: identity::of(pid) })
    }

    /// Opens a window in the background: in the caller's session, or else in one for workers.
    pub async fn open(Tmux { socket, target }: &Tmux, program: Program) -> Result<Self> {
        if let Some(folder) = socket.parent() {
            files::create_private_dir(folder).map_err(|e| Error::io("create", folder, &e))?;
        }
        let (title, cwd) = (literal(&program.title), literal(&program.cwd.to_string_lossy()));
        let variables: Vec<_> =
            program.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        // With several arguments tmux uses no shell, and `env` has the last word on PATH.
        let mut window = vec!["-d", "-P", "-F", "#{pane_id}", "-c", &cwd];
        if !program.splits {
            window.extend(["-n", &title]);
        }
        window.extend(["env", "-u", SESSION_VARIABLE]);
        window.extend(variables.iter().chain(&program.argv).map(String::as_str));
        let open = async |how: &[&str]| run(socket, &[&[how, &window].concat()]).await;

        let opened = match target {
            Some(own) if program.splits => open(&["split-window", "-h", "-t", own]).await?,
            Some(own) => {
                let show = ["display-message", "-p", "-t", own, "#{session_id}:"];
                open(&["new-window", "-t", run(socket, &[&show]).await?.trim()]).await?
            }
            None => match run_apart(socket, &[&NEW_SESSION[..], &window].concat()).await {
                Err(error) if error.message.contains("duplicate session") => {
                    open(&["new-window", "-t", &format!("={SESSION}:")]).await?
                }
                first => first?,
            },
        };
        Self::mark(socket, opened.trim()).await.map_err(|error| {
            let message = format!("`{}` ended as soon as it started ({error})", program.name);
            Error::new(Code::TmuxFailed, message, "run it in a terminal to see why")
        })
    }

    /// A tmux format that expands to 1 if the pane has our mark and still runs the marked process.
    fn is_ours(&self) -> String {
        format!("#{{==:#{{@bedo_{}}},#{{pane_pid}}}}", self.mark)
    }

    /// Runs a tmux command on the pane if that is still ours, and says whether it was.
    async fn if_ours(&self, verb: &str, arguments: &str) -> Result<bool> {
        let then = format!("display-message -p ours ; {verb} -t '{}' {arguments}", self.id);
        let command = ["if-shell", "-F", "-t", &self.id, &self.is_ours(), &then];
        Ok(run(&self.socket, &[&command]).await?.trim() == "ours")
    }

    /// What the pane shows as plain text, after `history` of the lines that have scrolled away.
    pub async fn capture(&self, history: u32) -> Result<String> {
        let (check, first) = (self.is_ours(), format!("-{history}"));
        let capture = ["capture-pane", "-pJ", "-S", &first, "-t", &self.id];
        let shown =
            run(&self.socket, &[&["display-message", "-p", "-t", &self.id, &check], &capture])
                .await?;
        let text = shown
            .strip_prefix("1\n")
            .ok_or_else(|| failed(format!("tmux has no pane {} with its mark", self.id)))?;
        Ok(text.lines().map(|line| format!("{}\n", line.trim_end())).collect())
    }

    /// The command line that shows the pane on a terminal. It uses a session of its own with the same windows, so that
    /// the window which other clients show stays as it is.
    pub fn viewer(&self) -> Vec<String> {
        let own = format!("bedo-view-{}", Nonce(bedo_sys::random()).short());
        let pane = format!("{own}:.{}", self.id);
        command_line(
            &self.socket,
            &[
                &["new-session", "-s", &own, "-t", &self.id],
                &["set-option", "-t", &own, "destroy-unattached", "on"],
                &["select-window", "-t", &pane],
                &["select-pane", "-t", &pane],
            ],
        )
    }

    /// Whether the pane's process has ended. This does not depend on the tmux server.
    pub fn has_ended(&self) -> bool {
        !self.process.as_deref().is_some_and(identity::is_alive)
    }

    /// Closes the pane. Returns false if its process had already ended. An error means that the
    /// worker may still be running.
    pub async fn close(&self) -> Result<bool> {
        let doubt = match self.if_ours("kill-pane", "").await {
            Ok(true) => return Ok(true),
            _ if self.has_ended() => return Ok(false),
            Ok(false) => format!("tmux has no pane {} with its mark", self.id),
            Err(error) => error.to_string(),
        };
        Err(Error::new(
            Code::TmuxFailed,
            format!("the worker's process is alive, but {doubt}; nothing was ended"),
            "end it yourself and try again, or drop its entry with `bedo unregister`",
        ))
    }

    /// Whether the pane accepts keys now, and its screen satisfies `is_fit`.
    async fn shows(&self, is_fit: impl Fn(&Screen) -> bool) -> Result<bool> {
        let is_deaf = "#{pane_in_mode}#{pane_dead}#{pane_input_off}#{pane_synchronized}";
        let facts = "#{alternate_on} #{cursor_flag} #{cursor_x} #{cursor_y}";
        let format = format!("{} {is_deaf} {facts}", self.is_ours());
        let show = ["display-message", "-p", "-t", &self.id, &format];
        let shown = run(&self.socket, &[&show, &["capture-pane", "-p", "-t", &self.id]]).await?;
        let (facts, text) = shown.split_once('\n').unwrap_or_default();
        match facts.split(' ').map(|fact| fact.parse().ok()).collect::<Vec<_>>()[..] {
            [Some(1), Some(0), full, flag, Some(x), Some(y)] => Ok(is_fit(&Screen {
                text,
                cursor: (x, y),
                shows_cursor: flag == Some(1),
                is_full_screen: full == Some(1),
            })),
            [Some(1), ..] => Ok(false),
            _ => Err(failed(format!("tmux has no pane {} with its mark", self.id))),
        }
    }

    /// Types `line` and Enter, unless the pane waits for a person. Says whether it did.
    pub async fn nudge(&self, line: &str) -> Result<bool> {
        // An earlier try may have got as far as the text.
        if !self.shows(|screen| screen.holds(line)).await? {
            let keys = format!("-l '{}'", line.replace('\'', ""));
            if !self.shows(|screen| screen.is_free()).await?
                || !self.if_ours("send-keys", &keys).await?
            {
                return Ok(false);
            }
            tokio::time::sleep(KEY_PAUSE).await;
        }
        let is_safe = self.shows(|screen| screen.holds(line) || screen.is_free()).await?;
        Ok(is_safe && self.if_ours("send-keys", "Enter").await?)
    }
}

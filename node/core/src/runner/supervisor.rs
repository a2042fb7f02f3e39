//! The small process between a node and each program that it runs.
//!
//! It ends the program's whole [`Tree`] when the program exits or its socket to the node closes. A node
//! that is killed closes that socket too, so even then nothing is left running. On Linux it adopts every
//! orphan, so nothing can leave the tree. In a sandbox there it is the first process, which no other can
//! signal, and with which they all end.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use bedo_api::{Base64, SESSION_VARIABLE};
use bedo_proto::channel::Size;
use bedo_sys::{
    caps::Caps,
    descriptor, inherited, limits, process,
    sockets::{self, LocalStream},
    spawn, terminal,
    tree::Tree,
};
use serde::{Deserialize, Serialize};

use super::environment::Environment;

/// The hidden subcommand that runs [`supervise`]. Its argument is the program's limit of open
/// files.
pub const SUBCOMMAND: &str = "__supervise";
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A program takes about this long to fill a few hundred megabytes.
const WATCH_EVERY: Duration = Duration::from_millis(100);

/// The first line on the socket, from the node. The asker's variables are set only here, so that
/// they cannot affect the supervisor.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub caps: Caps,
    /// The sandbox's folders that count towards its memory.
    pub in_memory: Vec<PathBuf>,
    pub is_sandboxed: bool,
    pub env: Vec<(String, String)>,
    pub stdin: Stdin,
    /// The task's session, for a supervisor that was started ahead of its task and so lacks the variable.
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Stdin {
    /// The supervisor's stdout is a socket, which also serves as the program's stdin.
    Socket,
    Bytes(Base64),
    /// The supervisor hands the pipe's writing end to the node, with the first byte of its reply.
    Pipe,
    /// The same for the master side of a terminal, which is also the program's stdout and stderr. It is made here,
    /// since a sandbox can have terminals of its own.
    Terminal(Size),
}

impl Program {
    /// A program that the node, or an agent, talks to on its stdin and stdout.
    pub(super) fn conversing(
        argv: Vec<String>,
        env: Vec<(String, String)>,
        cwd: &Path,
        environment: &Environment,
    ) -> Self {
        Self {
            argv,
            env,
            cwd: cwd.to_owned(),
            caps: environment.caps,
            in_memory: environment.folders_in_memory(),
            is_sandboxed: environment.is_sandboxed(),
            stdin: Stdin::Socket,
            session: None,
        }
    }

    pub fn line(&self) -> io::Result<Vec<u8>> {
        Ok((serde_json::to_string(self)? + "\n").into_bytes())
    }
}

/// A later line from the node: kill the orphaned processes, but leave the program running.
pub const END_ORPHANS: &[u8] = b"\n";

/// The exit status as a shell gives it, or why the program did not start.
pub type Report = Result<i32, String>;

/// The supervisor's reply, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub report: Report,
    /// How many processes were still running when the program exited, and were ended.
    pub orphans: u32,
}

impl Reply {
    /// `None` if the supervisor was killed before it could reply.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }
}

enum Happening {
    Exited(i32),
    Stop,
    /// This process has no child left.
    Childless,
}

pub fn supervise() -> io::Result<()> {
    let mut socket = sockets::from_stdin()?;
    let mut input = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    input.read_line(&mut line)?;
    process::detach();
    let adopts_orphans = process::adopt_orphans()?;
    inherited::reset_signals_for_children()?;
    if let Some(count) = std::env::args().nth(2).and_then(|count| count.parse().ok()) {
        limits::set_open_files(count);
    }
    let program: Program = serde_json::from_str(&line)?;
    program.caps.apply();
    if program.is_sandboxed {
        process::forbid_tracing()?;
    }
    let reply = run(program, input, adopts_orphans)
        .unwrap_or_else(|cause| Reply { report: Err(cause), orphans: 0 });
    socket.write_all(&serde_json::to_vec(&reply)?)?;
    // The node need not wait while the system takes this large program apart.
    sockets::close_stdout().and(sockets::close_stderr()).and(socket.shutdown(Shutdown::Write))
}

/// Starts the program with its input, and gives its process id.
fn start(mut command: Command, stdin: Stdin, node: &LocalStream) -> io::Result<u32> {
    // JSON may start with a blank.
    const BLANK: u8 = b' ';
    match stdin {
        Stdin::Terminal(size) => {
            let (child, master) = terminal::start_on_new(command, size)?;
            return descriptor::send(node, BLANK, master).map(|()| child.id());
        }
        Stdin::Socket => command.stdin(sockets::into_stdio(sockets::from_stdout()?)),
        Stdin::Bytes(_) | Stdin::Pipe => command.stdin(Stdio::piped()),
    };
    // In a group of its own, the program's `kill 0` does not reach this process.
    let mut child = spawn::start(spawn::in_own_group(&mut command))?;
    match (child.stdin.take(), stdin) {
        (Some(pipe), Stdin::Pipe) => descriptor::send(node, BLANK, pipe)?,
        (Some(mut pipe), Stdin::Bytes(bytes)) if !bytes.0.is_empty() => {
            _ = thread::spawn(move || pipe.write_all(&bytes.0))
        }
        _ => {}
    }
    Ok(child.id())
}

fn cannot_start(name: &str, error: &io::Error) -> String {
    let is_for_a_shell = error.kind() == io::ErrorKind::NotFound
        && name.contains([' ', '|', '&', ';', '<', '>', '$', '*']);
    if !is_for_a_shell {
        return format!("cannot start {name}: {error}");
    }
    let quoted = shlex::try_quote(name).unwrap_or_default();
    format!(
        "cannot start {name}: {error}; no shell reads the command, so for one write `-- sh -c {quoted}`"
    )
}

fn run(
    program: Program,
    node: BufReader<LocalStream>,
    adopts_orphans: bool,
) -> Result<Reply, String> {
    let (name, args) = program.argv.split_first().ok_or("no program was named")?;
    if std::env::set_current_dir(&program.cwd).is_err() {
        let place = if program.is_sandboxed { "in its sandbox" } else { "on this machine" };
        return Err(format!("there is no folder {} {place}", program.cwd.display()));
    }
    let (mut command, has_terminal) =
        (Command::new(name), matches!(program.stdin, Stdin::Terminal(_)));
    if has_terminal {
        // The node may have been started in a pane, and this terminal is none.
        command.env_remove("TMUX").env_remove("TMUX_PANE");
    }
    let session = program.session.or_else(|| std::env::var(SESSION_VARIABLE).ok());
    command.envs(session.iter().map(|session| (SESSION_VARIABLE, session)));
    command.args(args).env("PWD", &program.cwd).envs(program.env);
    let main = start(command, program.stdin, node.get_ref())
        .map_err(|error| cannot_start(name, &error))?;

    let tree = Tree { supervisor: std::process::id(), program: main, adopts_orphans };
    let (tell, happenings) = mpsc::channel();
    let (tell_exit, tell_stop) = (tell.clone(), tell.clone());
    if program.caps.need_watching() {
        thread::spawn(move || watch(&tree, program.caps, &program.in_memory));
    }
    thread::spawn(move || reap(main, &tell_exit));
    thread::spawn(move || {
        for _ in node.lines().map_while(Result::ok) {
            tree.orphans().into_iter().for_each(process::kill);
        }
        tell_stop.send(Happening::Stop)
    });

    let (status, orphans) = see_out(&tree, has_terminal, &happenings);
    if let Some(session) = session.filter(|_| !adopts_orphans) {
        end_session(&session);
    }
    Ok(Reply { report: status.ok_or_else(|| format!("{name} could not be ended")), orphans })
}

/// Waits for the program's exit or a stop, and then ends the tree. Gives the exit status, and how many processes the
/// program left running.
fn see_out(
    tree: &Tree,
    has_terminal: bool,
    happenings: &mpsc::Receiver<Happening>,
) -> (Option<i32>, u32) {
    let (mut status, mut ending): (Option<i32>, Option<Instant>) = (None, None);
    let (mut asked, mut is_childless, mut orphans) = (false, false, 0);
    while !(is_childless && (tree.adopts_orphans || tree.living().is_empty())) {
        // After an exit or a stop, poll: `Childless` usually comes at once, and then no signal is
        // needed.
        let wait = if ending.is_some() { Duration::from_millis(20) } else { Duration::MAX };
        match (happenings.recv_timeout(wait), ending) {
            (Ok(happening), _) => {
                ending.get_or_insert_with(Instant::now);
                match happening {
                    Happening::Exited(code) => status = Some(code),
                    Happening::Childless => is_childless = true,
                    Happening::Stop => {}
                }
            }
            (Err(_), Some(since)) if since.elapsed() > GRACE * 5 => break,
            (Err(_), Some(since)) if since.elapsed() > GRACE => tree.kill(),
            (Err(_), _) if !std::mem::replace(&mut asked, true) => {
                if status.is_some() {
                    orphans = tree.living().len() as u32;
                }
                if has_terminal {
                    tree.hang_up();
                }
                tree.terminate();
            }
            (Err(_), _) => {}
        }
    }
    (status, orphans)
}

fn reap(main: u32, tell: &mpsc::Sender<Happening>) {
    while let Some((pid, status)) = process::wait_for_any_child() {
        if pid == main {
            tell.send(Happening::Exited(status)).ok();
        }
    }
    tell.send(Happening::Childless).ok();
}

/// Ends the tree as soon as it is seen to pass one of `caps`, and says so in its output.
fn watch(tree: &Tree, caps: Caps, in_memory: &[PathBuf]) {
    loop {
        thread::sleep(WATCH_EVERY);
        if let Some(excess) = caps.excess(tree, in_memory) {
            writeln!(io::stderr(), "bedo: the task was ended, because {excess}").ok();
            // Each round also catches what was forked during the one before.
            (0..10).for_each(|_| tree.kill());
        }
    }
}

/// Kills what a task left behind when its supervisor was itself killed.
pub fn end_session(session: &str) {
    // Each round also catches what was forked during the one before.
    for _ in 0..10 {
        let mut marked = process::with_variable(SESSION_VARIABLE, session);
        marked.retain(|pid| *pid != std::process::id());
        if marked.is_empty() {
            return;
        }
        let below: Vec<u32> = marked.iter().flat_map(|pid| process::descendants(*pid)).collect();
        for pid in marked.into_iter().chain(below).filter(|pid| *pid != std::process::id()) {
            process::kill(pid);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As on macOS, where the supervisor has no child left as soon as the program exits.
    #[test]
    fn a_background_child_that_is_not_adopted_is_ended_even_if_it_ignores_sigterm() {
        let mut command = Command::new("sh");
        command.args(["-c", "trap '' TERM; env -i sleep 60 & exit 3"]);
        let mut child = spawn::start(spawn::in_own_group(&mut command)).unwrap();
        let tree = Tree { supervisor: u32::MAX, program: child.id(), adopts_orphans: false };
        let (tell, happenings) = mpsc::channel();
        tell.send(Happening::Exited(child.wait().unwrap().code().unwrap())).unwrap();
        tell.send(Happening::Childless).unwrap();

        assert_eq!(see_out(&tree, false, &happenings), (Some(3), 1));
        assert_eq!(tree.living(), [0; 0]);
    }
}

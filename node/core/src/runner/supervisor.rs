//! The small process between a node and each program that it runs.
//!
//! It adopts every orphan below it, so nothing that the program starts can leave its tree, and it
//! ends that tree when the program exits or its socket to the node closes. A node that is killed
//! closes that socket too, so even then nothing is left running. In a sandbox on Linux it is the first
//! process, which no other there can signal, and with which they all end.

use std::{
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use bedo_api::{Base64, SESSION_VARIABLE};
use bedo_sys::{
    caps::Caps,
    inherited, limits, process,
    sockets::{self, LocalStream},
    spawn,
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
    /// The program's input. With `None`, the supervisor's stdout is a socket, which also serves as
    /// the program's stdin.
    pub stdin: Option<Base64>,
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
            stdin: None,
        }
    }

    pub fn line(&self) -> io::Result<Vec<u8>> {
        Ok((serde_json::to_string(self)? + "\n").into_bytes())
    }
}

/// A later line from the node: kill the orphaned processes, but leave the program running.
pub const END_ORPHANS: &[u8] = b"\n";

/// The supervisor's reply: the exit status as a shell gives it, or why the program did not start.
pub type Report = Result<i32, String>;

enum Happening {
    Exited(i32),
    Stop,
    /// No process is left below this one.
    Childless,
}

pub fn supervise() -> io::Result<()> {
    let mut socket = sockets::from_stdin()?;
    let mut input = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    input.read_line(&mut line)?;
    process::detach();
    process::adopt_orphans()?;
    inherited::reset_signals_for_children()?;
    if let Some(count) = std::env::args().nth(2).and_then(|count| count.parse().ok()) {
        limits::set_open_files(count);
    }
    let program: Program = serde_json::from_str(&line)?;
    program.caps.apply();
    if program.is_sandboxed {
        process::forbid_tracing()?;
    }
    let report: Report = run(program, input);
    socket.write_all(&serde_json::to_vec(&report)?)
}

fn run(program: Program, node: BufReader<LocalStream>) -> Report {
    let (name, args) = program.argv.split_first().ok_or("no program was named")?;
    if std::env::set_current_dir(&program.cwd).is_err() {
        let place = if program.is_sandboxed { "in its sandbox" } else { "on this machine" };
        return Err(format!("there is no folder {} {place}", program.cwd.display()));
    }
    let mut command = Command::new(name);
    let stdin = match program.stdin {
        Some(_) => Stdio::piped(),
        None => sockets::into_stdio(sockets::from_stdout().map_err(|error| error.to_string())?),
    };
    command.args(args).env("PWD", &program.cwd).envs(program.env).stdin(stdin);
    // In a group of its own, the program's `kill 0` does not reach this process.
    let mut child = spawn::start(spawn::in_own_group(&mut command))
        .map_err(|error| format!("cannot start {name}: {error}"))?;

    let (main, stdin) = (child.id(), child.stdin.take());
    let (tell, happenings) = mpsc::channel();
    let tell_stop = tell.clone();
    if let Some((mut pipe, bytes)) =
        stdin.zip(program.stdin).filter(|(_, bytes)| !bytes.0.is_empty())
    {
        thread::spawn(move || pipe.write_all(&bytes.0));
    }
    if program.caps.need_watching() {
        thread::spawn(move || watch(program.caps, &program.in_memory));
    }
    thread::spawn(move || reap(main, &tell));
    thread::spawn(move || {
        node.lines().map_while(Result::ok).for_each(|_| end_orphans(main));
        tell_stop.send(Happening::Stop)
    });

    let (mut status, mut ending): (Option<i32>, Option<Instant>) = (None, None);
    let mut asked = false;
    loop {
        // After an exit or a stop, poll: `Childless` usually comes at once, and then no signal is
        // needed.
        let wait = if ending.is_some() { Duration::from_millis(20) } else { Duration::MAX };
        match (happenings.recv_timeout(wait), ending) {
            (Ok(Happening::Childless), _) => break,
            (Ok(happening), _) => {
                ending.get_or_insert_with(Instant::now);
                if let Happening::Exited(code) = happening {
                    status = Some(code);
                }
            }
            (Err(_), Some(since)) if since.elapsed() > GRACE * 5 => break,
            (Err(_), Some(since)) if since.elapsed() > GRACE => signal_tree(process::kill),
            (Err(_), _) if !std::mem::replace(&mut asked, true) => signal_tree(process::terminate),
            (Err(_), _) => {}
        }
    }
    if !process::CAN_ADOPT_ORPHANS
        && let Ok(session) = std::env::var(SESSION_VARIABLE)
    {
        end_session(&session);
    }
    status.ok_or_else(|| format!("{name} could not be ended"))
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
fn watch(caps: Caps, in_memory: &[PathBuf]) {
    loop {
        thread::sleep(WATCH_EVERY);
        if let Some(excess) = caps.excess(in_memory) {
            writeln!(io::stderr(), "bedo: the task was ended, because {excess}").ok();
            // Each round also catches what was forked during the one before.
            (0..10).for_each(|_| signal_tree(process::kill));
        }
    }
}

fn end_orphans(main: u32) {
    for pid in process::descendants_except(std::process::id(), main) {
        process::kill(pid);
    }
}

fn signal_tree(signal: fn(u32)) {
    for pid in process::descendants(std::process::id()) {
        signal(pid);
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

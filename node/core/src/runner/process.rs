//! Runs one program under its supervisor.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::OnceLock,
    thread,
};

use bedo_api::{
    Base64, SESSION_VARIABLE,
    config::{Home, ROSTER_VARIABLES, TAGS_VARIABLES},
};
use bedo_sys::{
    descriptor, files, inherited,
    pipe::UntilEnded,
    sockets::{self, LocalStream},
};
use tokio::runtime::Handle;

use super::{
    Exit, Job, Runner, SocketFolder, console,
    environment::Environment,
    fresh_folder,
    intake::{self, Intake},
    lock, standby,
    supervisor::{self, Program, Reply, Report, Stdin},
};
use crate::runner::Launch;

/// While this is held, the node knows the processes below a supervisor as those of its session.
pub struct Supervised {
    runner: Runner,
    pid: u32,
    pub session: String,
    /// They close with it.
    pub sockets: Option<SocketFolder>,
}

impl Supervised {
    pub fn new(runner: &Runner, pid: u32, session: &str, sockets: Option<SocketFolder>) -> Self {
        lock(&runner.supervisors).insert(pid, session.to_owned());
        Self { runner: runner.clone(), pid, session: session.to_owned(), sockets }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        lock(&self.runner.supervisors).remove(&self.pid);
    }
}

/// Starts a supervisor, which waits for its [`Program`] on `control`.
pub fn spawn(
    runner: &Runner,
    session: &str,
    environment: Environment,
    control: LocalStream,
    stdout: Stdio,
) -> io::Result<(Child, Supervised)> {
    let child = start_supervisor(runner, Some(session), &environment, control, stdout)?;
    let supervised = Supervised::new(runner, child.id(), session, environment.sockets);
    Ok((child, supervised))
}

/// With no `session`, the supervisor must be given one with its program.
pub fn start_supervisor(
    runner: &Runner,
    session: Option<&str>,
    environment: &Environment,
    control: LocalStream,
    stdout: Stdio,
) -> io::Result<Child> {
    let mut command = command_for(runner, session, &environment.supervisor());
    command.stdin(sockets::into_stdio(control)).stdout(stdout).stderr(Stdio::piped());
    environment.start(&mut command)
}

/// The command line `words`, with the variables that every process of `session` inherits.
pub fn command_for(runner: &Runner, session: Option<&str>, words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir("/");
    // The node's own variables would mislead a `bedo` that the program starts.
    let own = [["BEDO_AS", "BEDO_JOIN_KEY"], TAGS_VARIABLES, ROSTER_VARIABLES];
    for name in own.as_flattened().iter().chain(&inherited::AGENT_VARIABLES) {
        command.env_remove(name);
    }
    command.env("BEDO_HOME", runner.home.path()).env_remove(SESSION_VARIABLE);
    command.envs(session.map(|session| (SESSION_VARIABLE, session)));
    command
}

/// The folder in which `launch` runs. A fresh one is made here, and must be deleted afterwards.
pub fn folder_for(home: &Home, launch: &Launch) -> Result<PathBuf, String> {
    let fresh = || {
        let fresh = fresh_folder(home, launch.task);
        files::create_private_dir(&fresh).ok();
        fresh
    };
    let cwd = launch.cwd.clone().unwrap_or_else(fresh);
    if cwd.is_dir() {
        Ok(cwd)
    } else {
        Err(format!("there is no folder {} on this machine", cwd.display()))
    }
}

pub fn program_of(launch: &Launch, cwd: &Path, environment: &Environment) -> Program {
    let stdin = match launch.console {
        None => Stdin::Bytes(Base64(launch.stdin.clone())),
        Some(console::Kind::Input) => Stdin::Pipe,
        Some(console::Kind::Terminal(size)) => Stdin::Terminal(size),
    };
    Program {
        stdin,
        ..Program::conversing(launch.argv.clone(), launch.env.clone(), cwd, environment)
    }
}

/// Who is at the other end of the socket on which a program is given.
pub enum Watcher {
    /// A supervisor that waits there already.
    Ready(Child),
    /// Nobody yet. This is the socket's other end.
    ToStart(LocalStream),
}

/// Runs a job's program, and blocks until it and all its descendants have ended. Closing `control` stops them.
pub fn run(runner: &Runner, job: &Job, control: LocalStream, watcher: Watcher) -> Exit {
    let launch = &job.launch;
    let cwd = match folder_for(&runner.home, launch) {
        Ok(cwd) => cwd,
        Err(cause) => {
            if let Watcher::Ready(child) = watcher {
                standby::dismiss(child);
            }
            return Exit::unstarted(cause);
        }
    };
    let supervise = |cwd: &Path| {
        let environment = Environment::new(runner, &launch.session, &launch.bounds, None)?;
        let mut program = program_of(launch, cwd, &environment);
        let (child, _supervised) = match watcher {
            Watcher::Ready(child) => {
                program.session = Some(launch.session.clone());
                let supervised = Supervised::new(runner, child.id(), &launch.session, None);
                (child, supervised)
            }
            Watcher::ToStart(theirs) => {
                spawn(runner, &launch.session, environment, theirs, Stdio::piped())?
            }
        };
        attend(&runner.home, job, child, control, &program)
    };
    let exit =
        supervise(&cwd).map_err(|error| format!("cannot start it in {}: {error}", cwd.display()));
    if launch.cwd.is_none() {
        files::remove_tree(&fresh_folder(&runner.home, launch.task));
    }
    exit.unwrap_or_else(Exit::unstarted)
}

/// Gives the supervisor `child` its program, and takes in the output until all has ended. It blocks.
pub fn attend(
    home: &Home,
    job: &Job,
    mut child: Child,
    mut control: LocalStream,
    program: &Program,
) -> io::Result<Exit> {
    let (line, intake) = (program.line()?, Intake::new(home, job));
    let ended = OnceLock::new();
    let has_ended = || ended.get().is_some();
    let stdout = UntilEnded::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, has_ended);
    let stderr = UntilEnded::new(child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?, has_ended);
    let (runtime, mut reply) = (Handle::current(), Vec::new());
    let (reply, answer) = thread::scope(|scope| {
        scope.spawn(|| intake.pump(stderr, 1));
        control.write_all(&line).ok();
        let terminal = job.running.console.as_ref().and_then(|console| {
            console.open(descriptor::receive(&control, &mut reply).ok().flatten())
        });
        let answer = scope.spawn(|| match terminal {
            Some((master, screen)) => {
                intake.pump_terminal(&runtime, &master, screen);
                Vec::new()
            }
            None => intake.pump(stdout, 0),
        });
        control.read_to_end(&mut reply).ok();
        let reply = Reply::read(&reply);
        if reply.is_none() {
            supervisor::end_session(&job.launch.session);
        }
        ended.set(()).ok();
        (reply, answer.join().unwrap_or_default())
    });
    // A sandbox is gone only once its first process is.
    if reply.is_none() || program.is_sandboxed {
        child.wait().ok();
    } else {
        runtime.spawn_blocking(move || child.wait());
    }
    let output = intake.into_tail();
    Ok(Exit {
        orphans: reply.as_ref().map_or(0, |reply| reply.orphans),
        status: reply.map(|reply| reply.report).or_else(|| unmade_sandbox(&output)),
        output,
        answer: String::from_utf8_lossy(&answer).into_owned(),
        ..Exit::default()
    })
}

/// The report for a supervisor that never started, if its `stderr` says that the sandbox is why.
pub fn unmade_sandbox(stderr: &str) -> Option<Report> {
    bedo_sys::sandbox::is_complaint(stderr)
        .then(|| Err(format!("its sandbox could not be made: {:.300}", stderr.trim())))
}

/// Reaps the supervisor of a conversing program, and gives the masked end of its stderr once it has ended.
pub fn reap_with_stderr(mut child: Child) -> io::Result<tokio::task::JoinHandle<String>> {
    let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok(tokio::task::spawn_blocking(move || {
        let tail =
            intake::masked_end(UntilEnded::new(stderr, || !matches!(child.try_wait(), Ok(None))));
        child.wait().ok();
        tail
    }))
}

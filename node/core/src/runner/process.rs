//! Runs one program under its supervisor, and takes in its output.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    path::Path,
    process::{Child, Stdio},
    sync::{Mutex, PoisonError},
    thread,
};

use bedo_api::{
    Base64, SESSION_VARIABLE,
    config::{ROSTER_VARIABLES, TAGS_VARIABLES},
    threads::MAX_TEXT,
};
use bedo_proto::mask;
use bedo_sys::{
    files, inherited,
    sockets::{self, LocalStream},
};

use super::{
    Exit, Job, Progress, Runner,
    environment::Environment,
    fresh_folder, lock, log,
    supervisor::{self, Program, Report},
};

/// How much of the end of its output a task's record holds.
const TAIL: usize = 16 << 10;

/// While this is held, the node knows the processes below a supervisor as those of its session.
pub struct Supervised {
    runner: Runner,
    pid: u32,
    pub session: String,
    /// Its sockets close with it.
    _environment: Environment,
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
    let mut command = environment.supervisor();
    // The node's own variables would mislead a `bedo` that the program starts.
    let own = [["BEDO_AS", "BEDO_JOIN_KEY"], TAGS_VARIABLES, ROSTER_VARIABLES];
    for name in own.as_flattened().iter().chain(&inherited::AGENT_VARIABLES) {
        command.env_remove(name);
    }
    command.env("BEDO_HOME", runner.home.path()).env(SESSION_VARIABLE, session);
    command.stdin(sockets::into_stdio(control)).stdout(stdout).stderr(Stdio::piped());
    let child = environment.start(&mut command)?;
    lock(&runner.supervisors).insert(child.id(), session.to_owned());
    let supervised = Supervised {
        runner: runner.clone(),
        pid: child.id(),
        session: session.to_owned(),
        _environment: environment,
    };
    Ok((child, supervised))
}

/// Runs a job's program, and blocks until it and all its descendants have ended. Closing
/// `sockets.0` stops them.
pub fn run(runner: &Runner, job: &Job, sockets: (LocalStream, LocalStream)) -> Exit {
    let fresh = fresh_folder(&runner.home, job.launch.task);
    let cwd = job.launch.cwd.as_ref().unwrap_or(&fresh);
    if job.launch.cwd.is_none() {
        files::create_private_dir(&fresh).ok();
    }
    let exit = if cwd.is_dir() {
        supervise(runner, job, cwd, sockets).unwrap_or_else(|error| {
            Exit::unstarted(format!("cannot start it in {}: {error}", cwd.display()))
        })
    } else {
        Exit::unstarted(format!("there is no folder {} on this machine", cwd.display()))
    };
    if job.launch.cwd.is_none() {
        files::remove_tree(&fresh);
    }
    exit
}

fn supervise(
    runner: &Runner,
    job: &Job,
    cwd: &Path,
    (mut socket, theirs): (LocalStream, LocalStream),
) -> io::Result<Exit> {
    let launch = &job.launch;
    let environment = Environment::new(runner, &launch.session, &launch.bounds, None)?;
    let program = Program {
        stdin: Some(Base64(launch.stdin.clone())),
        ..Program::conversing(launch.argv.clone(), launch.env.clone(), cwd, &environment)
    }
    .line()?;
    let (mut child, _supervised) =
        spawn(runner, &launch.session, environment, theirs, Stdio::piped())?;

    let tail = Mutex::new(VecDeque::new());
    let log = |stream| {
        let folder = runner.home.output().join(launch.task.to_string());
        log::Writer::new(folder, stream, launch.output_limit / 2)
    };
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (report, answer) = thread::scope(|scope| {
        let answer = scope.spawn(|| pump(stdout, 0, log(0), job, &tail));
        scope.spawn(|| pump(stderr, 1, log(1), job, &tail));
        let mut report = Vec::new();
        socket.write_all(&program).and_then(|()| socket.read_to_end(&mut report)).ok();
        let report = serde_json::from_slice::<Report>(&report).ok();
        if report.is_none() {
            supervisor::end_session(&launch.session);
        }
        (report, answer.join().unwrap_or_default())
    });
    child.wait().ok();

    let output = text_of(tail.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(Exit {
        status: report.or_else(|| unmade_sandbox(&output)),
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

/// Copies one pipe to the live window, the log and the tail. If the stream is the task's answer,
/// returns its first bytes, unmasked.
fn pump(
    mut pipe: impl Read,
    stream: usize,
    mut log: log::Writer,
    job: &Job,
    tail: &Mutex<VecDeque<u8>>,
) -> Vec<u8> {
    let keep = if job.launch.answers && stream == 0 { MAX_TEXT + 1 } else { 0 };
    let (mut buffer, mut kept, mut masker) =
        (vec![0; 64 << 10], Vec::new(), mask::Stream::default());
    let (mut secrets, mut warned) = (mask::SecretStream::default(), false);
    loop {
        let bytes = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => &buffer[..result.unwrap_or(0)],
        };
        kept.extend(&bytes[..bytes.len().min(keep - kept.len())]);
        if let Some(live) = &job.running.live {
            live.push(stream, &secrets.push(bytes));
        }
        let masked = if bytes.is_empty() { masker.finish() } else { masker.push(bytes) };
        if let Err(error) = log.append(&masked)
            && !std::mem::replace(&mut warned, true)
        {
            tracing::warn!(%error, "cannot store a task's output");
        }
        job.running.ended.send_modify(|_| {});
        if kept.len() < keep && !masked.is_empty() {
            job.progress
                .blocking_send(Progress::Said(String::from_utf8_lossy(&masked).into_owned()))
                .ok();
        }
        keep_end(&mut lock(tail), &masked);
        if bytes.is_empty() {
            return kept;
        }
    }
}

fn keep_end(tail: &mut VecDeque<u8>, bytes: &[u8]) {
    tail.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
    let excess = tail.len().saturating_sub(TAIL);
    tail.drain(..excess);
}

fn text_of(tail: VecDeque<u8>) -> String {
    let tail = Vec::from(tail);
    let cut_off = tail.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
    String::from_utf8_lossy(&tail[cut_off..]).into_owned()
}

/// Reads a pipe until it closes, and gives the end of what came, masked.
fn masked_end(mut pipe: impl Read) -> String {
    let (mut buffer, mut tail, mut masker) = ([0; 4096], VecDeque::new(), mask::Stream::default());
    while let Ok(count @ 1..) = pipe.read(&mut buffer) {
        keep_end(&mut tail, &masker.push(&buffer[..count]));
    }
    keep_end(&mut tail, &masker.finish());
    text_of(tail)
}

/// Reaps the supervisor of a conversing program, and gives the masked end of its stderr once it has ended.
pub fn reap_with_stderr(mut child: Child) -> io::Result<tokio::task::JoinHandle<String>> {
    let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok(tokio::task::spawn_blocking(move || {
        let tail = masked_end(stderr);
        child.wait().ok();
        tail
    }))
}

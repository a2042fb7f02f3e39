//! Runs one program under its supervisor, and takes in its output.

use std::{
    collections::VecDeque,
    fs,
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
    thread,
};

use bedo_proto::mask;

use super::{
    Exit, Launch, Running, log,
    supervisor::{self, Program, Report},
};
use crate::{
    api::{Base64, SESSION_VARIABLE, threads::MAX_TEXT},
    config::Home,
    sys::{self, files},
};

/// How much of the end of its output a task's record holds.
const TAIL: usize = 16 << 10;
/// The node's own variables, which would mislead a `bedo` that the program starts.
const WITHHELD: [&str; 3] = ["BEDO_AS", "BEDO_JOIN_KEY", crate::config::TAGS_VARIABLE];

/// Blocks until the program and all that it started have ended.
pub fn run(
    home: &Home,
    launch: Launch,
    running: &Running,
    sockets: (UnixStream, UnixStream),
) -> Exit {
    let fresh = home.work().join(launch.task.to_string());
    let cwd = launch.cwd.clone().unwrap_or_else(|| fresh.clone());
    if launch.cwd.is_none() {
        files::create_private_dir(&fresh).ok();
    }
    let exit = match cwd.is_dir() {
        true => supervise(home, launch, &cwd, running, sockets).unwrap_or_else(|error| {
            Exit::unstarted(format!("cannot start it in {}: {error}", cwd.display()))
        }),
        false => Exit::unstarted(format!("there is no folder {} on this machine", cwd.display())),
    };
    fs::remove_dir_all(&fresh).ok();
    exit
}

fn supervise(
    home: &Home,
    launch: Launch,
    cwd: &Path,
    running: &Running,
    (mut socket, theirs): (UnixStream, UnixStream),
) -> io::Result<Exit> {
    let mut command = Command::new(sys::process::own_program()?);
    command.arg(supervisor::SUBCOMMAND).current_dir(cwd);
    for name in WITHHELD {
        command.env_remove(name);
    }
    command.env("PWD", cwd).env("BEDO_HOME", home.path()).env(SESSION_VARIABLE, &launch.session);
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    drop(command);
    running.supervisor.set(child.id()).ok();

    let tail = Mutex::new(VecDeque::new());
    let pump = |stream, pipe: Option<OwnedFd>| {
        let log = log::Writer::new(
            home.output().join(launch.task.to_string()),
            stream,
            launch.output_limit / 2,
        );
        let keep = if launch.answers && stream == 0 { MAX_TEXT + 1 } else { 0 };
        pipe.map(|pipe| pump(pipe.into(), stream, log, running, &tail, keep)).unwrap_or_default()
    };
    let (stdout, stderr) =
        (child.stdout.take().map(Into::into), child.stderr.take().map(Into::into));
    let mut program = serde_json::to_vec(&Program {
        argv: launch.argv,
        env: launch.env,
        stdin: Base64(launch.stdin),
    })?;
    program.push(b'\n');
    let (report, answer) = thread::scope(|scope| {
        let answer = scope.spawn(|| pump(0, stdout));
        scope.spawn(|| pump(1, stderr));
        let mut report = Vec::new();
        socket.write_all(&program).and_then(|()| socket.read_to_end(&mut report)).ok();
        let report = serde_json::from_slice::<Report>(&report).ok();
        if report.is_none() {
            supervisor::end_session(&launch.session);
        }
        (report, answer.join().unwrap_or_default())
    });
    child.wait().ok();

    let tail = Vec::from(tail.into_inner().unwrap_or_else(PoisonError::into_inner));
    let whole_chars = tail.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
    Ok(Exit {
        status: report,
        output: String::from_utf8_lossy(&tail[whole_chars..]).into_owned(),
        answer: String::from_utf8_lossy(&answer).into_owned(),
    })
}

/// Copies one pipe to the live window, the log and the tail. Gives its first `keep` bytes.
fn pump(
    mut pipe: fs::File,
    stream: usize,
    mut log: log::Writer,
    running: &Running,
    tail: &Mutex<VecDeque<u8>>,
    keep: usize,
) -> Vec<u8> {
    let (mut buffer, mut kept, mut masker) =
        (vec![0; 64 << 10], Vec::new(), mask::Stream::default());
    let mut warned = false;
    loop {
        let bytes = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => &buffer[..result.unwrap_or(0)],
        };
        kept.extend(&bytes[..bytes.len().min(keep - kept.len())]);
        if let Some(live) = &running.live {
            live.push(stream, bytes);
        }
        let masked = if bytes.is_empty() { masker.finish() } else { masker.push(bytes) };
        if let Err(error) = log.append(&masked)
            && !std::mem::replace(&mut warned, true)
        {
            tracing::warn!(%error, "cannot store a task's output");
        }
        running.ended.send_modify(|_| {});

        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(&masked[masked.len().saturating_sub(TAIL)..]);
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
        if bytes.is_empty() {
            return kept;
        }
    }
}

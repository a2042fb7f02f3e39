//! Child processes whose every wait ends by itself.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The lines of a stream, each with its line end.
fn lines<R: Read>(open: impl FnOnce() -> R + Send + 'static) -> Receiver<Vec<u8>> {
    let (send, lines) = mpsc::channel();
    thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(open()), Vec::new());
        while stream.read_until(b'\n', &mut line).is_ok_and(|count| count > 0)
            && send.send(std::mem::take(&mut line)).is_ok()
        {}
    });
    lines
}

fn next(lines: &Receiver<Vec<u8>>) -> Option<Vec<u8>> {
    let line = lines.recv_timeout(PATIENCE);
    assert_ne!(line, Err(RecvTimeoutError::Timeout), "a process neither printed nor ended");
    line.ok()
}

/// The most memory that a process has held, in bytes.
#[cfg(target_os = "macos")]
pub fn peak_memory(pid: impl std::fmt::Display) -> u64 {
    use libproc::pid_rusage::{RUsageInfoV4, pidrusage};
    pidrusage::<RUsageInfoV4>(pid.to_string().parse().unwrap())
        .unwrap()
        .ri_lifetime_max_phys_footprint
}

#[cfg(target_os = "linux")]
pub fn peak_memory(pid: impl std::fmt::Display) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kilobytes =
        |line: &str| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok();
    status.lines().find_map(kilobytes).unwrap() << 10
}

/// A process that is killed when this is dropped.
pub struct Running {
    child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, mut stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let stderr = thread::spawn(move || {
            let mut bytes = Vec::new();
            stderr.read_to_end(&mut bytes).unwrap();
            bytes
        });
        Self { child, stdout: lines(|| stdout), stderr: Some(stderr) }
    }

    pub fn write(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn line(&mut self) -> String {
        let line = next(&self.stdout).unwrap_or_else(|| panic!("it ended: {}", self.errors()));
        String::from_utf8(line).unwrap().trim_end().to_owned()
    }

    pub fn json(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// Waits for a line, and drops it and all that are there besides. Says whether one came.
    pub fn skip_to_latest(&mut self) -> bool {
        self.stdout.recv_timeout(PATIENCE).map(|_| self.stdout.try_iter().count()).is_ok()
    }

    pub fn peak_memory(&self) -> u64 {
        peak_memory(self.child.id())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self, stdin: &[u8]) -> Ran {
        let (mut pipe, stdin) = (self.child.stdin.take().unwrap(), stdin.to_vec());
        thread::spawn(move || pipe.write_all(&stdin));
        let stdout = std::iter::from_fn(|| next(&self.stdout)).flatten().collect();
        Ran {
            status: self.child.wait().unwrap().code().unwrap_or(-1),
            stdout,
            stderr: self.errors(),
        }
    }

    fn errors(&mut self) -> String {
        String::from_utf8_lossy(&self.stderr.take().unwrap().join().unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

pub struct Ran {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl std::fmt::Debug for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "status {}, stdout {:.2000}, stderr {:.2000}",
            self.status,
            self.text(),
            self.stderr
        )
    }
}

impl Ran {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Also checks that stdout holds one envelope and nothing else.
    pub fn envelope(&self) -> Value {
        let envelope: Value = serde_json::from_slice(&self.stdout)
            .unwrap_or_else(|_| panic!("no envelope: {self:?}"));
        assert!(
            envelope.as_object().unwrap().keys().eq(["ok", "command", "data", "error"]),
            "{self:?}"
        );
        envelope
    }

    /// Checks that it was refused with `code`, a cause and a next step. Gives the last two.
    pub fn refusal(&self, code: &str) -> String {
        let error = self.envelope()["error"].take();
        let status = [("USAGE", 2), ("TIMEOUT", 124)]
            .iter()
            .find(|(special, _)| *special == code)
            .map_or(1, |(_, status)| *status);
        assert_eq!((error["code"].as_str(), self.status), (Some(code), status), "{self:?}");
        assert!(error["message"] != "" && error["hint"] != "", "{self:?}");
        format!("{}; {}", super::text(&error["message"]), super::text(&error["hint"]))
    }
}

/// A pipe that a task's processes hold open, so that its end shows when all of them have gone.
pub struct Lifeline {
    path: PathBuf,
    lines: Receiver<Vec<u8>>,
}

impl Lifeline {
    pub fn at(path: PathBuf) -> Self {
        make_pipe(&path);
        let pipe = path.clone();
        Self { path, lines: lines(|| File::open(pipe).unwrap()) }
    }

    /// A command with an orphan that ignores SIGTERM. Unless it is ended, it outlasts any wait here.
    pub fn stubborn(&self) -> String {
        format!(
            r#"sh -c 'exec 3>{}; (sh -c "trap \"\" TERM; echo up >&3; sleep 150" &); sleep 150'"#,
            self.path.display()
        )
    }

    pub fn await_start(&self) {
        assert!(next(&self.lines).is_some());
    }

    pub fn await_end(self) {
        assert_eq!(next(&self.lines), None);
    }
}

/// A named pipe. A task that reads it waits until the test writes to it.
pub fn make_pipe(path: &Path) {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

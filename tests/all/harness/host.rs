//! A process below which a test runs commands, so that the node takes them for that process's own.
//!
//! Without one, the test's own process would be the parent of `bedo mcp`. It would then become the
//! agent that registers, and stop being the operator.

use std::{fs::File, sync::mpsc, thread};

use super::{agent::AGENT, *};

/// It ends when this is dropped.
pub struct Host {
    _lifeline: File,
    _process: Option<Running>,
    folder: TempDir,
}

impl Host {
    /// A child of the test, as an agent is a child of the shell in which a person started it.
    pub fn in_terminal() -> Self {
        Self::launch(|argv| {
            let mut command = Command::new(&argv[0]);
            command.args(&argv[1..]);
            Some(Running::start(command))
        })
    }

    /// `start` gets the host's command line, and has it run as a task or a worker.
    pub fn started_by(start: impl FnOnce(&str)) -> Self {
        Self::launch(|argv| {
            start(&shlex::try_join(argv.iter().map(String::as_str)).unwrap());
            None
        })
    }

    fn launch(start: impl FnOnce(&[String]) -> Option<Running>) -> Self {
        let folder = TempDir::with_prefix("bedo-host-").unwrap();
        let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
        let (lifeline, (send, opened)) = (path("lifeline"), mpsc::channel());
        make_pipe(lifeline.as_ref());
        let process =
            start(&[AGENT.to_owned(), "--host".to_owned(), path("socket"), lifeline.clone()]);
        // The pipe opens once the host has opened its end, which it does when it listens.
        thread::spawn(move || send.send(File::create(lifeline).unwrap()));
        let lifeline = opened.recv_timeout(PATIENCE).expect("the host did not start");
        Self { _lifeline: lifeline, _process: process, folder }
    }

    /// `command`, as a child of the host. It gets only the variables that were set on it.
    pub fn below(&self, command: &Command) -> Command {
        let mut proxy = Command::new(AGENT);
        proxy.arg("--below").arg(self.folder.path().join("socket"));
        proxy.arg(command.get_program()).args(command.get_args()).env_clear();
        proxy.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if let Some(folder) = command.get_current_dir() {
            proxy.current_dir(folder);
        }
        proxy
    }

    /// Runs a command of `machine` with `--json`, as a child of the host.
    pub fn run(&self, machine: &Machine, line: &str) -> Ran {
        Running::start(self.below(&machine.command(&format!("--json {line}")))).finish(b"")
    }

    pub fn ok(&self, machine: &Machine, line: &str) -> Value {
        let ran = self.run(machine, line);
        assert_eq!(ran.status, 0, "{line}: {ran:?}");
        ran.envelope()["data"].take()
    }
}

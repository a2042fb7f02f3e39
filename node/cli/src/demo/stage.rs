//! The demo's nodes, and running, printing and checking commands on them.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use bedo_api::{Code, Error, Identity, Operation, Result, client::Client, config::Home, text};
use bedo_proto::task::command_line;
use bedo_sys::spawn;
use tempfile::TempDir;

use crate::session;

pub const LAPTOP: &str = "laptop";
pub const GPU: &str = "gpu-box";
pub const MAC: &str = "mac";
pub const PATIENCE: &str = "15s";

pub struct Demo {
    nodes: BTreeMap<&'static str, Child>,
    pub folder: TempDir,
    json: bool,
    pub checks: Vec<&'static str>,
}

impl Drop for Demo {
    fn drop(&mut self) {
        for node in self.nodes.values_mut() {
            node.kill().and_then(|()| node.wait()).ok();
        }
    }
}

impl Demo {
    pub fn new(json: bool) -> Result<Self> {
        let folder = TempDir::with_prefix("bedo-demo-")
            .map_err(|error| Error::io("create a folder in", &std::env::temp_dir(), &error))?;
        Ok(Self { nodes: BTreeMap::new(), folder, json, checks: Vec::new() })
    }

    pub fn meet(&self) -> Result<()> {
        [LAPTOP, GPU, MAC].iter().try_for_each(|machine| {
            self.output(machine, &["fleet", "wait", "--count", "3", "--timeout", PATIENCE])
                .map(drop)
        })
    }

    pub fn start(&mut self, machine: &'static str) -> Result<()> {
        self.echo(machine, &["up"]);
        let mut command = self.command(machine, &["up", "--foreground", "--json"])?;
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut node = spawn::start(&mut command).map_err(Error::internal)?;
        let said = node
            .stdout
            .take()
            .and_then(|stdout| BufReader::new(stdout).lines().next()?.ok())
            .unwrap_or_default();
        self.nodes.insert(machine, node);
        let started = serde_json::from_str::<serde_json::Value>(&said)
            .is_ok_and(|envelope| envelope["ok"] == true);
        if started {
            Ok(())
        } else {
            Err(failed(&format!("the node of {machine} did not start: {said}")))
        }
    }

    pub fn stop(&mut self, machine: &str) -> Result<()> {
        self.run(machine, &["down"])?;
        self.nodes
            .remove(machine)
            .map_or(Ok(()), |mut node| node.wait().map(drop).map_err(Error::internal))
    }

    fn command(&self, machine: &str, args: &[&str]) -> Result<Command> {
        let mut command = Command::new(bedo_sys::process::own_program().map_err(Error::internal)?);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"BEDO_"))
        {
            command.env_remove(name);
        }
        command.env("BEDO_HOME", self.folder.path().join(machine)).args(args).stdin(Stdio::null());
        command.current_dir(&self.folder);
        Ok(command)
    }

    fn output(&self, machine: &str, args: &[&str]) -> Result<String> {
        let output = spawn::output(&mut self.command(machine, args)?).map_err(Error::internal)?;
        if !output.status.success() {
            return Err(failed(&format!(
                "`bedo {}` on {machine}: {}",
                args[0],
                String::from_utf8_lossy(&output.stderr).trim()
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn run(&self, machine: &str, args: &[&str]) -> Result<String> {
        self.echo(machine, args);
        self.output(machine, args)
    }

    pub fn show(&self, machine: &str, args: &[&str]) -> Result<String> {
        self.run(machine, args)
            .inspect(|output| self.tell(&text::indented(&text::indented(output))))
    }

    pub fn call<O: Operation>(&self, machine: &str, op: &O) -> Result<O::Output> {
        Client::connect(
            &Home::locate(Some(self.folder.path().join(machine)))?,
            Identity::default(),
        )?
        .call(op)
    }

    /// Asks `look` until it finds something, since `watch` has no time limit and the demo must end by itself.
    pub fn await_some<T>(&self, what: &str, look: impl Fn() -> Result<Option<T>>) -> Result<T> {
        for _ in 0..750 {
            if let Some(found) = look()? {
                return Ok(found);
            }
            thread::sleep(Duration::from_millis(20));
        }
        Err(failed(&format!("{what} did not come")))
    }

    /// Runs git in the demo's folder, with none of the user's settings.
    pub fn git(&self, args: &[&str]) -> Result<()> {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir(&self.folder);
        git.args(["-c", "user.name=Demo", "-c", "user.email=demo@example.org"]).args(args);
        match spawn::output(&mut git) {
            Ok(ran) if ran.status.success() => Ok(()),
            Ok(ran) => {
                Err(failed(&format!("git said: {}", String::from_utf8_lossy(&ran.stderr).trim())))
            }
            Err(error) => Err(Error::new(
                Code::GitFailed,
                format!("the rest of the demo needs git, which cannot be run: {error}"),
                "install git 2.38 or later",
            )),
        }
    }

    pub fn check(&mut self, claim: &'static str, holds: bool) -> Result<()> {
        if !holds {
            return Err(failed(&format!("it is not true that {claim}")));
        }
        self.checks.push(claim);
        self.tell(&format!("  ok: {claim}"));
        Ok(())
    }

    fn echo(&self, machine: &str, args: &[&str]) {
        let args: Vec<String> = args
            .iter()
            .map(|arg| if arg.starts_with("bedo1") { "KEY" } else { arg }.to_owned())
            .collect();
        self.tell(&format!("  {machine}$ bedo {}", command_line(&args)));
    }

    pub fn tell(&self, lines: &str) {
        if self.json { session::warn(lines.trim_end()) } else { _ = session::print(lines) }
    }
}

pub fn failed(cause: &str) -> Error {
    Error::failed(
        Code::Internal,
        format!("the demo failed: {cause}"),
        "unless you interrupted it, please report this with the lines above",
    )
}

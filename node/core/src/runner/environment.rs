//! What surrounds one supervisor: its sandbox as it is mounted, its own socket, and its caps.

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::{Child, Command},
};

use bedo_api::config::{Home, harnesses::Needs};
use bedo_proto::Nonce;
use bedo_sys::{
    caps::Caps,
    limits,
    sandbox::{Access, Leader, View},
    spawn,
};

use super::{Runner, SocketFolder, SocketOwner, supervisor};
use crate::sandbox::{self, Sandbox};

/// How a task's processes are kept apart from the machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bounds {
    pub sandbox: Sandbox,
    pub caps: Caps,
    /// The command lines that the machine's own settings or Bedo name. Confined work sees their files.
    pub commands: Vec<Vec<String>>,
    /// The folders of the skills in an agent's kits.
    pub skills: Vec<PathBuf>,
    /// The folder in which a turn gets its attachments.
    pub attachments: Option<PathBuf>,
}

impl Bounds {
    pub fn are_none(&self) -> bool {
        self.sandbox.is_none() && self.caps.is_empty()
    }
}

pub struct Environment {
    view: Option<View>,
    /// The file of this program, as the processes in the environment can reach it.
    pub program: PathBuf,
    pub sockets: Option<SocketFolder>,
    pub caps: Caps,
}

/// The file of this program for a process in a sandbox, where the node's own is out of sight.
pub fn shared_program(home: &Home) -> io::Result<PathBuf> {
    bedo_sys::program::on_disk(&home.task_sockets().map_err(io::Error::other)?.join("bedo"))
}

impl Environment {
    /// With no sandbox and no caps.
    pub fn bare() -> io::Result<Self> {
        Ok(Self {
            view: None,
            program: bedo_sys::process::own_program()?,
            sockets: None,
            caps: Caps::default(),
        })
    }

    /// `harness` is what a known agent needs, with the folder for its conversations. It blocks.
    pub fn new(
        runner: &Runner,
        session: &str,
        bounds: &Bounds,
        harness: Option<(Needs, PathBuf)>,
    ) -> io::Result<Self> {
        let (home, caps) = (&runner.home, bounds.caps);
        let variables = harness.as_ref().map_or(&[][..], |(needs, _)| needs.variables);
        if bounds.are_none() {
            return Self::bare();
        }
        let Some(mut view) = bounds.sandbox.view_with(variables) else {
            // A path of the node's own process means nothing to the program that makes a scope.
            return Ok(Self { view: None, program: shared_program(home)?, sockets: None, caps });
        };
        let (program, sockets) = (
            view.pin(&shared_program(home)?, &home.path().join("bin/bedo")),
            runner.open_sockets(session)?,
        );
        sockets.show(&mut view, home);
        if let Some(folder) = &bounds.attachments {
            view.show(folder, Access::Read);
        }
        bounds
            .skills
            .iter()
            .for_each(|folder| sandbox::show_users(&mut view, home, folder, Access::Read));
        if bounds.sandbox.is_confined() {
            bounds.commands.iter().for_each(|argv| sandbox::show_command(&mut view, home, argv));
            if let Some((needs, kept)) = &harness {
                sandbox::show_harness(&mut view, home, needs, kept);
            }
        }
        Ok(Self { view: Some(view), program, sockets: Some(sockets), caps })
    }

    pub fn is_sandboxed(&self) -> bool {
        self.view.is_some()
    }

    pub fn folders_in_memory(&self) -> Vec<PathBuf> {
        self.view.iter().flat_map(View::folders_in_memory).collect()
    }

    /// The command line that starts a supervisor in here.
    pub fn supervisor(&self) -> Vec<OsString> {
        let mut words = self.caps.prefix();
        words.extend(self.view.iter().flat_map(|view| view.prefix(Leader::Background)));
        words.extend([self.program.clone().into(), supervisor::SUBCOMMAND.into()]);
        words.extend(limits::users_open_files().map(|count| count.to_string().into()));
        words
    }

    pub fn start(&self, command: &mut Command) -> io::Result<Child> {
        match &self.view {
            // Ctrl-C for a node in the foreground must not end the sandbox before its task is stopped.
            Some(view) => view.start(spawn::in_own_group(command)),
            None => spawn::start(command),
        }
    }
}

impl Runner {
    pub(super) fn open_sockets(&self, session: &str) -> io::Result<SocketFolder> {
        SocketFolder::open(
            &self.home,
            Nonce(bedo_sys::random()),
            SocketOwner::Task(session.to_owned()),
            self.arrivals.clone(),
        )
    }
}

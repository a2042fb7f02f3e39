//! The sandbox of a worker. Its pane belongs to tmux, so the sandbox outlives the node.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use bedo_api::{
    Code, Error, Result,
    config::{Config, Home},
};
use bedo_proto::{Name, Nonce, sandbox::Isolation};
use bedo_sys::{files, sandbox::Leader};
use serde::{Deserialize, Serialize};

use super::inbox::registry::Agent;
use crate::{
    access::Caller,
    engine::{Effect, Tx},
    git::tidy,
    node::{Node, Runtime},
    runner::{self, Runner, socket_folder},
    sandbox::{Place, Sandbox, cannot_give},
    store::Db,
    tasks::Run,
};

/// The hidden subcommand that runs [`enter`]. Its arguments are the worker's command line.
pub const SUBCOMMAND: &str = "__worker";

/// Ctrl-C reaches every process of the pane, and would end the one that holds the sandbox.
const IGNORE_INTERRUPTS: [&str; 4] = ["/bin/sh", "-c", "trap '' INT QUIT; exec \"$@\"", "sh"];

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Guard {
    /// What the work that the worker starts inherits.
    pub required: Isolation,
    pub given: Isolation,
    sockets: Nonce,
}

impl Guard {
    /// For a worker that `caller` spawns.
    pub fn choose(node: &Node, tx: &mut Tx, caller: &Caller) -> Result<Self> {
        let required = caller.cause().sandbox.max(tx.config.sandbox.default_level());
        if required >= Isolation::Confined {
            let message =
                "this worker would have to be confined, and a pane of your tmux cannot be";
            return Err(Error::new(
                Code::Forbidden,
                message,
                "recruit a Bedo with --sandbox confined instead",
            ));
        }
        let lacks = |why| {
            Error::new(Code::WrongState, format!("this machine {why}"), "no worker was spawned")
        };
        Ok(Self {
            required,
            given: node.sandboxes.give(required).map_err(lacks)?,
            sockets: Nonce(tx.random()),
        })
    }

    pub fn sandbox(&self, home: &Home, config: &Config, id: &Name) -> Sandbox {
        Sandbox::new(self.given, home, config, place(home, id))
    }

    /// The command line that runs `argv` in the sandbox of the worker `id`. It opens the worker's socket.
    pub fn wrap(
        &self,
        runtime: &Runtime,
        sandbox: &Sandbox,
        id: &Name,
        argv: Vec<String>,
    ) -> Result<Vec<String>> {
        let (home, folder) = (&runtime.home, tidy::worker(&runtime.home, id));
        if sandbox.is_none() {
            return Ok(argv);
        }
        let failed = |error| Error::io("prepare", &folder, &error);
        for name in [tidy::WORKERS_FILES, tidy::WORKERS_NOTES, "stores"] {
            files::create_private_dir(&folder.join(name)).map_err(failed)?;
        }
        let mut view = sandbox.view().ok_or_else(|| Error::internal("a sandbox has no view"))?;
        runtime
            .runner
            .admit_worker(id, self.sockets, |sockets| sockets.show(&mut view, home))
            .map_err(failed)?;
        let program = runner::shared_program(home).map_err(failed)?;
        view.show(&program, bedo_sys::sandbox::Access::Read);
        let words =
            view.prefix(Leader::Terminal).into_iter().chain([program.into(), SUBCOMMAND.into()]);
        let words = words.map(|word| word.to_string_lossy().into_owned());
        Ok(IGNORE_INTERRUPTS.into_iter().map(String::from).chain(words).chain(argv).collect())
    }
}

/// Becomes the worker's program, inside its sandbox.
pub fn enter() -> ExitCode {
    let argv = Vec::from_iter(std::env::args_os().skip(2));
    eprintln!("cannot start {argv:?}: {}", bedo_sys::program::become_interruptible(&argv));
    ExitCode::FAILURE
}

fn guard_of(db: &Db, id: &Name) -> Result<Guard> {
    Ok(Agent::load(db, id)?
        .and_then(|agent| agent.worker)
        .map(|worker| worker.guard)
        .unwrap_or_default())
}

/// Gives `bedo` back if it is a guarded worker.
pub fn if_guarded(db: &Db, bedo: Option<&Name>) -> Result<Option<Name>> {
    let Some(id) = bedo else { return Ok(None) };
    Ok(guard_of(db, id)?.given.is_demand().then(|| id.clone()))
}

/// Notes the sandbox that `run` gets from an agent in a terminal. The inner error says why that will not
/// do, worded to follow the machine's name.
pub fn isolate(node: &Node, db: &Db, run: &mut Run, id: &Name) -> Result<Result<(), String>> {
    let given = guard_of(db, id)?.given;
    if run.isolation.demand() > given {
        let lack = if run.isolation > node.sandboxes.best {
            cannot_give(run.isolation)
        } else {
            format!("runs @{id} in a terminal, so it takes no work that must be {}", run.isolation)
        };
        return Ok(Err(lack));
    }
    run.progress.sandbox = Some(given);
    run.place = place(&node.home, id);
    Ok(Ok(()))
}

/// The folder in which the worktree or scratch folder of `run` goes, if its Bedo is a guarded worker.
pub fn files_for(home: &Home, run: &Run) -> Option<PathBuf> {
    run.worker.as_ref().map(|id| tidy::worker(home, id).join(tidy::WORKERS_FILES))
}

fn place(home: &Home, id: &Name) -> Place {
    let folder = tidy::worker(home, id);
    Place::Sent { top: folder.join(tidy::WORKERS_FILES), lenders: vec![folder.join("stores")] }
}

/// Clears away the last run's sockets but for the `spared`, and gives each guarded worker its own back.
pub fn reopen_sockets(home: &Home, db: &Db, runner: &Runner, spared: &[Nonce]) -> Result<()> {
    let guards =
        Agent::all(db)?.into_iter().filter_map(|agent| Some((agent.worker?.guard, agent.id)));
    let guards = Vec::from_iter(guards.filter(|(guard, _)| guard.given.is_demand()));
    socket_folder::sweep(
        home,
        &Vec::from_iter(
            guards.iter().map(|(guard, _)| guard.sockets).chain(spared.iter().copied()),
        ),
    );
    for (guard, id) in guards {
        if let Err(error) = runner.admit_worker(&id, guard.sockets, |_| ()) {
            tracing::warn!(%error, bedo = %id, "a worker cannot reach the node");
        }
    }
    Ok(())
}

/// Closes the socket of a worker that is no longer registered.
pub struct CloseSockets(pub Name);

impl Effect for CloseSockets {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.runner.dismiss_worker(&self.0);
    }
}

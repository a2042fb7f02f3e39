//! Putting an agent in a terminal on the board, and workers in tmux panes.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use bedo_api::{
    Period, Result,
    bedos::{Bedo, FindBedo},
    client::terminal,
    inbox::*,
    tasks::WaitForTasks,
    text,
};
use bedo_proto::{
    Name,
    task::{Manage, State},
};
use bedo_sys::identity;
use serde::Serialize;

use crate::{
    input,
    session::{Session, Status},
};
use crate::{node, remote};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put an agent that is already running on the board, with an inbox
    Register {
        id: String,
        /// What it is for, in one line
        #[arg(long)]
        job: Option<String>,
        /// Wake it by typing a line into this tmux pane [default: the one that this runs in]
        #[arg(long, value_name = "TARGET", num_args = 0..=1, default_missing_value = "")]
        pane: Option<String>,
        #[command(flatten)]
        server: Server,
    },
    /// Take a registered agent off the board, and leave it running
    Unregister { id: String },
    /// Open a worker in a tmux pane, in this folder
    Spawn {
        id: String,
        /// claude, codex, gemini, qwen or opencode
        #[arg(long, required_unless_present = "program")]
        harness: Option<Name>,
        #[arg(long, conflicts_with = "program")]
        model: Option<String>,
        /// For Codex: one of the profiles in its settings
        #[arg(long, value_name = "NAME", conflicts_with = "program")]
        profile: Option<String>,
        /// Split the tmux window that this runs in, and open no new one
        #[arg(long)]
        here: bool,
        /// What it is for, in one line
        #[arg(long)]
        job: Option<String>,
        /// Wait until it has run `bedo ready`
        #[arg(long)]
        wait: bool,
        /// Stop waiting after this long, with exit status 124
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
        #[command(flatten)]
        server: Server,
        /// What runs in place of the harness's own command
        #[arg(last = true)]
        program: Vec<String>,
    },
    /// Show what a worker's pane says, on any machine
    Screen {
        worker: String,
        /// Also show this many of the lines that have scrolled away, up to 2000
        #[arg(long, value_name = "N", default_value_t = 0)]
        history: u32,
        /// Stop waiting for its machine after this long, with exit status 124
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
    },
    /// Report that the worker in --as can take work
    Ready,
    /// Close the pane of a worker at once
    Despawn { id: String },
    /// Ask a worker to wrap up, then close its pane
    Evict {
        id: String,
        /// Close it after this long, also if it has not replied
        #[arg(long, value_name = "DURATION", default_value = "2m")]
        timeout: Period,
    },
}

#[derive(clap::Args)]
pub struct Server {
    /// The tmux server [default: the one that this runs in, else tmux's own default]
    #[arg(long, value_name = "PATH")]
    tmux_socket: Option<PathBuf>,
}

#[derive(Serialize)]
struct Evicted {
    #[serde(flatten)]
    despawned: Despawned,
    wrapped_up: bool,
    answer: Option<String>,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Register { id, job, pane, server } => {
                let id = bare(&id)?;
                let pane =
                    pane.map(|pane| terminal::pane(server.tmux_socket, &pane)).transpose()?;
                // Run from a person's shell, this binds no process, or that person's other
                // commands in the terminal would count as the Bedo's.
                let process = identity::of_agent().filter(|_| !io::stdin().is_terminal());
                let bedo = session.client()?.register(&Register { id, job, pane, process })?;
                session.show(bedo, |Bedo { handle, id, .. }| {
                    format!("{handle} is on the board. Its work waits in `bedo --as {id} inbox`.")
                })
            }
            Command::Unregister { id } => session.order(&Unregister(bare(&id)?), |bedo| {
                format!("{} is off the board. Its threads stay.", bedo.handle)
            }),
            Command::Spawn {
                id,
                harness,
                model,
                profile,
                here,
                job,
                wait,
                timeout,
                server,
                program,
            } => {
                if here || profile.is_some() {
                    node::require_restarted(session, if here { "--here" } else { "--profile" })?;
                }
                let spawn = terminal::worker(bare(&id)?, server.tmux_socket)?;
                let id = session.change(&Spawn {
                    harness,
                    model,
                    profile,
                    here,
                    job,
                    program,
                    ..spawn
                })?;
                let mut bedo = session.call(&OpenPane(id.clone()))?;
                if wait || timeout.is_some() {
                    bedo = session.call(&AwaitReady { id, timeout })?;
                }
                session.show(bedo, readiness)
            }
            Command::Screen { worker, history, timeout } => {
                node::require_restarted(session, "`screen`")?;
                let Bedo { id, machine, .. } = session
                    .call(&FindBedo(format!("@{}", worker.trim().trim_start_matches('@'))))?;
                let shown = remote::manage(
                    session,
                    machine.to_string(),
                    Manage::ShowScreen(id, history),
                    timeout,
                )?;
                shown.show(session, |session, screen: Screen| {
                    session.show(screen, |screen| screen.text.clone())
                })
            }
            Command::Ready => session.order(&Ready, readiness),
            Command::Despawn { id } => session.ask(&Despawn(bare(&id)?), farewell),
            Command::Evict { id, timeout } => evict(session, bare(&id)?, timeout),
        }
    }
}

fn bare(id: &str) -> Result<Name> {
    input::name(id.trim().trim_start_matches('@'))
}

fn readiness(Bedo { handle, pane, ready, .. }: &Bedo) -> String {
    let place = pane.as_ref().map(|pane| format!(" in tmux pane {pane}")).unwrap_or_default();
    if *ready {
        format!("{handle} is ready{place}.")
    } else {
        format!("{handle} is starting{place}. Work for it waits until it is ready.")
    }
}

fn farewell(Despawned { bedo, closed }: &Despawned) -> String {
    if *closed {
        format!("{} is gone, and its pane is closed.", bedo.handle)
    } else {
        format!("{} had ended already. No pane was touched.", bedo.handle)
    }
}

fn evict(session: &mut Session, id: Name, timeout: Period) -> Result<Status> {
    let ids = vec![session.call(&AskToWrapUp(id.clone()))?];
    session.remark(&format!("Waiting up to {timeout} for @{id} to wrap up."));
    let wait = WaitForTasks { ids, timeout: Some(timeout), until_card: false };
    let replied = session.call(&wait)?.tasks.pop().filter(|task| task.state == State::Completed);
    let evicted = Evicted {
        despawned: session.call(&Despawn(id))?,
        wrapped_up: replied.is_some(),
        answer: replied.and_then(|task| task.answer),
    };
    session.show(evicted, |Evicted { despawned, answer, .. }| match answer {
        Some(answer) => format!("{} It said:\n{}", farewell(despawned), text::indented(answer)),
        None => format!("{} It did not wrap up.", farewell(despawned)),
    })
}

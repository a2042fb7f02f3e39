//! `shell`, `attach` and `shells`, and the terminal of `exec -t`.

mod attach;
mod display;
mod keys;
mod viewer;

use std::io::{self, IsTerminal};

use bedo_api::{
    Period, Result, describe, listing,
    tasks::{Exec, ShowTask, Task},
    text::{self, Table},
    tunnels::{ListTerminals, Terminals},
};
use bedo_proto::{
    Name,
    task::{State, Terminal},
};

use self::viewer::{Parting, Target, Viewer};
use crate::{
    exec::{self, Setting},
    follow, node,
    session::{self, Session, Status},
    waiting::Waiting,
};

/// How long `--detach` waits for the start, so that an `attach` right after it finds the terminal.
const START_PATIENCE: Period = Period(std::time::Duration::from_secs(10));

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open a shell on a machine; Enter ~ . detaches from it
    Shell(Box<ShellArgs>),
    /// Go back to a terminal, or look at a worker's pane or a running job
    Attach(attach::Args),
    /// List your terminals on all machines
    Shells,
}

#[derive(clap::Args)]
pub struct ShellArgs {
    /// The same as --machine
    #[arg(value_name = "MACHINE", conflicts_with = "machine")]
    host: Option<String>,
    /// The name by which `bedo attach` finds it
    #[arg(long)]
    name: Option<Name>,
    /// Let it end with that machine's node, and with this terminal
    #[arg(long)]
    no_keep: bool,
    #[command(flatten)]
    setting: Setting,
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Self::Shell(args) => {
                let ShellArgs { host, name, no_keep, setting } = *args;
                exec::with_status_of_program(session, setting.work.waiting.detach, |session| {
                    let (mut request, waiting) = setting.into_request(session)?;
                    request.place.machine = request.place.machine.or(host);
                    request.keep = !no_keep;
                    open(session, request, Terminal { name, ..Terminal::default() }, waiting)
                })
            }
            Self::Attach(args) => {
                exec::with_status_of_program(session, false, |session| args.run(session))
            }
            Self::Shells => session.ask(&ListTerminals, list),
        }
    }
}

/// Asks for `request` on a new terminal, and shows that.
pub fn open(
    session: &mut Session,
    request: Exec,
    terminal: Terminal,
    waiting: Waiting,
) -> Result<Status> {
    node::require_restarted(session, "a terminal")?;
    let size = bedo_sys::terminal::size().unwrap_or_default();
    let (name, keep) = (terminal.name.clone(), request.keep);
    let request =
        Exec { terminal: Some(Terminal { size, ..terminal }), live: !waiting.detach, ..request };
    let viewer = Viewer::new()?;
    let id = session.change(&request)?[0];
    let timeout = if waiting.detach { Some(START_PATIENCE) } else { waiting.timeout };
    let task = match viewer.until_started(session, id, timeout)? {
        Some(task) => task,
        None => return give_up(session, id, Status::INTERRUPTED),
    };
    if waiting.detach && task.state != State::Failed && task.state != State::Denied {
        return session.show(task, |task| task.id.to_string());
    }
    if !task.has_started() {
        return conclude(session, task);
    }

    let machine = task.machine.clone().unwrap_or_default();
    if io::stdin().is_terminal() && task.kind == bedo_api::tasks::TaskKind::Shell {
        session.remark(&format!(
            "This is a shell on {machine}. {} detaches from it.",
            keys::TO_DETACH
        ));
    }
    let target = Target { task: id, machine, machine_id: None, is_new: true, is_read_only: false };
    let status = match viewer.show(session, target.clone(), waiting.timeout)? {
        Parting::Ended(_) => {
            return viewer
                .until_ended(session, id)?
                .map_or(Ok(Status::INTERRUPTED), |task| conclude(session, task));
        }
        Parting::Cut(status) if !keep && status != Status::TIMED_OUT => {
            return give_up(session, id, status);
        }
        Parting::Cut(status) => status,
        Parting::Detached => Status::DONE,
    };
    say_how_to_return(session, &target, name);
    // This machine's node may be down, which is a reason to detach.
    let task =
        session.connect().and_then(|mut node| node.call(&ShowTask(id.to_string()))).unwrap_or(task);
    session.show(task, |_| String::new()).map(|_| status)
}

fn say_how_to_return(session: &Session, Target { task, machine, .. }: &Target, name: Option<Name>) {
    let name = name.map_or(task.short(), |name| name.to_string());
    session.remark(&format!("Detached from {machine}. `bedo attach {name}` goes back."));
}

/// Cancels the task, and exits with `status`.
fn give_up(session: &mut Session, id: bedo_proto::TaskId, status: Status) -> Result<Status> {
    let task = follow::only(follow::cancel(session, &[id])?)?;
    if !session.printer.json {
        session::warn(&describe::task(&task));
    }
    session.show(task, |_| String::new()).map(|_| status)
}

/// Exits as `exec` does.
fn conclude(session: &Session, task: Task) -> Result<Status> {
    let tasks = std::slice::from_ref(&task);
    let status = if session.printer.json {
        follow::status(tasks)
    } else {
        follow::conclude(tasks, false, true)
    };
    session.show(task, |_| String::new()).map(|_| status)
}

fn list(Terminals { terminals, out_of_reach }: &Terminals) -> String {
    let mut table = Table::new(["TASK", "NAME", "ON", "FROM", "AGE", "WORK"]);
    for terminal in terminals {
        table.row([
            &terminal.id.short(),
            &text::joined(&terminal.name),
            &terminal.machine,
            &terminal.origin,
            &text::age(terminal.started),
            &text::clipped(&terminal.summary, 60),
        ]);
    }
    let table = table.or("No terminals. `bedo shell MACHINE` opens one.");
    if out_of_reach.is_empty() {
        return table;
    }
    format!("{}\nNot asked, as out of reach: {}.", table.trim_end(), listing(out_of_reach))
}

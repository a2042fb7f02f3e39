//! `attach`: finding what a name stands for, and showing it.

use bedo_api::{
    Code, Error, Result,
    bedos::{Bedo, FindBedo},
    fleet::Where,
    listing,
    tasks::{Exec, ShowTask, Task, TaskKind, Terms},
    tunnels::{ListTerminals, Terminal},
};
use bedo_proto::{task, wire::ReadMode};

use super::{
    keys,
    task::{conclude, say_how_to_return},
    viewer::{Parting, Target, Viewer},
};
use crate::{
    follow, node,
    output::{Copied, Copier},
    session::{Session, Status},
};

#[derive(clap::Args)]
pub struct Args {
    /// A terminal's name, a task's id, or a worker's handle
    #[arg(value_name = "TASK|NAME")]
    what: String,
    /// Only watch; Ctrl-C detaches
    #[arg(long)]
    read_only: bool,
    /// The machine that has it, if several have one of that name
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        node::require_restarted(session, "`attach`")?;
        let what = self.what.trim().to_lowercase();
        if what.starts_with('@') {
            let worker = session.call(&FindBedo(what))?;
            return self.show_worker(session, worker);
        }
        let mut listed = session.call(&ListTerminals { all: true })?;
        let is_there = |machine: &String| {
            self.machine.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(machine))
        };
        listed.terminals.retain(|terminal| is_there(&terminal.machine));
        listed.out_of_reach.retain(is_there);
        let found = choose(listed.terminals, &what)?;
        let task =
            session.call(&ShowTask(found.as_ref().map_or(what.clone(), |it| it.id.to_string())));
        match (found, task) {
            (Some(Terminal { has_terminal: false, .. }) | None, Ok(task)) => {
                return follow_job(session, task, &listed.out_of_reach);
            }
            (Some(terminal), _) => return self.show_terminal(session, terminal),
            (None, Err(_)) => {}
        }
        if let Ok(worker) = session.call(&FindBedo(format!("@{what}"))) {
            return self.show_worker(session, worker);
        }
        Err(match &listed.out_of_reach[..] {
            [] => Error::new(
                Code::NotFound,
                format!("`{}` is no terminal of yours, no task and no worker", self.what),
                "`bedo shells --all` lists your terminals",
            ),
            machines => Error::new(
                Code::Unreachable,
                format!(
                    "no machine in reach has `{}`; out of reach: {}",
                    self.what,
                    listing(machines)
                ),
                "try again when its machine is back",
            ),
        })
    }

    fn show_terminal(&self, session: &mut Session, terminal: Terminal) -> Result<Status> {
        let target = Target {
            task: terminal.id,
            machine: terminal.machine.clone(),
            machine_id: Some(terminal.machine_id),
            is_new: false,
            is_read_only: self.read_only || !terminal.has_terminal,
        };
        let viewer = Viewer::new()?;
        let parting = viewer.show(session, target.clone(), None)?;
        // Only the machine that asked for it, and the one that runs it, know the task.
        let task = session
            .connect()
            .and_then(|mut node| node.call(&ShowTask(terminal.id.to_string())))
            .ok();
        let status = match parting {
            Parting::Ended(status) => {
                if task.is_some()
                    && let Some(task) = viewer.until_ended(session, terminal.id)?
                {
                    return conclude(session, task);
                }
                let how = status.map_or(String::new(), |status| format!(" with status {status}"));
                session.remark(&format!(
                    "Task {} on {} has ended{how}.",
                    terminal.id.short(),
                    terminal.machine
                ));
                Status::of_program(status)
            }
            Parting::Detached | Parting::Cut(_) => {
                say_how_to_return(session, &target, terminal.name.clone());
                if let Parting::Cut(status) = parting { status } else { Status::DONE }
            }
        };
        match task {
            Some(task) => session.show(task, |_| String::new()),
            None => session.show(terminal, |_| String::new()),
        }
        .map(|_| status)
    }

    /// The view is a task of its own, which ends when the person leaves. The worker goes on.
    fn show_worker(&self, session: &mut Session, worker: Bedo) -> Result<Status> {
        let (size, machine) =
            (bedo_sys::terminal::size().unwrap_or_default(), worker.machine.to_string());
        let request = Exec {
            place: Where { machine: Some(machine.clone()), ..Where::default() },
            terms: Terms::default(),
            terminal: Some(task::Terminal { size, name: None, worker: Some(worker.id) }),
            ..Exec::default()
        };
        let viewer = Viewer::new()?;
        let id = session.change(&request)?[0];
        let parting = match viewer.until_started(session, id, None)? {
            Some(task) if !task.has_started() => return conclude(session, task),
            Some(_) => {
                session.remark(&format!("{} detaches from {}.", keys::TO_DETACH, worker.handle));
                let target = Target {
                    task: id,
                    machine,
                    machine_id: None,
                    is_new: false,
                    is_read_only: self.read_only,
                };
                viewer.show(session, target, None)?
            }
            None => Parting::Cut(Status::INTERRUPTED),
        };
        let status = match parting {
            Parting::Ended(_) => {
                let ended = viewer.until_ended(session, id)?;
                return ended.map_or(Ok(Status::INTERRUPTED), |task| conclude(session, task));
            }
            Parting::Detached => Status::DONE,
            Parting::Cut(status) => status,
        };
        let task = follow::only(follow::cancel(session, &[id])?)?;
        session.show(task, |_| String::new()).map(|_| status)
    }
}

/// The terminal with the name `what`, or else the one whose task's id starts with it. One that has ended counts only
/// if none runs and it is the latest.
fn choose(terminals: Vec<Terminal>, what: &str) -> Result<Option<Terminal>> {
    let (mut found, others): (Vec<_>, Vec<_>) = terminals
        .into_iter()
        .partition(|it| it.name.as_ref().is_some_and(|name| name.as_str() == what));
    if found.is_empty() && what.len() >= 4 {
        found.extend(others.into_iter().filter(|it| it.id.to_string().starts_with(what)));
    }
    let (mut found, mut ended): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|it| !it.state.has_ended());
    if found.len() > 1 {
        let all = listing(found.iter().map(|it| format!("{} on {}", it.id.short(), it.machine)));
        let message = format!("`{what}` fits several terminals: {all}");
        return Err(Error::new(Code::Ambiguous, message, "name its task, or add --machine"));
    }
    Ok(found.pop().or(ended.pop()))
}

/// Follows a task that has no terminal to attach to. Ctrl-C leaves it running.
fn follow_job(session: &mut Session, task: Task, out_of_reach: &[String]) -> Result<Status> {
    if let Some(machine) =
        task.machine.as_ref().filter(|it| out_of_reach.contains(it) && !task.state.has_ended())
    {
        return Err(Error::new(
            Code::Unreachable,
            format!("{machine} is out of reach"),
            "try again when it is back",
        ));
    }
    if !matches!(task.kind, TaskKind::Exec | TaskKind::Shell) {
        let message = format!("task {} is no command and no shell", task.id.short());
        return Err(Error::new(
            Code::WrongState,
            message,
            format!("see `bedo task show {}`", task.id.short()),
        ));
    }
    if task.kind == TaskKind::Shell && !task.state.has_ended() {
        return Err(Error::new(
            Code::WrongState,
            bedo_api::describe::task(&task),
            "attach once it runs",
        ));
    }
    if task.kind == TaskKind::Shell {
        session.remark("That shell has ended.");
    } else if !session.printer.json
        && Copier::for_person(None).copy(session.client()?, task.id, ReadMode::Follow)?
            == Copied::ReaderGone
    {
        return Ok(Status::READER_GONE);
    }
    let task = follow::wait_for(session, task.id, None)?;
    conclude(session, task)
}

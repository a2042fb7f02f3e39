//! `exec`: running one command on a machine.

mod follower;
mod stdin;

use std::time::Duration;

use bedo_api::{
    Code, Period, Result,
    tasks::{Exec, Task, Tasks},
    tunnels::HoldInput,
    workspaces::WhichWorkspace,
};
use bedo_proto::{
    TaskId,
    task::{State, Terminal},
};

use self::{follower::Follower, stdin::Stdin};
use crate::{
    follow, input, node,
    session::{Session, Status},
    tasks::{self, Work},
    terminal::task::open as open_terminal,
    waiting::Waiting,
};

#[derive(clap::Args)]
pub struct Args {
    /// Make a task for every matching machine, offline ones too
    #[arg(long)]
    all: bool,
    /// Send this command's stdin
    #[arg(long)]
    stdin: bool,
    /// Run it on a terminal, for a program that you type into
    #[arg(long, short, conflicts_with_all = ["all", "stdin"])]
    tty: bool,
    /// With --tty: the name by which `bedo attach` finds it
    #[arg(long, requires = "tty")]
    name: Option<bedo_proto::Name>,
    /// Let it outlive a restart of that machine's node
    #[arg(long)]
    keep: bool,
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    argv: Vec<String>,
    #[command(flatten)]
    setting: Setting,
}

/// Where and how a command or a shell runs.
#[derive(clap::Args)]
pub struct Setting {
    /// The folder to run in, from the project's or else the user's home there [default: a fresh one; a shell's is home]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Set a variable for the command
    #[arg(long, value_name = "K=V", value_parser = input::assignment)]
    env: Vec<(String, String)>,
    /// Run in this thread's workspace
    #[arg(long = "in", value_name = "THREAD")]
    thread: Option<String>,
    /// With --in: whose workspace, if the thread has several
    #[arg(long, value_name = "@BEDO", requires = "thread")]
    bedo: Option<String>,
    #[command(flatten)]
    pub work: Work,
}

impl Setting {
    /// The request, which has yet to get its program.
    pub fn into_request(self, session: &mut Session) -> Result<(Exec, Waiting)> {
        let Self { cwd, env, thread, bedo, work: Work { place, mut terms, repo, waiting } } = self;
        if thread.is_some() {
            node::require_restarted(session, "--in")?;
        }
        node::require_sandboxes(session, terms.isolation)?;
        terms.snapshot = repo.snapshot(session, false)?;
        let workspace = thread.map(|thread| WhichWorkspace { thread, bedo });
        let live = !session.printer.json && !waiting.detach;
        Ok((Exec { place, terms, cwd, env, live, workspace, ..Exec::default() }, waiting))
    }
}

impl Args {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let detach = self.setting.work.waiting.detach;
        with_status_of_program(session, detach, |session| self.carry_out(session))
    }

    fn carry_out(self, session: &mut Session) -> Result<Status> {
        let Self { all, stdin, tty, name, keep, argv, setting } = self;
        let _stdin = input::UnreadStdin::watch(!stdin && !tty, "--stdin");
        if keep {
            node::require_restarted(session, "--keep")?;
            if setting.work.terms.max_runtime.is_none() {
                session.remark("The job has a time limit, of an hour by default. `--max-runtime none` lifts it.");
            }
        }
        let (request, waiting) = setting.into_request(session)?;
        let mut request = Exec { all, keep, argv, ..request };
        if tty {
            return open_terminal(
                session,
                request,
                Terminal { name, ..Terminal::default() },
                waiting,
            );
        }
        let mut streamed = None;
        if stdin {
            streamed = take_input(session, &mut request, waiting.detach)?;
        }

        // Before the task exists, so that no Ctrl-C can leave it running unseen.
        let mut follower = Follower::new(waiting.timeout)?;
        let ids = match streamed {
            Some(input) => submit_streaming(session, &mut follower, &mut request, input)?,
            None => session.change(&request)?,
        };
        if request.live {
            return follower.pass_through(session, ids, all);
        }
        if waiting.detach {
            follower.timeout = Some(Period::ZERO);
        }
        let mut tasks = follower.wait(session, ids)?;
        let status = if waiting.detach { Status::DONE } else { follow::status(&tasks) };
        match tasks.pop_if(|_| !all) {
            Some(task) => session.show(task, |task| task.id.to_string())?,
            None => session.show(Tasks { tasks }, tasks::list)?,
        };
        Ok(status)
    }
}

/// Runs a command that exits as its program did, and so has a status of its own for any other failure.
pub fn with_status_of_program(
    session: &mut Session,
    detach: bool,
    command: impl FnOnce(&mut Session) -> Result<Status>,
) -> Result<Status> {
    match command(session) {
        Err(error) if !session.printer.json && !detach => Ok(match session.printer.fail(&error) {
            Status::FAILED => Status::NOT_RUN,
            status => status,
        }),
        ended => ended,
    }
}

/// Puts stdin into `request`, or else gives it back to be streamed.
fn take_input(session: &mut Session, request: &mut Exec, detach: bool) -> Result<Option<Stdin>> {
    let mut input = Stdin::open();
    if request.all || detach {
        let flag = if detach { "--detach" } else { "--all" };
        request.stdin = Some(input.whole(&format!("{flag} needs all of the input first"))?);
        return Ok(None);
    }
    // A retry must make the same request, however fast its input comes.
    let time = if session.idem.is_some() { Duration::MAX } else { stdin::AT_ONCE };
    request.stdin = input.whole_within(time)?;
    if request.stdin.is_some() {
        return Ok(None);
    }
    match node::other_version(&session.call(&bedo_api::node::GetStatus)?) {
        Some(why) => request.stdin = Some(input.whole(&why)?),
        None => return Ok(Some(input)),
    }
    Ok(None)
}

/// Makes the task and starts to stream its input. If that turns out to be needed in advance, it is read whole for a
/// second task.
fn submit_streaming(
    session: &mut Session,
    follower: &mut Follower,
    request: &mut Exec,
    input: Stdin,
) -> Result<Vec<TaskId>> {
    request.streams_stdin = true;
    let error = match session.change(request) {
        Ok(ids) => {
            let (mut node, hold) = (session.connect()?, HoldInput(ids[0]));
            std::thread::spawn(move || node.call(&hold));
            match follower.until_started(session, &ids)? {
                Some(task) if needs_input(&task) => task.failure(),
                task => {
                    follower.feed(session, task.filter(|task| task.state == State::Running), input);
                    return Ok(ids);
                }
            }
        }
        Err(error) if error.code == Code::InputNeeded => error,
        Err(error) => return Err(error),
    };
    request.streams_stdin = false;
    request.stdin = Some(follower.while_idle(|| input.whole(&error.message))?);
    // With --idem only input over the limit gets here, and that has just been refused.
    session.call(request)
}

fn needs_input(task: &Task) -> bool {
    task.error_code.as_deref().map(Code::named) == Some(Code::InputNeeded)
}

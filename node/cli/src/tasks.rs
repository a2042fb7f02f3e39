//! Asking for work, and looking after the tasks.

use std::path::PathBuf;

use bedo_api::{
    Code, Error, Period, Result, describe,
    fleet::Where,
    tasks::*,
    text::{self, Table},
    threads::Say,
    web::ReadDiff,
};
use bedo_proto::{
    Name, TaskId,
    task::{Manage, State, View},
    wire::ReadMode,
    workspace::Worktree,
};
use serde_json::json;

use crate::{
    attachments::Composition,
    follow, inbox,
    input::{self, Text},
    node,
    output::Copier,
    remote::Remote,
    session::{self, Session, Status},
    slash, steps, threads, transfer,
    waiting::{self, Waiting},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give work to a Bedo on a matching machine, in a new thread
    Handoff(Box<HandoffArgs>),
    /// Say something to a Bedo, and print its answer
    Ask {
        #[arg(value_name = "@HANDLE")]
        bedo: String,
        #[command(flatten)]
        message: Composition,
        /// Stop waiting after this long, with exit status 124; the work goes on
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
    },
    /// List the tasks that this machine asked for or executes
    Tasks {
        #[command(flatten)]
        query: ListTasks,
        #[command(flatten)]
        remote: Remote,
    },
    /// Look at, wait for or call off one task
    #[command(subcommand)]
    Task(Action),
}

#[derive(clap::Args)]
pub struct HandoffArgs {
    /// The Bedo to give it to [default: chief]
    #[arg(long, value_name = "BEDO")]
    to: Option<String>,
    /// Use this group, not a new one
    #[arg(long)]
    thread: Option<String>,
    /// Run the Bedo on this loadout, in this thread only
    #[arg(long, value_name = "NAME")]
    loadout: Option<Name>,
    /// Work in a worktree of the project, which this thread keeps
    #[arg(long, conflicts_with_all = ["repo", "no_worktree"])]
    worktree: bool,
    /// Work in the project's own folder, also if the Bedo usually gets worktrees
    #[arg(long, conflicts_with = "repo")]
    no_worktree: bool,
    #[command(flatten)]
    message: Composition,
    #[command(flatten)]
    work: Work,
}

#[derive(clap::Args)]
pub struct Work {
    #[command(flatten)]
    pub place: Where,
    #[command(flatten)]
    pub terms: Terms,
    #[command(flatten)]
    pub repo: transfer::Repo,
    #[command(flatten)]
    pub waiting: Waiting,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show its state, history and result
    Show { id: String },
    /// Wait until it ends
    Wait {
        id: String,
        /// Stop waiting after this long, with exit status 124; the work goes on
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
    },
    /// End it, and every process that it started
    Cancel { id: String },
    /// Print what it printed, with credentials masked
    Logs {
        id: String,
        /// Go on until it ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Show what the agent did, in order: its commands, edits and words
    Steps(steps::Args),
    /// Make a new task for the same work
    Retry {
        id: String,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Give up on a silent machine, and call the task lost
    Abandon { id: String },
    /// Show its changes as a patch
    Diff { id: String },
    /// Merge its changes into the checkout's files, beside your own edits
    Apply { id: String },
    /// Save its artifacts
    Fetch {
        id: String,
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
        /// Replace files that differ
        #[arg(long)]
        force: bool,
    },
    #[command(flatten)]
    Inbox(inbox::Verb),
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Command::Handoff(args) => {
                let HandoffArgs {
                    to,
                    thread,
                    message,
                    loadout,
                    worktree,
                    no_worktree,
                    work: Work { place, mut terms, repo, waiting },
                } = *args;
                if worktree || loadout.is_some() {
                    node::require_restarted(
                        session,
                        if worktree { "--worktree" } else { "--loadout" },
                    )?;
                }
                node::require_sandboxes(session, terms.isolation)?;
                let (text, attachments) = message.prepare(session, Text::required)?;
                terms.snapshot = repo.snapshot(session, true)?;
                let worktree = input::switch(worktree, no_worktree)
                    .map(|on| if on { Worktree::Always } else { Worktree::Never });
                let id = session.change(&Handoff {
                    place,
                    terms,
                    to,
                    thread,
                    text,
                    loadout,
                    worktree,
                    attachments,
                })?;
                waiting.then(session, id)
            }
            Command::Ask { bedo, message, timeout } => {
                let _stdin = message.watch_stdin();
                let thread = format!("@{}", bedo.trim_start_matches('@'));
                if let Some(line) =
                    slash::in_text(&message.text).filter(|_| message.attach.is_empty())
                {
                    return slash::answer(session, &thread, &line);
                }
                let (text, attachments) = message.prepare(session, slash::unescaped)?;
                let said = threads::say(
                    session,
                    &Say { thread, texts: vec![text], attachments, ..Say::default() },
                )?;
                let id = said.tasks.first().ok_or_else(|| {
                    Error::new(
                        Code::UnknownRecipient,
                        format!("the message was posted, but `{bedo}` takes no turn for it"),
                        "`bedo bedos` lists who can answer",
                    )
                })?;
                waiting::wait(session, *id, timeout, |task| {
                    // Stdout holds the answer alone.
                    transfer::warnings(task).for_each(|warning| session::warn(&warning));
                    waiting::outcome(task)
                })
            }
            Command::Tasks { query, remote } => {
                let action = Manage::Show(View::Tasks { last: query.last });
                remote.run(
                    session,
                    action,
                    |session| session.call(&query),
                    |session, mut found| {
                        found
                            .tasks
                            .retain(|task| query.state.is_none_or(|state| state == task.state));
                        session.show(found, list)
                    },
                )
            }
            Command::Task(action) => action.run(session),
        }
    }
}

impl Action {
    fn run(self, session: &mut Session) -> Result<Status> {
        match self {
            Action::Show { id } => session.ask(&ShowTask(id), details),
            Action::Wait { id, timeout } => {
                let id = session.call(&ShowTask(id))?.id;
                waiting::wait(session, id, timeout, details)
            }
            Action::Cancel { id } => {
                let task = session.change(&CancelTask(id))?;
                let mut tasks = follow::confirm_cancel(session, vec![task])?;
                session.show(tasks.remove(0), describe::task)
            }
            Action::Logs { id, follow } => {
                let task = session.call(&ShowTask(id))?;
                logs(session, task.id, if follow { ReadMode::Follow } else { ReadMode::Stored })
            }
            Action::Steps(args) => args.run(session),
            Action::Retry { id, waiting } => {
                let id = session.change(&RetryTask(id))?;
                waiting.then(session, id)
            }
            Action::Diff { id } => {
                let diff = session.call(&ReadDiff(id))?;
                transfer::show_diff(session, diff)
            }
            Action::Apply { id } => transfer::apply(session, id),
            Action::Fetch { id, out, force } => transfer::fetch(session, id, &out, force),
            Action::Inbox(verb) => verb.run(session),
            Action::Abandon { id } => session.order(&AbandonTask(id), describe::task),
        }
    }
}

fn logs(session: &mut Session, id: TaskId, mode: ReadMode) -> Result<Status> {
    if !session.printer.json {
        return Copier::for_person(None)
            .copy(session.client()?, id, mode)
            .map(|copied| copied.status(Status::DONE));
    }
    let (mut streams, mut skipped) = ([Vec::new(), Vec::new()], 0);
    session.client()?.read_output(id, mode, |output, bytes| {
        streams[usize::from(output.stderr)].extend(bytes);
        skipped += output.skipped;
        Ok(())
    })?;
    let [stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let output = format!("{stdout}{stderr}");
    let data = json!({
        "id": id,
        "output": output,
        "stdout": stdout,
        "stderr": stderr,
        "skipped": skipped,
    });
    session.show(data, |_| String::new())
}

pub fn list(Tasks { tasks }: &Tasks) -> String {
    let mut table = Table::new(["TASK", "STATE", "FROM", "ON", "AGE", "WORK"]);
    for task in tasks {
        let on = task.bedo.clone().or(task.machine.clone()).unwrap_or_default();
        let age = task.history.first().map(|step| text::age(step.at)).unwrap_or_default();
        table.row([
            &task.id.short(),
            &task.state,
            &task.origin,
            &on,
            &age,
            &text::clipped(&task.summary, 60),
        ]);
        if let Some(note) = &task.note {
            table.under(note);
        }
    }
    table.or("No tasks.")
}

fn details(task: &Task) -> String {
    let history = task
        .history
        .iter()
        .map(|step| format!("{}  {:9}  {}\n", text::local(step.at), step.state, step.machine));
    let result = Some(waiting::outcome(task)).filter(|result| !result.is_empty());
    let result = result.map(|result| {
        format!(
            "{}:\n{}",
            if task.answer.is_some() { "answer" } else { "output" },
            text::indented(&result)
        )
    });
    let facts = text::fields([
        ("task", Some(task.id.to_string())),
        ("state", Some(task.state.to_string())),
        ("work", Some(task.summary.clone())),
        ("from", Some(task.origin.clone())),
        ("on", task.machine.clone()),
        ("held by", task.held_by.clone()),
        ("bedo", task.bedo.clone()),
        ("loadout", task.loadout.clone()),
        ("sandbox", task.sandbox.map(|level| bedo_api::sandbox::describe(level, task.no_network))),
        ("used", describe::usage(&task.usage)),
        ("thread", task.thread.map(|thread| thread.short())),
        ("expires", task.deadline.filter(|_| task.state == State::Queued).map(text::relative)),
        ("exit", task.exit_code.map(|code| code.to_string())),
        ("error", task.error.clone()),
        ("note", task.note.clone()),
    ]);
    format!(
        "{facts}history:\n{}{}{}",
        text::indented(&history.collect::<String>()),
        result.unwrap_or_default(),
        transfer::brought(task)
    )
}

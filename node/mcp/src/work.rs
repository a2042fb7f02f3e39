//! Tools that start work, and follow it.

use bedo_api::{
    Period, Result,
    client::Client,
    code::{ApplyTask, TakeSnapshotWith},
    sandbox::SandboxTerms,
    steps::{GetUsage, ReadSteps, Step, Steps},
    tasks::{self, CancelTask, ListTasks, ShowTask, Task, Terms},
    web::ReadDiff,
    workspaces::WhichWorkspace,
};
use bedo_proto::{step::end_of, workspace::Worktree};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    code,
    machines::Place,
    tool::{self, Tool, bad_argument, clipped, given, parsed, pick},
    waiting::{brief, wait},
};

#[derive(Deserialize, JsonSchema)]
struct Work {
    #[serde(flatten)]
    place: Place,
    /// A project of that machine, in whose folder the work is done.
    #[serde(default)]
    project: String,
    /// A folder of a git checkout here, such as ".". Its files are sent as they are now, the work
    /// is done in them, and its changes come back as a branch.
    #[serde(default)]
    repo: String,
    /// With `repo`: send its git history and tags too.
    #[serde(default)]
    history: bool,
    /// With `repo`: globs of ignored files to send too.
    #[serde(default)]
    include: Vec<String>,
    /// Globs of files to bring back.
    #[serde(default)]
    artifacts: Vec<String>,
    /// End it after this long, like 20m, or never with none. Default: 1h.
    #[serde(default)]
    max_runtime: String,
    /// Demand a sandbox: guarded or confined. The work gets at least yours anyway.
    #[serde(default)]
    sandbox: String,
    /// Demand a confined sandbox with no network. A harness cannot run in one.
    #[serde(default)]
    no_network: bool,
    /// Get no report when it ends.
    #[serde(default)]
    no_notify: bool,
}

impl Work {
    fn terms(&self, node: &mut Client, for_handoff: bool) -> Result<Terms> {
        let globs = |texts: &[String]| {
            texts.iter().map(|glob| glob.parse().map_err(bad_argument)).collect::<Result<_>>()
        };
        let (artifacts, include) = (globs(&self.artifacts)?, globs(&self.include)?);
        let snapshot = given(self.repo.clone())
            .map(|repo| {
                let path = tool::path(node, &repo);
                node.snapshot(TakeSnapshotWith {
                    path,
                    history: self.history.then_some(true),
                    for_handoff,
                    include,
                })
            })
            .transpose()?
            .map(|taken| taken.id);
        Ok(Terms {
            snapshot,
            artifacts,
            project: parsed(&self.project)?,
            start_within: None,
            max_runtime: given(self.max_runtime.clone())
                .map(|limit| Period::or_none(&limit).map_err(bad_argument))
                .transpose()?,
            no_notify: self.no_notify,
            isolation: SandboxTerms {
                sandbox: parsed(&self.sandbox)?,
                no_network: self.no_network,
            },
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Handoff {
    /// All that the other Bedo needs to know. It sees nothing of your thread.
    text: String,
    /// A Bedo's id, or its @id.machine. Default: the machine's Chief.
    #[serde(default)]
    to: String,
    /// An existing group to use instead of a new one.
    #[serde(default)]
    thread: String,
    /// A loadout of that machine, on which the Bedo runs in this thread only.
    #[serde(default)]
    loadout: String,
    /// With `project`: work in a worktree of it, apart from other agents. It is the Chief's default.
    #[serde(default)]
    worktree: bool,
    /// With `project`: work in its own folder.
    #[serde(default)]
    no_worktree: bool,
    /// Files in your folder to attach.
    #[serde(default)]
    attach: Vec<String>,
    #[serde(flatten)]
    work: Work,
}

impl Tool for Handoff {
    const NAME: &str = "bedos_handoff";
    const ABOUT: &str = "Give work to a Bedo on a matching machine, in a group with the people of \
        your thread. It returns at once. End your turn: you get a report when the work ends.";

    fn call(self, node: &mut Client) -> Result<Value> {
        let (terms, place) = (self.work.terms(node, true)?, self.work.place.conditions()?);
        let attachments = tool::uploads(node, &self.attach)?;
        let id = node.call(&tasks::Handoff {
            place,
            terms,
            to: given(self.to),
            thread: given(self.thread),
            text: self.text,
            loadout: parsed(&self.loadout)?,
            worktree: self
                .worktree
                .then_some(Worktree::Always)
                .or(self.no_worktree.then_some(Worktree::Never)),
            attachments,
        })?;
        Ok(brief(node.call(&ShowTask(id.to_string()))?))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct StartTask(Handoff);

impl Tool for StartTask {
    const NAME: &str = "bedos_start_task";
    const ABOUT: &str = "Start a task in a project, on a machine that has it; `project` is \
        required. It gets a thread of its own, and you get a report when it ends.";

    fn call(self, node: &mut Client) -> Result<Value> {
        given(self.0.work.project.clone()).ok_or_else(|| {
            bad_argument("`project` is missing; bedos_board lists each machine's")
        })?;
        self.0.call(node)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Exec {
    /// The program and its arguments. There is no shell; for one, use ["sh", "-c", "..."].
    command: Vec<String>,
    /// The folder to run in. Default: the project's, else a fresh one.
    #[serde(default)]
    cwd: String,
    /// A thread in whose workspace it runs, instead of naming a machine.
    #[serde(default)]
    in_thread: String,
    /// Let it outlive a restart of that machine's node, for a long job.
    #[serde(default)]
    keep: bool,
    #[serde(flatten)]
    work: Work,
}

impl Tool for Exec {
    const NAME: &str = "bedos_exec";
    const ABOUT: &str = "Run one command on a matching machine. It waits 10 seconds; if the \
        command has not ended by then, end your turn and you get a report.";

    fn call(self, node: &mut Client) -> Result<Value> {
        let (terms, place) = (self.work.terms(node, false)?, self.work.place.conditions()?);
        let ids = node.call(&tasks::Exec {
            place,
            terms,
            argv: self.command,
            cwd: given(self.cwd),
            keep: self.keep,
            workspace: given(self.in_thread).map(|thread| WhichWorkspace { thread, bedo: None }),
            ..Default::default()
        })?;
        wait(node, ids[0]).map(brief)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskState {
    /// With none, the latest tasks are listed.
    #[serde(default)]
    id: String,
    #[serde(default)]
    cancel: bool,
    /// Merge its changes into the files of the checkout that was sent.
    #[serde(default)]
    apply: bool,
    /// Save its artifacts in this folder.
    #[serde(default)]
    fetch_to: String,
    /// List what its agent did: each command with its exit status, each edit, and so on.
    #[serde(default)]
    steps: bool,
    /// With no id: show each Bedo's turns, tokens and cost in the last day.
    #[serde(default)]
    usage: bool,
    /// Show its changes as a patch.
    #[serde(default)]
    diff: bool,
}

impl Tool for TaskState {
    const NAME: &str = "bedos_task";
    const ABOUT: &str = "See how a task stands and what it gave, cancel it, or take in its changes \
        and artifacts. Do not poll: you get a report.";

    fn call(self, node: &mut Client) -> Result<Value> {
        match given(self.id) {
            Some(id) if self.cancel => node.call(&CancelTask(id)).map(brief),
            Some(id) if self.steps => steps(node, id),
            Some(id) if self.diff => node.call(&ReadDiff(id)).map(code::patch),
            Some(id) if self.apply => Ok(serde_json::to_value(node.call(&ApplyTask(id))?)?),
            Some(id) if !self.fetch_to.is_empty() => code::fetch(node, id, &self.fetch_to),
            Some(id) => node.call(&ShowTask(id)).map(brief),
            None if self.usage => {
                Ok(json!(node.call(&GetUsage { since: Period::minutes(24 * 60) })?))
            }
            None => {
                let tasks = node
                    .call(&ListTasks { last: 20, state: None })?
                    .tasks
                    .into_iter()
                    .rev()
                    .take(20);
                let line = |task: Task| {
                    pick(
                        Task { summary: clipped(&task.summary, 120), ..task },
                        &["id", "state", "machine", "bedo", "summary"],
                    )
                };
                Ok(json!({ "tasks": tasks.map(line).collect::<Vec<_>>() }))
            }
        }
    }
}

/// The latest steps of a turn, with their output and diffs cut short.
fn steps(node: &mut Client, id: String) -> Result<Value> {
    const LATEST: usize = 50;
    let Steps { steps, usage, note, .. } = node.call(&ReadSteps { id, follow: false })?;
    let line = |step: &Step| {
        let output = step.output.as_deref().map(|output| end_of(output, 1024));
        let diff = step.diff.as_deref().map(|diff| clipped(diff, 1024));
        pick(
            Step { output, diff, ..step.clone() },
            &["number", "kind", "title", "state", "exit_code", "output", "diff"],
        )
    };
    let steps = Vec::from_iter(steps[steps.len().saturating_sub(LATEST)..].iter().map(line));
    Ok(json!({ "steps": steps, "usage": usage, "note": note }))
}

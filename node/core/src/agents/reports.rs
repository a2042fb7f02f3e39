//! Telling a Bedo, when it is next idle, what became of the work that it started.
//!
//! Only commands and handoffs are reported, and a report's turn keeps the count of hops, so
//! reports cannot feed each other.

use std::time::Duration;

use bedo_api::{Period, Result, listing, tasks::TaskKind};
use bedo_crdt::Origin;
use bedo_proto::{
    Name, TaskId,
    task::{Cause, News, State},
};

use super::speech::{self, Prompting};
use crate::{
    engine::{Changes, FollowUp, Tx},
    fleet::Fleet,
    node::Node,
    store::{Cbor, Db, Params},
    tasks::{
        RUNS, Run, TASKS, Task,
        executor::{run::Basis, runs::Stage},
        shorten,
    },
    threads::{Thread, Threads},
};

pub const DELIVER: FollowUp<Node> =
    FollowUp { name: "reporting on tasks", after: &[TASKS, RUNS], run: deliver_changed };

const MAX_RESULT: usize = 8 << 10;
/// The most tasks that one report covers. The rest are reported in the next turn.
const MAX_IN_ONE: usize = 32;

/// Schedules a report on `task` for `bedo` in `thread`, which may still be empty.
pub fn expect(db: &Db, task: TaskId, bedo: &Name, thread: &Thread) -> Result<()> {
    db.run("INSERT INTO reports VALUES (?, ?, ?, 0)", &[&task, bedo, &Cbor(&thread.origin)])
        .map(drop)
}

/// Drops the scheduled report, because the Bedo already knows how the task ended.
pub fn needless(db: &Db, task: TaskId, bedo: &Name) -> Result<()> {
    db.run("DELETE FROM reports WHERE task = ? AND bedo = ?", &[&task, bedo]).map(drop)
}

pub fn forget_all(db: &Db) -> Result<()> {
    db.run("DELETE FROM reports", &[]).map(drop)
}

/// Whether the Bedo of the handoff `run` still awaits a report on work that it started during the
/// handoff, or has yet to finish the turn for such a report.
pub fn are_awaited(db: &Db, run: &Run) -> Result<bool> {
    let (Some(bedo), Some(thread)) = (&run.bedo, run.thread) else { return Ok(false) };
    let is_since = |task: &Task| task.created >= run.received;
    for id in db.all::<TaskId>("SELECT task FROM reports WHERE bedo = ?", &[bedo])? {
        if Task::load(db, id)?.is_some_and(|task| is_since(&task) && task.asked_in == Some(thread))
        {
            return Ok(true);
        }
    }
    let reports = Task::reports_in(db, thread)?;
    Ok(reports.iter().any(|task| task.bedo == run.bedo && is_since(task)))
}

fn deliver_changed(node: &mut Node, tx: &mut Tx, changes: &Changes) -> Result<()> {
    let tasks = match changes.items::<TaskId>(TASKS).zip(changes.keys::<TaskId>(RUNS)) {
        None => tx.db.all("SELECT task FROM reports", &[])?,
        Some((mut tasks, runs)) => {
            // When a Bedo's turn ends, deliver the reports that were held back while it was busy.
            for id in runs {
                let is_over = |run: &Run| run.progress.has_run() && !run.is_live();
                let run = Run::load(tx.db, id)?.filter(|run| run.progress.joined.is_none());
                if let Some(bedo) = run.filter(is_over).and_then(|run| run.bedo) {
                    tasks.extend(candidates(tx.db, &bedo)?.into_iter().map(|report| report.task));
                }
            }
            Vec::from_iter(tasks)
        }
    };
    for task in tasks {
        if let Some(report) = Expected::select(tx.db, "task = ?", &[&task])?.pop() {
            tx.isolate(node, task, |node, tx| deliver(tx, &node.fleet, &mut node.threads, report))?;
        }
    }
    Ok(())
}

/// A row of `reports`.
struct Expected {
    task: TaskId,
    bedo: Name,
    origin: Origin,
    told_of_card: bool,
}

impl Expected {
    fn select(db: &Db, condition: &str, params: Params) -> Result<Vec<Self>> {
        let sql = format!(
            "SELECT task, bedo, origin, told_of_card FROM reports WHERE {condition} ORDER BY rowid"
        );
        let rows = db.all(&sql, params)?.into_iter();
        Ok(rows
            .map(|(task, bedo, Cbor(origin), told_of_card)| Self {
                task,
                bedo,
                origin,
                told_of_card,
            })
            .collect())
    }

    /// The report's task, if the report is due: the task has ended, or has waited on a card for
    /// `report_card_after`.
    fn due_task(&self, tx: &mut Tx) -> Result<Option<Task>> {
        let Some(task) = Task::load(tx.db, self.task)? else {
            return needless(tx.db, self.task, &self.bedo).map(|()| None);
        };
        let waits = task
            .waiting_since
            // A Bedo already knows that its commit or its question waits for a person.
            .filter(|_| {
                !self.told_of_card && !matches!(task.kind, TaskKind::Commit | TaskKind::Question)
            })
            .is_some_and(|since| tx.reached(since + tx.config.agents.report_card_after.0));
        Ok((waits || task.state().has_ended()).then_some(task))
    }
}

/// The reports of `bedo` that may be due: their tasks have ended, or wait for a person.
fn candidates(db: &Db, bedo: &Name) -> Result<Vec<Expected>> {
    let condition = "bedo = ?
        AND NOT EXISTS (SELECT 1 FROM task_index WHERE id = task AND state != 'waiting')";
    Expected::select(db, condition, &[bedo])
}

/// If `first` is due and its Bedo is idle, sends the Bedo the due reports of that thread together.
fn deliver(tx: &mut Tx, fleet: &Fleet, threads: &mut Threads, first: Expected) -> Result<()> {
    if first.due_task(tx)?.is_none() {
        return Ok(());
    }
    let Expected { bedo, origin, .. } = first;
    let mut thread = Thread::of(tx.db, fleet, origin.clone())?;
    if !Run::of_bedo(tx.db, &bedo, thread.id, Stage::Live)?.is_empty() {
        return Ok(());
    }
    let mut tasks = Vec::new();
    for report in candidates(tx.db, &bedo)? {
        if report.origin == origin && tasks.len() < MAX_IN_ONE {
            tasks.extend(report.due_task(tx)?);
        }
    }
    let (mut cause, mut texts) = (Cause::default(), Vec::new());
    for task in &tasks {
        if task.state().has_ended() {
            needless(tx.db, task.id, &bedo)?;
        } else {
            tx.db.run("UPDATE reports SET told_of_card = 1 WHERE task = ?", &[&task.id])?;
        }
        cause.behalf.extend(&task.cause.behalf);
        // Answers steer the turn as a message would, so it has no right that their author lacks.
        if task.kind == TaskKind::Question
            && let Some(Basis::Approval(by)) = Run::load(tx.db, task.id)?.and_then(|run| run.basis)
        {
            cause.behalf.insert(by);
        }
        cause.hops = cause.hops.max(task.cause.hops);
        cause.sandbox = cause.sandbox.max(task.cause.sandbox);
        texts.push(describe(tx, fleet, task)?);
    }
    let states: Vec<String> =
        tasks.iter().map(|task| format!("task {} ({})", task.id.short(), task.state())).collect();
    let notice = format!("@{bedo} gets a report on {}", states.join(", "));
    let prompting = Prompting { bedo, notice, news: News::Report(texts.join("\n\n")), cause };
    speech::try_prompt(tx, fleet, threads, &mut thread, prompting)
}

fn describe(tx: &Tx, fleet: &Fleet, task: &Task) -> Result<String> {
    let view = task.view(tx, fleet)?;
    let took = Period(Duration::from_secs(task.progress.runtime(tx.now).as_secs()));
    let (machine, has_run) = (view.machine.unwrap_or_default(), task.progress.has_run());
    let tail = |output: String| {
        output[output.ceil_char_boundary(output.len().saturating_sub(MAX_RESULT))..].to_owned()
    };
    let state = match view.state {
        State::Waiting => "waiting for a person".to_owned(),
        state => state.to_string(),
    };
    let in_project = task.selector.project.as_ref().filter(|_| has_run).map(|project| {
        format!(
            "any are in the project {project} on {machine}; have them committed and pushed from \
             there to bring them back"
        )
    });
    let artifacts = (!view.artifacts.is_empty()).then(|| {
        let paths = listing(view.artifacts.iter().take(20).map(|artifact| &artifact.path));
        format!("{paths}; save them with `bedo task fetch {}`", task.id.short())
    });
    let shows_output = task.kind == TaskKind::Exec && view.answer.is_none();
    let lines = [
        ("Report on task", Some(format!("{} (news, not a person speaking)", task.id))),
        ("Work", Some(shorten(&view.summary, 300))),
        ("By", view.bedo.or(Some(machine)).filter(|by| !by.is_empty())),
        ("State", Some(state)),
        ("Duration", has_run.then(|| took.to_string())),
        ("Thread", view.thread.map(|thread| thread.to_string())),
        ("Why", view.error.or(view.note)),
        ("Changes", in_project),
        (
            "Changes",
            view.changes.zip(view.branch).map(|(changes, branch)| changes.describe(&branch)),
        ),
        ("Artifacts", artifacts),
        ("Warnings", Some(view.warnings.join("; ")).filter(|warnings| !warnings.is_empty())),
        ("Output", view.output.filter(|output| shows_output && !output.is_empty()).map(tail)),
        ("Answer", view.answer.map(|answer| shorten(&answer, MAX_RESULT))),
    ];
    Ok(lines
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label}: {}", value?)))
        .collect::<Vec<_>>()
        .join("\n"))
}

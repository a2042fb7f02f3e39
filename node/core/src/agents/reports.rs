//! Telling a Bedo, when it is next idle, what became of the work that it started.
//!
//! Only commands and handoffs are reported, and a report's turn keeps the count of hops, so
//! reports cannot feed each other.

use std::{collections::BTreeMap, time::Duration};

use bedo_api::{Period, Result, listing, tasks::TaskKind};
use bedo_proto::{
    Name, TaskId, ThreadId,
    task::{Cause, News, State},
};

use super::speech::{self, Prompting};
use crate::{
    engine::{FollowUp, Tx},
    fleet::Fleet,
    node::Node,
    store::{Cbor, Db},
    tasks::{RUNS, Run, TASKS, Task, shorten},
    threads::{Thread, Threads},
};

pub const DELIVER: FollowUp<Node> = FollowUp {
    name: "reporting on tasks",
    after: &[TASKS, RUNS],
    run: |node, tx, _| deliver(tx, &node.fleet, &mut node.threads),
};

const MAX_RESULT: usize = 8 << 10;
/// The rest come with the next turn.
const MAX_IN_ONE: usize = 32;

/// `bedo` will hear of `task` in `thread`, which nobody may have written to yet.
pub fn expect(db: &Db, task: TaskId, bedo: &Name, thread: &Thread) -> Result<()> {
    db.run("INSERT INTO reports VALUES (?, ?, ?, 0)", &[&task, bedo, &Cbor(&thread.origin)])
        .map(drop)
}

/// The Bedo has seen for itself how the task ended.
pub fn needless(db: &Db, task: TaskId, bedo: &Name) -> Result<()> {
    db.run("DELETE FROM reports WHERE task = ? AND bedo = ?", &[&task, bedo]).map(drop)
}

pub fn forget_all(db: &Db) -> Result<()> {
    db.run("DELETE FROM reports", &[]).map(drop)
}

/// Whether the Bedo of a handoff has yet to hear of work that it started since, or to act on that.
pub fn are_awaited(db: &Db, run: &Run) -> Result<bool> {
    let (Some(bedo), Some(thread)) = (&run.bedo, run.thread) else { return Ok(false) };
    let is_since = |task: &Task| task.created >= run.received;
    for id in db.all::<TaskId>("SELECT task FROM reports WHERE bedo = ?", &[bedo])? {
        if Task::load(db, id)?.is_some_and(|task| is_since(&task) && task.asked_in == Some(thread))
        {
            return Ok(true);
        }
    }
    let is_report = |task: &Task| {
        task.kind == TaskKind::Report && task.bedo == run.bedo && task.thread == run.thread
    };
    Ok(Task::open(db)?.iter().any(|(_, task)| is_report(task) && is_since(task)))
}

pub fn deliver(tx: &mut Tx, fleet: &Fleet, threads: &mut Threads) -> Result<()> {
    let mut due = BTreeMap::<(Name, ThreadId), (Thread, Vec<Task>)>::new();
    for (id, bedo, Cbor(origin), told_of_card) in tx.db.all::<(TaskId, Name, _, bool)>(
        "SELECT task, bedo, origin, told_of_card FROM reports ORDER BY rowid",
        &[],
    )? {
        let Some(task) = Task::load(tx.db, id)? else {
            needless(tx.db, id, &bedo)?;
            continue;
        };
        let waits = task
            .waiting_since
            // The Bedo knows that its own proposal waits.
            .filter(|_| !told_of_card && task.kind != TaskKind::Commit)
            .is_some_and(|since| tx.reached(since + tx.config.agents.report_card_after.0));
        if waits || task.state().has_ended() {
            let thread = Thread::of(tx.db, fleet, origin)?;
            due.entry((bedo, thread.id)).or_insert((thread, Vec::new())).1.push(task);
        }
    }
    if due.is_empty() {
        return Ok(());
    }
    let running = Run::running(tx.db)?;
    for ((bedo, _), (mut thread, mut tasks)) in due {
        if running.iter().any(|run| run.occupies(&bedo, thread.id)) {
            continue;
        }
        tasks.truncate(MAX_IN_ONE);
        let (mut cause, mut texts) = (Cause::default(), Vec::new());
        for task in &tasks {
            match task.state().has_ended() {
                true => needless(tx.db, task.id, &bedo)?,
                false => {
                    _ = tx
                        .db
                        .run("UPDATE reports SET told_of_card = 1 WHERE task = ?", &[&task.id])?
                }
            }
            cause.behalf.extend(&task.cause.behalf);
            cause.hops = cause.hops.max(task.cause.hops);
            texts.push(describe(tx, fleet, task)?);
        }
        let states: Vec<String> = tasks
            .iter()
            .map(|task| format!("task {} ({})", task.id.short(), task.state()))
            .collect();
        let notice = format!("@{bedo} gets a report on {}", states.join(", "));
        let prompting = Prompting { bedo, notice, news: News::Report(texts.join("\n\n")), cause };
        speech::try_prompt(tx, fleet, threads, &mut thread, prompting)?;
    }
    Ok(())
}

fn describe(tx: &Tx, fleet: &Fleet, task: &Task) -> Result<String> {
    let view = task.view(tx, fleet)?;
    let took = Period(Duration::from_secs(task.progress.runtime(tx.now).as_secs()));
    let (machine, has_run) = (view.machine.unwrap_or_default(), task.progress.has_run());
    let tail = |output: String| {
        output[output.ceil_char_boundary(output.len().saturating_sub(MAX_RESULT))..].to_owned()
    };
    let lines = [
        ("Report on task", Some(format!("{} (news, not a person speaking)", task.id))),
        ("Work", Some(shorten(&view.summary, 300))),
        ("By", view.bedo.or(Some(machine.clone())).filter(|by| !by.is_empty())),
        ("State", Some(if view.state == State::Waiting { "waiting for a person".to_owned() } else { view.state.to_string() })),
        ("Duration", has_run.then(|| took.to_string())),
        ("Thread", view.thread.map(|thread| thread.to_string())),
        ("Why", view.error.or(view.note)),
        ("Changes", task.selector.project.as_ref().filter(|_| has_run).map(|project| format!("any are in the project {project} on {machine}; have them committed and pushed from there to bring them back"))),
        ("Changes", view.changes.zip(view.branch).map(|(changes, branch)| changes.describe(&branch))), ("Artifacts", (!view.artifacts.is_empty()).then(|| format!("{}; save them with `bedo task fetch {}`", listing(view.artifacts.iter().take(20).map(|artifact| &artifact.path)), task.id.short()))), ("Warnings", Some(view.warnings.join("; ")).filter(|warnings| !warnings.is_empty())), ("Output", view.output.filter(|output| task.kind == TaskKind::Exec && view.answer.is_none() && !output.is_empty()).map(tail)),
        ("Answer", view.answer.map(|answer| shorten(&answer, MAX_RESULT))),
    ];
    Ok(lines
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label}: {}", value?)))
        .collect::<Vec<_>>()
        .join("\n"))
}

//! A task as a card in a thread, which the machine that asked keeps current.

use bedo_api::Result;
use bedo_crdt::{Content, TaskCard};
use bedo_proto::{TaskId, shorten, task::State};

use super::task::Task;
use crate::{
    engine::Tx,
    fleet::Fleet,
    threads::{self, Draft, Thread, Threads, messages},
};

const MAX_LINE: usize = 200;

pub fn post(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    places: Vec<Thread>,
    id: TaskId,
    title: &str,
) -> Result<()> {
    let Some(mut task) = Task::load(tx.db, id)? else { return Ok(()) };
    for mut thread in places {
        let draft = Draft::of(
            task.cause.bedo.clone(),
            vec![Content::Task { task: id, text: title.to_owned() }],
        );
        task.shown_on.push((thread.id, threads.post(tx, fleet, &mut thread, draft)?[0]));
    }
    task.store(tx.db)?;
    update(tx, fleet, threads, &task)
}

/// Shows the task `id` in those threads with a card of `old` in which this machine may still post.
pub(super) fn post_retry(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    old: &Task,
    id: TaskId,
) -> Result<()> {
    let Some(mut task) = Task::load(tx.db, id)? else { return Ok(()) };
    for (thread, message) in &old.shown_on {
        let Some(title) = messages::get(tx.db, *message)?.map(|card| card.view(fleet.names()).text)
        else {
            continue;
        };
        let draft =
            Draft::of(task.cause.bedo.clone(), vec![Content::Task { task: id, text: title }]);
        let Some(mut thread) = Thread::load(tx.db, *thread)? else { continue };
        match threads.post(tx, fleet, &mut thread, draft) {
            Ok(ids) => task.shown_on.push((thread.id, ids[0])),
            Err(error) => _ = error.refusal()?,
        }
    }
    task.store(tx.db)?;
    update(tx, fleet, threads, &task)
}

pub(super) fn update(tx: &mut Tx, fleet: &Fleet, threads: &mut Threads, task: &Task) -> Result<()> {
    let words = task.fault().map(|fault| &fault.message).or(task.progress.answer.as_ref());
    let last_line =
        words.and_then(|words| words.lines().map(str::trim).rfind(|line| !line.is_empty()));
    let card = TaskCard {
        project: task.selector.project.clone(),
        loadout: task.progress.loadout.as_deref().map(|loadout| shorten(loadout, MAX_LINE)),
        state: task.state(),
        last_line: last_line.map(|line| shorten(line, MAX_LINE)),
    };
    // `Delivered` is usually brief, and is skipped because every update stays in the thread's log.
    if card.state == State::Delivered {
        return Ok(());
    }
    for (thread, message) in &task.shown_on {
        let update = Content::TaskCard { message: *message, card: card.clone() };
        threads.try_post(
            tx,
            fleet,
            Thread::load(tx.db, *thread)?,
            Draft::of(task.cause.bedo.clone(), vec![update]),
        )?;
    }
    Ok(())
}

/// If a task that a Bedo asked for waits for a card, shows that card in the thread of the asking
/// turn.
pub(super) fn point_to_question(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    task: &Task,
) -> Result<()> {
    let elsewhere = task
        .asked_in
        .filter(|thread| task.state() == State::Waiting && task.thread != Some(*thread));
    let (Some(thread), Some(card), Some(machine)) =
        (elsewhere, task.progress.card, task.machine().or(task.selector.machine))
    else {
        return Ok(());
    };
    let thread = Thread::load(tx.db, thread)?;
    let mut text = format!(
        "Task {} waits for a person on {}",
        task.id.short(),
        fleet.names().machine(machine)
    );
    if !thread.as_ref().is_some_and(|it| threads::has_guest(fleet, it, tx.now)) {
        text += &format!(": {}", shorten(&task.summary, MAX_LINE));
    }
    threads
        .try_post(
            tx,
            fleet,
            thread,
            Draft::of(task.cause.bedo.clone(), vec![Content::Card { card, text }]),
        )
        .map(drop)
}

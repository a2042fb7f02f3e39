//! Recording the steps of this machine's Bedos, and sending them to the thread's machines.

use bedo_api::{Result, tasks::TaskKind};
use bedo_proto::{
    BedoRef, MachineId, TaskId,
    presence::Feature,
    step::*,
    task::State,
    wire::{Frame, ThreadFrame},
};

use super::Turn;
use crate::{
    delivery,
    engine::Tx,
    fleet::Fleet,
    store::{Cbor, Db},
    tasks::{Run, Task},
    threads::{self, Thread},
};

/// The steps in one record. Their short forms then take at most a few hundred kilobytes.
const BATCH: usize = 128;

pub fn begin(tx: &Tx, fleet: &Fleet, run: &Run) -> Result<()> {
    let Some((id, thread)) = run.bedo.clone().zip(run.thread) else { return Ok(()) };
    Turn::create(tx.db, run.id, thread, BedoRef { machine: fleet.me, id }, tx.now).map(drop)
}

/// Adds `step` to the turn `task`, or replaces the earlier state of the step with this `key`.
pub fn step(tx: &mut Tx, fleet: &Fleet, task: TaskId, key: &str, mut step: Step) -> Result<()> {
    let Some(turn) = Turn::load(tx.db, fleet.me, task)? else { return Ok(()) };
    let latest = |column| {
        tx.db.number(&format!("SELECT max({column}) FROM steps WHERE turn = ?"), &[&turn.number])
    };
    match find(tx.db, &turn, key)? {
        Some(earlier) => {
            step = Step {
                number: earlier.number,
                revision: earlier.revision,
                at: earlier.at,
                card: step.card.or(earlier.card),
                ..step
            };
            if step == earlier {
                return Ok(());
            }
        }
        None => {
            let number = latest("number")? as u32 + 1;
            if number > MAX_STEPS {
                return Ok(());
            }
            if number == MAX_STEPS {
                return note_overflow(tx, fleet, &turn, latest("revision")? as u32 + 1);
            }
            step = Step { number, at: tx.now, ..step };
        }
    }
    step.revision = latest("revision")? as u32 + 1;
    turn.put(tx, fleet, Some(key), &step)?;
    if turn.summary.is_some() {
        // A command that the agent gave to a node can outlast the turn.
        return send_for_good(tx, fleet, &turn, &format!("step {}", step.number), &[step]);
    }
    for peer in readers(tx, fleet, &turn)? {
        let frame = ThreadFrame::Steps(batch(fleet, &turn, peer, std::slice::from_ref(&step)));
        fleet.send(tx, peer, Frame::Thread(frame));
    }
    Ok(())
}

/// Links the step with this `key` to the card on which `run` now waits.
pub fn card(tx: &mut Tx, fleet: &Fleet, run: &Run, key: &str) -> Result<()> {
    let Some(turn) = Turn::load(tx.db, fleet.me, run.id)? else { return Ok(()) };
    let Some(earlier) = find(tx.db, &turn, key)? else { return Ok(()) };
    step(tx, fleet, run.id, key, Step { card: run.progress.card, ..earlier })
}

/// If a turn on this machine has caused the command `task`, shows it as a step of that turn.
pub fn command(tx: &mut Tx, fleet: &Fleet, task: &Task) -> Result<()> {
    let Some(turn) =
        task.cause.model.filter(|turn| turn.machine == fleet.me && task.kind == TaskKind::Exec)
    else {
        return Ok(());
    };
    let state = match task.state() {
        State::Completed => StepState::Completed,
        State::Denied => StepState::Denied,
        state if state.has_ended() => StepState::Failed,
        _ => StepState::Running,
    };
    let place = task
        .machine()
        .or(task.selector.machine)
        .map(|it| format!("on {}: ", fleet.names().machine(it)));
    let output = task.progress.output.as_ref().or(task.fault().map(|fault| &fault.message));
    let command = Step {
        title: format!("{}{}", place.unwrap_or_default(), task.summary).into(),
        command: Some(task.summary.clone().into()),
        exit_code: task.progress.exit_code,
        output: output.map(|output| end_of(output, MAX_OUTPUT).into()),
        card: task.progress.card,
        task: Some(task.id),
        ..Step::new(StepKind::Command, state)
    };
    step(tx, fleet, turn.task, &format!("task {}", task.id), command)
}

/// The last step that fits says that more followed. It counts as a failure, so that it shows while
/// the turn is folded: any of the steps that are missing may have failed.
fn note_overflow(tx: &mut Tx, fleet: &Fleet, turn: &Turn, revision: u32) -> Result<()> {
    let title = format!("The turn went on, but only {MAX_STEPS} steps are recorded").into();
    let blank = Step::new(StepKind::Tool, StepState::Failed);
    turn.put(tx, fleet, None, &Step { number: MAX_STEPS, revision, at: tx.now, title, ..blank })
}

fn find(db: &Db, turn: &Turn, key: &str) -> Result<Option<Step>> {
    db.value("SELECT value FROM steps WHERE turn = ? AND key = ?", &[&turn.number, &key])
}

/// Ends the turn `task`, unless it has ended, and gives its summary.
pub fn end(
    tx: &mut Tx,
    fleet: &Fleet,
    task: TaskId,
    usage: Usage,
    changed: Option<Statistics>,
) -> Result<Option<TurnSummary>> {
    let Some(mut turn) = Turn::load(tx.db, fleet.me, task)?.filter(|turn| turn.summary.is_none())
    else {
        return Ok(None);
    };
    let sql = "SELECT key, value FROM steps WHERE turn = ? AND state = 'running'";
    for (key, Cbor(running)) in tx.db.all::<(String, Cbor<Step>)>(sql, &[&turn.number])? {
        if running.task.is_none() {
            step(tx, fleet, task, &key, unfinished(running))?;
        }
    }
    let summary = TurnSummary { usage, changed, ..turn.count(tx.db)? };
    turn.end(tx, summary)?;
    let steps = turn.changes(tx.db, 0, i64::MAX)?;
    for (page, steps) in steps.chunks(BATCH).enumerate() {
        send_for_good(tx, fleet, &turn, &format!("page {page}"), steps)?;
    }
    if steps.is_empty() && (usage != Usage::default() || changed.is_some()) {
        send_for_good(tx, fleet, &turn, "page 0", &[])?;
    }
    Ok(Some(summary))
}

fn unfinished(step: Step) -> Step {
    let so_far = step.output.as_deref().unwrap_or_default();
    let output = format!("{so_far}\n[The turn ended before this step did.]");
    Step {
        state: StepState::Failed,
        output: Some(end_of(output.trim_start(), MAX_OUTPUT).into()),
        ..step
    }
}

/// The other machines of the turn's thread that can take its steps.
fn readers(tx: &Tx, fleet: &Fleet, turn: &Turn) -> Result<Vec<MachineId>> {
    let thread = Thread::load(tx.db, turn.thread)?;
    let Some(thread) = thread.filter(|thread| thread.has(&turn.bedo)) else {
        return Ok(Vec::new());
    };
    let mut readers = Vec::new();
    for member in fleet.active(tx.now).filter(|member| member.id != fleet.me) {
        if fleet.has_feature(member.id, Feature::Steps)
            && threads::follows(tx, fleet, &thread, member.id)?
        {
            readers.push(member.id);
        }
    }
    Ok(readers)
}

fn batch(fleet: &Fleet, turn: &Turn, reader: MachineId, steps: &[Step]) -> StepBatch {
    let form = if fleet.is_guest(reader) { Step::bare } else { Step::short };
    let Turn { task, thread, started, summary, .. } = *turn;
    let steps = steps.iter().cloned().map(form).collect();
    StepBatch { thread, task, bedo: turn.bedo.id.clone(), started, steps, summary }
}

/// Sends `steps` through the outbox, so that they also reach the machines that are away.
fn send_for_good(
    tx: &mut Tx,
    fleet: &Fleet,
    turn: &Turn,
    part: &str,
    steps: &[Step],
) -> Result<()> {
    let (slot, until) = (format!("steps {} {part}", turn.task), tx.now + tx.config.mail.keep.0);
    for reader in readers(tx, fleet, turn)? {
        let record = fleet.sign(&batch(fleet, turn, reader, steps))?;
        delivery::post(tx, fleet, reader, &slot, &record, Some(until))?;
    }
    Ok(())
}

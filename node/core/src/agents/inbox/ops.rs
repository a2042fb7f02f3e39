//! Reading an inbox, mail, and the tasks that an agent takes by hand.

use std::{path::PathBuf, sync::Arc};

use bedo_api::{Code, Error, Period, Result, inbox::*, tasks::Task, threads::Said};
use bedo_proto::{
    BedoRef, Name, TaskId, mask,
    task::{State, Work},
};

use super::{
    INBOX, letters, registry,
    wake::{self, Heard},
    work,
};
use crate::{
    access::Caller,
    agents::{
        Bedo, conclusion, inbox,
        speech::{self, Speech},
        worker_sandbox,
    },
    engine::Tx,
    git::task_folder::{Prepared, TaskFolder},
    node::{
        Node, Runtime, blocking,
        operation::{Items, Transact, Wait, register},
    },
    runner::Exit,
    tasks::{
        self, Phase, Run,
        executor::{self, ending},
        fault,
        work::{
            launch::{assign_worktree, folder_of},
            outcome::packed,
        },
    },
    threads::{self, Thread, ops::messages::message_of},
};

impl Caller {
    /// The id of the calling Bedo, which is also marked as active. Fails for a person, who has no
    /// inbox.
    pub fn acting(&self, tx: &mut Tx) -> Result<Name> {
        let id = self.cause().bedo.clone().ok_or_else(|| {
            let hint = "name one with --as or BEDO_AS; `bedo register ID` makes one";
            Error::new(Code::Usage, "only a Bedo has an inbox, and none was named", hint)
        })?;
        registry::stir(tx, &id).map(|()| id)
    }
}

/// Puts an authorised run into its Bedo's inbox if the Bedo is a terminal agent. Otherwise marks
/// the run as ready for the node to start.
pub fn leave_in_inbox(node: &Node, tx: &mut Tx, run: &mut Run) -> Result<()> {
    let bedo = run.bedo.as_ref().map(|id| Bedo::load(tx.db, id)).transpose()?.flatten();
    let has_inbox = bedo.is_some_and(|bedo| bedo.is_registered);
    let phase = if has_inbox { Phase::InInbox } else { Phase::Ready };
    if run.phase == phase {
        return Ok(());
    }
    run.phase = phase;
    if !has_inbox || inbox::holds(tx.db, run.id)? {
        return run.save(tx);
    }
    match tasks::confirm(tx, &node.fleet, run)? {
        Some(Work::Turn(turn)) => match worker_sandbox::isolate(node, tx.db, run, &turn.bedo)? {
            Ok(()) => inbox::put(tx, &node.fleet, run, &turn),
            Err(lack) => ending::decline(tx, &node.fleet, run, &lack),
        },
        _ => Ok(()),
    }
}

fn request_of(node: &Node, tx: &Tx, run: &Run) -> Result<Request> {
    let turn = work::turn(tx.db, run.id)?;
    let project = turn.project.as_ref().and_then(|name| tx.config.project_dir(&node.home, name));
    Ok(Request {
        task: run.view(tx, &node.fleet)?,
        from: work::sender(&node.fleet, run),
        text: work::text(tx.db, run.id, &turn)?,
        folder: run.folder.clone().or(project),
        has_code: run.inputs.repo.is_some(),
    })
}

/// Starts the run if it has not started. The askers' rights are checked again first, so the run may
/// end instead.
fn take_up(node: &Node, tx: &mut Tx, run: &mut Run) -> Result<()> {
    work::receive(tx, run)?;
    if run.phase.is_by_hand() {
        return Ok(());
    }
    if let Some(Work::Turn(turn)) = tasks::confirm(tx, &node.fleet, run)? {
        if let Err(lack) = worker_sandbox::isolate(node, tx.db, run, &turn.bedo)? {
            return ending::decline(tx, &node.fleet, run, &lack);
        }
        run.folder = turn.project.and_then(|name| tx.config.project_dir(&node.home, &name));
        run.phase = Phase::ByHand { stopping: None };
        assign_worktree(node, tx.db, run)?;
        if !run.inputs.is_empty() {
            run.folder = run.folder.take().or(Some(scratch_of(node, run)));
        }
        run.enter(tx, &node.fleet, State::Running)?;
    }
    Ok(())
}

/// The scratch folder of an inbox task. It is outside the work folder, which the node clears when
/// it restarts.
fn scratch_of(node: &Node, run: &Run) -> PathBuf {
    worker_sandbox::files_for(&node.home, run)
        .unwrap_or(node.home.sessions())
        .join(run.id.to_string())
}

/// The folder of a run that has inputs. Returns `None` unless `is_ready` matches whether the
/// folder has been prepared.
fn folder_by_hand(node: &Node, tx: &Tx, run: &Run, is_ready: bool) -> Result<Option<TaskFolder>> {
    let fits = !run.inputs.is_empty() && work::has_folder(tx.db, run.id)? == is_ready;
    let is_scratch = run.folder == Some(scratch_of(node, run));
    Ok(fits.then(|| TaskFolder { is_scratch, ..folder_of(node, tx, &mut run.clone()) }))
}

fn open_run(tx: &Tx, id: TaskId) -> Result<Run> {
    match Run::load(tx.db, id)? {
        Some(run) if !work::is_open(&run) => Err(work::not_open(&run)),
        run => run.ok_or_else(|| Error::internal("a run is not stored")),
    }
}

/// Packs the agent's outputs, and calls `end` in the same step that records them.
///
/// A reply and a cancel may both get here. They run one at a time, and the folder stays until one
/// of them has ended the run, so the other never finds it half packed or gone.
async fn pack_and_end<T: Send + 'static>(
    runtime: &Runtime,
    id: TaskId,
    end: impl FnOnce(&mut Node, &mut Tx) -> Result<T> + Send + 'static,
) -> Result<T> {
    let claimed = runtime.packing.wait_for(id).await;
    let look = move |node: &mut Node, tx: &mut Tx| match Run::load(tx.db, id)? {
        Some(run) if !run.state().has_ended() => folder_by_hand(node, tx, &run, true),
        _ => Ok(None),
    };
    let folder = runtime.engine.run(look).await?;
    // The lock moves into the blocking job, which keeps running if the caller disconnects.
    let (outputs, folder, _claimed) = blocking(move || {
        Ok((folder.as_ref().map(|it| it.pack(&Prepared::default())), folder, claimed))
    })
    .await?;
    let finish = move |node: &mut Node, tx: &mut Tx| {
        if let Some(outputs) = outputs {
            packed(tx, id, outputs)?;
        }
        end(node, tx)
    };
    let ended = runtime.engine.run(finish).await?;
    if let Some(folder) = folder {
        tokio::task::spawn_blocking(move || folder.clear_away()).await.ok();
    }
    Ok(ended)
}

/// Ends a run that was stopped while its agent worked on it. The outputs so far go back to the
/// asker, and the agent is told to stop.
pub async fn salvage(runtime: &Runtime, id: TaskId) -> Result<()> {
    let end = move |node: &mut Node, tx: &mut Tx| {
        let run = Run::load(tx.db, id)?.filter(|run| !run.state().has_ended());
        let Some(((state, why), run)) =
            run.and_then(|run| Some((run.phase.stopping()?.clone(), run)))
        else {
            return Ok(());
        };
        work::tell_of_end(tx, &node.fleet, &mut node.threads, &run, &why.message)?;
        executor::finish(tx, &node.fleet, run, state, Some(why))
    };
    pack_and_end(runtime, id, end).await
}

register!(Wait for ReadInbox);
impl Wait for ReadInbox {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Inbox> {
        let interests = caller.cause().bedo.as_ref().map(|id| INBOX.of(id));
        let (timeout, waits) = (self.timeout, self.wait || self.timeout.is_some());
        let look = move |node: &mut Node, tx: &mut Tx| {
            if self.sent {
                let wanted = |mail: &Mail| self.state.is_none_or(|state| state == mail.state);
                let from = caller.bedo(node);
                if from.is_none() && caller.serves_others(node) {
                    caller.acting(tx)?;
                }
                let messages = letters::sent(tx.db, &node.fleet, from.as_ref(), wanted)?;
                return Ok(Some(Inbox { messages, ..Inbox::default() }));
            }
            if let Some(id) = caller.cause().bedo.as_ref().filter(|_| waits) {
                Bedo::require(tx.db, id)?;
                if !inbox::has_unread(tx.db, id)? {
                    return Ok(None);
                }
            }
            let id = caller.acting(tx)?;
            inbox::read(tx, &node.fleet, &mut node.threads, &id, &self).map(Some)
        };
        let inbox = runtime.until(interests, timeout, look).await?.ok_or_else(|| {
            let message = format!("nothing came within {}", timeout.unwrap_or(Period::ZERO));
            Error::new(Code::Timeout, message, "whatever comes later waits in the inbox")
        })?;
        // Wait for linked machines to sync, so that a sender who checks now sees its letter as
        // read.
        runtime.spread(usize::from(!inbox.messages.is_empty())).await;
        Ok(inbox)
    }
}

register!(Wait for AwaitNews);
impl Wait for AwaitNews {
    async fn run(
        self,
        runtime: Arc<Runtime>,
        caller: Caller,
        _: Items<()>,
    ) -> Result<Option<String>> {
        let listen = move |_: &mut Node, tx: &mut Tx| {
            let id = caller.acting(tx)?;
            Ok((wake::listen(tx, &id)?, id))
        };
        let (listener, id) = runtime.engine.run(listen).await?;
        let interests = [INBOX.of(&id)];
        let look = move |_: &mut Node, tx: &mut Tx| {
            Ok(match wake::hear(tx.db, &id, listener)? {
                Heard::Nothing => None,
                Heard::News => Some(Some(wake::line(&id))),
                Heard::Replaced => Some(None),
            })
        };
        Ok(runtime.until(interests, (!self.wait).then_some(Period::ZERO), look).await?.flatten())
    }
}

register!(Transact for SendLetter);
impl Transact for SendLetter {
    const SPREAD: usize = 2;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Letter> {
        if let Some(id) = &caller.cause().bedo {
            registry::stir(tx, id)?;
        }
        letters::send(tx, &node.fleet, &mut node.threads, caller.cause().clone(), self)
    }
}

register!(Transact for Acknowledge);
impl Transact for Acknowledge {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Letter> {
        let id = caller.acting(tx)?;
        letters::acknowledge(tx, &node.fleet, &mut node.threads, &id, &self.0)
    }
}

register!(Transact for ReceiveTask);
impl Transact for ReceiveTask {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Request> {
        let run = work::find(tx.db, &caller.acting(tx)?, &self.0)?;
        work::receive(tx, &run)?;
        request_of(node, tx, &run)
    }
}

register!(Wait for StartTask);
impl Wait for StartTask {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Request> {
        let start = move |node: &mut Node, tx: &mut Tx| {
            let mut run = work::find(tx.db, &caller.acting(tx)?, &self.0)?;
            take_up(node, tx, &mut run)?;
            Ok(run.id)
        };
        let id = runtime.engine.run(start).await?;
        // The lock keeps a concurrent start from preparing the folder a second time.
        let claimed = runtime.packing.wait_for(id).await;
        let look = move |node: &mut Node, tx: &mut Tx| {
            let run = open_run(tx, id)?;
            Ok(folder_by_hand(node, tx, &run, false)?.filter(|_| run.phase.is_by_hand()))
        };
        if let Some(folder) = runtime.engine.run(look).await? {
            let _claimed = blocking(move || folder.prepare().map(|_| claimed)).await?;
            runtime.engine.run(move |_, tx| work::note_folder(tx, id)).await?;
        } else {
            drop(claimed);
        }
        runtime.spread(1).await;
        runtime.engine.run(move |node, tx| request_of(node, tx, &open_run(tx, id)?)).await
    }
}

/// Whether `run` already has the outcome that `ending` asks for, which makes the call a retry.
fn has_ended(ending: &EndTask, run: &Run) -> bool {
    if ending.failed {
        run.progress.fault == Some(fault(fault::GAVE_UP, ending.text.trim_end()))
    } else {
        run.progress.answer.as_deref() == Some(&mask::text(ending.text.trim_end()).0)
    }
}

fn end_run(ending: EndTask, node: &mut Node, tx: &mut Tx, mut run: Run) -> Result<()> {
    let end = if ending.failed {
        (State::Failed, Some(fault(fault::GAVE_UP, ending.text.trim_end())))
    } else {
        (State::Completed, None)
    };
    let exit = Exit { answer: ending.text, ..Exit::default() };
    let (state, why) =
        conclusion::conclude(tx, &node.fleet, &mut node.threads, &mut run, &exit, end)?;
    executor::finish(tx, &node.fleet, run, state, why)
}

register!(Wait for EndTask);
impl Wait for EndTask {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Task> {
        threads::masked(&self.text)?;
        let ending = self.clone();
        let begin = move |node: &mut Node, tx: &mut Tx| {
            let mut run = work::find(tx.db, &caller.acting(tx)?, &ending.id)?;
            if run.state().has_ended() && has_ended(&ending, &run) {
                return Ok(Err(run.view(tx, &node.fleet)?));
            }
            take_up(node, tx, &mut run)?;
            Ok(Ok(run.id))
        };
        let id = match runtime.engine.run(begin).await? {
            Ok(begun) => begun,
            Err(as_before) => return Ok(as_before),
        };
        let end = move |node: &mut Node, tx: &mut Tx| {
            end_run(self, node, tx, open_run(tx, id)?)?;
            let ended = Run::load(tx.db, id)?;
            ended.ok_or_else(|| Error::internal("a run is not stored"))?.view(tx, &node.fleet)
        };
        let task = pack_and_end(&runtime, id, end).await?;
        runtime.spread(1).await;
        Ok(task)
    }
}

register!(Transact for AskSender);
impl Transact for AskSender {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Said> {
        let run = work::find(tx.db, &caller.acting(tx)?, &self.id)?;
        work::receive(tx, &run)?;
        let thread = run.thread.map(|id| Thread::load(tx.db, id)).transpose()?.flatten();
        let mut thread = thread.ok_or_else(|| Error::internal("a task's thread is not stored"))?;
        let sender = run.cause.bedo.clone().map(|id| BedoRef { machine: run.asker, id });
        let woken = sender.into_iter().filter(|sender| thread.has(sender)).collect();
        let speech = Speech {
            cause: run.cause_of_its_work(node.fleet.me),
            messages: vec![(threads::text(&self.text)?, woken)],
            ..Speech::default()
        };
        let (id, tasks) =
            speech::speak(tx, &node.fleet, &mut node.threads, &mut thread, speech)?.remove(0);
        work::note_question(tx, &run)?;
        Ok(Said { message: message_of(node, tx, id)?, tasks, invited: Vec::new(), notice: None })
    }
}

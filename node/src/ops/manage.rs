//! Tasks that act on this node itself. All but a skill's are done within the step that starts it.

use bedo_proto::{
    BedoRef, Kind, Name, ThreadId,
    task::{Manage, State},
};
use serde_json::{Value, json, to_value};

use super::Node;
use crate::{
    api::{Code, Error, Result, bedos::RoutineRun},
    bedos::{self, sessions},
    config::log,
    engine::{Effect, Errand, Tx},
    routines::{self, Routine},
    tasks::{Run, refusal, stop},
    threads::{self, Thread},
};

const LOG_LINES: u32 = 60;
/// The rest of the receipt is a few steps.
const MAX_ANSWER: usize = Kind::RECEIPT.max_len() - (16 << 10);

impl Node {
    pub(super) fn manage(&mut self, tx: &mut Tx, run: &mut Run, action: Manage) -> Result<()> {
        run.enter(tx, &self.fleet, State::Running)?;
        if let Manage::Skill(action) = action {
            tx.effect(Effect::Errand(run.id, Errand::Skill(action)));
            return Ok(());
        }
        match self.act(tx, run, action) {
            Err(error) if error.is_failure() => Err(error),
            result => self.managed(tx, run, result),
        }
    }

    pub(super) fn managed(&self, tx: &mut Tx, run: &mut Run, result: Result<Value>) -> Result<()> {
        match result.and_then(as_answer) {
            Ok(answer) => {
                run.progress.answer = Some(answer);
                run.end(tx, &self.fleet, State::Completed, None)
            }
            Err(error) => run.end(tx, &self.fleet, State::Failed, Some(refusal(&error)?)),
        }
    }

    fn act(&mut self, tx: &mut Tx, run: &Run, action: Manage) -> Result<Value> {
        if action.sets(&Manage::LOCAL_SETTINGS) {
            let message = "what others and agents may do on a machine is set only by a person on that machine";
            return Err(Error::new(Code::Forbidden, message, "run `bedo config set` there"));
        }
        Ok(match action {
            Manage::ShowConfig => self.settings(tx)?,
            Manage::SetConfig { key, value } => {
                to_value(self.set_config(tx, &key, value.as_deref())?)?
            }
            Manage::Recruit(recruit) => {
                let bedo = self.within_profile(tx, |tx| bedos::recruit(tx, recruit))?;
                to_value(self.own_bedo(tx, &bedo)?)?
            }
            Manage::Retire(id) => to_value(self.retire(tx, &id)?)?,
            Manage::AddRoutine(bedo, terms) => {
                let add = |tx: &mut Tx| routines::add(tx, &bedo, terms, run.askers());
                self.routine(self.within_profile(tx, add)?)?
            }
            Manage::RemoveRoutine(bedo, label) => {
                self.routine(routines::remove(tx, &bedo, &label)?)?
            }
            Manage::RunRoutine(bedo, label) => {
                let mut routine = Routine::require(tx.db, &bedo, &label)?;
                routine.run(tx, &self.fleet, &mut self.threads, run.cause.hops)?;
                self.routine(routine)?
            }
            Manage::NewSession(bedo, thread) => {
                self.require_shared(tx, run, &bedo, thread)?;
                sessions::renew(tx.db, &bedo, thread).map(|()| Value::Null)?
            }
            Manage::StopTurns(bedo, thread) => {
                self.require_shared(tx, run, &bedo, thread)?;
                stop::stop_turns(tx, &self.fleet, run, &bedo, thread)?.into()
            }
            Manage::ShowLog => json!(log::read(&self.home, None, None, LOG_LINES)?),
            Manage::ReadLog { level, within_ms, lines } => {
                let level = level
                    .map(|level| level.parse())
                    .transpose()
                    .map_err(|cause: String| Error::invalid(cause, "nothing was read"))?;
                let since =
                    within_ms.map(|within| tx.now - std::time::Duration::from_millis(within));
                json!(log::read(&self.home, level, since, lines)?)
            }
            Manage::Skill(_) => return Err(Error::internal("a skill is changed off the engine")),
            Manage::Gate(_) => Value::Null,
            Manage::Restart => {
                tx.effect(Effect::Restart);
                Value::Null
            }
        })
    }

    fn routine(&self, routine: Routine) -> Result<Value> {
        let handle = self
            .fleet
            .names()
            .handle(&BedoRef { machine: self.fleet.me, id: routine.bedo.clone() });
        Ok(to_value(RoutineRun {
            routine: crate::fleet::routine(&handle, &routine.profile()),
            task: routine.task,
        })?)
    }

    fn require_shared(&self, tx: &Tx, run: &Run, bedo: &Name, thread: ThreadId) -> Result<()> {
        let bedo = BedoRef { machine: self.fleet.me, id: bedo.clone() };
        let shared = |thread: &Thread| {
            thread.has(&bedo)
                && run
                    .askers()
                    .into_iter()
                    .all(|asker| threads::goes_to(&self.fleet, thread, asker, tx.now))
        };
        Thread::load(tx.db, thread)?.filter(shared).map(drop).ok_or_else(|| {
            Error::new(
                Code::NotInThread,
                format!("you share no such thread with @{}", bedo.id),
                "say something to it there first",
            )
        })
    }
}

/// An answer must fit a receipt. One that could not be signed would fail in every later batch too.
fn as_answer(result: Value) -> Result<String> {
    let answer = result.to_string();
    if answer.len() > MAX_ANSWER {
        let message = "it was done, but its answer is too large to send";
        return Err(Error::new(Code::TooLarge, message, "look on that machine itself"));
    }
    Ok(answer)
}

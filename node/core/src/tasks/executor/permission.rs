//! A running agent's request for permission: allowed by a setting, refused, or put to a person.

use std::sync::Arc;

use bedo_api::{Result, config::agents::Act, rights::Permission};
use bedo_crdt::Content;
use bedo_proto::{
    Digest, MachineId, TaskId, card::Outcome, cbor, rights::Role, shorten, task::State,
};

use super::{
    question::{Question, raise_card},
    run::Run,
};
use crate::{
    access::{self, cards},
    engine::{Effect, Tx},
    fleet::Fleet,
    node::Runtime,
    tasks::fault::summary,
    threads::{Draft, Thread, Threads},
};

/// How many of one turn's permission requests the audit log keeps.
const MAX_LOGGED: usize = 256;

pub fn ask(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    run: &mut Run,
    act: Act,
    what: String,
) -> Result<()> {
    let role = |machine: &MachineId| {
        fleet.members().active(*machine, tx.now).map_or(Role::Guest, |member| member.role)
    };
    let holds = |machine: &MachineId| access::holds(tx, fleet, *machine, act.needs());
    // This machine is among the askers of its own routines and reports, and adds no right to them.
    let mut askers = run.askers();
    if askers.len() > 1 {
        askers.remove(&fleet.me);
    }
    let request = Digest::derive(
        "repeat permission",
        &[&cbor::encode(&(&askers, &run.bedo, act)), what.as_bytes()],
    );
    let (allow, why) =
        if askers.iter().all(|asker| holds(asker) && tx.config.unattended.allows(role(asker), act))
        {
            (true, "the setting `unattended`".to_owned())
        } else if let Some(approver) = cards::repeat_approver(tx, fleet, request, act.needs())? {
            (true, format!("an earlier approval from {}", fleet.names().machine(approver)))
        } else if askers.iter().any(|asker| role(asker) == Role::Guest && !holds(asker)) {
            (false, "a guest raises no card".to_owned())
        } else if what.len() > cards::MAX_SUMMARY
            || !run.progress.may_wait()
            || run.phase.stopping().is_some()
        {
            let why = if run.progress.may_wait() {
                "it is too long for a card"
            } else {
                "this turn has had as many cards as one can"
            };
            let notice = Content::Notice(format!(
                "A request for permission was refused unasked, because {why}."
            ));
            let thread = run
                .thread
                .filter(|_| run.phase.stopping().is_none())
                .map(|id| Thread::load(tx.db, id))
                .transpose()?
                .flatten();
            threads.try_post(tx, fleet, thread, Draft::of(run.bedo.clone(), vec![notice]))?;
            (false, why.to_owned())
        } else {
            let bedo = run.bedo.as_ref().map(ToString::to_string).unwrap_or_default();
            let reason = format!("@{bedo} asks for permission in its turn");
            raise_card(
                tx,
                fleet,
                threads,
                run,
                Question { needs: act.needs(), summary: what, reason, request },
            )?;
            return run.lead_riders(tx, fleet);
        };
    decide(tx, run, &what, allow, why);
    run.save(tx)
}

/// Lets the agent go on once its card is settled.
pub fn follow_card(tx: &mut Tx, fleet: &Fleet, run: &mut Run) -> Result<()> {
    let Some(held) = run.progress.card.map(|card| cards::get(tx.db, card)).transpose()?.flatten()
    else {
        return Ok(());
    };
    let (allow, why) = match held.card.outcome {
        None => return Ok(()),
        Some(Outcome::Approved { by }) => {
            (true, format!("approved from {}", fleet.names().machine(by)))
        }
        Some(Outcome::Denied { by }) => {
            (false, format!("denied from {}", fleet.names().machine(by)))
        }
        Some(Outcome::Expired | Outcome::Withdrawn) => {
            (false, "nobody answered its card".to_owned())
        }
    };
    decide(tx, run, &held.shown.summary, allow, why);
    run.enter(tx, fleet, State::Running)?;
    run.lead_riders(tx, fleet)
}

fn decide(tx: &mut Tx, run: &mut Run, what: &str, allowed: bool, why: String) {
    if run.permissions.len() < MAX_LOGGED {
        run.permissions.push(Permission { summary: shorten(&summary(what), 512), allowed, why });
    }
    tx.effect(Answer { task: run.id, allow: allowed });
}

/// The answer to the request for permission on which a task's agent waits.
struct Answer {
    task: TaskId,
    allow: bool,
}

impl Effect for Answer {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.runner.answer(self.task, self.allow);
    }
}

//! Going on after a harness has reached its usage limit: at once on the loadout's fallback, or on
//! the same loadout when the limit lifts. Either happens once for a turn that was asked for.

use std::{collections::BTreeSet, time::Duration};

use bedo_api::{Result, Stamp};
use bedo_proto::{
    MachineId, Name, TaskId, ThreadId, Time,
    task::{Cause, News, Turn, Work},
};
use serde::{Deserialize, Serialize};

use super::{
    Bedo,
    sessions::Session,
    speech::{self, Prompting},
};
use crate::{
    engine::{FollowUp, Topic, Tx},
    node::Node,
    store::{Cbor, Db},
    tasks::{Run, load_work},
    threads::Thread,
};

pub const RESUME: FollowUp<Node> = FollowUp {
    name: "resuming after usage limits",
    after: &[RESUMPTIONS],
    run: |node, tx, _| resume_due(node, tx),
};
const RESUMPTIONS: Topic = Topic("resumptions");

/// How long a limit is taken to last when the harness does not say.
const UNKNOWN_WAIT: Duration = Duration::from_secs(3600);
/// The longest limits of the known harnesses are weekly.
const MAX_WAIT: Duration = Duration::from_secs(8 * 86_400);

#[derive(Serialize, Deserialize)]
struct Resumption {
    after: TaskId,
    askers: BTreeSet<MachineId>,
    hops: u8,
}

/// Plans what the loadout of `run` asks for, and returns a sentence that says so.
pub fn reached(tx: &mut Tx, run: &Run, lifts: Option<Time>) -> Result<Option<String>> {
    let (Some(id), Some(thread)) = (&run.bedo, run.thread) else { return Ok(None) };
    let Some(bedo) = Bedo::load(tx.db, id)? else { return Ok(None) };
    if matches!(load_work(tx.db, run.id)?, Work::Turn(Turn { news: Some(News::Resumed(_)), .. })) {
        return Ok(None);
    }
    let mut session = Session::load(tx.db, id, thread)?;
    let bedo = bedo.running_on(session.choice.at(tx.now));
    let default = tx.config.agents.loadout.as_ref().filter(|_| bedo.harness.is_none());
    let name = bedo.loadout.as_ref().or(default).or(bedo.harness.as_ref());
    let loadout = name.and_then(|name| tx.config.loadout(name)).unwrap_or_default();
    let lifts = lifts.unwrap_or(tx.now + UNKNOWN_WAIT).min(tx.now + MAX_WAIT);
    let (at, next) = match loadout.fallback {
        Some(fallback) => {
            let next = format!("@{id} goes on with the loadout `{fallback}`.");
            session.choice.fallback = Some((fallback, lifts));
            session.save(tx.db, id, thread)?;
            (tx.now, next)
        }
        None if loadout.continue_after_limit => {
            (lifts, format!("@{id} tries once more at {}; /stop calls that off.", Stamp(lifts)))
        }
        None => return Ok(None),
    };
    let resumption = Resumption { after: run.id, askers: run.askers(), hops: run.cause.hops };
    tx.db.run(
        "REPLACE INTO resumptions VALUES (?, ?, ?, ?)",
        &[id, &thread, &at, &Cbor(resumption)],
    )?;
    tx.touch(RESUMPTIONS);
    Ok(Some(next))
}

/// Calls off a planned turn, because the Bedo was stopped or has had another turn. Returns whether
/// one was planned.
pub fn call_off(db: &Db, bedo: &Name, thread: ThreadId) -> Result<bool> {
    Ok(db.run("DELETE FROM resumptions WHERE bedo = ? AND thread = ?", &[bedo, &thread])? > 0)
}

fn resume_due(node: &mut Node, tx: &mut Tx) -> Result<()> {
    let all: Vec<(Name, ThreadId, Time, Cbor<Resumption>)> =
        tx.db.all("SELECT bedo, thread, at, value FROM resumptions", &[])?;
    for (bedo, thread, at, Cbor(Resumption { after, askers, hops })) in all {
        if !tx.reached(at) {
            continue;
        }
        call_off(tx.db, &bedo, thread)?;
        let Some(mut thread) = Thread::load(tx.db, thread)? else { continue };
        let prompting = Prompting {
            notice: format!("@{bedo} goes on with task {} after a usage limit", after.short()),
            news: News::Resumed("A usage limit ended your last turn early. Finish what the last message to you asked for.".to_owned()),
            cause: Cause { behalf: askers, hops, ..Cause::default() },
            bedo,
        };
        speech::try_prompt(tx, &node.fleet, &mut node.threads, &mut thread, prompting)?;
    }
    Ok(())
}

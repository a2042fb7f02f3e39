//! Following an agent that goes on by itself after its turn has ended.
//!
//! It gets a turn with no prompt. So its words are posted, its requests become cards, its tools
//! work and its cost is counted just as in any other turn.

use bedo_api::{Error, Result, config::Home};
use bedo_proto::{
    TaskId,
    task::{Cause, News},
};

use super::{
    sessions::Session,
    speech::{self, Prompting},
};
use crate::{
    engine::Tx,
    fleet::Fleet,
    runner::{AgentTurn, Launch, Occasion, Unprompted},
    tasks::Run,
    threads::{Thread, Threads},
};

/// Requests a turn for an agent that went on by itself. The turn acts for the askers of the turn
/// that it continues, so it has no right that they lack.
pub fn ask_for_turn(
    tx: &mut Tx,
    fleet: &Fleet,
    threads: &mut Threads,
    agent: &Unprompted,
) -> Result<()> {
    let Some(earlier) = Run::load(tx.db, agent.after)? else { return Ok(()) };
    let Some((bedo, thread)) = earlier.bedo.clone().zip(earlier.thread) else { return Ok(()) };
    let is_current = Session::load(tx.db, &bedo, thread)?.token == agent.session;
    let Some(mut thread) = Thread::load(tx.db, thread)?.filter(|_| is_current) else {
        return Ok(());
    };
    let prompting = Prompting {
        notice: format!("@{bedo} goes on by itself after task {}", earlier.id.short()),
        news: News::Unprompted(earlier.id),
        cause: Cause { behalf: earlier.askers(), hops: earlier.cause.hops, ..Cause::default() },
        bedo,
    };
    speech::try_prompt(tx, fleet, threads, &mut thread, prompting)
}

/// Builds the launch with which `run` reattaches to the agent that took the turn `after`.
pub(super) fn launch(tx: &Tx, home: &Home, run: &mut Run, after: TaskId) -> Result<Launch> {
    let (Some(earlier), Some(bedo), Some(thread)) =
        (Run::load(tx.db, after)?, &run.bedo, run.thread)
    else {
        return Err(Error::internal("the turn that an agent continues is not stored"));
    };
    // A checkout sent with a handoff may hold another task's files once the handoff has ended, so
    // the agent may act there only if this run has the same checkout.
    let was_sent = earlier.folder.as_ref().is_some_and(|folder| folder.starts_with(home.code()));
    let may_act = !was_sent || run.folder == earlier.folder;
    // The agent is still in the sandbox that it was started in, which may be weaker than this run must have.
    let may_act = may_act && earlier.progress.sandbox >= run.progress.sandbox;
    run.progress.sandbox = earlier.progress.sandbox;
    run.isolation = run.isolation.max(earlier.isolation);
    if may_act {
        run.folder = earlier.folder;
        run.place = earlier.place;
    }
    let turn = AgentTurn {
        occasion: Occasion::Unprompted { may_act },
        silence: tx.config.agents.silence.0,
        idle: tx.config.agents.idle.0,
    };
    let session = Session::load(tx.db, bedo, thread)?.token;
    Ok(Launch { session, agent: Some(turn.into()), ..Launch::default() })
}

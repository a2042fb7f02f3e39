//! Agents that speak the Agent Client Protocol. Each session has a process, kept between turns.

mod agent;
mod launch;
mod tools;
mod turn;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use self::agent::Agent;
use super::{Exit, Harness, Job, lock};
use crate::config::agents::Equipment;

/// An idle agent holds 300 MB or more, and takes a few seconds to resume.
const MAX_IDLE: usize = 4;

/// What a process is started with. One that was started otherwise is not used again.
#[derive(Debug, PartialEq)]
pub struct Setup {
    pub equipment: Equipment,
    pub cwd: PathBuf,
    pub instructions: String,
}

#[derive(Debug)]
pub struct AgentTurn {
    pub setup: Setup,
    /// The agent's own id for the session, if it has had one.
    pub resume: Option<String>,
    /// What precedes the prompt: in a session that remembers, and in one that does not.
    pub catch_up: String,
    pub history: String,
    pub prompt: String,
    pub silence: Duration,
    pub idle: Duration,
}

/// Why a turn gave no answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    CannotStart(String),
    NotLoggedIn(String),
    Model(String),
    Hung(String),
    Crashed(String),
    /// It gave up when a request of its own was refused.
    Refused(String),
}

/// The agents that wait for their next turn, by session token.
#[derive(Clone, Default)]
pub struct Idle(Arc<Mutex<BTreeMap<String, (Instant, Agent)>>>);

impl Idle {
    fn take(&self, token: &str) -> Option<Agent> {
        lock(&self.0).remove(token).map(|(_, agent)| agent)
    }

    /// Dropping an agent ends its processes.
    fn keep(&self, token: String, agent: Agent, period: Duration) {
        let (since, mut idle) = (Instant::now(), lock(&self.0));
        idle.insert(token.clone(), (since, agent));
        if idle.len() > MAX_IDLE
            && let Some(oldest) =
                idle.iter().min_by_key(|(_, (since, _))| *since).map(|(token, _)| token.clone())
        {
            idle.remove(&oldest);
        }
        let all = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(period).await;
            if let Entry::Occupied(kept) = lock(&all.0).entry(token)
                && kept.get().0 == since
            {
                kept.remove();
            }
        });
    }

    pub async fn close_all(&self) {
        let agents = std::mem::take(&mut *lock(&self.0));
        futures::future::join_all(agents.into_values().map(|(_, agent)| agent.close())).await;
    }
}

/// Takes one turn. Only an agent that completed it is kept; any other has gone when this returns.
pub async fn run(harness: &Harness, job: &Job, turn: AgentTurn) -> Exit {
    let token = &job.launch.session;
    let mut agent = harness.idle.take(token);
    if let Some(unfit) = agent.take_if(|agent| !agent.is_alive() || *agent.setup != turn.setup) {
        unfit.close().await;
    }
    let AgentTurn { setup, resume, catch_up, history, prompt, silence, idle } = turn;
    let mut agent = match agent {
        Some(agent) => agent,
        None => match Agent::start(harness, &job.launch, setup).await {
            Ok(agent) => agent,
            Err(error) => {
                return Exit {
                    failure: Some(Failure::CannotStart(error.to_string())),
                    ..Exit::default()
                };
            }
        },
    };

    let mut taking = turn::Taking::new(harness, job, silence);
    let taken = async {
        let opening = agent.open(harness, job, resume, silence).await?;
        job.tell(super::Progress::Opened(agent.session.to_string())).await;
        let context = if opening.remembers { catch_up } else { history };
        let preamble = if opening.instructed { "" } else { &agent.setup.instructions };
        let parts: Vec<&str> =
            [preamble, &context, &prompt].into_iter().filter(|part| !part.is_empty()).collect();
        let text = parts.join("\n\n");
        taking.converse(&mut agent, text).await
    };
    let outcome = tokio::select! {
        outcome = taken => Some(outcome),
        () = job.running.stopped.notified() => None,
    };
    let mut exit = taking.finish().await;
    match outcome {
        Some(Ok(())) => {
            agent.end_orphans().await;
            harness.idle.keep(token.clone(), agent, idle);
        }
        Some(Err(failure)) => exit.failure = Some(agent.close().await.explain(failure)),
        None => agent.cancel().await,
    }
    exit
}

//! The agents that wait for their next turn, and may go on by themselves meanwhile.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bedo_proto::TaskId;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

use super::agent::Agent;
use crate::runner::lock;

/// An idle agent holds 300 MB or more, and takes a few seconds to resume.
const MAX_IDLE: usize = 4;

/// An agent has begun to speak or act between turns, as Claude does when a background command ends.
/// The node reads no further and answers no request until the agent is given a turn.
pub struct Unprompted {
    pub session: String,
    /// The last turn that gave it a prompt.
    pub after: TaskId,
}

/// Dropping this ends the agent's processes.
struct Kept {
    since: Instant,
    recall: oneshot::Sender<()>,
    watcher: JoinHandle<Option<Agent>>,
}

impl Kept {
    async fn recall(self) -> Option<Agent> {
        self.recall.send(()).ok();
        self.watcher.await.ok().flatten()
    }
}

#[derive(Clone)]
pub struct Idle {
    by_session: Arc<Mutex<BTreeMap<String, Kept>>>,
    unprompted: mpsc::UnboundedSender<Unprompted>,
}

impl Idle {
    /// Each agent sends at most once between two turns, which bounds the channel.
    pub fn new(unprompted: mpsc::UnboundedSender<Unprompted>) -> Self {
        Self { by_session: Arc::default(), unprompted }
    }

    pub async fn take(&self, session: &str) -> Option<Agent> {
        let kept = lock(&self.by_session).remove(session)?;
        kept.recall().await
    }

    pub fn keep(&self, agent: Agent, period: Duration) {
        let (session, (recall, recalled)) = (agent.token().to_owned(), oneshot::channel());
        let watcher = tokio::spawn(watch(agent, period, recalled, self.unprompted.clone()));
        let mut all = lock(&self.by_session);
        all.retain(|_, kept| !kept.watcher.is_finished());
        all.insert(session, Kept { since: Instant::now(), recall, watcher });
        if all.len() > MAX_IDLE
            && let Some(oldest) = all.values().map(|kept| kept.since).min()
        {
            all.retain(|_, kept| kept.since != oldest);
        }
    }

    pub async fn close_all(&self) {
        let close = async |kept: Kept| {
            if let Some(agent) = kept.recall().await {
                agent.close().await;
            }
        };
        let all = std::mem::take(&mut *lock(&self.by_session));
        futures::future::join_all(all.into_values().map(close)).await;
    }
}

/// Holds `agent` until it is recalled, or has been left alone for `period`.
async fn watch(
    mut agent: Agent,
    period: Duration,
    mut recalled: oneshot::Receiver<()>,
    unprompted: mpsc::UnboundedSender<Unprompted>,
) -> Option<Agent> {
    let mut expiry = std::pin::pin!(tokio::time::sleep(period));
    loop {
        tokio::select! {
            biased;
            Some(incoming) = agent.inbox.recv(), if agent.unread.is_none() => {
                if incoming.is_work() {
                    agent.unread = Some(incoming);
                    let session = agent.token().to_owned();
                    unprompted.send(Unprompted { session, after: agent.last_prompt }).ok();
                    expiry.set(tokio::time::sleep(period));
                }
            }
            recall = &mut recalled => return recall.ok().map(|()| agent),
            () = agent.connection.incoming_closed(), if agent.unread.is_none() => {
                let stderr = agent.close().await.stderr;
                tracing::warn!(stderr, "an agent ended between turns");
                return None;
            }
            () = &mut expiry => return None,
        }
    }
}

//! Telling an agent that its inbox has news, through its hook or its pane.
//!
//! A wake-up carries nothing that a sender wrote, and changes no item's state. So one that fails
//! loses nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bedo_api::Result;
use bedo_proto::{Name, Nonce, Time};

use super::{INBOX, registry::Agent};
use crate::{
    agents::workers,
    engine::{Effect, FollowUp, Tx},
    node::{Node, Runtime},
    store::Db,
    tmux::Pane,
};

pub const RING: FollowUp<Node> =
    FollowUp { name: "waking agents", after: &[INBOX], run: |node, tx, _| node.bells.ring(tx) };

/// The delay before a pane is tried again, as when it was waiting for a person.
const RETRY: Duration = Duration::from_secs(2);
/// The delay before a retry when tmux could not be reached. It is longer than any one attempt, so
/// attempts never overlap.
const LEASE: Duration = Duration::from_secs(60);

/// The wake-up line. It has no shell syntax, in case the agent has quit and left a shell.
pub fn line(bedo: &Name) -> String {
    format!("News in your Bedo inbox. Read it with bedos_inbox or bedo --as {bedo} inbox")
}

/// The number of the latest item for which the agent has yet to be woken.
fn news(db: &Db, bedo: &Name) -> Result<Option<i64>> {
    Ok(db.one("SELECT max(number) FROM inbox WHERE bedo = ? AND is_news", &[bedo])?.flatten())
}

fn told(db: &Db, bedo: &Name, through: i64) -> Result<()> {
    let sql = "UPDATE inbox SET is_news = 0 WHERE bedo = ? AND is_news AND number <= ?";
    db.run(sql, &[bedo, &through]).map(drop)
}

/// Registers a hook as the agent's listener, replacing any earlier hook, and returns its nonce.
pub fn listen(tx: &mut Tx, bedo: &Name) -> Result<Nonce> {
    let listener = Nonce(tx.random());
    Agent { listener: Some(listener), ..Agent::require(tx.db, bedo)? }.save(tx)?;
    super::registry::stir(tx, bedo).map(|()| listener)
}

pub enum Heard {
    Nothing,
    News,
    /// A later hook listens, or the agent has gone.
    Replaced,
}

pub fn hear(db: &Db, bedo: &Name, listener: Nonce) -> Result<Heard> {
    match (Agent::load(db, bedo)?.filter(|agent| agent.listener == Some(listener)), news(db, bedo)?)
    {
        (None, _) => Ok(Heard::Replaced),
        (Some(agent), Some(latest)) if agent.is_ready => {
            told(db, bedo, latest).map(|()| Heard::News)
        }
        _ => Ok(Heard::Nothing),
    }
}

/// When each pane that has news may next be tried.
#[derive(Default)]
pub struct Bells(BTreeMap<Name, Time>);

impl Bells {
    fn ring(&mut self, tx: &mut Tx) -> Result<()> {
        let due = tx.db.all::<Name>("SELECT DISTINCT bedo FROM inbox WHERE is_news", &[])?;
        self.0.retain(|_, next| *next > tx.now && next.since(tx.now) <= LEASE);
        for id in due {
            if Self::target(tx.db, &id)?.is_none() {
                continue;
            }
            let next = *self.0.entry(id.clone()).or_insert_with(|| {
                tx.effect(Ring(id));
                tx.now + LEASE
            });
            tx.reached(next);
        }
        Ok(())
    }

    /// The pane to type into, and the number of the latest item that the wake-up would announce.
    pub fn target(db: &Db, bedo: &Name) -> Result<Option<(Pane, i64)>> {
        let pane = Agent::load(db, bedo)?.filter(|agent| agent.is_ready).and_then(|it| it.pane);
        Ok(pane.zip(news(db, bedo)?))
    }

    /// Records a wake-up attempt. `typed` is the latest item announced, or `None` if nothing was
    /// typed.
    pub fn rang(&mut self, tx: &mut Tx, bedo: &Name, typed: Option<i64>) -> Result<()> {
        if let Some(through) = typed {
            told(tx.db, bedo, through)?;
        }
        self.0.insert(bedo.clone(), tx.now + RETRY);
        tx.notify(INBOX, bedo);
        Ok(())
    }

    /// Clears the retry delay, so that an agent's new pane is tried at once.
    pub fn reset(&mut self, bedo: &Name) {
        self.0.remove(bedo);
    }
}

/// Wakes an agent through its pane.
struct Ring(Name);

impl Effect for Ring {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        tokio::spawn(workers::ring(runtime.clone(), self.0));
    }
}

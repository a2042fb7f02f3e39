//! Who is calling: this machine's person, or something that acts for others.

use bedo_proto::{
    BedoRef, TaskId,
    task::{Cause, State},
};

use super::Node;
use crate::{
    api::{Callers, Code, Error, Identity, Result},
    bedos::Bedo,
    engine::Tx,
    tasks::Run,
    threads::view::Viewer,
};

/// What is known of a caller before the store is asked.
#[derive(Clone, Default)]
pub struct Claim {
    pub identity: Identity,
    /// The task in whose process tree the caller is. It cannot be dropped as a token can.
    pub ancestor: Option<TaskId>,
}

impl Claim {
    /// `--as` takes a Bedo's id, or its whole handle if that is of this machine.
    fn with_bare_id(&self, node: &Node) -> Self {
        let own = format!(".{}", node.fleet.names().machine(node.fleet.me));
        let id = self
            .identity
            .bedo
            .as_ref()
            .and_then(|handle| handle.as_str().strip_suffix(&own)?.parse().ok());
        let identity =
            Identity { bedo: id.or(self.identity.bedo.clone()), ..self.identity.clone() };
        Self { identity, ..*self }
    }
}

#[derive(Clone, Default)]
pub struct Caller {
    /// What every task that it asks for must carry.
    pub cause: Cause,
}

impl Caller {
    pub fn identify(node: &Node, tx: &Tx, claim: &Claim, allowed: Callers) -> Result<Self> {
        let claim = &claim.with_bare_id(node);
        // A token of another node belongs to a task there that works with this one's home.
        let own_token = claim
            .identity
            .session
            .as_deref()
            .filter(|token| token.starts_with(&node.fleet.me.short()));
        let task = claim.ancestor.or_else(|| own_token?.split('.').nth(1)?.parse().ok());
        let run = task.map(|task| Run::load(tx.db, task)).transpose()?.flatten();
        let holds_it = |run: &Run| claim.ancestor.is_some() || run.session.as_deref() == own_token;
        let cause = match run.filter(|run| run.state() == State::Running && holds_it(run)) {
            Some(run)
                if claim.identity.bedo.is_some()
                    && run.bedo.is_some()
                    && claim.identity.bedo != run.bedo =>
            {
                return Err(Error::new(
                    Code::AgentForbidden,
                    "a Bedo cannot act as another",
                    "leave out --as",
                ));
            }
            Some(run) => {
                let (behalf, hops) = (run.askers(), run.cause.hops.saturating_add(1));
                Cause { bedo: run.bedo.or(claim.identity.bedo.clone()), behalf, hops }
            }
            None if task.is_some() || own_token.is_some() => {
                let message = "this process belongs to a task that has ended";
                return Err(Error::new(
                    Code::AgentForbidden,
                    message,
                    "a person can run the command in a terminal",
                ));
            }
            None => Cause { bedo: claim.identity.bedo.clone(), ..Cause::default() },
        };
        if let Some(bedo) = &claim.identity.bedo {
            Bedo::require(tx.db, bedo)?;
        }
        if allowed == Callers::Person && cause != Cause::default() {
            let message = "only a person can do this, not a Bedo or a process that a task started";
            return Err(Error::new(
                Code::AgentForbidden,
                message,
                "ask a person to run it in a terminal",
            ));
        }
        Ok(Self { cause })
    }

    pub fn bedo(&self, node: &Node) -> Option<BedoRef> {
        self.cause.bedo.clone().map(|id| BedoRef { machine: node.fleet.me, id })
    }

    pub fn viewer<'a>(&'a self, node: &'a Node) -> Viewer<'a> {
        Viewer { fleet: &node.fleet, bedo: self.cause.bedo.as_ref() }
    }
}

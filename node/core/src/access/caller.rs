//! Who is calling: this machine's person, or something that acts for others.

use bedo_api::{Callers, Code, Error, Identity, Result, tasks::TaskKind};
use bedo_crdt::Origin;
use bedo_proto::{
    BedoRef, Name, TaskId, ThreadId,
    presence::Selector,
    task::{Cause, Work},
};

use crate::{
    agents::{Bedo, inbox, reports},
    engine::Tx,
    node::Node,
    tasks::{Run, origin::Order, view::Either},
    threads::{Thread, view::Viewer},
};

/// What is known of a caller before the store is asked.
#[derive(Clone, Default)]
pub struct Claim {
    pub identity: Identity,
    /// The token of the session in whose process tree the caller is. It cannot be dropped.
    pub ancestor: Option<String>,
}

#[derive(Clone, Default)]
pub struct Caller {
    /// What every task that it asks for must carry.
    pub cause: Cause,
    /// The thread in which it is taking a turn, and what kind of turn that is.
    pub turn: Option<(ThreadId, TaskKind)>,
    /// Where its task runs.
    pub folder: Option<std::path::PathBuf>,
}

impl Caller {
    pub fn identify(node: &Node, tx: &Tx, claim: &Claim, allowed: Callers) -> Result<Self> {
        let forbidden =
            |message: &str, hint: &str| Err(Error::new(Code::AgentForbidden, message, hint));
        let named = claim.identity.bedo.as_ref().map(|handle| bare_id(node, handle));
        // A token of another node belongs to a task there that works with this one's home.
        let own_token = claim
            .identity
            .session
            .as_ref()
            .filter(|token| token.starts_with(&node.fleet.me.short()));
        let mut caller = match claim.ancestor.as_ref().or(own_token) {
            None => Self {
                cause: Cause { bedo: named, hops: claim.identity.agent.into(), ..Cause::default() },
                ..Self::default()
            },
            Some(token) => match Run::running(tx.db)?
                .into_iter()
                .find(|run| run.session.as_ref() == Some(token))
            {
                None => {
                    return forbidden(
                        "this process belongs to a task that has ended",
                        "a person can run the command in a terminal",
                    );
                }
                Some(run) if named.is_some() && run.bedo.is_some() && named != run.bedo => {
                    return forbidden("a Bedo cannot act as another", "leave out --as");
                }
                Some(run) => Self {
                    cause: Cause { bedo: run.bedo.clone().or(named), ..run.cause_of_its_work() },
                    turn: run
                        .thread
                        .filter(|_| run.bedo.is_some())
                        .map(|thread| (thread, run.kind)),
                    folder: run.folder,
                },
            },
        };
        if let Some(bedo) = caller.cause.bedo.as_ref().filter(|_| caller.turn.is_none())
            && Bedo::require(tx.db, bedo)?.is_registered
        {
            // As in a turn, it has only the rights that all whom it works for share.
            for Cause { behalf, hops, .. } in
                inbox::work::received(tx.db, bedo)?.iter().map(Run::cause_of_its_work)
            {
                caller.cause.behalf.extend(behalf);
                caller.cause.hops = caller.cause.hops.max(hops);
            }
        }
        if allowed == Callers::Person && caller.cause.is_agent() {
            return forbidden(
                "only a person can do this, not a Bedo or a process that a task started",
                "ask a person to run it in a terminal",
            );
        }
        Ok(caller)
    }

    pub fn bedo(&self, node: &Node) -> Option<BedoRef> {
        self.cause.bedo.clone().map(|id| BedoRef { machine: node.fleet.me, id })
    }

    pub fn viewer<'a>(&'a self, node: &'a Node) -> Viewer<'a> {
        Viewer {
            fleet: &node.fleet,
            bedo: self.cause.bedo.as_ref(),
            behalf: &self.cause.behalf,
            current: self.turn.map(|(id, _)| id),
        }
    }

    /// Whether a machine other than this one is among those for which it acts.
    pub fn serves_others(&self, node: &Node) -> bool {
        self.cause.behalf.iter().any(|machine| *machine != node.fleet.me)
    }

    /// Whether it may see and end a task: only one that all it acts for had a part in, or one in a
    /// thread that it reads.
    pub fn shares(&self, node: &Node, tx: &Tx, task: &Either) -> Result<bool> {
        let (thread, bedo) = match task {
            Either::Asked(task) => (task.thread, task.cause.bedo.as_ref()),
            Either::Executed(run) => (run.thread, None),
        };
        let askers = task.askers(&node.fleet);
        let all_asked = self
            .cause
            .behalf
            .iter()
            .all(|machine| *machine == node.fleet.me || askers.contains(machine));
        let thread = thread
            .filter(|_| self.cause.is_agent())
            .map(|id| Thread::load(tx.db, id))
            .transpose()?
            .flatten();
        Ok(match thread {
            Some(thread) => {
                self.viewer(node).sees(&thread, tx.now)
                    || (all_asked && bedo == self.cause.bedo.as_ref())
            }
            None => all_asked,
        })
    }

    pub fn task(&self, node: &Node, tx: &Tx, id: &str) -> Result<Either> {
        let task = Either::find(tx.db, id)?;
        if self.shares(node, tx, &task)? {
            return Ok(task);
        }
        Err(Error::new(
            Code::AgentForbidden,
            "that task belongs to somebody else's work",
            "ask a person about it",
        ))
    }

    /// Arranges that the Bedo that calls hears how `task` ends.
    pub fn expect_report(&self, node: &Node, tx: &Tx, task: TaskId) -> Result<()> {
        match (&self.cause.bedo, self.own_thread(node, tx)?) {
            (Some(bedo), Some(thread)) => reports::expect(tx.db, task, bedo, &thread),
            _ => Ok(()),
        }
    }

    /// For a Bedo: the thread of its turn, or else its direct thread with this machine's person.
    pub fn own_thread(&self, node: &Node, tx: &Tx) -> Result<Option<Thread>> {
        let direct = |bedo| {
            Thread::of(
                tx.db,
                &node.fleet,
                Origin::Direct { person: node.fleet.person_of(node.fleet.me), bedo },
            )
        };
        self.current_thread(tx)?.map(Ok).or_else(|| self.bedo(node).map(direct)).transpose()
    }

    pub fn order(&self, work: Work, selector: Selector) -> Order {
        Order {
            asked_in: self.turn.map(|(thread, _)| thread),
            ..Order::new(work, selector, self.cause.clone())
        }
    }

    pub fn current_thread(&self, tx: &Tx) -> Result<Option<Thread>> {
        self.turn.map_or(Ok(None), |(id, _)| Thread::load(tx.db, id))
    }
}

/// `--as` takes a Bedo's id, or its whole handle if that is of this machine.
fn bare_id(node: &Node, handle: &Name) -> Name {
    let own = format!(".{}", node.fleet.names().machine(node.fleet.me));
    handle
        .as_str()
        .strip_suffix(&own)
        .and_then(|id| id.parse().ok())
        .unwrap_or_else(|| handle.clone())
}

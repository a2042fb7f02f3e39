//! Deciding who is calling.

use bedo_api::{Code, Error, Identity, Need, Result};
use bedo_proto::{Name, task::Cause};

use super::Caller;
use crate::{
    agents::{Bedo, inbox},
    engine::Tx,
    node::Node,
    tasks::Run,
};

/// What is known of a caller before the store is asked.
#[derive(Clone, Default)]
pub struct Claim {
    pub identity: Identity,
    /// The token of the session in whose process tree the caller is. It cannot be dropped.
    pub ancestor: Option<String>,
}

impl Caller {
    pub fn identify(node: &Node, tx: &Tx, claim: &Claim, need: Need) -> Result<Self> {
        let Identity { bedo, session, agent } = &claim.identity;
        let named = bedo.as_ref().map(|handle| bare_id(node, handle));
        // A token of another node belongs to a task there that works with this one's home.
        let own_token = session.as_ref().filter(|token| token.starts_with(&node.fleet.me.short()));
        let caller = match claim.ancestor.as_ref().or(own_token) {
            Some(token) => of_task(tx, token, named)?,
            None if named.is_none() && !agent => Self::Operator,
            None => {
                let mut cause = Cause { hops: u8::from(*agent), ..Cause::default() };
                if let Some(bedo) = &named {
                    add_askers(tx, &mut cause, bedo)?;
                }
                Self::Agent { cause: Cause { bedo: named, ..cause } }
            }
        };
        if need == Need::Operator && !caller.is_operator() {
            return Err(Error::new(
                Code::AgentForbidden,
                "only a person can do this, not a Bedo or a process that a task started",
                "ask a person to run it in a terminal",
            ));
        }
        Ok(caller)
    }
}

fn of_task(tx: &Tx, token: &str, named: Option<Name>) -> Result<Caller> {
    let mut running = Run::running(tx.db)?.into_iter();
    let Some(run) = running.find(|run| run.phase.session().is_some_and(|its| its == token)) else {
        let hint = "a person can run the command in a terminal";
        let message = "this process belongs to a task that has ended";
        return Err(Error::new(Code::AgentForbidden, message, hint));
    };
    if named.is_some() && run.bedo.is_some() && named != run.bedo {
        return Err(acts_as_another());
    }
    let mut cause = Cause { bedo: run.bedo.clone().or(named), ..run.cause_of_its_work() };
    let turn = run.thread.filter(|_| run.bedo.is_some()).map(|thread| (thread, run.kind));
    if let Some(bedo) = cause.bedo.clone().filter(|_| turn.is_none()) {
        add_askers(tx, &mut cause, &bedo)?;
    }
    Ok(Caller::Task { cause, turn, folder: run.folder.clone() })
}

/// Adds the senders of the tasks that `bedo` has taken from its inbox. As in a turn, it then has
/// only the rights that all of them share. Refuses a Bedo that this machine does not have.
fn add_askers(tx: &Tx, cause: &mut Cause, bedo: &Name) -> Result<()> {
    if Bedo::require(tx.db, bedo)?.is_registered {
        for run in inbox::work::received(tx.db, bedo)? {
            let Cause { behalf, hops, .. } = run.cause_of_its_work();
            cause.behalf.extend(behalf);
            cause.hops = cause.hops.max(hops);
        }
    }
    Ok(())
}

fn acts_as_another() -> Error {
    Error::new(Code::AgentForbidden, "a Bedo cannot act as another", "leave out --as")
}

/// `--as` takes a Bedo's id, or its whole handle if that is of this machine.
fn bare_id(node: &Node, handle: &Name) -> Name {
    let own = format!(".{}", node.fleet.names().machine(node.fleet.me));
    let bare = handle.as_str().strip_suffix(&own).and_then(|id| id.parse().ok());
    bare.unwrap_or_else(|| handle.clone())
}

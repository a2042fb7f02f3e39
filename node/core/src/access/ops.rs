//! Grants, cards and the audit log.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, config::secrets::SecretStore, node::Authorize, rights::*};
use bedo_proto::{TaskId, card::CardKind};

use super::{Caller, allowances, answers, cards, grants, revocations};
use crate::{
    engine::Tx,
    node::{
        Node,
        operation::{Inspect, Reading, Transact, register},
    },
    tasks::listing,
};

register!(Transact for Authorize);
impl Transact for Authorize {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<()> {
        caller.require(node, tx, self.0)
    }
}

/// Whether `caller` may see the card and the audit entry of `task`.
fn may_see(node: &Node, tx: &Tx, caller: &Caller, task: TaskId) -> bool {
    !caller.serves_others(node) || caller.task(node, tx, &task.to_string()).is_ok()
}

/// Whether the card holds the questions of a thread that `caller` cannot read.
fn is_private(node: &Node, tx: &Tx, caller: &Caller, card: &Card) -> bool {
    let thread = card.thread.filter(|_| {
        matches!(card.kind, CardKind::Question | CardKind::Secret) && !caller.is_person()
    });
    thread.is_some_and(|thread| caller.viewer(node).find(tx, &thread.to_string()).is_err())
}

register!(Transact for NewGrant);
impl Transact for NewGrant {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Grant> {
        grants::create(tx, &mut node.fleet, self)
    }
}

register!(Transact for ListGrants);
impl Transact for ListGrants {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Grants> {
        Ok(Grants { grants: grants::list(tx, &node.fleet, self.all)? })
    }
}

register!(Transact for RevokeGrant);
impl Transact for RevokeGrant {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Grant> {
        revocations::revoke(tx, &mut node.fleet, &self.id)
    }
}

register!(Transact for ListCards);
impl Transact for ListCards {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Cards> {
        let mut cards = cards::list(tx, &node.fleet, self.all)?;
        cards.retain(|card| {
            may_see(node, tx, caller, card.task) && !is_private(node, tx, caller, card)
        });
        Ok(Cards { cards })
    }
}

register!(Transact for AnswerCard);
impl Transact for AnswerCard {
    /// Two hops: the answer goes to the executor, which sends the settled card to every holder.
    const SPREAD: usize = 2;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Card> {
        let held = cards::find(tx.db, &self.id)?;
        // A bare yes keeps the value that is stored, so there must be one.
        if let Some(name) = held
            .shown
            .about
            .secret
            .as_ref()
            .filter(|_| self.allow && held.executor == node.fleet.me)
            && (!SecretStore::of(&node.home).has(name)
                || !self.answers.is_empty()
                || self.repeat_for.is_some())
        {
            let hint =
                format!("run `bedo secret set {name}`, which asks for it and answers the card");
            return Err(Error::invalid(
                "this card takes a secret, which is entered at a hidden prompt",
                hint,
            ));
        }
        answers::send(tx, &node.fleet, &held, self)?;
        Ok(held.view(&node.fleet, tx.now))
    }
}

register!(Transact for ShowCard);
impl Transact for ShowCard {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Card> {
        let is_open = tx.config.callers.open_reads;
        cards::get(tx.db, self.0)?
            .map(|held| held.view(&node.fleet, tx.now))
            .filter(|card| {
                (is_open || may_see(node, tx, caller, card.task))
                    && !is_private(node, tx, caller, card)
            })
            .ok_or_else(|| Error::invalid("there is no such card", "see `bedo approvals`"))
    }
}

register!(Transact for ListAllowances);
impl Transact for ListAllowances {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Allowances> {
        Ok(Allowances { allowances: allowances::list(tx, &node.fleet)? })
    }
}

register!(Transact for RevokeAllowance);
impl Transact for RevokeAllowance {
    const SPREAD: usize = AnswerCard::SPREAD;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Card> {
        if cards::find(tx.db, &self.0)?.card.repeat_until <= Some(tx.now) {
            let message = format!("`{}` is no standing allowance", self.0);
            return Err(Error::new(Code::NotFound, message, "`bedo allowances` lists them"));
        }
        AnswerCard { id: self.0, allow: false, ..AnswerCard::default() }.run(node, tx, caller)
    }
}

register!(Inspect for GetAudit);
impl Inspect for GetAudit {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Audit>> {
        let mut visible = None;
        if caller.serves_others(node) {
            let all = listing::audited(tx.db, self.last)?.into_iter();
            visible = Some(BTreeSet::from_iter(all.filter(|it| may_see(node, tx, caller, *it))));
        }
        let names = node.fleet.names().clone();
        Ok(Box::new(move |db| {
            let mut entries = listing::audit(db, &names, self.last)?;
            entries.retain(|entry| visible.as_ref().is_none_or(|it| it.contains(&entry.task)));
            Ok(Audit { entries })
        }))
    }
}

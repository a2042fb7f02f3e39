//! Revoking grants, and saying how far a revocation reaches.

use std::collections::BTreeSet;

use bedo_api::{Code, Error, Result, listing, rights::Revocable};
use bedo_proto::{
    MachineId,
    grant::{Chain, Grant, Revocation},
    ledger::Signed,
};

use super::{
    grants::{find, view},
    uses,
};
use crate::{engine::Tx, fleet::Fleet};

fn chain_of<'a>(fleet: &'a Fleet, grant: &'a Signed<Grant>) -> Chain<'a> {
    Chain::ending_in(fleet.ledger(), grant).unwrap_or_else(|_| Chain(vec![grant]))
}

pub(super) fn revocable(fleet: &Fleet, grant: &Signed<Grant>) -> Option<Revocable> {
    if chain_of(fleet, grant).may_revoke(fleet.members(), fleet.me) {
        return Some(Revocable::Everywhere);
    }
    grant.body.covers(fleet.me).then_some(Revocable::Here)
}

pub fn revoke(tx: &mut Tx, fleet: &mut Fleet, id: &str) -> Result<bedo_api::rights::Grant> {
    fleet.own(tx.now)?;
    let grant = find(fleet, id)?;
    let chain = chain_of(fleet, grant);
    if revocable(fleet, grant).is_none() {
        let is_own =
            |link: &&Signed<Grant>| fleet.person_of(link.author) == fleet.person_of(fleet.me);
        let message = match chain.0.iter().copied().find(is_own) {
            Some(link) => format!(
                "this machine's role is too low to revoke what {} granted, although both are one \
                 person's",
                fleet.names().machine(link.author)
            ),
            None => "this machine is not in that grant's chain".to_owned(),
        };
        let hint = format!(
            "revoke it on one of {}; a machine that it is for can also revoke it for itself",
            revokers(tx, fleet, &chain)
        );
        return Err(Error::new(Code::Forbidden, message, hint));
    }
    fleet.publish(tx, &Revocation { grant: grant.id })?;
    Ok(view(tx, fleet, find(fleet, id)?, &uses(tx.db)?))
}

/// The machines that can revoke the chain's last link everywhere.
fn revokers(tx: &Tx, fleet: &Fleet, chain: &Chain) -> String {
    let able = fleet.active(tx.now).filter(|member| chain.may_revoke(fleet.members(), member.id));
    listing(BTreeSet::from_iter(able.map(|member| &member.name)))
}

/// Countersigns revocations of this machine's grants that its person made on another machine.
/// Machines that run 0.1.0 ignore such a revocation until the issuer signs it too.
pub fn countersign(tx: &mut Tx, fleet: &mut Fleet) -> Result<()> {
    let awaits_me = |grant: &&Signed<Grant>| {
        let chain = Chain::ending_in(fleet.ledger(), grant).ok();
        chain.and_then(|chain| chain.awaited_issuer(fleet.ledger(), fleet.members()))
            == Some(fleet.me)
    };
    let current = fleet.ledger().grants().filter(|grant| tx.now < grant.body.expires);
    for grant in Vec::from_iter(current.filter(awaits_me).map(|grant| grant.id)) {
        if let Err(error) = fleet.publish(tx, &Revocation { grant }) {
            let refusal = error.refusal()?;
            tracing::warn!(error = %refusal, %grant, "cannot countersign a revocation");
        }
    }
    Ok(())
}

/// How far the revocations of a chain reach, where that is not plainly everywhere.
#[derive(Default)]
pub(super) struct Reach {
    /// The machines that have revoked it for themselves.
    pub revoked_on: Vec<String>,
    /// Whether `revoked_on` includes every machine that the grant covers.
    pub is_complete: bool,
    pub note: Option<String>,
}

pub(super) fn reach(tx: &Tx, fleet: &Fleet, grant: &Signed<Grant>) -> Reach {
    let (ledger, members, names) = (fleet.ledger(), fleet.members(), fleet.names());
    let Ok(chain) = Chain::ending_in(ledger, grant) else { return Reach::default() };
    if let Some(issuer) = chain.awaited_issuer(ledger, members) {
        let note = format!(
            "machines that run bedo 0.1.0 still honour it until {} signs the revocation too, which \
             a later version does by itself when it hears of it",
            names.machine(issuer)
        );
        return Reach { note: (tx.now < grant.body.expires).then_some(note), ..Reach::default() };
    }
    let is_alive_on = |machine| chain.check_alive(ledger, members, machine, tx.now).is_ok();
    if !is_alive_on(None) || !fleet.is_active(grant.body.holder, tx.now) {
        return Reach::default();
    }
    let covered = fleet.active(tx.now).map(|member| member.id).filter(|id| grant.body.covers(*id));
    let (holds, revoked): (Vec<_>, Vec<_>) = covered.partition(|id| is_alive_on(Some(*id)));
    let named = |ids: &[MachineId]| BTreeSet::from_iter(ids.iter().map(|id| names.machine(*id)));
    let revoked_on = Vec::from_iter(named(&revoked));
    let is_open_ended = grant.body.machines.is_none();
    let still_holds = is_open_ended || !holds.is_empty();
    let note = (still_holds && !revoked.is_empty()).then(|| {
        format!(
            "it is revoked only on {}, and still holds on {}; to end it everywhere, revoke it on \
             one of {}",
            listing(&revoked_on),
            if is_open_ended { "every other machine".to_owned() } else { listing(named(&holds)) },
            revokers(tx, fleet, &chain)
        )
    });
    Reach { is_complete: !still_holds && !revoked.is_empty(), revoked_on, note }
}

//! Judging a request by the asker's role, or by a chain of grants.
//!
//! A request must pass every link by itself. No link is compared with its parent, so no
//! comparison can be wrong, and a child that promises more than its parent gives nothing more.

use std::collections::BTreeMap;

use super::Grant;
use crate::{
    CLOCK_TOLERANCE, MachineId, Name, RecordId, Time,
    ledger::{Ledger, Signed},
    membership::Membership,
    rights::{Policy, Right, Role},
    sandbox::Isolation,
    task::Work,
};

pub const MAX_CHAIN: usize = 4;

/// Why one link of a chain does not allow a request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("does not give `{0}`")]
    Right(Right),
    #[error("is for other machines")]
    Machine,
    #[error("rests on a grant that is unknown here")]
    MissingParent,
    #[error("is more than {MAX_CHAIN} delegations deep")]
    TooDeep,
    #[error("was not issued by the holder of a grant that may be delegated")]
    NotDelegated,
    #[error("is void, because its issuer is no longer in the fleet")]
    Void,
    #[error("was issued by a machine that does not hold `{0}` here")]
    Issuer(Right),
    #[error("was revoked")]
    Revoked,
    #[error("has expired")]
    Expired,
    #[error("is dated {0} s in the future: the issuer's clock and this machine's differ")]
    Future(u64),
    #[error("is used up")]
    UsedUp,
    #[error("is only for the Bedo `{0}`")]
    Bedo(Name),
    #[error("is only for the project `{0}`")]
    Project(Name),
    #[error("does not cover this command")]
    Command,
    #[error(
        "names commands, so it allows no --env, --cwd or --stdin, and --artifact only with --repo"
    )]
    Extras,
    #[error("names commands, so it gives no terminal, no cp and no --keep")]
    Interactive,
    #[error("does not cover port {0}")]
    Port(u16),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub right: Right,
    /// The link that failed in the asker's newest grant of that right here, if it has one.
    pub link: Option<(RecordId, Flaw)>,
}

/// A grant and those it rests on, the root first.
#[derive(Clone, Debug)]
pub struct Chain<'a>(pub Vec<&'a Signed<Grant>>);

impl<'a> Chain<'a> {
    pub fn ending_in(ledger: &'a Ledger, leaf: &'a Signed<Grant>) -> Result<Self, Flaw> {
        let mut links = vec![leaf];
        while let Some(parent) = links[0].body.parent {
            let parent = ledger.grants.get(&parent).ok_or(Flaw::MissingParent)?;
            if links.len() == MAX_CHAIN {
                return Err(Flaw::TooDeep);
            }
            if !parent.body.delegate || parent.body.holder != links[0].author {
                return Err(Flaw::NotDelegated);
            }
            links.insert(0, parent);
        }
        Ok(Self(links))
    }

    pub fn ids(&self) -> Vec<RecordId> {
        self.0.iter().map(|link| link.id).collect()
    }

    /// The sandbox that the strictest link demands.
    pub fn sandbox(&self) -> Isolation {
        self.0.iter().map(|link| link.body.sandbox).max().unwrap_or_default()
    }

    /// Whether `machine` may revoke the last link, for every machine.
    pub fn may_revoke(&self, fleet: &Membership, machine: MachineId) -> bool {
        self.may_revoke_as_itself(fleet, machine)
            || self.0.iter().any(|link| stands_in_for(fleet, machine, link.author))
    }

    /// Whether `machine` issued or holds any link of the chain, or is an admin who could remove the
    /// root's issuer.
    fn may_revoke_as_itself(&self, fleet: &Membership, machine: MachineId) -> bool {
        let peak = |machine| fleet.get(machine).map(|member| member.peak);
        let outranks = peak(machine) >= Some(Role::Admin) && peak(machine) > peak(self.0[0].author);
        outranks || self.0.iter().any(|link| link.author == machine || link.body.holder == machine)
    }

    /// The issuer that has yet to sign its own revocation, if the last link was revoked only by
    /// another machine of that issuer's person. Release 0.1.0 ignores such a revocation, and needs
    /// the issuer's signature.
    pub fn awaited_issuer(&self, ledger: &Ledger, fleet: &Membership) -> Option<MachineId> {
        let revokers = ledger.revokers.get(&self.0.last()?.id)?;
        if revokers.iter().any(|by| self.may_revoke_as_itself(fleet, *by)) {
            return None;
        }
        let mut issuers = self.0.iter().map(|link| link.author);
        issuers.find(|issuer| revokers.iter().any(|by| stands_in_for(fleet, *by, *issuer)))
    }

    /// Checks what invalidates a chain for every request: revocation, expiry and void issuers. A
    /// revocation by `executor` always counts, since a machine may refuse any grant on itself.
    pub fn check_alive(
        &self,
        ledger: &Ledger,
        fleet: &Membership,
        executor: Option<MachineId>,
        now: Time,
    ) -> Result<(), (RecordId, Flaw)> {
        for (depth, link) in self.0.iter().enumerate() {
            let above = Chain(self.0[..=depth].to_vec());
            let mut revokers = ledger.revokers.get(&link.id).into_iter().flatten();
            let lapsed = fleet.get(link.author).is_none_or(|issuer| issuer.has_lapsed(now));
            let flaw = if revokers.any(|by| Some(*by) == executor || above.may_revoke(fleet, *by)) {
                Flaw::Revoked
            } else if lapsed || fleet.authority(link.id).is_none() {
                Flaw::Void
            } else if link.body.expires <= now {
                Flaw::Expired
            } else if link.body.issued > now + CLOCK_TOLERANCE {
                Flaw::Future(link.body.issued.since(now).as_secs())
            } else {
                continue;
            };
            return Err((link.id, flaw));
        }
        Ok(())
    }
}

/// Whether `machine` may revoke on behalf of `issuer`, as another machine of the same person. An
/// inviter chooses the person of each machine that it admits, and admits only ranks below its own.
/// So the shared person counts only if the inviter of `machine` could have removed `issuer` anyway:
/// `machine` must have been an admin, or a member if `issuer` was never more than that.
fn stands_in_for(fleet: &Membership, machine: MachineId, issuer: MachineId) -> bool {
    fleet.get(machine).zip(fleet.get(issuer)).is_some_and(|(machine, issuer)| {
        machine.person.id == issuer.person.id
            && machine.peak >= issuer.peak.clamp(Role::Member, Role::Admin)
    })
}

/// Everything that an executor needs to judge a request, with nobody else online.
pub struct Judge<'a> {
    pub ledger: &'a Ledger,
    pub fleet: &'a Membership,
    pub executor: MachineId,
    pub policy: &'a Policy,
    /// How often each grant has been used here.
    pub used: &'a BTreeMap<RecordId, u32>,
    pub now: Time,
}

impl<'a> Judge<'a> {
    /// Whether `machine` holds `right` here with no grant.
    pub fn holds(&self, machine: MachineId, right: Right) -> bool {
        let member = self.fleet.active(machine, self.now);
        member.is_some_and(|m| machine == self.executor || self.policy.allows(m.role, right))
    }

    /// Returns the chain of grants that allows the request. It is empty if the asker's role is
    /// enough.
    pub fn allows(
        &self,
        asker: MachineId,
        right: Right,
        work: Option<&Work>,
    ) -> Result<Chain<'a>, Refusal> {
        if self.holds(asker, right) {
            return Ok(Chain(Vec::new()));
        }
        let mut refusal = Refusal { right, link: None };
        if self.fleet.active(asker, self.now).is_none() {
            return Err(refusal);
        }
        let mut leaves: Vec<_> = (self.ledger.grants())
            .filter(|leaf| leaf.body.holder == asker)
            .filter(|leaf| leaf.body.rights.contains(&right) && leaf.body.covers(self.executor))
            .collect();
        leaves.sort_by_key(|leaf| std::cmp::Reverse(leaf.body.issued));
        let mut allowing = Vec::new();
        for leaf in leaves {
            match self.check(leaf, right, work) {
                Ok(chain) => allowing.push(chain),
                Err(flaw) => _ = refusal.link.get_or_insert(flaw),
            }
        }
        // Prefer a chain without a limit of uses, so that no use is spent needlessly, and then the freest.
        let counted = |chain: &Chain| chain.0.iter().any(|link| link.body.uses.is_some());
        allowing.into_iter().min_by_key(|chain| (counted(chain), chain.sandbox())).ok_or(refusal)
    }

    fn check(
        &self,
        leaf: &'a Signed<Grant>,
        right: Right,
        work: Option<&Work>,
    ) -> Result<Chain<'a>, (RecordId, Flaw)> {
        let chain = Chain::ending_in(self.ledger, leaf).map_err(|flaw| (leaf.id, flaw))?;
        chain.check_alive(self.ledger, self.fleet, Some(self.executor), self.now)?;
        let root = chain.0[0];
        let by_role =
            self.fleet.authority(root.id).is_some_and(|role| self.policy.allows(role, right));
        if root.author != self.executor && !by_role {
            return Err((root.id, Flaw::Issuer(right)));
        }
        for link in &chain.0 {
            link.body.admits(self.executor, right, work).map_err(|flaw| (link.id, flaw))?;
            let used = self.used.get(&link.id).copied().unwrap_or(0);
            if link.body.uses.is_some_and(|uses| used >= uses) {
                return Err((link.id, Flaw::UsedUp));
            }
        }
        Ok(chain)
    }
}

//! Accepting or refusing a machine that connects. A stranger learns only why it is refused.

use bedo_api::Result;
use bedo_proto::{
    Kind, MachineId, Record,
    membership::Membership,
    wire::{Greeting, Refusal, Verdict},
};

use super::{Fleet, PRESENCE, invites, ledger::first_batch};
use crate::engine::Tx;

impl Fleet {
    pub fn judge(&mut self, tx: &mut Tx, peer: MachineId, greeting: Greeting) -> Result<Verdict> {
        if greeting.fleet() != Some(self.id()) {
            return Ok(Verdict::Refused(Refusal::OtherFleet));
        }
        match greeting {
            Greeting::Hello { proof, .. } => {
                self.take_proof(tx, peer, proof)?;
                Ok(if self.is_active(peer, tx.now) {
                    Verdict::Welcome { start: self.start }
                } else {
                    Verdict::Refused(self.refusal_of(peer))
                })
            }
            Greeting::Join { secret, name, may_rename, .. } => {
                Ok(match invites::redeem(tx, self, peer, secret, name, may_rename)? {
                    Ok(()) => self.joined(peer),
                    Err(refusal) => Verdict::Refused(refusal),
                })
            }
            Greeting::Forward { .. } | Greeting::Call => Ok(Verdict::Refused(Refusal::Stranger)),
        }
    }

    /// Stores the records of `proof` if they make `peer` a member, or show that it has left.
    /// Otherwise only a recovery record is stored, so a removed key cannot fill the ledger from
    /// outside.
    fn take_proof(&mut self, tx: &mut Tx, peer: MachineId, mut proof: Vec<Record>) -> Result<()> {
        proof.retain(|record| self.ledger.get(record.id()).is_none());
        if !proof.iter().any(|record| self.ledger.knows(record.author())) {
            return Ok(());
        }
        let mut trial = self.ledger.clone();
        proof.iter().for_each(|record| _ = trial.insert(record));
        if Membership::of(&trial).active(peer, tx.now).is_none() {
            let leaving = self.is_active(peer, tx.now);
            proof.retain(|record| {
                leaving
                    || record.kind() == Kind::RECOVERY && record.author() == trial.recovery_key()
            });
        }
        self.add_records(tx, &proof, self.me)
    }

    pub(super) fn refusal_of(&self, peer: MachineId) -> Refusal {
        if self.ledger.knows(peer) {
            Refusal::Removed { proof: self.members.proof(&self.ledger, peer) }
        } else {
            Refusal::Stranger
        }
    }

    fn joined(&self, peer: MachineId) -> Verdict {
        let mut ledger = first_batch(self.ledger.records());
        ledger.extend(self.members.proof(&self.ledger, peer));
        let own_first = self.profiles.get(&self.me).into_iter().chain(self.profiles.values());
        Verdict::Joined { ledger, profiles: first_batch(own_first.map(|heard| &heard.record)) }
    }

    /// Stores the ledger records and profiles that this machine got from its inviter on joining.
    pub fn take_welcome(
        &mut self,
        tx: &mut Tx,
        ledger: &[Record],
        profiles: &[Record],
    ) -> Result<()> {
        self.add_records(tx, ledger, self.me)?;
        profiles.iter().try_for_each(|record| self.hear_profile(tx, record, self.me))
    }

    pub fn refused_by(&mut self, tx: &mut Tx, peer: MachineId, refusal: Refusal) -> Result<()> {
        if let Refusal::Removed { proof } = &refusal {
            self.add_records(tx, proof, self.me)?;
        }
        self.refusals.insert(peer, refusal);
        tx.touch(PRESENCE);
        Ok(())
    }

    /// What a person should know about this machine's place in the fleet.
    pub fn warnings(&self, now: bedo_proto::Time) -> Vec<String> {
        if let Err(out) = self.own(now) {
            return vec![out.in_words()];
        }
        let refusals = self.refusals.keys().filter(|peer| self.is_active(**peer, now));
        let refusals = refusals.map(|peer| {
            format!(
                "{} refuses this machine's membership; check its clock",
                self.names.machine(*peer)
            )
        });
        let twins = self.active(now).filter(|member| self.is_twinned(member.id, now)).map(|member| {
            format!(
                "{} is running twice from copies of one home, and takes no tasks; on the copy, run \
                 `bedo down && bedo join --new-key KEY` with a key from `bedo invite --mine`",
                member.name
            )
        });
        refusals.chain(twins).collect()
    }
}

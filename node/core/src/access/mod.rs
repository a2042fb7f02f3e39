//! Who may ask what of this machine: roles, grants, and cards for the rest.

pub mod allowances;
pub mod answers;
pub mod caller;
pub mod card_copies;
pub mod cards;
pub mod follow_ups;
pub mod grants;
mod identify;
pub mod local_files;
mod needs;
pub mod ops;
pub mod revocations;
#[cfg(test)]
mod tests;

pub use caller::Caller;
pub use identify::{Connection, Credentials};

use std::collections::{BTreeMap, BTreeSet};

use bedo_api::Result;
use bedo_proto::{
    MachineId, RecordId,
    grant::{Chain, Judge, Refusal},
    rights::{Policy, Right},
    task::Work,
};

use crate::{engine::Tx, fleet::Fleet, store::Db};

type Uses = BTreeMap<RecordId, u32>;

fn uses(db: &Db) -> Result<Uses> {
    Ok(db.all("SELECT id, used FROM grant_uses", &[])?.into_iter().collect())
}

fn judge<'a>(
    tx: &Tx,
    fleet: &'a Fleet,
    executor: MachineId,
    policy: &'a Policy,
    used: &'a Uses,
) -> Judge<'a> {
    Judge { ledger: fleet.ledger(), fleet: fleet.members(), executor, policy, used, now: tx.now }
}

/// Whether `machine` holds `right` here by its role, or as this machine's own operator.
pub fn holds(tx: &Tx, fleet: &Fleet, machine: MachineId, right: Right) -> bool {
    judge(tx, fleet, fleet.me, &tx.config.rights, &Uses::new()).holds(machine, right)
}

/// Checks that each of `askers` may have `work` done here. Returns the grants that this relies on,
/// or else the strongest right that an asker lacks, with an explanation.
pub fn check(
    tx: &Tx,
    fleet: &Fleet,
    askers: &BTreeSet<MachineId>,
    work: &Work,
) -> Result<Result<BTreeSet<RecordId>, (Right, String)>> {
    let used = uses(tx.db)?;
    let judge = judge(tx, fleet, fleet.me, &tx.config.rights, &used);
    let mut grants = BTreeSet::new();
    for (right, asker) in
        work.rights().into_iter().flat_map(|right| askers.iter().map(move |asker| (right, *asker)))
    {
        match judge.allows(asker, right, Some(work)) {
            Ok(chain) => grants.extend(chain.ids()),
            Err(Refusal { right, link }) => {
                let (asker, here) = (fleet.names().machine(asker), fleet.names().machine(fleet.me));
                let link = link.map(|(id, flaw)| format!(": grant {} {flaw}", id.short()));
                return Ok(Err((
                    right,
                    format!(
                        "{asker} lacks the right `{right}` on {here}{}",
                        link.unwrap_or_default()
                    ),
                )));
            }
        }
    }
    Ok(Ok(grants))
}

/// The grants by which `asker` may have `work` done here, with no regard to their uses. `None` if it may not.
pub fn covers(tx: &Tx, fleet: &Fleet, asker: MachineId, work: &Work) -> Option<BTreeSet<RecordId>> {
    let unused = Uses::new();
    let judge = judge(tx, fleet, fleet.me, &tx.config.rights, &unused);
    let chains: Option<Vec<_>> = work
        .rights()
        .into_iter()
        .map(|right| judge.allows(asker, right, Some(work)).ok())
        .collect();
    Some(chains?.iter().flat_map(Chain::ids).collect())
}

/// Debits `count` uses from each of `grants`; a negative count gives them back.
pub fn debit(db: &Db, grants: &BTreeSet<RecordId>, count: i64) -> Result<()> {
    let sql =
        "INSERT INTO grant_uses VALUES (?1, ?2) ON CONFLICT DO UPDATE SET used = max(0, used + ?2)";
    grants.iter().try_for_each(|grant| db.run(sql, &[grant, &count]).map(drop))
}

/// Marks every use-limited grant that covers this machine as used up. A restored store may have
/// forgotten uses, and must not allow them again.
pub fn spend_counted(db: &Db, fleet: &Fleet) -> Result<()> {
    let mut counted = fleet.ledger().grants().filter(|grant| grant.body.covers(fleet.me));
    counted.try_for_each(|grant| {
        grant.body.uses.map_or(Ok(()), |uses| {
            db.run("REPLACE INTO grant_uses VALUES (?, ?)", &[&grant.id, &uses]).map(drop)
        })
    })
}

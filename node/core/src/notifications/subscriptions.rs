//! The targets that were added on this machine, which its profile lists for the fleet.

use bedo_api::{Code, Error, Result};
use bedo_proto::{
    MachineId, Short, TargetId, Time,
    notification::{MAX_SUBSCRIPTIONS, Subscription, Target},
};

use super::speaks_for;
use crate::{
    engine::Tx,
    fleet::{Fleet, PROFILE},
    store::Db,
};

const KEY: &str = "subscriptions";

pub fn own(db: &Db) -> Result<Vec<Subscription>> {
    Ok(db.meta(KEY)?.unwrap_or_default())
}

/// The subscriptions of all members, each with its subscriber.
pub(super) fn all(fleet: &Fleet, now: Time) -> Vec<(MachineId, &Subscription)> {
    let profiles =
        fleet.active(now).filter_map(|member| Some((member.id, fleet.profile(member.id)?)));
    let listed = profiles.flat_map(|(id, profile)| {
        profile.subscriptions.iter().take(MAX_SUBSCRIPTIONS).map(move |it| (id, it))
    });
    listed.collect()
}

pub(super) fn require_room(db: &Db) -> Result<()> {
    if own(db)?.len() < MAX_SUBSCRIPTIONS {
        return Ok(());
    }
    let message = format!("{MAX_SUBSCRIPTIONS} targets have been added on this machine already");
    Err(Error::new(Code::LimitReached, message, "remove one with `bedo notify remove ID`"))
}

pub(super) fn to(target: &Target, sender: MachineId, since: Time) -> Subscription {
    let on = target.terms.on.iter().map(|occasion| Short::cut(occasion.as_str())).collect();
    Subscription { target: target.id, sender, on, with_text: target.terms.with_text, since }
}

pub(super) fn add(tx: &mut Tx, sender: MachineId, target: &Target) -> Result<()> {
    let mut all = own(tx.db)?;
    all.retain(|subscription| subscription.target != target.id);
    all.push(to(target, sender, tx.now));
    save(tx, &all)
}

pub(super) fn remove(
    tx: &mut Tx,
    fleet: &Fleet,
    author: MachineId,
    target: TargetId,
) -> Result<()> {
    let mut all = own(tx.db)?;
    all.retain(|it| {
        it.target != target || !(it.sender == author || speaks_for(fleet, author, fleet.me))
    });
    save(tx, &all)
}

fn save(tx: &mut Tx, all: &[Subscription]) -> Result<()> {
    tx.touch(PROFILE);
    tx.db.set_meta(KEY, &all)
}

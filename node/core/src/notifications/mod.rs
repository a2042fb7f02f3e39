//! Notifications. [`bedo_proto::notification`] says which machine does what.
//!
//! [`events`] runs on every machine, and [`subscriptions`] on the one where a target was added. [`targets`], [`queue`]
//! and [`send`] run on the target's own machine.

pub mod events;
mod ops;
mod queue;
pub mod send;
pub mod subscriptions;
pub mod targets;

use bedo_api::{Result, config::web::Origin};
use bedo_proto::{MachineId, notification::TargetNews};

use crate::{engine::Tx, fleet::Fleet};

pub fn receive(tx: &mut Tx, fleet: &Fleet, author: MachineId, news: TargetNews) -> Result<()> {
    match news {
        TargetNews::Notify(target, notification) => queue::add(tx, author, target, notification),
        TargetNews::Remove(target) => {
            targets::remove(tx, fleet, author, target)?;
            subscriptions::remove(tx, fleet, author, target)
        }
    }
}

/// Whether `machine` counts as `subscriber`'s person. Any member can admit a guest under any person's name.
fn speaks_for(fleet: &Fleet, machine: MachineId, subscriber: MachineId) -> bool {
    machine == subscriber
        || (fleet.person_of(machine) == fleet.person_of(subscriber) && !fleet.is_guest(machine))
}

/// The page that a target's notifications link to. The person's own machines come first, since they hold their threads.
fn page_for(tx: &Tx, fleet: &Fleet, sender: MachineId, subscriber: MachineId) -> Option<Origin> {
    let all = [sender, subscriber].into_iter().chain(fleet.active(tx.now).map(|member| member.id));
    let own = all.filter(|machine| speaks_for(fleet, *machine, subscriber));
    own.chain([sender])
        .find_map(|machine| fleet.profile(machine)?.page.as_deref()?.to_owned().try_into().ok())
}

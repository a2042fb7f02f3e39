//! Which links the features need, and the `connect` operation.

use std::{collections::BTreeSet, sync::Arc};

use bedo_api::{
    Period, Result,
    fleet::{Changed, Connect},
};
use bedo_proto::MachineId;

use super::{LEDGER, PRESENCE, SMALL};
use crate::{
    access::Caller,
    delivery,
    engine::{Changes, Tx},
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
    },
    tasks::{asker::dispatch, executor::runs},
    threads,
};

/// How long `connect` waits for the link. A newcomer starts its node in this time, unless it was
/// told not to.
const LINK_PATIENCE: Period = Period(std::time::Duration::from_secs(5));
/// In a thread of more than [`SMALL`] machines, each links only to this many of the next ones in
/// key order. That forms a ring, and the fleet's other links cut across it.
const NEXT_IN_RING: usize = 2;

/// The sets of machines that share a thread with this one.
pub struct Circles {
    /// The highest row number in `rosters` when this was computed. Each new set of participants
    /// adds a row there, which makes this cache stale.
    roster: i64,
    all: BTreeSet<BTreeSet<MachineId>>,
}

pub fn plan_routes(node: &mut Node, tx: &mut Tx, changes: &Changes) -> Result<()> {
    if !node.fleet.is_large(tx.now) {
        let is_news = changes.any(&[LEDGER, PRESENCE]);
        return if is_news { node.fleet.plan_routes(tx, BTreeSet::new()) } else { Ok(()) };
    }
    let fleet = &node.fleet;
    let mut needed = dispatch::awaited(tx, fleet)?;
    needed.extend(runs::askers(tx.db)?);
    needed.extend(delivery::recipients(tx.db)?);

    let roster = tx.db.number("SELECT max(rowid) FROM rosters", &[])?;
    let circles = match node.circles.take().filter(|known| known.roster == roster) {
        Some(known) => known,
        None => Circles { roster, all: threads::circles(tx, fleet)? },
    };
    for circle in &node.circles.insert(circles).all {
        let ring = circle.range(fleet.me..).skip(1).chain(circle.range(..fleet.me));
        let count = if circle.len() > SMALL { NEXT_IN_RING } else { SMALL };
        needed.extend(ring.filter(|machine| fleet.is_online(**machine)).take(count));
    }
    node.fleet.plan_routes(tx, needed)
}

register!(Wait for Connect);
impl Wait for Connect {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Changed> {
        let peer = runtime.mesh.call_at(self.address.as_str()).await?;
        runtime
            .engine
            .run(move |node, tx| node.fleet.add_lead(tx, peer, self.address.to_string()))
            .await?;
        let is_known = move |node: &mut Node, _: &mut Tx| {
            Ok(node.fleet.profile(peer).filter(|_| node.fleet.reaches(peer)).map(drop))
        };
        runtime.until([PRESENCE.any()], Some(LINK_PATIENCE), is_known).await?;
        runtime
            .engine
            .run(move |node, tx| Ok(Changed { machine: node.fleet.machine(peer, tx.now) }))
            .await
    }
}

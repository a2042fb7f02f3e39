//! The follow-ups that keep grants and cards in step with the ledger.

use bedo_api::Result;

use super::{
    cards::{self, CARDS},
    revocations,
};
use crate::{
    engine::{Changes, FollowUp, Tx},
    fleet::LEDGER,
    node::Node,
};

pub const COUNTERSIGN: FollowUp<Node> = FollowUp {
    name: "countersigning revocations",
    after: &[LEDGER],
    run: |node, tx, _| {
        if !node.fleet.is_active(node.fleet.me, tx.now) {
            return Ok(());
        }
        revocations::countersign(tx, &mut node.fleet)
    },
};

pub const REVIEW_CARDS: FollowUp<Node> =
    FollowUp { name: "reviewing cards", after: &[LEDGER, CARDS], run: review_cards };

fn review_cards(node: &mut Node, tx: &mut Tx, changes: &Changes) -> Result<()> {
    let tasks = match changes.items(CARDS).filter(|_| !changes.any(&[LEDGER])) {
        Some(changed) => Vec::from_iter(changed),
        None => cards::open_tasks(tx.db, &node.fleet)?,
    };
    for task in tasks {
        tx.isolate(node, task, |node, tx| cards::review(tx, &node.fleet, task))?;
    }
    Ok(())
}

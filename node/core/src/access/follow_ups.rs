//! The follow-ups that keep grants and cards in step with the ledger.

use super::{
    cards::{self, CARDS},
    revocations,
};
use crate::{engine::FollowUp, fleet::LEDGER, node::Node};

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

pub const REVIEW_CARDS: FollowUp<Node> = FollowUp {
    name: "reviewing cards",
    after: &[LEDGER, CARDS],
    run: |node, tx, _| cards::review(tx, &node.fleet),
};

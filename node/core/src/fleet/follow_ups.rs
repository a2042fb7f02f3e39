//! The fleet's follow-ups: publishing this machine's profile, and planning links and routes.

use super::{LEDGER, PRESENCE, PROFILE, links::plan_routes, profile::publish_profile};
use crate::{
    delivery::OUTBOX,
    engine::FollowUp,
    node::Node,
    tasks::{RUNS, TASKS},
    threads::MESSAGES,
};

pub const PUBLISH_PROFILE: FollowUp<Node> = FollowUp {
    name: "publishing the profile",
    after: &[PROFILE],
    run: |node, tx, _| publish_profile(node, tx),
};

pub const PLAN_LINKS: FollowUp<Node> = FollowUp {
    name: "planning links",
    after: &[LEDGER, PRESENCE],
    run: |node, tx, _| {
        node.fleet.plan_links(tx)?;
        node.fleet.report_links(tx);
        node.fleet.announce_changes(tx)
    },
};

pub const PLAN_ROUTES: FollowUp<Node> = FollowUp {
    name: "planning routes",
    after: &[LEDGER, PRESENCE, MESSAGES, OUTBOX, TASKS, RUNS],
    run: plan_routes,
};

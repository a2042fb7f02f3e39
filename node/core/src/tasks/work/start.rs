//! Starting a ready run, by the kind of its work.

use bedo_api::Result;
use bedo_proto::task::Work;

use super::{command, manage, proposal, turn};
use crate::{
    automation::workflows::carried,
    engine::Tx,
    node::Node,
    tasks::executor::{admission, run::Run},
};

pub fn start(node: &mut Node, tx: &mut Tx, mut run: Run) -> Result<()> {
    match admission::confirm(tx, &node.fleet, &mut run)? {
        Some(Work::Command(work)) => command::start(node, tx, &mut run, work),
        Some(Work::Git(work)) => proposal::start(node, tx, &mut run, &work),
        Some(Work::Turn(work)) => turn::start(node, tx, &mut run, work),
        Some(Work::Manage(work)) => manage::start(node, tx, &mut run, work),
        Some(Work::Workflow(_)) => carried::start(node, tx, &mut run),
        None => Ok(()),
    }
}

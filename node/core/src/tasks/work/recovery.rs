//! The runs that were live when the last run of the node ended.

use bedo_api::Result;
use bedo_proto::{step::Usage, task::State};

use super::launch;
use crate::{
    agents::steps,
    engine::Tx,
    node::Node,
    tasks::{
        executor::{ending::finish, run::Run},
        fault::{self, fault},
    },
};

/// Takes over the programs that were kept, and ends as lost the other runs that were live when the node crashed.
/// None is ever run again.
pub fn recover(node: &Node, tx: &mut Tx) -> Result<()> {
    let fleet = &node.fleet;
    let why = format!(
        "the node on {} stopped while it ran; it may have done part of its work",
        fleet.names().machine(fleet.me)
    );
    for run in Run::running(tx.db)? {
        if run.supervisor.is_some() {
            launch::adopt(node, tx, run)?;
        } else {
            steps::record::end(tx, fleet, run.id, Usage::default(), None)?;
            finish(tx, fleet, run, State::Lost, Some(fault(fault::INTERRUPTED, &why)))?;
        }
    }
    Ok(())
}

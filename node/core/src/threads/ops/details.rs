//! The closer looks that the page takes at a thread.

use std::sync::Arc;

use bedo_api::{Result, web::*};
use bedo_proto::MachineId;

use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Step, Wait},
    },
    threads::window,
};

impl Wait for ReadWindow {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Window> {
        let ReadWindow { thread, anchor, radius } = self;
        let find = move |node: &mut Node, tx: &mut Tx| {
            Ok((caller.viewer(node).find(tx, &thread)?.id, node.fleet.names().clone()))
        };
        let (thread, names) = runtime.engine.run(find).await?;
        runtime.read(move |db| window::around(db, &names, thread, anchor, radius)).await
    }
}

impl Step for GetReach {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Reached>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.reach(tx, &node.fleet, &thread)
    }
}

impl Step for ListWriting {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Writing>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.writing(tx.db, node.fleet.names(), thread.id)
    }
}

impl Step for ListFarBehind {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Vec<MachineId>> {
        node.threads.far_behind(tx, &node.fleet)
    }
}

//! The closer looks that the page takes at a thread.

use bedo_api::{Result, web::*};
use bedo_proto::MachineId;

use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node,
        operation::{Inspect, Reading, Transact, register},
    },
    threads::window,
};

register!(Inspect for ReadWindow);
impl Inspect for ReadWindow {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Window>> {
        let thread = caller.viewer(node).find(tx, &self.thread)?.id;
        let names = node.fleet.names().clone();
        Ok(Box::new(move |db| window::around(db, &names, thread, self.anchor, self.radius)))
    }
}

register!(Transact for GetReach);
impl Transact for GetReach {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Reached>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.reach(tx, &node.fleet, &thread)
    }
}

register!(Transact for ListWriting);
impl Transact for ListWriting {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Writing>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.writing(tx.db, node.fleet.names(), thread.id)
    }
}

register!(Transact for ListFarBehind);
impl Transact for ListFarBehind {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Vec<MachineId>> {
        node.threads.far_behind(tx, &node.fleet)
    }
}

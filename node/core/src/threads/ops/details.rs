//! What the web page shows of a thread: a window of messages, how far each machine has confirmed
//! it, and replies in progress.

use bedo_api::{Result, web::*};
use bedo_proto::MachineId;

use super::reading::with_thread;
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
        with_thread(node, tx, caller, &self.thread, move |db, scope, thread| {
            window::around(db, scope, thread.id, self.anchor, self.radius)
        })
    }
}

register!(Inspect for GetReach);
impl Inspect for GetReach {
    fn prepare(self, node: &Node, tx: &Tx, caller: &Caller) -> Result<Reading<Vec<Reached>>> {
        let reach = node.threads.reach(&node.fleet, tx.now);
        with_thread(node, tx, caller, &self.0, move |db, _, thread| reach.of(db, &thread))
    }
}

register!(Transact for ListWriting);
impl Transact for ListWriting {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Vec<Writing>> {
        let thread = caller.viewer(node).find(tx, &self.0)?;
        node.threads.writing(tx.db, node.fleet.names(), thread.id)
    }
}

register!(Inspect for ListFarBehind);
impl Inspect for ListFarBehind {
    fn prepare(self, node: &Node, tx: &Tx, _: &Caller) -> Result<Reading<Vec<MachineId>>> {
        let reach = node.threads.reach(&node.fleet, tx.now);
        Ok(Box::new(move |db| reach.far_behind(db)))
    }
}

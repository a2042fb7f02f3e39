//! Reserving paths, releasing them, and checking files against them.

use std::sync::Arc;

use bedo_api::{Need, Result, reservations::*};
use bedo_proto::rights::Right;

use crate::{
    access::Caller,
    code::ops::locate,
    engine::Tx,
    fleet::profile::within_profile,
    git::identity,
    node::{
        Node, Runtime, blocking,
        operation::{Items, Transact, Wait, register},
    },
    reservations,
};

register!(Wait for Locate);
impl Wait for Locate {
    async fn run(self, runtime: Arc<Runtime>, caller: Caller, _: Items<()>) -> Result<Checkout> {
        let path = locate(&caller, &self.0)?;
        // Only a turn is confined to its folder, since a command already needed the right `exec`. A
        // parent folder is allowed too, because git runs hooks at the top of the checkout.
        let is_above = caller.folder().is_some_and(|own| own.starts_with(&path));
        if caller.turn().is_some() && !is_above && !caller.works_in(&path) {
            let (need, caller) = (Need::Reads(Right::Code), caller.clone());
            runtime.engine.run(move |node, tx| caller.require(node, tx, need)).await?;
        }
        blocking(move || identity::locate(&runtime.home, &path, caller.sandbox())).await
    }
}

register!(Transact for Reserve);
impl Transact for Reserve {
    /// The wait also brings in reservations that linked machines made at the same moment.
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Reservation> {
        let bedo = caller.cause().bedo.clone();
        within_profile(node, tx, |tx| reservations::reserve(tx, &node.fleet, bedo, self))
    }
}

register!(Transact for Release);
impl Transact for Release {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Reservations> {
        Ok(Reservations {
            reservations: reservations::release(tx, &node.fleet, caller.cause(), &self)?,
        })
    }
}

register!(Transact for ListReservations);
impl Transact for ListReservations {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Reservations> {
        Ok(Reservations { reservations: reservations::list(tx, &node.fleet, self.0.as_ref())? })
    }
}

register!(Transact for CheckFiles);
impl Transact for CheckFiles {
    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<()> {
        reservations::check(tx, &node.fleet, caller.cause().bedo.as_ref(), &self)
    }
}

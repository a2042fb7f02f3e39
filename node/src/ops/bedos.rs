//! Recruiting Bedos, and their status lines.

use super::{Caller, Node, table::Step};
use crate::{
    api::{Code, Error, Result, bedos::*},
    bedos,
    engine::Tx,
    tasks::Run,
};

impl Node {
    pub(super) fn own_bedo(&self, tx: &Tx, bedo: &bedos::Bedo) -> Result<Bedo> {
        Ok(self.fleet.bedo(self.fleet.me, &bedo.profile(&Run::running(tx.db)?)))
    }
}

impl Step for ListBedos {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedos> {
        let machines = node.fleet.matching(&Default::default(), tx.now).into_iter();
        Ok(Bedos {
            bedos: machines.flat_map(|machine| node.fleet.machine(machine, tx.now).bedos).collect(),
        })
    }
}

impl Step for Recruit {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedo> {
        let bedo = bedos::recruit(tx, self.0)?;
        node.own_bedo(tx, &bedo)
    }
}

impl Step for Retire {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Bedo> {
        let bedo = bedos::retire(tx, &self.0)?;
        node.own_bedo(tx, &bedo)
    }
}

impl Step for SetStatusLine {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, caller: &Caller) -> Result<Bedo> {
        let id = caller.cause.bedo.as_ref().ok_or_else(|| {
            Error::new(
                Code::Usage,
                "a status line belongs to a Bedo",
                "name one: `bedo --as ID status-line TEXT`",
            )
        })?;
        let bedo = bedos::set_status(tx, id, &self.0)?;
        node.own_bedo(tx, &bedo)
    }
}

//! `status` and `down`.

use std::sync::Arc;

use super::{
    Caller, Node, Runtime,
    table::{Items, Step, Wait},
};
use crate::{
    api::{
        Result,
        node::{GetStatus, Status, Stop},
    },
    engine::Tx,
    mail,
};

impl Node {
    pub(super) fn warnings(&self, tx: &Tx) -> Vec<String> {
        let settings = self
            .config_error
            .iter()
            .map(|error| format!("{error}; the last good settings are in use"));
        let mut warnings = self.fleet.warnings(tx.now);
        warnings.extend(settings.chain(self.roster_warnings.iter().cloned()));
        warnings
    }
}

impl Step for GetStatus {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Status> {
        let (fleet, warnings) = (&node.fleet, node.warnings(tx));
        Ok(Status {
            running: true,
            pid: std::process::id(),
            home: node.home.path().to_string_lossy().into_owned(),
            fleet: fleet.id(),
            machine: fleet.machine(fleet.me, tx.now),
            addresses: fleet.profile(fleet.me).map(|own| own.addresses.clone()).unwrap_or_default(),
            machines: fleet.active(tx.now).count(),
            online: fleet.active(tx.now).filter(|member| fleet.is_online(member.id)).count(),
            outbox: mail::waiting(tx.db)?,
            kept: mail::keeper::load(tx.db)?.0.unsigned_abs(),
            warnings,
        })
    }
}

impl Wait for Stop {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        runtime.stop.notify_one();
        Ok(())
    }
}

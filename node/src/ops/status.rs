//! `status` and `down`.

use std::{sync::Arc, time::Duration};

use super::{
    Caller, Node, Runtime,
    table::{Items, Step, Wait},
};
use crate::{
    api::{
        Error, Period, Result,
        node::{GetStatus, Status, Stop, Unfinished},
    },
    engine::Tx,
    mail,
    sys::limits,
};

/// How long `down` lets parcels go on to a keeper.
const UPLOAD_PATIENCE: Period = Period(Duration::from_secs(30));

impl Node {
    pub(super) fn warnings(&self, tx: &Tx) -> Vec<String> {
        let settings = self
            .config_error
            .iter()
            .map(|error| format!("{error}; the last good settings are in use"));
        let mut warnings = self.fleet.warnings(tx.now);
        let errors = self.damage.iter().chain(&self.metrics_error);
        warnings.extend(errors.map(Error::in_words));
        warnings.extend(settings.chain(self.roster_warnings.iter().cloned()));
        warnings.extend(self.profile_warning());
        if self.max_tasks < tx.config.tasks.max_running.get() {
            warnings.push(format!(
                "the node has open files to run only {} of its tasks at once, so the others wait; {}",
                self.max_tasks,
                limits::MORE_FILES
            ));
        }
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
    async fn run(
        self,
        runtime: Arc<Runtime>,
        _: Caller,
        _: Items<()>,
    ) -> Result<Option<Unfinished>> {
        let is_done =
            |node: &mut Node, tx: &mut Tx| Ok(node.unconsigned(tx)?.is_empty().then_some(()));
        runtime.until(Some(UPLOAD_PATIENCE), is_done).await.ok();
        let unfinished =
            runtime.engine.run(|node, tx| node.unconsigned(tx)).await.unwrap_or_default();
        runtime.stop.notify_one();
        Ok((!unfinished.is_empty()).then_some(Unfinished(unfinished)))
    }
}

//! `status` and `down`.

use std::{sync::Arc, time::Duration};

use bedo_api::{
    Error, Period, Result,
    node::{GetStatus, PreviewStop, Status, Stop, StopPreview, Unfinished},
};
use bedo_sys::limits;

use crate::{
    access::{Caller, cards},
    delivery::{self, OUTBOX, receive::pending_uploads},
    engine::Tx,
    fleet::{PRESENCE, profile::profile_warning},
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
    tasks::{TASKS, work::outcome},
};

/// How long `down` waits for blob uploads to a keeper to finish.
const UPLOAD_PATIENCE: Period = Period(Duration::from_secs(30));

pub fn node_warnings(node: &Node, tx: &Tx) -> Vec<String> {
    let settings =
        node.config_error.iter().map(|error| format!("{error}; the last good settings are in use"));
    let mut warnings = node.fleet.warnings(tx.now);
    let errors = node.damage.iter().chain(&node.metrics_error);
    warnings.extend(errors.map(Error::in_words));
    warnings.extend(settings.chain(node.roster_warnings.iter().cloned()));
    warnings.extend(profile_warning(node));
    warnings.extend(node.device_listener.warning.clone());
    if node.max_tasks < tx.config.tasks.max_running.get() {
        warnings.push(format!(
            "the node has open files to run only {} of its tasks at once, so the others wait; {}",
            node.max_tasks,
            limits::MORE_FILES
        ));
    }
    warnings
}

register!(Transact for GetStatus);
impl Transact for GetStatus {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Status> {
        let (fleet, warnings) = (&node.fleet, node_warnings(node, tx));
        Ok(Status {
            running: true,
            pid: std::process::id(),
            home: node.home.path().to_string_lossy().into_owned(),
            fleet: fleet.id(),
            machine: fleet.machine(fleet.me, tx.now),
            addresses: fleet.profile(fleet.me).map(|own| own.addresses.clone()).unwrap_or_default(),
            machines: fleet.active(tx.now).count(),
            online: fleet.active(tx.now).filter(|member| fleet.is_online(member.id)).count(),
            outbox: delivery::waiting(tx.db)?,
            kept: delivery::keeper::server::load(tx.db)?.0.unsigned_abs(),
            cards: cards::count_answerable(tx, fleet)?,
            warnings,
        })
    }
}

register!(Transact for PreviewStop);
impl Transact for PreviewStop {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<StopPreview> {
        outcome::preview_stop(tx, &node.fleet, true)
    }
}

register!(Wait for Stop);
impl Wait for Stop {
    async fn run(
        self,
        runtime: Arc<Runtime>,
        _: Caller,
        _: Items<()>,
    ) -> Result<Option<Unfinished>> {
        let is_done =
            |node: &mut Node, tx: &mut Tx| Ok(pending_uploads(node, tx)?.is_empty().then_some(()));
        runtime
            .until([TASKS.any(), PRESENCE.any(), OUTBOX.any()], Some(UPLOAD_PATIENCE), is_done)
            .await
            .ok();
        let unfinished =
            runtime.engine.run(|node, tx| pending_uploads(node, tx)).await.unwrap_or_default();
        runtime.stop.notify_one();
        Ok((!unfinished.is_empty()).then_some(Unfinished(unfinished)))
    }
}

//! Whether a terminal or a tunnel may go on.
//!
//! A command's right is checked when it starts, since all that it will do is known then. These can do something new at
//! any moment, so they last only as long as the right does.

use std::time::Duration;

use bedo_api::Result;
use bedo_proto::{
    RecordId,
    grant::Chain,
    sandbox::Isolation,
    task::{Forward, State, Work},
};

use crate::{
    access,
    code::workspaces::Workspace,
    engine::Tx,
    fleet::Fleet,
    tasks::{
        Run,
        executor::{ending, run::Basis},
        fault, load_work,
    },
    threads::{self, Thread},
};

/// How long a tunnel waits for an asker that is out of reach. An asker that comes back later asks for a new one.
const ASKER_PATIENCE: Duration = Duration::from_secs(600);

/// Ends a terminal or a tunnel whose right has ended, and a tunnel that nobody holds any more.
pub fn review(tx: &mut Tx, fleet: &Fleet, run: &mut Run) -> Result<()> {
    if !run.is_live() || !(run.kind.is_tunnel() || run.terminal.is_some()) {
        return Ok(());
    }
    if let Some(why) = lapse(tx, fleet, run)? {
        let why = format!("{} closed it, because {why}", fleet.names().machine(fleet.me));
        return ending::stop(tx, fleet, run, State::Cancelled, fault(fault::DENIED, why));
    }
    let deserted =
        (run.kind.is_tunnel() && !fleet.reaches(run.asker)).then(|| run.deserted.unwrap_or(tx.now));
    if deserted.is_some_and(|since| tx.reached(since + ASKER_PATIENCE)) {
        let why = format!("{} was out of reach for too long", fleet.names().machine(run.asker));
        return ending::stop(tx, fleet, run, State::Failed, fault(fault::INTERRUPTED, why));
    }
    if std::mem::replace(&mut run.deserted, deserted) == deserted { Ok(()) } else { run.save(tx) }
}

/// Why that which allowed `run` no longer does.
fn lapse(tx: &mut Tx, fleet: &Fleet, run: &Run) -> Result<Option<String>> {
    let work = load_work(tx.db, run.id)?;
    let needs = run.needs.unwrap_or(work.needs());
    let has_lost =
        |machine| format!("{} no longer holds `{needs}` there", fleet.names().machine(machine));
    Ok(match (&run.basis, &work) {
        (Some(Basis::Approval(by)), _) => {
            (!access::holds(tx, fleet, *by, needs)).then(|| has_lost(*by))
        }
        (Some(Basis::Thread), Work::Forward(forward)) => (!is_shared(tx, fleet, run, forward)?)
            .then(|| "the port is no longer shared".to_owned()),
        (basis, _) => {
            let mut grants = basis
                .iter()
                .flat_map(|basis| if let Basis::Grants(ids) = basis { Some(ids) } else { None })
                .flatten();
            let flaw = grants.find_map(|id| flaw_of(tx, fleet, *id));
            flaw.or_else(|| {
                run.askers()
                    .into_iter()
                    .find(|it| access::covers(tx, fleet, *it, &work).is_none())
                    .map(has_lost)
            })
        }
    })
}

/// Why a grant has ended. For one that stands, it sets the timer for its expiry.
fn flaw_of(tx: &mut Tx, fleet: &Fleet, id: RecordId) -> Option<String> {
    let grant = fleet.ledger().grants().find(|grant| grant.id == id)?;
    tx.reached(grant.body.expires);
    let chain = Chain::ending_in(fleet.ledger(), grant).ok()?;
    let (id, flaw) =
        chain.check_alive(fleet.ledger(), fleet.members(), Some(fleet.me), tx.now).err()?;
    Some(format!("grant {} {flaw}", id.short()))
}

/// Whether `forward` is for the shared port of a workspace, and all of the run's askers are in its thread.
pub fn is_shared(tx: &Tx, fleet: &Fleet, run: &Run, forward: &Forward) -> Result<bool> {
    let Some((thread, bedo)) = &forward.shared_by else { return Ok(false) };
    let offers =
        |workspace: Workspace| workspace.is_port_shared && forward.ports == [workspace.port].into();
    let has_askers = |thread: Thread| {
        run.askers().into_iter().all(|it| threads::goes_to(fleet, &thread, it, tx.now))
    };
    Ok(Workspace::of(tx.db, *thread, bedo)?.is_some_and(offers)
        && Thread::load(tx.db, *thread)?.is_some_and(has_askers))
}

/// Why neither a right nor a card can allow `forward`.
pub fn obstacle(tx: &Tx, fleet: &Fleet, run: &Run, forward: &Forward) -> Result<Option<String>> {
    Ok(if run.cause.sandbox == Isolation::Offline {
        Some("work that has no network cannot forward a port".to_owned())
    } else if forward.shared_by.is_some() && !is_shared(tx, fleet, run, forward)? {
        Some("the workspace's port is not shared with the asker".to_owned())
    } else {
        None
    })
}

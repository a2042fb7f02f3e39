//! `doctor` for a running node: why a machine is unreachable or a task is stuck, and what to do.

use std::{io, sync::Arc, time::Duration};

use bedo_api::{
    Period, Result, VERSION,
    doctor::{Diagnose, Finding, Subject},
    listing,
    tasks::{Task, TaskKind},
};
use bedo_mesh::{Path, Route};
use bedo_proto::{CLOCK_TOLERANCE, MachineId, task::State};
use tokio::{net::TcpStream, time::timeout};

use super::{
    status::node_warnings,
    system::{self, System},
};
use crate::{
    access::Caller,
    agents::harnesses,
    apps::SecretUses,
    automation::crews,
    delivery::keeper,
    engine::Tx,
    fleet::is_public,
    git,
    node::{
        Node, Runtime, blocking,
        operation::{Items, Wait, register},
    },
    tasks::{self, fault},
};

const KNOCK: Duration = Duration::from_secs(2);
/// Time for the first three dials, before a missing link is taken for a fault.
const FIRST_DIALS: Duration = Duration::from_secs(3);
/// The clock offset that is reported. It is well below `CLOCK_TOLERANCE`, so that a person sees the
/// drift before it causes refusals.
const CLOCK_DRIFT: Duration = Duration::from_secs(10);
/// Of the tasks that have ended, how many are looked at for a refusal.
const RECENT_TASKS: u32 = 10;
const RELAY_HINT: &str = "run `bedo config set relay true` on a member that both can reach";

/// A machine to which there is no link.
struct Silent {
    id: MachineId,
    name: String,
    addresses: Vec<String>,
    is_online: bool,
    /// Whether the local node is linked to a relay.
    has_relay: bool,
}

register!(Wait for Diagnose);
impl Wait for Diagnose {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Vec<Finding>> {
        let (mut findings, silent) = runtime.engine.run(|node, tx| examine(node, tx)).await?;
        let explained = silent.into_iter().map(|silent| async {
            tokio::select! {
                biased;
                () = runtime.mesh.link_to(silent.id) => None,
                finding = silent.explain() => Some(finding),
            }
        });
        findings.extend(futures::future::join_all(explained).await.into_iter().flatten());
        let look = |node: &mut Node, tx: &mut Tx| {
            let uses = SecretUses::load(tx.db)?;
            Ok((node.home.clone(), tx.config.clone(), node.sandboxes.clone(), uses))
        };
        let (home, config, abilities, uses) = runtime.engine.run(look).await?;
        findings.extend(system::examine(&home, &config).await);
        let on_disk = move || {
            Ok([super::isolation::examine(&home, &config, &abilities), uses.missing(&home)])
        };
        findings.extend(blocking(on_disk).await?.into_iter().flatten());
        if let Err(error) = blocking(git::version::check).await {
            let message = format!("{error}, so this machine can neither send code nor take any");
            findings.push(Finding::problem(Subject::Version, message, &error.hint));
        }
        Ok(findings)
    }
}

fn examine(node: &Node, tx: &Tx) -> Result<(Vec<Finding>, Vec<Silent>)> {
    let (fleet, now) = (&node.fleet, tx.now);
    let warnings = node_warnings(node, tx).into_iter();
    let mut findings: Vec<_> = warnings
        .map(|warning| Finding::problem(Subject::Node, warning, "see `bedo status`"))
        .collect();
    let hint =
        "the node tries again by itself, and `bedo logs` has more; `bedo task cancel` ends a task";
    for setback in tx.setbacks() {
        findings.push(Finding::problem(Subject::Node, setback.to_string(), hint));
    }
    for trouble in crews::troubles(tx.db)? {
        findings.push(Finding::problem(
            Subject::Node,
            trouble,
            "the crew tries again by itself; see `bedo crews`",
        ));
    }
    // Whoever runs a debug build knows that.
    if cfg!(all(unoptimised, not(debug_assertions))) {
        findings.push(Finding::note(
            Subject::Version,
            "this node is the quick `release` build, whose engine is not optimised".to_owned(),
            "for daily use, install a package, or run `cargo install` with `--profile dist`",
        ));
    }
    findings.extend(own_reach(node, tx));
    let (has_relay, mut silent) =
        (fleet.linked().any(|peer| fleet.is_relay(peer, now)), Vec::new());
    for member in fleet.active(now).filter(|member| member.id != fleet.me) {
        let (id, name) = (member.id, member.name.to_string());
        if let Some(release) =
            fleet.profile(id).map(|profile| &profile.release).filter(|release| *release != VERSION)
        {
            let message = format!("{name} runs bedo {release}, and this machine {VERSION}");
            findings.push(Finding::note(
                Subject::Version,
                message,
                "they work together, but upgrade the older one to get every feature and fix",
            ));
        }
        match fleet.path(id) {
            Some(path) => findings.extend(judge_path(node, &name, path)),
            None if fleet.is_on_call(id) => {}
            None => silent.push(Silent {
                id,
                name,
                addresses: fleet.addresses(id).to_vec(),
                is_online: fleet.is_online(id),
                has_relay,
            }),
        }
    }
    for keeper in keeper::client::full(tx.db)? {
        let message = format!(
            "the keeper {} has no room for more of this machine's mail",
            fleet.names().machine(keeper)
        );
        findings.push(Finding::problem(Subject::Keeper, message, "raise `mail.max_mb` there"));
    }
    if let Err(lack) = tx.config.equip(None, None, &[]) {
        let message = format!("this machine {lack}");
        findings.push(Finding::note(
            Subject::Harness,
            message,
            "until then its Bedos can only be programs; see `bedo loadouts`",
        ));
    }
    for warning in harnesses::warnings(tx)? {
        findings.push(Finding::note(Subject::Harness, warning, "see `bedo loadouts`"));
    }
    findings.extend(stuck_tasks(node, tx)?);
    Ok((findings, silent))
}

/// A finding if this machine is behind NAT, so that other networks cannot dial it.
fn own_reach(node: &Node, tx: &Tx) -> Option<Finding> {
    let own = &node.fleet.profile(node.fleet.me)?.addresses;
    let seen = |peer: MachineId| node.fleet.path(peer)?.measured?.seen_at;
    let outside = node.fleet.linked().filter_map(seen).find(|seen| is_public(&seen.to_string()))?;
    if own.iter().any(|address| is_public(address)) {
        return None;
    }
    let message = format!(
        "this machine is behind NAT: it listens on {}, and is seen from {}",
        listing(own),
        outside.ip()
    );
    let hint = "to be dialled directly, forward its port for TCP and UDP, \
                and set `advertise` to that address";
    Some(if tx.config.relay || tx.config.keeper {
        Finding::problem(
            Subject::Nat,
            message + ", so other networks cannot use it as a relay or keeper",
            hint,
        )
    } else {
        Finding::note(Subject::Nat, message, hint)
    })
}

fn judge_path(node: &Node, name: &str, Path { route, measured }: Path) -> Vec<Finding> {
    let mut findings = Vec::from_iter(match route {
        Route::Quic(_) => None,
        Route::Tcp(_) => Some(Finding::note(
            Subject::Port,
            format!(
                "the link to {name} uses TCP: QUIC has not connected, perhaps since UDP is blocked"
            ),
            "it works as it is; open the port for UDP too, and hole punching can work",
        )),
        Route::Relayed(relay) => Some(Finding::note(
            Subject::Relay,
            format!(
                "the link to {name} goes through {}, since neither machine can dial the other",
                node.fleet.names().machine(relay)
            ),
            "it works as it is; forward a port on either side for a direct one",
        )),
    });
    let offset = measured.map_or(0, |measured| measured.clock_offset_ms);
    let apart = Duration::from_millis(offset.unsigned_abs());
    if apart > CLOCK_DRIFT {
        let (by, way) = (
            Period(Duration::from_secs(apart.as_secs())),
            if offset > 0 { "ahead of" } else { "behind" },
        );
        let finding = if apart > CLOCK_TOLERANCE { Finding::problem } else { Finding::note };
        findings.push(finding(
            Subject::Clock,
            format!("the clock of {name} is {by} {way} this machine's"),
            "turn on network time on both; \
             grants and keepers' deadlines go by each machine's own clock",
        ));
    }
    findings
}

fn stuck_tasks(node: &Node, tx: &Tx) -> Result<Vec<Finding>> {
    let finding = |task: Task| {
        let (id, why) = (task.id.short(), task.note.or(task.error)?);
        let is_push =
            || tasks::load_work(tx.db, task.id).is_ok_and(|work| crews::cards::is_push(&work));
        let (subject, hint) = match task.state {
            // No right is missing, and the crew says what has become of its ticket.
            State::Denied if is_push() => return None,
            State::Waiting
                if task.bedo.is_some()
                    || is_push()
                    || matches!(task.kind, TaskKind::Question | TaskKind::Commit) =>
            {
                (Subject::Task, "answer its card; `bedo approvals` shows it".to_owned())
            }
            State::Waiting => (
                Subject::Right,
                "answer its card, or give the asker the right with `bedo grant new`".to_owned(),
            ),
            State::Denied => (
                Subject::Right,
                format!(
                    "give the asker the right with `bedo grant new`, then `bedo task retry {id}`"
                ),
            ),
            _ if task.error_code.as_deref() == Some(fault::DECLINED) => {
                (Subject::Task, format!("put that right, then `bedo task retry {id}`"))
            }
            state if state.has_ended() => return None,
            _ if task.held_by.as_ref().is_some_and(|holder| {
                *holder != task.origin && Some(holder) != task.machine.as_ref()
            }) =>
            {
                return Some(Finding::note(
                    Subject::Keeper,
                    format!("task {id}: {why}"),
                    "it goes on when its machine wakes",
                ));
            }
            _ => (Subject::Task, format!("wait, or end it with `bedo task cancel {id}`")),
        };
        Some(Finding::problem(subject, format!("task {id} is {}: {why}", task.state), &hint))
    };
    let mut findings = Vec::new();
    for task in tasks::listing::recent(tx.db, node.fleet.me, RECENT_TASKS)? {
        findings.extend(finding(task.view(tx, &node.fleet)?));
    }
    Ok(findings)
}

/// The result of a plain TCP connection to an address, ordered from least to most informative.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Knock {
    NoRoute,
    Silence,
    /// No route, in the way that also shows when macOS keeps a program off the local network.
    MaybeForbidden,
    UnknownName,
    Refused,
    Open,
}

async fn knock(address: &str) -> Knock {
    let Ok(Ok(sockets)) = timeout(KNOCK, tokio::net::lookup_host(address)).await else {
        return Knock::UnknownName;
    };
    let sockets = Vec::from_iter(sockets);
    match timeout(KNOCK, TcpStream::connect(&sockets[..])).await {
        Ok(Ok(_)) => Knock::Open,
        Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => Knock::Refused,
        Ok(Err(error)) if System::HERE.may_forbid(&sockets, &error) => Knock::MaybeForbidden,
        Ok(Err(_)) => Knock::NoRoute,
        Err(_) => Knock::Silence,
    }
}

impl Silent {
    async fn explain(self) -> Finding {
        let Self { name, addresses, is_online, has_relay, .. } = self;
        let first_dials = tokio::time::sleep(FIRST_DIALS);
        let knocks =
            futures::future::join_all(addresses.iter().map(|address| knock(address))).await;
        // Unless the peer's node is clearly down, give the first dials time: it may have just
        // started.
        if is_online || !knocks.contains(&Knock::Refused) {
            first_dials.await;
        }
        let told = knocks.iter().zip(&addresses).map(|(knock, address)| match knock {
            Knock::NoRoute | Knock::MaybeForbidden => format!("there is no route to {address}"),
            Knock::Silence => format!("{address} does not answer"),
            Knock::UnknownName => format!("the name of {address} is not found"),
            Knock::Refused => format!("nothing listens at {address}"),
            Knock::Open => format!("something answers at {address}, but no link comes of it"),
        });
        let state = if is_online {
            "is online, but cannot be reached from here"
        } else {
            "cannot be reached"
        };
        let causes =
            if addresses.is_empty() { "it has given no address".to_owned() } else { listing(told) };
        let is_private = !addresses.iter().any(|address| is_public(address));
        let (subject, hint) = match knocks.into_iter().max() {
            None => (
                Subject::Node,
                format!(
                    "its node has not been heard from since it joined: run `bedo up` on {name}"
                ),
            ),
            Some(Knock::Refused) if !is_online => {
                (Subject::Port, format!("its node is not running: run `bedo up` on {name}"))
            }
            Some(Knock::Open) if !is_online => (
                Subject::Port,
                format!(
                    "its address has changed, or its node hangs: see `bedo status` on {name}, \
                     then `bedo connect HOST:PORT` here"
                ),
            ),
            Some(Knock::UnknownName) => {
                (Subject::Port, format!("correct the DNS name, or `advertise` on {name}"))
            }
            Some(Knock::MaybeForbidden) => (Subject::Port, system::LOCAL_NETWORK_HINT.to_owned()),
            _ if is_private && is_online => (
                Subject::Nat,
                format!("it is behind NAT, and no relay has a link to both: {RELAY_HINT}"),
            ),
            _ if is_private && !has_relay => (
                Subject::Nat,
                format!("it is off, or behind NAT on another network. For that, {RELAY_HINT}"),
            ),
            _ if is_private => (
                Subject::Relay,
                format!("it is off, or cannot reach the relay: run `bedo doctor` on {name}"),
            ),
            _ => (
                Subject::Port,
                "it is off, or a firewall drops its port: open that for TCP and UDP".to_owned(),
            ),
        };
        Finding::problem(subject, format!("{name} {state}: {causes}"), &hint)
    }
}

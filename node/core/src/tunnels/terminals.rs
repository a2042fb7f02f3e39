//! Terminals: what one runs, who may attach to it, and finding a person's terminals across the fleet.

use std::sync::Arc;

use bedo_api::{
    Result, Stamp,
    tunnels::{ListTerminals, Terminal, Terminals},
};
use bedo_proto::{
    MachineId,
    channel::{Listing, Viewer},
    presence::Feature,
    sandbox::Isolation,
    task::{Cause, Command, Work},
    wire::{Query, Response},
};
use futures::future::join_all;

use crate::{
    access::{self, Caller},
    agents::worker_screen,
    daemon::queries,
    engine::Tx,
    fleet::Fleet,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
    },
    tasks::{
        Run,
        executor::{isolation, runs},
        load_work, record,
    },
};

/// A terminal is shown on other terminals over time, and its screen is kept as this kind would show it.
const TERM: &str = "xterm-256color";
/// A terminal that has ended is still listed while it is among this many of the latest runs.
const RECENT_RUNS: i64 = 200;

/// Gives a command with a terminal its variables, and a shell its program. The inner error says why this machine
/// cannot, worded to follow the machine's name.
pub fn complete(
    tx: &Tx,
    fleet: &Fleet,
    run: &Run,
    command: &mut Command,
) -> Result<Result<(), String>> {
    let Some(terminal) = &command.terminal else { return Ok(Ok(())) };
    if let Some(name) = &terminal.name {
        let has_name = |other: &Run| {
            other.terminal.as_ref().is_some_and(|it| it.name == terminal.name)
                && is_same_person(fleet, other, run.asker)
        };
        if Run::running(tx.db)?.iter().any(has_name) {
            return Ok(Err(format!(
                "has a terminal named `{name}` already; `bedo attach {name}` goes back to it"
            )));
        }
    }
    if command.is_shell() {
        command.argv = match terminal.worker.as_ref().map(|id| worker_screen::pane_of(tx.db, id)) {
            Some(Ok(pane)) => pane.viewer(),
            Some(Err(error)) => return Ok(Err(format!("cannot show it: {}", error.refusal()?))),
            None => vec![
                bedo_sys::terminal::login_shell().to_string_lossy().into_owned(),
                "-l".to_owned(),
            ],
        };
    }
    let has_locale =
        ["LC_ALL", "LC_CTYPE", "LANG"].iter().any(|name| std::env::var_os(name).is_some());
    let defaults = [("TERM", TERM)].into_iter().chain((!has_locale).then_some(("LANG", "C.UTF-8")));
    command.env.splice(..0, defaults.map(|(name, value)| (name.to_owned(), value.to_owned())));
    Ok(Ok(()))
}

fn is_same_person(fleet: &Fleet, run: &Run, machine: MachineId) -> bool {
    fleet.person_of(run.asker) == fleet.person_of(machine)
}

/// Whether `run` has something to attach to: a terminal, or the log of a kept job.
fn can_be_shown(run: &Run) -> bool {
    run.terminal.is_some() || run.supervisor.is_some()
}

/// Besides its asker, the other machines of the asker's person may attach. But an inviter chooses a machine's person,
/// so such a machine must also be one that could ask for this very work, in this sandbox, with no card and at no cost.
pub fn may_attach(tx: &Tx, fleet: &Fleet, run: &Run, machine: MachineId) -> bool {
    if !can_be_shown(run) || !is_same_person(fleet, run, machine) {
        return false;
    }
    if machine == run.asker {
        return true;
    }
    // The work is deleted when the run ends.
    let any_shell =
        |_| Work::Command(Command { terminal: Some(Default::default()), ..Command::default() });
    let work = load_work(tx.db, run.id).unwrap_or_else(any_shell);
    let Some(grants) = access::covers(tx, fleet, machine, &work) else { return false };
    if fleet.ledger().grants().any(|grant| grants.contains(&grant.id) && grant.body.uses.is_some())
    {
        return false;
    }
    let default =
        if grants.is_empty() { Isolation::None } else { tx.config.sandbox.default_level() };
    let least = default
        .max(isolation::demanded_by(fleet, &grants))
        .max(isolation::of_role(tx, fleet, machine));
    let best = fleet.profile(fleet.me).map_or(Isolation::None, |own| own.sandbox);
    let given = run.progress.sandbox.unwrap_or_default();
    least.given(best).is_some_and(|least| least.demand() <= given)
}

/// Puts it in the audit log when a machine that did not ask for a terminal attaches to it.
pub fn note_attach(
    tx: &mut Tx,
    fleet: &Fleet,
    run: &Run,
    machine: MachineId,
    viewer: Viewer,
) -> Result<()> {
    if machine == run.asker || !run.is_live() {
        return Ok(());
    }
    let verb = if viewer.is_read_only || run.terminal.is_none() { "watch" } else { "attach to" };
    record(
        tx,
        fleet,
        Cause { behalf: [machine].into(), ..Cause::default() },
        &format!("{verb} task {}", run.id.short()),
        None,
    )
}

/// The answer to [`Query::Terminals`].
pub async fn serve_list(runtime: &Runtime, peer: MachineId) -> Result<Response> {
    let list = move |node: &mut Node, tx: &mut Tx| {
        let mut runs = runs::select(
            tx.db,
            "SELECT run FROM runs WHERE NOT open AND number > (SELECT max(number) FROM runs) - ?",
            &[&RECENT_RUNS],
        )?;
        runs.extend(Run::running(tx.db)?);
        runs.retain(|run| {
            node.fleet.is_active(peer, tx.now) && may_attach(tx, &node.fleet, run, peer)
        });
        let listing = |run: Run| Listing {
            task: run.id,
            state: run.state(),
            has_terminal: run.terminal.is_some(),
            name: run.terminal.and_then(|terminal| terminal.name),
            summary: run.summary,
            asker: run.asker,
            started: run.received,
            is_kept: run.supervisor.is_some(),
        };
        Ok(Response::Terminals(runs.into_iter().map(listing).collect()))
    };
    runtime.engine.run(list).await
}

register!(Wait for ListTerminals);
impl Wait for ListTerminals {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Terminals> {
        let look = |node: &mut Node, tx: &mut Tx| {
            let fleet = &node.fleet;
            let hosts = fleet
                .active(tx.now)
                .map(|it| it.id)
                .filter(|it| fleet.has_feature(*it, Feature::Channels));
            Ok((fleet.me, fleet.names().clone(), Vec::from_iter(hosts)))
        };
        let (me, names, hosts) = runtime.engine.run(look).await?;
        let answers = join_all(
            hosts.iter().map(|host| queries::ask_briefly(&runtime, me, *host, Query::Terminals)),
        )
        .await;
        let mut found = Terminals { terminals: Vec::new(), out_of_reach: Vec::new() };
        for (host, answer) in hosts.into_iter().zip(answers) {
            let Ok(Some(Response::Terminals(listings))) = answer else {
                found.out_of_reach.push(names.machine(host));
                continue;
            };
            found.terminals.extend(
                listings.into_iter().filter(|it| self.all || !it.state.has_ended()).map(|it| {
                    Terminal {
                        id: it.task,
                        state: it.state,
                        has_terminal: it.has_terminal,
                        name: it.name,
                        machine: names.machine(host),
                        machine_id: host,
                        origin: names.machine(it.asker),
                        summary: it.summary,
                        started: Stamp(it.started),
                        kept: it.is_kept,
                    }
                }),
            );
        }
        found.terminals.sort_by_key(|terminal| terminal.started.0);
        Ok(found)
    }
}

//! Terminals: what one runs, who may attach to it, and finding a person's terminals across the fleet.

use std::{io, sync::Arc};

use bedo_api::{
    Result, Stamp, text,
    tunnels::{ListTerminals, Terminal, Terminals},
};
use bedo_mesh::stream;
use bedo_proto::{
    MachineId,
    channel::{FromProgram, Listing, MAX_BYTES, Viewer},
    presence::Feature,
    task::{Cause, Command, Work},
    wire::{Query, Read, ReadMode, Response},
};
use futures::future::join_all;
use tokio::io::AsyncWriteExt;

use crate::{
    access::{self, Caller},
    agents::worker_screen,
    daemon::queries,
    engine::Tx,
    fleet::Fleet,
    node::{
        Node, Runtime,
        operation::{Items, Wait, register},
        pipe::Pipe,
    },
    tasks::{Run, executor::isolation, load_work, record},
};

/// A terminal is shown on other terminals over time, and its screen is kept as this kind would show it.
const TERM: &str = "xterm-256color";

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

/// Besides its asker, the other machines of the asker's person may attach. But an inviter chooses a machine's person,
/// so such a machine must also be one that could have asked for this very terminal, in this sandbox, with no card.
pub fn may_attach(tx: &Tx, fleet: &Fleet, run: &Run, machine: MachineId) -> bool {
    if machine == run.asker || !is_same_person(fleet, run, machine) {
        return machine == run.asker;
    }
    // The work is deleted when the run ends.
    let any_shell =
        |_| Work::Command(Command { terminal: run.terminal.clone(), ..Command::default() });
    access::covers(tx, fleet, machine, &load_work(tx.db, run.id).unwrap_or_else(any_shell))
        .is_some_and(|grants| {
            let demanded =
                isolation::demanded_by(fleet, &grants).max(isolation::of_role(tx, fleet, machine));
            demanded <= run.progress.sandbox.unwrap_or_default()
        })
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
    let verb = if viewer.is_read_only { "watch" } else { "attach to" };
    record(
        tx,
        fleet,
        Cause { behalf: [machine].into(), ..Cause::default() },
        &format!("{verb} the terminal of task {}", run.id.short()),
        None,
    )
}

/// Sends a viewer that comes after the end what the log holds. If the log has lost some of it, that is the last screen.
pub async fn replay(
    runtime: &Runtime,
    run: &Run,
    viewer: Viewer,
    mut pipe: Pipe,
) -> io::Result<()> {
    let mut reached = viewer.reached;
    while let Some(at) = reached {
        let [chunk, _] = runtime
            .runner
            .page(Read { task: run.id, at: [at, u64::MAX], mode: ReadMode::Stored }, MAX_BYTES)
            .await
            .chunks;
        if chunk.bytes.is_empty() {
            break;
        }
        reached = (chunk.offset == at).then_some(at + chunk.bytes.len() as u64);
        if let Some(reached) = reached {
            stream::send(&mut pipe, &FromProgram::Output { bytes: chunk.bytes.into(), reached })
                .await?;
        }
    }
    if reached.is_none() {
        let screen = text::harmless(run.progress.output.as_deref().unwrap_or_default())
            .replace('\n', "\r\n");
        stream::send(
            &mut pipe,
            &FromProgram::Redraw { bytes: screen.into_bytes().into(), reached: u64::MAX },
        )
        .await?;
    }
    stream::send(&mut pipe, &FromProgram::Ended(run.progress.exit_code)).await?;
    pipe.shutdown().await
}

/// The answer to [`Query::Terminals`].
pub async fn serve_list(runtime: &Runtime, peer: MachineId) -> Result<Response> {
    let list = move |node: &mut Node, tx: &mut Tx| {
        let mut listings = Vec::new();
        for run in Run::running(tx.db)?.iter().filter(|_| node.fleet.is_active(peer, tx.now)) {
            if let Some(terminal) =
                run.terminal.as_ref().filter(|_| may_attach(tx, &node.fleet, run, peer))
            {
                listings.push(Listing {
                    task: run.id,
                    name: terminal.name.clone(),
                    summary: run.summary.clone(),
                    asker: run.asker,
                    started: run.received,
                    is_kept: run.supervisor.is_some(),
                });
            }
        }
        Ok(Response::Terminals(listings))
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
            found.terminals.extend(listings.into_iter().map(|it| Terminal {
                id: it.task,
                name: it.name,
                machine: names.machine(host),
                machine_id: host,
                origin: names.machine(it.asker),
                summary: it.summary,
                started: Stamp(it.started),
                kept: it.is_kept,
            }));
        }
        found.terminals.sort_by_key(|terminal| terminal.started.0);
        Ok(found)
    }
}

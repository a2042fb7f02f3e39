//! Starting the runs that are ready, and taking in what they say and how they end.

pub mod manage;
pub mod process;

use std::collections::VecDeque;

use bedo_api::{Error, Result, config::resolve_dir, tasks::TaskKind, threads::MAX_TEXT};
use bedo_proto::{
    BedoRef, Digest, Name, TaskId, cbor,
    code::{Proposal, Returns},
    task::{Command, Manage, State, Turn, Work},
};

use super::{Run, executor, fault, permission, work::manage::manage};
use crate::{
    access::cards::CARDS,
    agents::{
        harnesses,
        inbox::{self, ops::leave_in_inbox},
        reports,
        turn::{self, Plan},
        unprompted,
    },
    code::{
        ops::code_store,
        transfer::{fetch, pending},
    },
    delivery::receive::unconsigned,
    engine::{FollowUp, Tx},
    fleet::{LEDGER, PRESENCE, PROFILE},
    git::{self, store::Workspace, tidy},
    node::Node,
    runner::{Exit, Launch, Progress, Unprompted},
    tasks::{self, Errand, RUNS, TASKS},
    threads::{MESSAGES, messages, replies},
};

pub const START_RUNS: FollowUp<Node> = FollowUp {
    name: "starting tasks",
    after: &[LEDGER, PRESENCE, RUNS, TASKS, MESSAGES, CARDS],
    run: |node, tx, _| start_ready_runs(node, tx),
};

pub fn start_ready_runs(node: &mut Node, tx: &mut Tx) -> Result<()> {
    let (started, ready) = tasks::ready(tx, &node.fleet, &mut node.threads)?;
    let (mut running, lingering): (Vec<Run>, Vec<Run>) =
        started.into_iter().partition(Run::is_live);
    for run in &lingering {
        if run.is_by_hand && run.stopping.is_some() {
            let task = run.id;
            tx.effect(Errand::new(task, move |runtime| async move {
                inbox::ops::salvage(&runtime, task).await
            }));
        }
        if let Some((state, why)) = run.lingering.clone()
            && !reports::are_awaited(tx.db, run)?
        {
            executor::finish(tx, &node.fleet, run.clone(), state, why)?;
        }
    }
    if node.fleet.is_twinned(node.fleet.me, tx.now) {
        return Ok(());
    }
    let mut ready = VecDeque::from(ready);
    while let Some(mut run) = ready.pop_front() {
        if run.luggage.repo.is_some() && !run.has_code {
            if pending::can_fetch(tx.db, &node.fleet, run.asker, run.id)? {
                tx.effect(Errand::new(run.id, move |runtime| async move {
                    fetch::fetch_code(&runtime, run.id).await
                }));
            }
            continue;
        }
        if leave_in_inbox(node, tx, &mut run)? {
            continue;
        }
        let is_full = running.len() >= node.max_running(tx.config) as usize;
        let is_busy =
            run.bedo.as_ref().zip(run.thread).is_some_and(|(bedo, thread)| {
                running.iter().any(|other| other.occupies(bedo, thread))
            });
        if run.kind != TaskKind::Configure && (is_full || is_busy) {
            continue;
        }
        assign_worktree(node, &mut run, running.iter().chain(&lingering));
        if let Some(handoff) = sent_checkout(tx, &run)? {
            run.folder = handoff.folder;
        }
        match tasks::confirm(tx, &node.fleet, &mut run)? {
            Some(Work::Git(proposal)) => start_proposal(node, tx, &mut run, &proposal)?,
            Some(Work::Command(command)) => start_command(node, tx, &mut run, command)?,
            Some(Work::Turn(turn)) => {
                let riders = gather(node, tx, &run, &mut ready)?;
                start_turn(node, tx, &mut run, turn, riders)?;
            }
            Some(Work::Manage(action @ Manage::StopTurns(..))) => {
                manage(node, tx, &mut run, action)?;
                // It may have ended turns that are still in line here.
                let open = Run::open(tx.db)?;
                ready.retain(|run| open.iter().any(|open| open.id == run.id));
            }
            Some(Work::Manage(action)) => manage(node, tx, &mut run, action)?,
            None => {}
        }
        running.extend(Some(run).filter(Run::is_live));
    }
    Ok(())
}

/// The lowest that none of `others` has, since its build caches are the likeliest to be warm.
pub fn assign_worktree<'a>(node: &Node, run: &mut Run, others: impl Iterator<Item = &'a Run>) {
    let Some(store) = code_store(node, run) else { return };
    let shares_store =
        |other: &&Run| code_store(node, other).is_some_and(|its| its.dir == store.dir);
    let taken: Vec<u32> = others.filter(shares_store).filter_map(|other| other.worktree).collect();
    // An agent in a terminal cannot be made to leave a folder, so no other work ever gets its own.
    let own = |bedo: &Name| {
        let [a, b, c, ..] = Digest::derive("worktree", &[bedo.as_str().as_bytes()]).0;
        u32::from_be_bytes([a | 0x80, b, c, 0])
    };
    let first = run.bedo.as_ref().filter(|_| run.is_by_hand).map_or(0, own);
    run.worktree = (first..u32::MAX).find(|number| !taken.contains(number));
    run.folder = run.worktree.map(|number| store.folder(number));
}

fn start_command(node: &mut Node, tx: &mut Tx, run: &mut Run, command: Command) -> Result<()> {
    let Command { argv, project, cwd, env, stdin, answers, .. } = command;
    let base = match project
        .map(|name| tx.config.project_dir(&node.home, &name).ok_or(name))
        .transpose()
    {
        Ok(base) => run.folder.clone().or(base),
        Err(name) => {
            return executor::decline(tx, &node.fleet, run, &format!("has no project `{name}`"));
        }
    };
    let cwd = match cwd {
        Some(cwd) => {
            Some(resolve_dir(&base.or_else(std::env::home_dir).unwrap_or_default(), cwd.as_ref()))
        }
        None => base,
    };
    launch_of(
        node,
        tx,
        run,
        Launch {
            argv,
            env,
            cwd,
            answers,
            stdin: stdin.unwrap_or_default().into_vec(),
            ..Launch::default()
        },
    )
}

fn start_proposal(node: &mut Node, tx: &mut Tx, run: &mut Run, proposal: &Proposal) -> Result<()> {
    let argv = vec![
        bedo_sys::process::own_program().map_err(Error::internal)?.to_string_lossy().into_owned(),
        git::commit::SUBCOMMAND.to_owned(),
    ];
    // So that a pre-commit check knows whose reservations these are.
    let env = run.cause.bedo.iter().map(|id| ("BEDO_AS".to_owned(), id.to_string())).collect();
    launch_of(
        node,
        tx,
        run,
        Launch { argv, env, stdin: cbor::encode(proposal), answers: true, ..Launch::default() },
    )
}

/// The handoff in whose checkout a report's turn goes on.
fn sent_checkout(tx: &Tx, run: &Run) -> Result<Option<Run>> {
    if run.kind != TaskKind::Report {
        return Ok(None);
    }
    Ok(run.lingerers(tx.db)?.into_iter().rfind(|handoff| handoff.worktree.is_some()))
}

pub fn workspace_of(node: &Node, tx: &Tx, run: &mut Run) -> Workspace {
    let (here, is_scratch) = (node.fleet.names().machine(node.fleet.me), run.folder.is_none());
    let folder =
        run.folder.get_or_insert_with(|| node.home.work().join(run.id.to_string())).clone();
    Workspace {
        task: run.id,
        is_ready: false,
        worktree: code_store(node, run).zip(run.worktree),
        folder,
        is_scratch,
        artifacts: run.luggage.artifacts.clone(),
        title: format!("Changes from task {} on {here}", run.id.short()),
        parcels: tidy::outgoing(&node.home, run.id),
        notes: tidy::incoming(&node.home, run.id),
        limit: tx.config.code.limit(),
    }
}

/// Takes from `ready` the other messages to the same Bedo in the same thread, so that all that
/// came during one turn makes one next turn.
fn gather(
    node: &mut Node,
    tx: &mut Tx,
    lead: &Run,
    ready: &mut VecDeque<Run>,
) -> Result<Vec<(Run, Turn)>> {
    let (mut riders, mut size) = (Vec::new(), 0);
    for mut run in std::mem::take(ready) {
        let fits = [lead.kind, run.kind] == [TaskKind::Turn; 2]
            && (&run.bedo, run.thread) == (&lead.bedo, lead.thread);
        if !fits || size > MAX_TEXT {
            ready.push_back(run);
        } else if let Some(Work::Turn(turn)) = tasks::confirm(tx, &node.fleet, &mut run)? {
            size += messages::get(tx.db, turn.message)?
                .as_ref()
                .and_then(|message| message.text())
                .map_or(0, str::len);
            riders.push((run, turn));
        }
    }
    Ok(riders)
}

fn start_turn(
    node: &mut Node,
    tx: &mut Tx,
    run: &mut Run,
    turn: Turn,
    riders: Vec<(Run, Turn)>,
) -> Result<()> {
    let (mut riders, mut turns): (Vec<Run>, Vec<Turn>) = riders.into_iter().unzip();
    turns.insert(0, turn);
    let plan = match turn::plan(tx, &node.fleet, &node.home, run, &turns, &node.skills)? {
        Ok(plan) => plan,
        Err(lack) => {
            riders.iter_mut().for_each(|rider| rider.progress.joined = Some(run.id));
            return std::iter::once(run)
                .chain(&mut riders)
                .try_for_each(|run| executor::decline(tx, &node.fleet, run, &lack));
        }
    };
    riders.iter_mut().try_for_each(|rider| run.carry(tx, &node.fleet, rider))?;
    for (id, turn) in [run.id].into_iter().chain(riders.iter().map(|it| it.id)).zip(&turns) {
        inbox::note_turn(tx, &node.fleet, &mut node.threads, id, turn)?;
    }
    match plan {
        Plan::Launch(launch) => launch_of(node, tx, run, *launch),
        Plan::Excuse(answer) => {
            run.enter(tx, &node.fleet, State::Running)?;
            exited(node, tx, run.id, &Exit { status: Some(Ok(0)), answer, ..Exit::default() })
        }
    }
}

fn launch_of(node: &mut Node, tx: &mut Tx, run: &mut Run, mut launch: Launch) -> Result<()> {
    // An agent's process outlasts its turn, and keeps the token of its session.
    if launch.agent.is_none() {
        launch.session = tasks::session_token(tx, &node.fleet);
        launch.env.push(("BEDO_TASK".to_owned(), run.id.to_string()));
    }
    launch.env.push(("BEDO_MACHINE".to_owned(), node.fleet.names().machine(node.fleet.me)));
    run.folder = launch.cwd.clone().or(run.folder.take());
    let site = match sent_checkout(tx, run)? {
        Some(mut handoff) => {
            Some(Workspace { is_ready: true, ..workspace_of(node, tx, &mut handoff) })
        }
        None => (!run.luggage.is_empty()).then(|| workspace_of(node, tx, run)),
    };
    launch.cwd = site.as_ref().map(|site| site.folder.clone()).or(launch.cwd);
    run.session = Some(launch.session.clone());
    run.enter(tx, &node.fleet, State::Running)?;
    let output_limit = u64::from(tx.config.tasks.output_mb.get()) << 20;
    let launch = Launch { task: run.id, live: run.live, output_limit, ..launch };
    tx.effect(process::Start { launch, workspace: site });
    Ok(())
}

/// Notes what a run that is about to end has for its asker.
pub fn packed(tx: &mut Tx, task: TaskId, returns: Returns) -> Result<()> {
    let Some(mut run) = Run::load(tx.db, task)?.filter(|run| !run.state().has_ended()) else {
        return Ok(());
    };
    run.progress.returns = Some(returns).filter(|returns| *returns != Returns::default());
    run.save(tx)
}

pub fn progressed(node: &mut Node, tx: &mut Tx, task: TaskId, progress: Progress) -> Result<()> {
    let Some(mut run) = Run::load(tx.db, task)?.filter(Run::is_live) else { return Ok(()) };
    match (progress, run.bedo.clone().zip(run.thread)) {
        (Progress::Said(text), Some((id, thread))) => replies::pass_on(
            tx,
            &node.fleet,
            &mut node.threads,
            thread,
            task,
            BedoRef { machine: node.fleet.me, id },
            text,
        ),
        (Progress::Said(_), None) => Ok(()),
        (Progress::Greeted { harness, version }, _) => {
            harnesses::note_version(tx.db, &harness, version)
        }
        (Progress::Opened(id), _) => turn::opened(tx, &run, id),
        (Progress::Asks(act, what), _) => {
            permission::ask(tx, &node.fleet, &mut node.threads, &mut run, act, what)
        }
    }
}

pub fn follow_agent(node: &mut Node, tx: &mut Tx, agent: &Unprompted) -> Result<()> {
    unprompted::ask_for_turn(tx, &node.fleet, &mut node.threads, agent)
}

pub fn exited(node: &mut Node, tx: &mut Tx, task: TaskId, exit: &Exit) -> Result<()> {
    let Some(mut run) = Run::load(tx.db, task)?.filter(Run::is_live) else { return Ok(()) };
    let end = executor::judge_exit(&mut run, exit);
    let (state, why) = turn::conclude(tx, &node.fleet, &mut node.threads, &mut run, exit, end)?;
    for mut handoff in run.lingerers(tx.db)? {
        handoff.progress.answer = run
            .progress
            .answer
            .clone()
            .filter(|answer| !answer.is_empty())
            .or(handoff.progress.answer);
        handoff.lingering = Some((state, why.clone()));
        handoff.save(tx)?;
    }
    // Its answer so far may be only that the real work has begun.
    if (run.kind, run.state(), state) == (TaskKind::Handoff, State::Running, State::Completed)
        && reports::are_awaited(tx.db, &run)?
    {
        (run.lingering, run.session) = (Some((state, why)), None);
        tx.notify(RUNS, run.id);
        tx.touch(PROFILE);
        return run.save(tx);
    }
    executor::finish(tx, &node.fleet, run, state, why)
}

/// Starts nothing more, and tells what runs to stop. Says whether all of it has, and whether
/// the keepers have the parcels that others wait for.
pub fn wind_down(node: &mut Node, tx: &mut Tx) -> Result<bool> {
    node.serving = false;
    node.fleet.note_online(tx)?;
    node.threads.save_confirmations(tx.db)?;
    let why = format!(
        "the node on {} was stopped while it ran",
        node.fleet.names().machine(node.fleet.me)
    );
    let mut running = Run::running(tx.db)?;
    for run in &mut running {
        executor::stop(tx, &node.fleet, run, State::Failed, fault(fault::NODE_STOPPED, &why))?;
    }
    let leaves_parcels = !unconsigned(node, tx)?.is_empty();
    Ok(running.is_empty() && !leaves_parcels)
}

//! Giving a run its folder and its token, and asking for its program to be started.

use bedo_api::Result;
use bedo_proto::{Digest, Name, task::State};

use super::process;
use crate::{
    code::ops::code_store,
    engine::Tx,
    fleet::Fleet,
    git::{store::Workspace, tidy},
    node::Node,
    runner::Launch,
    store::Db,
    tasks::executor::{phase::Phase, run::Run, runs::Stage},
};

/// Gives a run with code the lowest free worktree, whose build caches are the likeliest to be warm.
pub fn assign_worktree(node: &Node, db: &Db, run: &mut Run) -> Result<()> {
    let Some(store) = code_store(node, run) else { return Ok(()) };
    let mut taken = Vec::new();
    for stage in [Stage::Live, Stage::ByHand, Stage::Lingering] {
        for other in Run::at(db, stage)? {
            if code_store(node, &other).is_some_and(|its| its.dir == store.dir) {
                taken.extend(other.worktree);
            }
        }
    }
    // An agent in a terminal cannot be made to leave a folder, so its worktree's number comes from
    // its name, far above the numbers that other work gets.
    let own = |bedo: &Name| {
        let [a, b, c, ..] = Digest::derive("worktree", &[bedo.as_str().as_bytes()]).0;
        u32::from_be_bytes([a | 0x80, b, c, 0])
    };
    let first = run.bedo.as_ref().filter(|_| run.phase.is_by_hand()).map_or(0, own);
    run.worktree = (first..u32::MAX).find(|number| !taken.contains(number));
    run.folder = run.worktree.map(|number| store.folder(number));
    Ok(())
}

/// If `run` is a report, the lingering handoff in whose worktree its turn runs.
pub fn sent_checkout(tx: &Tx, run: &Run) -> Result<Option<Run>> {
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
        artifacts: run.inputs.artifacts.clone(),
        title: format!("Changes from task {} on {here}", run.id.short()),
        blobs: tidy::outgoing(&node.home, run.id),
        notes: tidy::incoming(&node.home, run.id),
        limit: tx.config.code.limit(),
    }
}

pub fn launch(node: &mut Node, tx: &mut Tx, run: &mut Run, mut launch: Launch) -> Result<()> {
    // An agent's process outlasts its turn, and keeps the token of its session.
    if launch.agent.is_none() {
        launch.session = session_token(tx, &node.fleet);
        launch.env.push(("BEDO_TASK".to_owned(), run.id.to_string()));
    }
    launch.env.push(("BEDO_MACHINE".to_owned(), node.fleet.names().machine(node.fleet.me)));
    run.folder = launch.cwd.clone().or(run.folder.take());
    let workspace = match sent_checkout(tx, run)? {
        Some(mut handoff) => {
            Some(Workspace { is_ready: true, ..workspace_of(node, tx, &mut handoff) })
        }
        None => (!run.inputs.is_empty()).then(|| workspace_of(node, tx, run)),
    };
    launch.cwd = workspace.as_ref().map(|workspace| workspace.folder.clone()).or(launch.cwd);
    run.phase = Phase::live(Some(launch.session.clone()));
    run.enter(tx, &node.fleet, State::Running)?;
    let output_limit = u64::from(tx.config.tasks.output_mb.get()) << 20;
    let launch = Launch { task: run.id, live: run.live, output_limit, ..launch };
    tx.effect(process::Start { launch, workspace });
    Ok(())
}

/// A new token. It starts with this machine's id, so that a node can tell its own from another's.
pub fn session_token(tx: &mut Tx, fleet: &Fleet) -> String {
    format!("{}{}", fleet.me.short(), Digest(tx.random()))
}

//! Work that runs a program.

use std::{path::PathBuf, time::Duration};

use bedo_api::{Result, config::resolve_dir, tasks::TaskKind};
use bedo_proto::{Name, ThreadId, sandbox::Isolation, task::Command};

use super::launch;
use crate::{
    code::workspaces::assign,
    engine::Tx,
    node::Node,
    runner::{Launch, console},
    tasks::{
        Run,
        executor::{ending, isolation},
    },
    tunnels::terminals,
};

/// Gives `run` its sandbox and any workspace, and gives the folder of that workspace or of `project`. The inner error
/// says why this machine cannot, worded to follow the machine's name.
pub fn settle(
    node: &Node,
    tx: &mut Tx,
    run: &mut Run,
    project: Option<Name>,
    workspace: Option<(ThreadId, Name)>,
) -> Result<Result<Option<PathBuf>, String>> {
    if let Err(lack) = run.isolate(node) {
        return Ok(Err(lack));
    }
    launch::assign_worktree(node, tx.db, run)?;
    if let Some((thread, bedo)) = workspace.filter(|_| run.inputs.repo.is_none())
        && let Err(lack) = assign::for_command(node, tx, run, thread, &bedo)?
    {
        return Ok(Err(lack));
    }
    let folder = |name| {
        tx.config.project_dir(&node.home, &name).ok_or_else(|| format!("has no project `{name}`"))
    };
    Ok(project.map(folder).transpose().map(|folder| run.folder.clone().or(folder)))
}

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, mut command: Command) -> Result<()> {
    if let Err(lack) = terminals::complete(tx, &node.fleet, run, &mut command)? {
        return ending::decline(tx, &node.fleet, run, &lack);
    }
    let Command {
        argv,
        project,
        cwd,
        env,
        stdin,
        answers,
        workspace,
        terminal,
        keep,
        streams_stdin,
        ..
    } = command;
    let mut base = match settle(node, tx, run, project, workspace)? {
        Ok(base) => base,
        Err(lack) => return ending::decline(tx, &node.fleet, run, &lack),
    };
    if run.kind == TaskKind::Shell && run.isolation < Isolation::Confined {
        base = base.or(std::env::home_dir()
            .filter(|home| *home != node.home.path() || run.isolation.is_none()));
    }
    let start = base.clone().or_else(std::env::home_dir).unwrap_or_default();
    let cwd = cwd.map(|cwd| resolve_dir(&start, cwd.as_ref()));
    // Whoever is made to work confined must not get a folder to write to by naming it.
    let may_choose =
        run.is_by_right() && isolation::imposed(tx, &node.fleet, run) < Isolation::Confined;
    let chosen = cwd.clone().filter(|_| may_choose);
    let console = terminal.as_ref().map(|it| console::Kind::Terminal(it.size.bounded()));
    run.terminal = terminal;
    run.progress.is_tied_to_service = keep && node.sandboxes.is_tied_to_service;
    let launch = Launch {
        argv,
        env,
        cwd: cwd.or(base.clone()),
        answers,
        stdin: stdin.unwrap_or_default().into_vec(),
        console: console.or(streams_stdin.then_some(console::Kind::Input)),
        kept_for: keep.then_some(Duration::from_millis(run.max_runtime_ms)),
        ..Launch::default()
    };
    launch::launch(node, tx, run, launch, base.or(chosen))
}

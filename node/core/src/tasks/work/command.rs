//! Work that runs a program.

use bedo_api::{Result, config::resolve_dir};
use bedo_proto::{sandbox::Isolation, task::Command};

use super::launch;
use crate::{
    code::workspaces::assign,
    engine::Tx,
    node::Node,
    runner::Launch,
    tasks::{
        Run,
        executor::{ending, isolation},
    },
};

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, command: Command) -> Result<()> {
    let Command { argv, project, cwd, env, stdin, answers, workspace, .. } = command;
    if let Err(lack) = run.isolate(node) {
        return ending::decline(tx, &node.fleet, run, &lack);
    }
    launch::assign_worktree(node, tx.db, run)?;
    if let Some((thread, bedo)) = workspace.filter(|_| run.inputs.repo.is_none())
        && let Err(lack) = assign::for_command(node, tx, run, thread, &bedo)?
    {
        return ending::decline(tx, &node.fleet, run, &lack);
    }
    let base = match project
        .map(|name| tx.config.project_dir(&node.home, &name).ok_or(name))
        .transpose()
    {
        Ok(base) => run.folder.clone().or(base),
        Err(name) => {
            return ending::decline(tx, &node.fleet, run, &format!("has no project `{name}`"));
        }
    };
    let start = base.clone().or_else(std::env::home_dir).unwrap_or_default();
    let cwd = cwd.map(|cwd| resolve_dir(&start, cwd.as_ref()));
    // Whoever is made to work confined must not get a folder to write to by naming it.
    let may_choose =
        run.is_by_right() && isolation::imposed(tx, &node.fleet, run) < Isolation::Confined;
    let chosen = cwd.clone().filter(|_| may_choose);
    let launch = Launch {
        argv,
        env,
        cwd: cwd.or(base.clone()),
        answers,
        stdin: stdin.unwrap_or_default().into_vec(),
        ..Launch::default()
    };
    launch::launch(node, tx, run, launch, base.or(chosen))
}

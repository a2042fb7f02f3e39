//! Work that runs a program.

use bedo_api::{Result, config::resolve_dir};
use bedo_proto::task::Command;

use super::launch;
use crate::{
    code::workspaces::assign,
    engine::Tx,
    node::Node,
    runner::Launch,
    tasks::executor::{ending, run::Run},
};

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, command: Command) -> Result<()> {
    let Command { argv, project, cwd, env, stdin, answers, workspace, .. } = command;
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
    let cwd = match cwd {
        Some(cwd) => {
            Some(resolve_dir(&base.or_else(std::env::home_dir).unwrap_or_default(), cwd.as_ref()))
        }
        None => base,
    };
    launch::launch(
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

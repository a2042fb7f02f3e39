//! Work that runs a program.

use std::collections::VecDeque;

use bedo_api::{Error, Result, config::resolve_dir, tasks::TaskKind, threads::MAX_TEXT};
use bedo_proto::{
    BedoRef, Digest, Name, TaskId, cbor,
    code::{Outputs, Proposal},
    task::{Command, Manage, State, Turn, Work},
};

use super::launch;
use crate::{
    access::cards::CARDS,
    agents::{
        harnesses,
        inbox::{self, ops::leave_in_inbox},
        reports,
        turn::{self, TurnStart},
        unprompted,
    },
    code::{
        ops::code_store,
        transfer::{fetch, pending},
    },
    delivery::receive::pending_uploads,
    engine::{FollowUp, Tx},
    fleet::{LEDGER, PRESENCE, PROFILE},
    git::{self, store::Workspace, tidy},
    node::Node,
    runner::{Exit, Launch, Progress, Unprompted},
    tasks::executor::{ending, run::Run},
    threads::{MESSAGES, messages, replies},
};

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, command: Command) -> Result<()> {
    let Command { argv, project, cwd, env, stdin, answers, .. } = command;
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

//! Work that commits or pushes, after a person has approved it.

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
    tasks::executor::run::Run,
    threads::{MESSAGES, messages, replies},
};

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, proposal: &Proposal) -> Result<()> {
    let argv = vec![
        bedo_sys::process::own_program().map_err(Error::internal)?.to_string_lossy().into_owned(),
        git::commit::SUBCOMMAND.to_owned(),
    ];
    // So that a pre-commit check knows whose reservations these are.
    let env = run.cause.bedo.iter().map(|id| ("BEDO_AS".to_owned(), id.to_string())).collect();
    launch::launch(
        node,
        tx,
        run,
        Launch { argv, env, stdin: cbor::encode(proposal), answers: true, ..Launch::default() },
    )
}

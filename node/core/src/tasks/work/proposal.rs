//! Work that commits or pushes, after a person has approved it.

use bedo_api::{Error, Result};
use bedo_proto::{cbor, code::Proposal};

use super::launch;
use crate::{engine::Tx, git, node::Node, runner::Launch, tasks::executor::run::Run};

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

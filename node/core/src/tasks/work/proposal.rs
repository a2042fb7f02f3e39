//! Work that commits or pushes, after a person has approved it.

use std::path::PathBuf;

use bedo_api::{Error, Result};
use bedo_proto::{cbor, code::Proposal};

use super::launch;
use crate::{
    code::workspaces::Workspace,
    engine::Tx,
    git::{self, tidy},
    node::Node,
    runner::{self, Launch},
    sandbox::Place,
    tasks::executor::{ending, run::Run},
};

pub fn start(node: &mut Node, tx: &mut Tx, run: &mut Run, proposal: &Proposal) -> Result<()> {
    if let Err(lack) = run.isolate(node) {
        return ending::decline(tx, &node.fleet, run, &lack);
    }
    let program = runner::shared_program(&node.home).map_err(Error::internal)?;
    let argv = vec![program.to_string_lossy().into_owned(), git::commit::SUBCOMMAND.to_owned()];
    // So that a pre-commit check knows whose reservations these are.
    let env = run.cause.bedo.iter().map(|id| ("BEDO_AS".to_owned(), id.to_string())).collect();
    let checkout = PathBuf::from(&proposal.checkout);
    let workspaces = Workspace::all(tx.db)?;
    let workspace =
        workspaces.iter().find(|it| checkout.starts_with(tidy::workspace(&node.home, it.id)));
    run.place = match workspace {
        Some(workspace) => workspace.place(&node.home),
        None if node.home.owns(&checkout) => Place::Own(checkout.clone()),
        None => Place::Project(checkout.clone()),
    };
    let launch = Launch {
        argv,
        env,
        cwd: Some(checkout),
        stdin: cbor::encode(proposal),
        answers: true,
        ..Launch::default()
    };
    launch::launch(node, tx, run, launch, None)
}

//! Work that commits or pushes, after a person has approved it.

use std::path::{Path, PathBuf};

use bedo_api::{Error, Result, config::resolve_dir};
use bedo_proto::{cbor, code::Proposal, sandbox::Isolation};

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
    run.place = place_of(node, tx, run, &checkout)?;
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

/// The place that holds `checkout`. A sandboxed task may have made `checkout` a link since it proposed the
/// work, so its place is a folder that the task cannot have replaced.
fn place_of(node: &Node, tx: &Tx, run: &Run, checkout: &Path) -> Result<Place> {
    let home = &node.home;
    let workspaces = Workspace::all(tx.db)?;
    if let Some(workspace) =
        workspaces.iter().find(|it| checkout.starts_with(tidy::workspace(home, it.id)))
    {
        return Ok(workspace.place(home));
    }
    let below = |parent: PathBuf, depth: usize| {
        let top = checkout.ancestors().find(|it| it.ancestors().nth(depth) == Some(&parent));
        top.map(Path::to_owned)
    };
    let own = below(home.sessions(), 2)
        .or(below(home.work(), 1))
        .or(below(home.code().join("stores"), 2))
        .or(below(home.code().join("workers"), 2));
    let projects = tx
        .config
        .projects
        .values()
        .filter_map(|it| resolve_dir(home.path(), it).canonicalize().ok());
    Ok(match own {
        Some(top) => Place::Own(top),
        None if run.cause.sandbox.is_none() && home.owns(checkout) => {
            Place::Own(checkout.to_owned())
        }
        None if run.cause.sandbox < Isolation::Confined => Place::Project(checkout.to_owned()),
        None => projects
            .filter(|it| checkout.starts_with(it))
            .max()
            .map_or(Place::Nowhere, Place::Project),
    })
}

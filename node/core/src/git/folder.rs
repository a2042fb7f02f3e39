//! What changes in a checkout of this machine's own, whether or not anything is committed there.

use std::path::Path;

use bedo_api::{Result, config::Home, web::Diff};
use bedo_proto::{code::Oid, step::Statistics};

use super::{Git, diff, settings::Settings, source::Opened};
use crate::sandbox::Sandbox;

/// The node's repository for the checkout that holds `folder`, and the raw tree of its files.
pub(super) fn capture(
    home: &Home,
    folder: &Path,
    sandbox: &Sandbox,
    limit: u64,
) -> Result<(Opened, Oid)> {
    let opened = Opened::new(home, Git::checkout(folder, sandbox)?, None)?;
    let tree = opened.capture(&opened.list(home)?, &Settings::of(&opened.user)?, limit)?;
    Ok((opened, tree))
}

/// Records the files as they are now, for a later [`diff`].
pub fn mark(home: &Home, folder: &Path, sandbox: &Sandbox, limit: u64) -> Result<Oid> {
    capture(home, folder, sandbox, limit).map(|(_, tree)| tree)
}

pub fn diff(
    home: &Home,
    folder: &Path,
    sandbox: &Sandbox,
    since: &Oid,
    limit: u64,
) -> Result<(Statistics, Diff)> {
    let (opened, tree) = capture(home, folder, sandbox, limit)?;
    diff::both(&opened.own.objects, since, &tree)
}

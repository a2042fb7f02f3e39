//! The first commit of a checkout's history, found without walking all of that history each time.

use std::fs;

use bedo_api::{Result, config::Home};
use bedo_proto::{cbor, code::Oid};
use bedo_sys::files;
use serde::{Deserialize, Serialize};

use super::{Git, tidy};

/// How far back from HEAD a known commit is looked for.
const NEAR: usize = 100;
/// How many commits are remembered, which is enough for the tips of a few branches.
const MAX_KNOWN: usize = 10 * NEAR;

/// The first parents of each of `commits` lead to `root`. Only a graft can change that.
#[derive(Serialize, Deserialize)]
struct Known {
    root: Oid,
    commits: Vec<Oid>,
}

/// Where the first parents of HEAD lead. `git` must be at the top of a checkout that is not shallow.
pub fn of_head(home: &Home, git: &Git) -> Result<Oid> {
    let near =
        git.run(&["rev-list", "--first-parent", &format!("--max-count={NEAR}"), "HEAD", "--"])?;
    let mut commits =
        Vec::from_iter(near.lines().filter_map(|id| Oid::try_from(id.to_owned()).ok()));
    let Some(head) = commits.first().cloned() else { return git.oid(&["rev-parse", "HEAD"]) };
    if let Some(root) = commits.last().filter(|_| commits.len() < NEAR) {
        return Ok(root.clone());
    }
    let path = tidy::root(home, &git.dir);
    let known = fs::read(&path).ok().and_then(|bytes| cbor::decode::<Known>(&bytes).ok());
    let root = match &known {
        Some(known) if known.commits.contains(&head) => return Ok(known.root.clone()),
        Some(known) if commits.iter().any(|commit| known.commits.contains(commit)) => {
            known.root.clone()
        }
        _ => git.oid(&["rev-list", "--first-parent", "--max-parents=0", head.as_str(), "--"])?,
    };
    let mut earlier =
        known.filter(|known| known.root == root).map_or(Vec::new(), |known| known.commits);
    earlier.retain(|commit| !commits.contains(commit));
    commits.extend(earlier.into_iter().take(MAX_KNOWN - NEAR));
    // Without the note, the next call only walks again.
    files::create_private_dir(files::folder_of(&path))
        .and_then(|()| {
            files::write_durably(&path, &cbor::encode(&Known { root: root.clone(), commits }))
        })
        .ok();
    Ok(root)
}

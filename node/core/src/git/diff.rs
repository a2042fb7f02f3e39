//! What a task changed, as a patch to read.

use std::io::Read;

use bedo_api::{Result, web::Diff};
use bedo_proto::code::Oid;
use bedo_sys::spawn;

use super::{Git, cannot_run, succeeded};

/// More than anyone reviews on one page.
const MAX_PATCH: u64 = 1 << 20;

/// The branch is another machine's word, so no program that its attributes name is run.
pub(super) fn between(git: Git, base: &Oid, tip: &Oid) -> Result<Diff> {
    let flags = ["diff-tree", "-p", "-M", "--no-ext-diff", "--no-textconv", "--no-color"];
    let args = [&flags[..], &[base.as_str(), tip.as_str()]].concat();
    let git = git.setting("core.quotePath=false");
    let (mut child, mut patch) =
        (spawn::start(&mut git.command(&args)).map_err(cannot_run)?, Vec::new());
    // Closing the pipe at the limit ends git.
    let read = child.stdout.take().map(|pipe| pipe.take(MAX_PATCH).read_to_end(&mut patch));
    let output = child.wait_with_output().map_err(cannot_run)?;
    let clipped = read.transpose().map_err(cannot_run)? == Some(MAX_PATCH as usize);
    if !clipped {
        succeeded(&args, output)?;
    }
    Ok(Diff { patch: String::from_utf8_lossy(&patch).into_owned(), clipped })
}

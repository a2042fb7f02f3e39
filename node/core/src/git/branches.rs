//! The `bedo/*` branches in the user's repository: making, moving and deleting them.

use std::{fs, path::Path};

use bedo_api::{
    Error, Result,
    code::{Changes, DeletedBranch},
    config::Home,
};
use bedo_proto::{cbor, code::Oid, workspace::Round};
use bedo_sys::files;

use super::{Git, applied, change::find, failed, source::Opened};
use crate::sandbox::Sandbox;

/// Puts `tip` on the first of `names` that works. An existing branch is moved only to a later round
/// of its workspace, and only while it is as the node left it and not checked out.
pub(super) fn set(
    opened: &Opened,
    names: &[String],
    tip: &Oid,
    round: Option<&Round>,
) -> Result<String> {
    let user = opened.user.clone().without_hooks().setting("core.fsync=committed");
    let note = round
        .map(|round| (opened.own.dir.join(format!("branch-{}", round.workspace)), round.number));
    let earlier =
        note.as_ref().and_then(|(path, _)| cbor::decode::<(u64, Oid)>(&fs::read(path).ok()?).ok());
    let is_later = note
        .as_ref()
        .is_some_and(|(_, number)| earlier.as_ref().is_none_or(|(last, _)| last < number));
    let mut refusal = Error::internal("a branch has no name");
    for name in names {
        let whole = format!("refs/heads/{name}");
        let at = user.oid(&["rev-parse", "--verify", "--quiet", &whole]).ok();
        let is_ours = |at: &&Oid| {
            is_later
                && earlier.as_ref().is_some_and(|(_, left)| left == *at)
                && !is_checked_out(&user, &whole)
        };
        let old = at.as_ref().filter(is_ours).map_or("", Oid::as_str);
        if at.as_ref() != Some(tip)
            && let Err(error) =
                user.run(&["update-ref", "--create-reflog", &whole, tip.as_str(), old])
        {
            refusal = error;
            continue;
        }
        if let Some((path, number)) = note.filter(|_| is_later) {
            files::write_durably(&path, &cbor::encode(&(number, tip)))
                .map_err(failed("write", &path))?;
        }
        return Ok(name.clone());
    }
    Err(refusal)
}

fn is_checked_out(user: &Git, whole: &str) -> bool {
    user.run(&["for-each-ref", "--format=%(worktreepath)", whole])
        .is_ok_and(|path| !path.is_empty())
}

/// Changes that a task put on a branch.
pub struct Landed {
    pub changes: Changes,
    pub raw_tip: Oid,
}

/// Deletes the node's branches in the checkout that holds `path`, if HEAD has their work or they were
/// applied. A branch that is checked out anywhere stays.
pub fn delete_spent(home: &Home, path: &Path, landed: &[Landed]) -> Result<Vec<DeletedBranch>> {
    let opened = Opened::new(home, Git::checkout(path, &Sandbox::NONE)?, None)?;
    let (user, objects, applied) =
        (opened.user.clone().without_hooks(), &opened.own.objects, applied::all(&opened));
    let Some(head) = user.head() else { return Ok(Vec::new()) };
    // As after a squash merge, or a commit of what an apply has brought.
    let is_in_head = |Changes { base, tip, .. }: &Changes| -> Result<bool> {
        let differing = objects.changes(Some(tip), &head)?;
        Ok(objects
            .changes(Some(base), tip)?
            .iter()
            .all(|change| find(&differing, &change.name).is_none()))
    };
    let mut deleted = Vec::new();
    let listed = user.run(&[
        "for-each-ref",
        "--format=%(objectname) %(refname:lstrip=2)",
        "refs/heads/bedo/",
        "refs/heads/bedo-*",
    ])?;
    for (tip, branch) in listed.lines().filter_map(|line| line.split_once(' ')) {
        let tip = Oid::try_from(tip.to_owned()).map_err(Error::internal)?;
        let mut known = landed.iter().filter(|it| it.changes.tip == tip).peekable();
        let is_spent = (branch.starts_with("bedo/") || known.peek().is_some())
            && (user.leads_to(tip.as_str(), &head)
                || applied.contains(&tip)
                || known.any(|it| {
                    applied.contains(&it.raw_tip) || is_in_head(&it.changes) == Ok(true)
                }));
        if is_spent && user.run(&["branch", "--delete", "--force", branch]).is_ok() {
            deleted.push(DeletedBranch {
                checkout: user.dir.clone(),
                branch: branch.to_owned(),
                tip,
            });
        }
    }
    Ok(deleted)
}

//! The changes that come back to the asker: checked, put on a branch, shown and proposed.

use std::path::Path;

use bedo_api::{Code, Error, Result, code::Changes, config::Home, web::Diff};
use bedo_proto::{
    code::{Oid, Proposal},
    step::Statistics,
    workspace::Round,
};

use super::{
    Git, blob, branches, diff, own, proposal,
    settings::Settings,
    some_of,
    source::{Opened, Source},
    stored::{Converter, History},
};

/// Changes that are in the node's repository, from where they can be applied.
pub struct Returned {
    /// The ids in here are those of the branch's commits, or of the raw ones if there is no branch.
    pub changes: Changes,
    pub raw_tip: Oid,
    /// The branch's name, or why it could not be made.
    pub branch: Result<String>,
    pub warnings: Vec<String>,
}

impl Source {
    /// Checks the pack that came back, and puts the commits up to `tip` on a branch in the user's
    /// repository. The branch gets the first of `names` that git allows. This is idempotent.
    pub fn take_back(
        &self,
        home: &Home,
        pack: &Path,
        tip: &Oid,
        names: &[String],
        round: Option<&Round>,
    ) -> Result<Returned> {
        let (opened, base) = (self.open(home)?, &self.snapshot.commit);
        let objects = &opened.own.objects;
        own::unpack(&opened.own.git, &opened.own.objects_folder(), pack, &["--strict"])?;
        if !objects.leads_to(base, tip) {
            return Err(Error::invalid(
                "the changes are not on top of the snapshot",
                "do not trust that machine",
            ));
        }
        let Statistics { files, added, removed } = diff::statistics(objects, base, tip)?;
        let mut changes = Changes {
            base: base.clone(),
            tip: tip.clone(),
            files,
            added,
            removed,
            commands: Vec::new(),
        };
        let mut warnings = Vec::new();
        let branch = self.history(&opened, tip).and_then(|history| {
            let stored = history.stored(tip);
            self.hand_over(&opened, stored, pack.parent().unwrap_or(pack))?;
            let name = branches::set(&opened, names, stored, round)?;
            changes.base = history.stored(base).clone();
            changes.tip = stored.clone();
            warnings = warnings_about(&history);
            Ok(name)
        });
        Ok(Returned { changes, raw_tip: tip.clone(), branch, warnings })
    }

    fn history(&self, opened: &Opened, tip: &Oid) -> Result<History> {
        Converter::new(opened, self, &Settings::of(&opened.user)?).history(tip)
    }

    /// Copies what leads to `tip`, and nothing else, to the user's repository by way of `folder`.
    fn hand_over(&self, Opened { user, own, .. }: &Opened, tip: &Oid, folder: &Path) -> Result<()> {
        let pack =
            own.pack(&["--local"], tip, self.snapshot.head.as_slice(), folder, u64::MAX / 2)?;
        let user = user.clone().setting("core.fsync=committed");
        let objects = user.objects_folder()?;
        own::unpack(&user, &objects, &blob::path(folder, pack.sha256), &[])
    }

    /// What a task changed since the raw commit `from`, or else since the snapshot.
    /// The raw commits are shown while they are kept, since the branch may
    /// hold a file encrypted.
    pub fn diff(
        &self,
        home: &Home,
        from: Option<&Oid>,
        raw_tip: &Oid,
        changes: &Changes,
    ) -> Result<Diff> {
        match self.open_result(home, raw_tip) {
            Ok(opened) => {
                diff::patch(&opened.own.objects, from.unwrap_or(&self.snapshot.commit), raw_tip)
            }
            Err(_) => diff::patch(
                &Git::at(&self.top, &self.sandbox).objects(&changes.tip)?,
                &changes.base,
                &changes.tip,
            ),
        }
    }

    /// The merge base of the snapshot's HEAD and the user's branch or commit `base`.
    pub fn branch_point(&self, base: &str) -> Result<Oid> {
        let user = Git::checkout(&self.top, &self.sandbox)?;
        let refused = |why: &str| {
            Error::invalid(
                format!("the base `{base}` {why} in {}", self.top.display()),
                "name the branch or commit from which the change starts; see `git branch --all`",
            )
        };
        let commit = user
            .oid(&["rev-parse", "--verify", "--quiet", "--end-of-options", base])
            .and_then(|object| {
                user.oid(&["rev-parse", "--verify", &format!("{object}^{{commit}}")])
            })
            .map_err(|_| refused("is no branch or commit"))?;
        let shared = |head: &Oid| user.oid(&["merge-base", commit.as_str(), head.as_str()]).ok();
        let head = self.snapshot.head.as_ref();
        head.and_then(shared).ok_or_else(|| refused("shares no history with HEAD"))
    }

    /// The patch from `since` to the raw commit `tip`. `since` is the snapshot's commit, or else a
    /// base for [`Self::branch_point`].
    pub fn patch(&self, home: &Home, since: &str, tip: &Oid) -> Result<String> {
        let (opened, snapshot) = (self.open(home)?, &self.snapshot);
        let objects = &opened.own.objects;
        if snapshot.head.is_none() || since == snapshot.commit.as_str() {
            return Ok(diff::patch(objects, &snapshot.commit, tip)?.patch);
        }
        // Beside a stored commit, a raw one would show every filtered file as changed.
        let history = self.history(&opened, tip)?;
        Ok(diff::patch(objects, &self.branch_point(since)?, history.stored(tip))?.patch)
    }

    /// Takes in the changes up to the raw commit `tip`, and proposes to commit their files and
    /// push. A repeat does no harm.
    pub fn propose(&self, home: &Home, tip: &Oid, message: String, limit: u64) -> Result<Proposal> {
        let user = Git::checkout(&self.top, &self.sandbox)?;
        proposal::branch(&user)?;
        proposal::require_no_conflict(&user)?;
        let paths = self.paths_to_commit(home, tip, limit)?;
        self.apply(home, tip, limit)?;
        proposal::commit(&self.top, &self.sandbox, message, &paths, true)
    }

    fn paths_to_commit(&self, home: &Home, tip: &Oid, limit: u64) -> Result<Vec<String>> {
        let opened = self.open_result(home, tip)?;
        let objects = &opened.own.objects;
        let changed = proposal::changed_files(objects, Some(&self.snapshot.commit), tip)?;
        // With no path named, a proposal would take every change of the user's.
        if changed.is_empty() {
            return Err(Error::new(
                Code::WrongState,
                "the changes undo each other",
                "there is nothing to push",
            ));
        }
        let paths: Vec<String> = changed.into_iter().map(|(_, path)| path).collect();

        // An edit of the user's own is a file that is neither as committed nor as it is at `tip`.
        let now = opened.capture(&opened.list(home)?, &Settings::of(&opened.user)?, limit)?;
        let mut edited = opened.edited()?;
        edited.retain(|name| paths.iter().any(|path| path.as_bytes() == name));
        let mut mixed = objects.changes(Some(&now), tip)?;
        mixed.retain(|change| edited.contains(&change.name));
        if !mixed.is_empty() {
            let names = some_of(mixed.iter().map(|change| &change.name));
            return Err(Error::new(
                Code::Conflict,
                format!("a commit would also push your own edits in {names}"),
                "nothing was changed; take the result with `bedo workflow apply`, \
                 and commit it yourself",
            ));
        }
        Ok(paths)
    }
}

/// How the branch differs from what the work wrote.
fn warnings_about(history: &History) -> Vec<String> {
    let mut warnings = Vec::new();
    if !history.nested_changes.is_empty() {
        warnings.push(format!(
            "a branch cannot hold changes inside a submodule, so only `bedo task apply` brings \
             those to {}",
            some_of(&history.nested_changes)
        ));
    }
    if !history.filtered_away.is_empty() {
        warnings.push(format!(
            "your git's filter stores no change to {}, so the branch lacks one that \
             `bedo task apply` brings",
            some_of(&history.filtered_away)
        ));
    }
    if !history.unfiltered_copies.is_empty() {
        warnings.push(format!(
            "do not push this branch unread: it holds the plain content of a filtered file in {}, \
             which no filter covers",
            some_of(&history.unfiltered_copies)
        ));
    }
    warnings
}

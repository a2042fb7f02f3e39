//! Carrying out an approved proposal, with the user's git, settings and hooks.
//!
//! This runs as a task's program, in that task's sandbox. It has no terminal, and a hook that hangs ends with it.
//! Before the push, only the branch's ref has moved, so one `update-ref` undoes the commit.

use std::{
    io::{self, Read},
    path::Path,
    process::ExitCode,
};

use bedo_api::{Code, Error, Result, listing};
use bedo_proto::{
    cbor,
    code::{Oid, Proposal, Remote},
};

use super::{
    Git,
    apply::in_the_way,
    failed,
    proposal::{self, changed_files, on_index_copy, on_paths, stage},
    remote, words,
};
use crate::sandbox::{LEVEL_VARIABLE, Sandbox};

/// The hidden subcommand that runs [`carry_out`].
pub const SUBCOMMAND: &str = "__git";

/// Reads a proposal from stdin, and prints what came of it.
pub fn carry_out() -> ExitCode {
    // A cancel ends the git that is running, and this process then takes the commit back.
    bedo_sys::process::on_interrupt(|| {}).ok();
    let mut bytes = Vec::new();
    let proposal = io::stdin()
        .read_to_end(&mut bytes)
        .map_err(Error::internal)
        .and_then(|_| cbor::decode(&bytes).map_err(Error::internal));
    let outcome = proposal.and_then(|proposal| run(&proposal));
    println!("{}", outcome.as_ref().unwrap_or_else(|error| &error.message));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn stopped(why: String) -> Error {
    Error::new(Code::GitFailed, why, "")
}

fn run(proposal: &Proposal) -> Result<String> {
    let git = Git::checkout(Path::new(&proposal.checkout), &Sandbox::NONE)?;
    if let Some(shown) = &proposal.remote
        && remote::of(&git, &proposal.branch, Some(&shown.name)).as_ref() != Some(shown)
    {
        return Err(stopped(
            "Nothing was done: the remote changed after the card went up.".to_owned(),
        ));
    }
    match (&proposal.commit, &proposal.head, &proposal.remote) {
        (Some((message, tree)), ..) => Committing {
            git,
            proposal,
            paths: proposal.files.iter().map(|(_, path)| path.clone()).collect(),
        }
        .run(message, tree),
        (None, Some(head), Some(remote)) => {
            match fetch(&git, proposal, remote)
                .and_then(|_| push(&git, &proposal.branch, head, remote))?
            {
                Pushed::Yes => Ok(format!("Pushed {} to {remote}.", head.short())),
                Pushed::Refused(why) | Pushed::Stopped(why) => {
                    Err(stopped(format!("{} was not pushed to {remote}: {why}", head.short())))
                }
            }
        }
        _ => Err(Error::internal("the proposal asks for nothing")),
    }
}

/// Fetches the remote's branch and returns its tip, or `None` if the fetch fails: the push will
/// then report why. Fails if the push would include commits that the card did not show.
fn fetch(git: &Git, proposal: &Proposal, remote: &Remote) -> Result<Option<Oid>> {
    let fetched =
        git.run(&["fetch", "--quiet", "--no-tags", "--", &remote.name, &remote::target(remote)]);
    let theirs = fetched.and_then(|_| git.oid(&["rev-parse", "FETCH_HEAD"])).ok();
    if let Some((head, theirs)) = proposal.head.as_ref().zip(theirs.as_ref()) {
        let is_shown = |id: &str| {
            proposal
                .commits
                .iter()
                .any(|line| line.split(' ').next().is_some_and(|short| id.starts_with(short)))
        };
        if !git.run(&["rev-list", head.as_str(), "--not", theirs.as_str()])?.lines().all(is_shown) {
            return Err(stopped(format!(
                "{remote} was rewritten, so commits would be pushed that the card did not show"
            )));
        }
    }
    Ok(theirs)
}

enum Pushed {
    Yes,
    Refused(String),
    Stopped(String),
}

fn push(git: &Git, branch: &str, commit: &Oid, remote: &Remote) -> Result<Pushed> {
    let target = format!("{commit}:{}", remote::target(remote));
    let output = git.attempt(
        &[
            "push",
            "--no-force",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--no-progress",
            "--",
            &remote.name,
            &target,
        ],
        b"",
    )?;
    let said = words(&output);
    Ok(if output.status.success() {
        remote::track(git, branch, remote);
        Pushed::Yes
    } else if output.status.code().is_none() {
        Pushed::Stopped("the push was cut short, and may have reached the remote".to_owned())
    } else if said.contains("failed to push some refs") && !said.contains("rejected]") {
        Pushed::Stopped(format!("the pre-push hook refused: {said}"))
    } else if std::env::var(LEVEL_VARIABLE).is_ok_and(|level| level == "confined") {
        Pushed::Refused(format!(
            "{said} (it ran confined, with only the credentials that the settings name)"
        ))
    } else {
        Pushed::Refused(said)
    })
}

struct Committing<'a> {
    git: Git,
    proposal: &'a Proposal,
    paths: Vec<String>,
}

impl Committing<'_> {
    fn run(&self, message: &str, tree: &Oid) -> Result<String> {
        let (Proposal { branch, head, remote, .. }, git) = (self.proposal, &self.git);
        let (name, untouched) = (format!("refs/heads/{branch}"), |error: Error| {
            stopped(format!("Nothing was committed, and the checkout is as it was: {error}"))
        });
        let committed = self.commit(message, tree).map_err(untouched)?;
        // The user may have committed or switched branches while a hook ran.
        let is_ours = |made: &Oid| {
            git.tree(made).is_ok_and(|tree| tree == committed)
                && git.oid(&["rev-parse", &format!("{made}^")]).ok() == *head
        };
        let made = git.oid(&["rev-parse", &name]).ok().filter(is_ours).ok_or_else(|| {
            stopped(format!(
                "The commit was made, but {branch} does not end in it now, so nothing was pushed. \
                 See `git reflog`."
            ))
        })?;
        let (last, pushed) = self.check_and_push(&made).map_err(|error| {
            let back = match head {
                Some(head) => git.run(&["update-ref", &name, head.as_str(), made.as_str()]),
                None => git.run(&["update-ref", "-d", &name, made.as_str()]),
            };
            match back {
                Ok(_) => untouched(error),
                Err(stuck) => stopped(format!(
                    "{error}. The commit {} could not be taken back: {stuck}",
                    made.short()
                )),
            }
        })?;

        let caught_up = self.move_files(git, &made, &last, &[]).and_then(|()| {
            git.run(&["update-ref", "-m", "rebase", &name, last.as_str(), made.as_str()])
        });
        let behind = caught_up
            .err()
            .map(|error| format!(" The checkout needs `git pull --rebase`: {error}"))
            .unwrap_or_default();
        let done = format!(
            "Committed {} on {branch}{}",
            last.short(),
            if last == made { "" } else { ", rebased" }
        );
        match (remote, pushed) {
            (Some(remote), Some(why)) => {
                Err(stopped(format!("{done}, but the push to {remote} failed: {why}{behind}")))
            }
            (Some(remote), None) => Ok(format!("{done}, and pushed it to {remote}.{behind}")),
            (None, _) => {
                let why = self.proposal.unpushed.as_ref().map(|why| format!(", because {why}"));
                Ok(format!("{done}. It was not pushed{}.{behind}", why.unwrap_or_default()))
            }
        }
    }

    /// Commits from a copy of the index, so that what the user has staged is neither committed nor
    /// lost. Returns the tree as the hooks left it.
    fn commit(&self, message: &str, tree: &Oid) -> Result<Oid> {
        let (Proposal { branch, head, .. }, (copy, _folder)) =
            (self.proposal, on_index_copy(&self.git)?);
        if proposal::branch(&self.git)? != *branch || self.git.head() != *head {
            return Err(stopped("the branch moved after the card went up".to_owned()));
        }
        if stage(&copy, head.as_ref(), &self.paths).ok().as_ref() != Some(tree) {
            return Err(stopped("the files changed after the card went up".to_owned()));
        }
        let output = copy.attempt(
            &["commit", "--quiet", "--cleanup=whitespace", "--file=-"],
            message.as_bytes(),
        )?;
        if !output.status.success() {
            return Err(stopped(format!("git or a hook refused the commit: {}", words(&output))));
        }
        copy.oid(&["write-tree"])
    }

    /// Gives the commit that the branch should end at, and why it was not pushed.
    fn check_and_push(&self, made: &Oid) -> Result<(Oid, Option<String>)> {
        let mut extra = changed_files(&self.git.objects(made)?, self.proposal.head.as_ref(), made)?;
        extra.retain(|(_, path)| !self.paths.contains(path));
        if !extra.is_empty() {
            return Err(stopped(format!(
                "a hook added files that the card did not show: {}",
                listing(extra.iter().map(|(_, path)| path))
            )));
        }
        let Some(remote) = &self.proposal.remote else { return Ok((made.clone(), None)) };
        let theirs = fetch(&self.git, self.proposal, remote)?;
        let last = match theirs.filter(|theirs| !self.git.leads_to(theirs.as_str(), made)) {
            Some(theirs) => self.rebase(made, &theirs, remote)?,
            None => made.clone(),
        };
        match push(&self.git, &self.proposal.branch, &last, remote)? {
            Pushed::Yes => Ok((last, None)),
            Pushed::Refused(why) => Ok((last, Some(why))),
            Pushed::Stopped(why) => Err(stopped(why)),
        }
    }

    /// Rebases `made` onto `theirs` in a temporary worktree, so that the user's never shows a
    /// conflict.
    fn rebase(&self, made: &Oid, theirs: &Oid, remote: &Remote) -> Result<Oid> {
        let folder = tempfile::tempdir().map_err(failed("use", &std::env::temp_dir()))?;
        let (path, quiet) = (folder.path().to_string_lossy(), self.git.clone().without_hooks());
        quiet.run(&["worktree", "add", "--quiet", "--detach", &path, made.as_str()])?;
        let apart = Git::at(folder.path(), &Sandbox::NONE)
            .without_hooks()
            .setting("core.quotePath=false")
            .setting("rebase.updateRefs=false")
            .setting("rerere.enabled=false");
        let rebased = apart
            .run(&["rebase", "--quiet", theirs.as_str()])
            .and_then(|_| apart.oid(&["rev-parse", "HEAD"]));
        let conflicts = apart.run(&["diff", "--name-only", "--diff-filter=U"]).unwrap_or_default();
        quiet.run(&["worktree", "remove", "--force", &path]).ok();
        let last = rebased.map_err(|error| {
            if conflicts.is_empty() {
                error
            } else {
                stopped(format!(
                    "there is a conflict with {remote} in {}",
                    listing(conflicts.lines())
                ))
            }
        })?;

        let (copy, _folder) = on_index_copy(&quiet)?;
        self.move_files(&copy, made, &last, &["--dry-run"]).map_err(|error| {
            stopped(format!(
                "what is new on {remote} is in conflict with uncommitted edits: {error}"
            ))
        })?;
        Ok(last)
    }

    /// Marks the committed files as clean, and brings in what the rebase added.
    fn move_files(&self, git: &Git, made: &Oid, last: &Oid, flags: &[&str]) -> Result<()> {
        if proposal::branch(git)? != self.proposal.branch || git.head().as_ref() != Some(made) {
            return Err(stopped("it has moved on meanwhile".to_owned()));
        }
        let taken = in_the_way(&git.dir, &git.objects(last)?.changes(Some(made), last)?);
        if !taken.is_empty() {
            return Err(stopped(format!("it would replace {}", listing(taken))));
        }
        on_paths(git, &["reset", "--quiet", made.as_str()], &self.paths)?;
        git.attempt(&["update-index", "-q", "--refresh"], b"")?;
        git.run(&[&["read-tree", "-m", "-u"], flags, &[made.as_str(), last.as_str()]].concat())
            .map(drop)
    }
}

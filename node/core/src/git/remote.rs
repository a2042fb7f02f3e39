//! Where a branch is pushed.

use bedo_proto::{code::Remote, mask};

use super::Git;

const BRANCHES: &str = "refs/heads/";

/// Where `git push` would send `branch`. If git knows the remote but not the branch's name there,
/// the local name is used. `fallback` is the remote to use if git knows none.
///
/// `@{push}` cannot answer this, as it fails until the branch exists on the remote.
pub(super) fn of(git: &Git, branch: &str, fallback: Option<&str>) -> Option<Remote> {
    let setting = |key: &str| git.run(&["config", "--get", key]).ok();
    let of_branch = |key: &str| setting(&format!("branch.{branch}.{key}"));
    let (mode, upstream) = (setting("push.default").unwrap_or_default(), of_branch("remote"));
    let needs_no_upstream = || {
        mode == "current"
            || git
                .run(&["config", "--type=bool", "push.autoSetupRemote"])
                .is_ok_and(|it| it == "true")
    };
    let name = of_branch("pushRemote")
        .or_else(|| setting("remote.pushDefault"))
        .or(upstream.clone())
        .filter(|name| name != ".")
        .or(fallback.map(String::from))
        .or_else(|| needs_no_upstream().then(|| "origin".to_owned()))?;
    let urls = git.run(&["remote", "get-url", "--push", "--all", "--", &name]).ok()?;

    let refspecs = git.run(&["config", "--get-all", &format!("remote.{name}.push")]);
    let follows_upstream =
        ["upstream", "tracking"].contains(&mode.as_str()) && upstream.as_ref() == Some(&name);
    let target = refspecs
        .ok()
        .and_then(|all| all.lines().find_map(|refspec| destination(refspec, branch)))
        .or_else(|| of_branch("merge").filter(|_| follows_upstream))
        .unwrap_or_else(|| branch.to_owned());
    Some(Remote {
        name,
        url: mask::text(&urls.replace('\n', " and ")).0.into_owned(),
        branch: target.strip_prefix(BRANCHES).unwrap_or(&target).to_owned(),
    })
}

/// As [`of`], also for a branch that has never been pushed. The error says why it has no remote.
pub(super) fn for_new_push(git: &Git, branch: &str) -> Result<Remote, &'static str> {
    let names = git.run(&["remote"]).unwrap_or_default();
    let (fallback, lack) = match Vec::from_iter(names.lines())[..] {
        [] => ("origin", "the repository has no remote"),
        [only] => (only, "git does not know the branch's remote"),
        _ => ("origin", "the branch has no upstream, and none of the remotes is called origin"),
    };
    of(git, branch, Some(fallback)).ok_or(lack)
}

/// Makes `remote` the upstream of a branch that has none, as `git push --set-upstream` does.
pub(super) fn track(git: &Git, branch: &str, remote: &Remote) {
    let key = |name| format!("branch.{branch}.{name}");
    if git.run(&["config", "--get", &key("remote")]).is_err() && remote.branch == branch {
        // The push has happened, and is not undone for the sake of a convenience.
        git.run(&["config", &key("merge"), &target(remote)])
            .and_then(|_| git.run(&["config", &key("remote"), &remote.name]))
            .ok();
    }
}

/// The whole name of the ref on the remote. It need not be a branch: Gerrit has `refs/for/main`.
pub(super) fn target(Remote { branch, .. }: &Remote) -> String {
    if branch.starts_with("refs/") { branch.clone() } else { format!("{BRANCHES}{branch}") }
}

/// Where `refspec` sends the checked-out `branch`, or `None` if it does not match that branch.
fn destination(refspec: &str, branch: &str) -> Option<String> {
    let (refspec, whole) = (refspec.trim_start_matches('+'), format!("{BRANCHES}{branch}"));
    let (from, to) = refspec.split_once(':').unwrap_or((refspec, &whole));
    match from.split_once('*') {
        Some((before, after)) => {
            Some(to.replacen('*', whole.strip_prefix(before)?.strip_suffix(after)?, 1))
        }
        None => ["HEAD", "@", branch, &whole].contains(&from).then(|| to.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refspec_sends_only_the_branch_that_it_names() {
        for (refspec, sent_to) in [
            ("HEAD", Some("refs/heads/fix")),
            ("HEAD:refs/for/main", Some("refs/for/main")),
            ("+refs/heads/*:refs/heads/ann/*", Some("refs/heads/ann/fix")),
            ("fix:other", Some("other")),
            ("main:other", None),
            ("refs/tags/*:refs/tags/*", None),
            (":", None),
        ] {
            assert_eq!(super::destination(refspec, "fix").as_deref(), sent_to, "{refspec}");
        }
    }
}

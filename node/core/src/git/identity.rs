//! Which repository a checkout is a clone of.

use std::path::Path;

use bedo_api::{Code, Error, Result, config::Home, reservations::Checkout};
use bedo_proto::{Digest, Short, cbor, reservation::Repository};

use super::{Git, failed, roots};
use crate::sandbox::Sandbox;

/// A file in the `.git` of a sent checkout. It names the repository of which the asker's is a
/// clone.
pub(super) const NOTE: &str = "bedo-repository";

pub fn locate(home: &Home, path: &Path, sandbox: &Sandbox) -> Result<Checkout> {
    let git = Git::checkout(path, sandbox)?;
    Ok(Checkout {
        repository: repository(home, &git)?,
        folder: path.canonicalize().map_err(failed("find", path))?,
        hooks: git.path(&["--git-path", "hooks"])?,
        top: git.dir,
    })
}

/// `git` must be at the top of its checkout.
pub(super) fn repository(home: &Home, git: &Git) -> Result<Repository> {
    let [note, is_shallow] = git.ask([&format!("--git-path {NOTE}"), "--is-shallow-repository"])?;
    let noted = git
        .sandbox
        .sight()
        .read(&git.dir.join(note))
        .ok()
        .and_then(|bytes| cbor::decode(&bytes).ok());
    if let Some(repository) = noted {
        return Ok(repository);
    }
    // A shallow clone's first commit is only where its history was cut.
    let root = match is_shallow.as_str() {
        "true" => None,
        _ => roots::of_head(home, git).ok().map(|root| root.to_string()),
    };
    let origin = git.run(&["remote", "get-url", "origin"]).ok().map(|url| address(&url));
    if root.is_none() && origin.is_none() {
        return Err(Error::new(
            Code::NotARepository,
            "this checkout has neither its first commit nor an origin, \
             so no clone could be matched to it",
            "commit something, or add the remote `origin`",
        ));
    }
    let folder_name = git.dir.file_name().unwrap_or_default().to_string_lossy();
    let name = origin.as_deref().and_then(|url| url.rsplit('/').next()).unwrap_or(&folder_name);
    let key = |text: &String| Digest::derive("repository", &[text.as_bytes()]);
    Ok(Repository { name: Short::cut(name), keys: root.iter().chain(&origin).map(key).collect() })
}

/// A remote's host and path, without what differs between the ways to reach it.
fn address(url: &str) -> String {
    let (host, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => url.split_once(':').unwrap_or(("", url)),
    };
    let host = host.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    let path = path.trim_matches('/').trim_end_matches(".git").trim_end_matches('/');
    format!("{host}/{path}").to_lowercase()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_way_to_reach_a_remote_has_one_address() {
        for url in [
            "https://example.com/team/shop",
            "https://user:token@Example.com/Team/shop.git/",
            "ssh://git@example.com:2222/team/shop.git",
            "git@example.com:team/shop.git",
        ] {
            assert_eq!(super::address(url), "example.com/team/shop", "{url}");
        }
        assert_eq!(super::address("file:///srv/shop/.git"), super::address("/srv/shop"));
    }
}

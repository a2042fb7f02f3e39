//! Sending a checkout's history, so that git looks on the executor as it does on the asker.
//!
//! One *manifest* commit has the snapshot, the staged files and every sent ref as its parents. So
//! the usual pack, from that commit down to what the executor has, carries only what is missing.

use std::{collections::BTreeSet, fs, path::Path};

use bedo_api::{Error, Result};
use bedo_proto::{
    Digest, cbor,
    code::{History, Oid},
};
use git2::{ObjectType, Reference};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    Git, failed,
    objects::{Objects, failure},
    own::Own,
    proposal::{self, on_index_copy},
    source::Opened,
};

const FILE: &str = "manifest";
/// Enough for a few hundred thousand tags.
const MAX_MANIFEST: u64 = 32 << 20;
const SENT_REFS: [&str; 2] = ["refs/tags/", "refs/remotes/"];

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    head: Oid,
    /// The name of the branch that is checked out.
    branch: Option<String>,
    /// That branch's remote, and the ref that it follows there.
    upstream: Option<(String, String)>,
    refs: Vec<(String, Oid)>,
    /// The objects of annotated tags, which no commit leads to.
    tags: Vec<ByteBuf>,
    /// The tree of the user's index.
    staged: Oid,
    /// Files that only git's filters or line-end rules make differ from the index.
    converted: Vec<ByteBuf>,
    /// Where the history of a shallow clone ends.
    shallow: Vec<Oid>,
}

pub(super) fn has_tags(user: &Git) -> bool {
    user.run(&["for-each-ref", "--count=1", "--format=x", "refs/tags"])
        .is_ok_and(|found| !found.is_empty())
}

/// The bytes of all of the repository's objects, which is about the most that its history takes.
pub(super) fn size(user: &Git) -> Result<u64> {
    let counts = user.run(&["count-objects", "-v"])?;
    let sizes = counts
        .lines()
        .filter_map(|line| line.strip_prefix("size: ").or(line.strip_prefix("size-pack: ")));
    Ok(sizes.filter_map(|kib| kib.parse::<u64>().ok()).sum::<u64>() << 10)
}

/// Writes the manifest for the raw commit `commit`, which stands on the user's `head`.
pub(super) fn record(opened: &Opened, head: &Oid, commit: &Oid) -> Result<History> {
    let (Opened { user, own, .. }, objects) = (opened, &opened.own.objects);
    let (index, _folder) = on_index_copy(user)?;
    // An index with an open conflict has no tree.
    let staged =
        own.receiving(index, |git| git.oid(&["write-tree"])).or_else(|_| objects.tree_of(head))?;
    let date = objects.date_of(head)?;
    let mut parents =
        BTreeSet::from([commit.clone(), objects.commit(&staged, Some(head), "Staged", date)?]);

    let (mut refs, mut tags) = (Vec::new(), Vec::new());
    let format = "--format=%(refname) %(objectname) %(objecttype) %(type) %(object)";
    for line in user.run(&[&["for-each-ref", format], &SENT_REFS[..]].concat())?.lines() {
        let oid = |text: &str| Oid::try_from(text.to_owned()).map_err(Error::internal);
        let (name, id, commit) = match Vec::from_iter(line.split_whitespace())[..] {
            [name, id, "commit"] => (name, oid(id)?, oid(id)?),
            [name, id, "tag", "commit", commit] => {
                let odb = objects.repo.odb().map_err(failure)?;
                tags.push(
                    odb.read(objects.id(&oid(id)?)?).map_err(failure)?.data().to_vec().into(),
                );
                (name, oid(id)?, oid(commit)?)
            }
            _ => continue,
        };
        refs.push((name.to_owned(), id));
        parents.insert(commit);
    }

    let branch = user.run(&["symbolic-ref", "--quiet", "HEAD"]).ok();
    let branch = branch.and_then(|name| name.strip_prefix("refs/heads/").map(String::from));
    let setting =
        |key| user.run(&["config", "--get", &format!("branch.{}.{key}", branch.as_ref()?)]).ok();
    let (mut converted, edited) = (objects.changes(Some(&staged), commit)?, opened.edited()?);
    converted.retain(|change| {
        change.old.is_some() && change.new.is_some() && !edited.contains(&change.name)
    });
    let shallow = user.text_of(&user.path(&["--git-path", "shallow"])?);
    let manifest = Manifest {
        head: head.clone(),
        upstream: setting("remote").zip(setting("merge")),
        branch,
        refs,
        tags,
        staged,
        converted: converted.into_iter().map(|change| change.name.into()).collect(),
        shallow: shallow.lines().filter_map(|id| id.to_owned().try_into().ok()).collect(),
    };
    let tree =
        objects.edit(None, &[(FILE.as_bytes(), Some(objects.file(&cbor::encode(&manifest))?))])?;
    Ok(History {
        manifest: objects.commit_on(&tree, &Vec::from_iter(parents), "History", date)?,
        depth: Digest::derive("history depth", &[shallow.as_bytes()]),
    })
}

impl Manifest {
    pub fn read(objects: &Objects, commit: &Oid) -> Result<Self> {
        let id = objects.find_tree(commit)?.get_name(FILE).map(|entry| entry.id());
        let blob = id.map(|id| objects.small_blob(id, MAX_MANIFEST)).transpose()?.flatten();
        let manifest = blob.and_then(|blob| cbor::decode::<Self>(blob.content()).ok());
        manifest.filter(Self::has_valid_names).ok_or_else(|| {
            Error::invalid("the checkout's history cannot be read", "send it with --no-history")
        })
    }

    fn has_valid_names(&self) -> bool {
        let is_sent = |name: &str| SENT_REFS.iter().any(|prefix| name.starts_with(prefix));
        self.refs.iter().all(|(name, _)| is_sent(name) && Reference::is_valid_name(name))
            && self
                .branch
                .iter()
                .all(|name| Reference::is_valid_name(&format!("refs/heads/{name}")))
    }

    /// Makes the repository in `dir` as shallow as the asker's.
    pub fn end_history_in(&self, dir: &Path) -> Result<()> {
        if self.shallow.is_empty() {
            return Ok(());
        }
        let lines: String = self.shallow.iter().map(|commit| format!("{commit}\n")).collect();
        bedo_sys::files::write_durably(&dir.join("shallow"), lines.as_bytes())
            .map_err(failed("set up", dir))
    }

    /// Gives a new repository the asker's refs, HEAD and index. `git` uses the work's own index.
    pub fn restore(self, own: &Own, git: &Git) -> Result<()> {
        self.end_history_in(&own.dir)?;
        let Self { head, branch, upstream, mut refs, tags, staged, converted, .. } = self;
        let odb = own.objects.repo.odb().map_err(failure)?;
        for tag in tags {
            odb.write(ObjectType::Tag, &tag).map_err(failure)?;
        }
        refs.extend(branch.iter().map(|name| (format!("refs/heads/{name}"), head.clone())));
        let packed: String = refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        let head =
            branch.as_ref().map_or(head.to_string(), |name| format!("ref: refs/heads/{name}"));
        fs::write(own.dir.join("packed-refs"), packed)
            .and_then(|()| fs::write(own.dir.join("HEAD"), head + "\n"))
            .map_err(failed("set up", &own.dir))?;
        // The remote gets no address, since that can hold a credential.
        if let Some((branch, (remote, merge))) =
            branch.zip(upstream.filter(|(remote, _)| {
                Reference::is_valid_name(&format!("refs/remotes/{remote}/x"))
            }))
        {
            git.run(&["config", &format!("branch.{branch}.remote"), &remote])?;
            git.run(&["config", &format!("branch.{branch}.merge"), &merge])?;
            git.run(&[
                "config",
                &format!("remote.{remote}.fetch"),
                &format!("+refs/heads/*:refs/remotes/{remote}/*"),
            ])?;
        }
        git.run(&["config", proposal::IS_SENT, "true"])?;
        git.run(&["read-tree", "--reset", staged.as_str()])?;
        git.feed_each(&["update-index", "-z", "--assume-unchanged", "--stdin"], converted).map(drop)
    }
}

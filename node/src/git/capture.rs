//! The files of a checkout as a git tree, byte for byte as they are on disk.
//!
//! Submodules and nested repositories become plain folders, and LFS files plain files, so whoever
//! gets the tree needs no other server.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bedo_proto::code::Oid;

use super::{Git, fields, too_large};
use crate::{api::Result, sys::files};

const MAX_NESTING: usize = 16;

#[derive(Default)]
pub struct Listing {
    /// Each with its size.
    files: BTreeMap<Vec<u8>, u64>,
    /// Submodules that are not checked out, and files outside a sparse checkout, as
    /// `git ls-files --stage` gives them.
    absent: BTreeMap<Vec<u8>, Vec<u8>>,
}

fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

impl Listing {
    /// What `git` tracks in its folder, and what else is there and not ignored. Nothing in the
    /// folder `private` is listed.
    pub fn of(git: &Git, private: Option<&Path>) -> Result<Self> {
        let mut listing = Self::default();
        listing.add(git, &[], private, 0)?;
        Ok(listing)
    }

    fn add(
        &mut self,
        git: &Git,
        prefix: &[u8],
        private: Option<&Path>,
        depth: usize,
    ) -> Result<()> {
        let listed =
            git.feed(&["ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"], b"")?;
        let mut is_linked = BTreeMap::<PathBuf, bool>::new();
        for line in fields(&listed) {
            let tab =
                line.iter().position(|byte| *byte == b'\t').filter(|_| !line.starts_with(b"?"));
            let (stage, name) =
                tab.map_or((&[][..], &line[2..]), |tab| (&line[2..tab], &line[tab + 1..]));
            let (whole, parent) =
                (git.dir.join(path(name)), path(name).parent().unwrap_or(Path::new("")));
            let behind_link = *is_linked
                .entry(parent.to_owned())
                .or_insert_with(|| files::link_on_the_way(&git.dir, parent).is_some());
            let is_private = private.is_some_and(|private| whole.starts_with(private));
            if line.starts_with(b"S") && depth == 0 && whole.symlink_metadata().is_err() {
                self.absent.insert(name.to_vec(), stage.to_vec());
            }
            let Some(meta) =
                fs::symlink_metadata(&whole).ok().filter(|_| !behind_link && !is_private)
            else {
                continue;
            };
            let name = [prefix, name.strip_suffix(b"/").unwrap_or(name)].concat();
            if meta.is_file() || meta.is_symlink() {
                self.files.insert(name, meta.len());
            } else if whole.join(".git").exists() && depth < MAX_NESTING {
                self.add(&Git::at(&whole), &[&name[..], b"/"].concat(), private, depth + 1)?;
            } else if stage.starts_with(b"160000") {
                self.absent.insert(name, stage.to_vec());
            }
        }
        Ok(())
    }

    /// What the checkout in `top` refers to and does not hold, in words.
    pub fn gaps(&self, top: &Path) -> Vec<String> {
        let says = |name: &[u8], words: &[u8]| {
            fs::read(top.join(path(name)))
                .is_ok_and(|bytes| bytes.windows(words.len()).any(|window| window == words))
        };
        let uses_lfs = self
            .files
            .keys()
            .any(|name| name.ends_with(b".gitattributes") && says(name, b"filter=lfs"));
        let pointers = self.files.iter().filter(|(name, size)| {
            uses_lfs
                && (100..1024).contains(*size)
                && says(name, b"version https://git-lfs.github.com/spec/v1\n")
        });
        let pointers = pointers.map(|(name, _)| {
            format!(
                "the LFS file {} will be missing: only its pointer is here (`git lfs pull`)",
                path(name).display()
            )
        });
        let submodules = self.absent.iter().filter(|(_, stage)| stage.starts_with(b"160000")).map(|(name, _)| format!("the submodule {} will be missing: it is not checked out here (`git submodule update --init`)", path(name).display()));
        submodules.chain(pointers).collect()
    }

    /// Brings the index of `git` to these files. Only those that changed since are read.
    pub fn write(&self, git: &Git, limit: u64) -> Result<Oid> {
        if self.files.values().sum::<u64>() > limit {
            return Err(too_large("the checkout's files are", limit));
        }
        let update = |flags: &[&str], lines: Vec<&[u8]>| match lines.is_empty() {
            true => Ok(()),
            false => git
                .feed(
                    &[&["update-index", "-z"], flags].concat(),
                    &[lines.join(&0), vec![0]].concat(),
                )
                .map(drop),
        };
        let indexed = git.feed(&["ls-files", "-z"], b"")?;
        let gone: BTreeSet<&[u8]> =
            fields(&indexed).filter(|name| !self.files.contains_key(*name)).collect();
        update(&["--force-remove", "--stdin"], gone.into_iter().collect())?;
        update(
            &["--add", "--remove", "--replace", "--stdin"],
            self.files.keys().map(Vec::as_slice).collect(),
        )?;
        let links: Vec<Vec<u8>> = self
            .absent
            .iter()
            .map(|(name, stage)| [&stage[..stage.len() - 1], b"0\t", name].concat())
            .collect();
        update(&["--index-info"], links.iter().map(Vec::as_slice).collect())?;
        git.oid(&["write-tree"])
    }
}

//! The files of a checkout as a git tree, byte for byte as they are on disk.
//!
//! Submodules and nested repositories become plain folders, and LFS files plain files, so whoever
//! gets the tree needs no other server.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use bedo_api::Result;
use bedo_proto::code::InnerPath;
use bedo_sys::{
    files,
    survey::{Status, Survey},
};

use super::{
    Git, as_path,
    change::{Change, Entry},
    failed, fields,
    settings::Settings,
    side_by_side, some_of,
    stamps::Stamp,
    succeeded,
};
use crate::sandbox::Sandbox;

const MAX_NESTING: usize = 16;

pub struct Listing {
    pub(super) top: PathBuf,
    pub(super) sandbox: Sandbox,
    /// Nothing in this folder is listed.
    private: Option<PathBuf>,
    pub(super) files: BTreeMap<Vec<u8>, Found>,
    /// Submodules that are not checked out, and files outside a sparse checkout.
    pub(super) absent: BTreeMap<Vec<u8>, Entry>,
    /// The top folders of the repositories inside this one, each before those inside it.
    pub nested: Vec<Vec<u8>>,
    /// The files and folders that could not be looked at, each with the reason.
    pub unreadable: BTreeMap<Vec<u8>, String>,
}

pub(super) struct Found {
    pub(super) size: u64,
    pub(super) is_link: bool,
    pub(super) stamp: Stamp,
    /// As the checkout's own index has it.
    pub(super) tracked: Option<Entry>,
}

impl Found {
    /// `None` unless it is a file or a link.
    fn new(status: &Status, tracked: Option<Entry>) -> Option<Self> {
        let found = Self {
            size: status.size(),
            is_link: status.is_link(),
            stamp: Stamp::of(status),
            tracked,
        };
        (status.is_file() || status.is_link()).then_some(found)
    }
}

/// One line of `git ls-files -t`, and what is on disk there.
struct Listed<'a> {
    inner: &'a [u8],
    tracked: Option<Entry>,
    /// It is outside a sparse checkout.
    is_sparse: bool,
    found: io::Result<Option<Found>>,
}

impl<'a> Listed<'a> {
    fn new(line: &'a [u8], survey: &Survey) -> Self {
        let (tag, rest) = line.split_at(2);
        let (inner, tracked) = match Entry::listed(rest).filter(|_| tag != b"? ") {
            Some((inner, entry)) => (inner, Some(entry)),
            None => (rest.strip_suffix(b"/").unwrap_or(rest), None),
        };
        let found = survey.look_at(as_path(inner)).map(|status| Found::new(&status, tracked));
        Self { inner, tracked, is_sparse: tag == b"S ", found }
    }
}

impl Listing {
    /// What `git` tracks in its folder, and what else is there and not ignored. Nothing in the
    /// folder `private` is listed.
    pub fn of(git: &Git, private: Option<&Path>) -> Result<Self> {
        let mut listing = Self {
            top: git.dir.clone(),
            sandbox: git.sandbox.clone(),
            private: private.map(Path::to_owned),
            files: BTreeMap::new(),
            absent: BTreeMap::new(),
            nested: Vec::new(),
            unreadable: BTreeMap::new(),
        };
        listing.add(git, &[], 0)?;
        Ok(listing)
    }

    pub fn is_private(&self, whole: &Path) -> bool {
        self.private.as_ref().is_some_and(|private| whole.starts_with(private))
    }

    fn add(&mut self, git: &Git, prefix: &[u8], depth: usize) -> Result<()> {
        let args = ["ls-files", "-z", "-t", "--others", "--exclude-standard"];
        let add_tracked = || {
            self.add_listed(
                git,
                &git.feed(&["ls-files", "-z", "-t", "--stage"], b"")?,
                prefix,
                depth,
            )
        };
        let (tracked, others) = side_by_side(add_tracked, || git.attempt(&args, b""));
        let output = tracked.and(others)?;
        for (folder, why) in String::from_utf8_lossy(&output.stderr).lines().filter_map(unopened) {
            self.unreadable.insert([prefix, folder.as_bytes()].concat(), why.to_owned());
        }
        self.add_listed(git, &succeeded(&args, output)?, prefix, depth)
    }

    /// `listed` is the output of `git ls-files -z -t`.
    fn add_listed<'a>(
        &mut self,
        git: &Git,
        listed: &'a [u8],
        prefix: &[u8],
        depth: usize,
    ) -> Result<()> {
        let survey = Survey::of(&git.dir).map_err(failed("read", &git.dir))?;
        let look = |lines: &[&'a [u8]]| {
            Vec::from_iter(lines.iter().map(|line| Listed::new(line, &survey)))
        };
        let lines = Vec::from_iter(fields(listed));
        let (first, second) = lines.split_at(lines.len() / 2);
        let (first, second) = side_by_side(|| look(first), || look(second));

        let may_be_private = self.private.as_ref().is_some_and(|it| it.starts_with(&git.dir))
            || self.is_private(&git.dir);
        let mut on_disk = Vec::with_capacity(lines.len());
        // The folder of the previous file, and whether a link leads to it.
        let mut last_parent = None::<(&[u8], bool)>;
        for Listed { inner, tracked, is_sparse, found } in first.into_iter().chain(second) {
            let (name, whole) = ([prefix, inner].concat(), || git.dir.join(as_path(inner)));
            let parent = &inner[..inner.iter().rposition(|byte| *byte == b'/').unwrap_or(0)];
            last_parent.take_if(|(last, _)| *last != parent);
            let (_, behind_link) = *last_parent.get_or_insert_with(|| {
                (parent, files::link_on_the_way(&git.dir, as_path(parent)).is_some())
            });
            match found {
                Err(_) if is_sparse && depth == 0 => {
                    self.absent.extend(tracked.map(|entry| (name, entry)));
                }
                _ if behind_link || (may_be_private && self.is_private(&whole())) => {}
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.unreadable.insert(name, error.kind().to_string());
                }
                Err(_) => {}
                Ok(Some(found)) => on_disk.push((name, found)),
                Ok(None) if whole().join(".git").exists() && depth < MAX_NESTING => {
                    self.nested.push(name.clone());
                    let prefix = [&name[..], b"/"].concat();
                    if let Err(error) =
                        self.add(&Git::nested(&whole(), &self.sandbox), &prefix, depth + 1)
                    {
                        self.unreadable.insert(name, error.to_string());
                    }
                }
                Ok(None) => {
                    self.absent.extend(tracked.filter(Entry::is_submodule).map(|it| (name, it)));
                }
            }
        }
        // Names that are in order make a map much faster all at once than one by one.
        self.files.append(&mut BTreeMap::from_iter(on_disk));
        Ok(())
    }

    /// Lists the paths of `changes` too, where they are on disk and the checkout ignores them.
    pub fn include(&mut self, changes: &[Change]) {
        let survey = Survey::of(&self.top).ok();
        for change in changes {
            let whole = self.top.join(change.path());
            let parent = change.path().parent().unwrap_or(Path::new(""));
            if self.is_private(&whole) || files::link_on_the_way(&self.top, parent).is_some() {
                continue;
            }
            let status = survey.as_ref().and_then(|survey| survey.look_at(change.path()).ok());
            if let Some(found) = status.and_then(|status| Found::new(&status, None)) {
                let found = self.files.entry(change.name.clone()).or_insert(found);
                found.tracked = found.tracked.or(change.new);
            }
        }
    }

    /// Whether the file at `inner` is not listed.
    pub fn leaves_out(&self, inner: &Path) -> bool {
        !self.files.contains_key(files::path_bytes(inner))
    }

    pub fn exclude(&mut self, names: &BTreeSet<InnerPath>) {
        for name in names {
            self.files.remove(name.as_str().as_bytes());
        }
    }

    /// The submodules that are not checked out.
    pub fn absent_submodules(&self) -> impl Iterator<Item = &Path> {
        self.absent.iter().filter(|(_, entry)| entry.is_submodule()).map(|(name, _)| as_path(name))
    }

    /// Warnings about what the snapshot will lack: absent submodules, LFS content and unreadable
    /// files.
    pub fn gaps(&self) -> Vec<String> {
        let sight = self.sandbox.sight();
        let says = |name: &[u8], words: &[u8]| {
            sight
                .read(&self.top.join(as_path(name)))
                .is_ok_and(|bytes| bytes.windows(words.len()).any(|window| window == words))
        };
        let uses_lfs = self
            .files
            .keys()
            .any(|name| name.ends_with(b".gitattributes") && says(name, b"filter=lfs"));
        let pointers = self.files.iter().filter(|(name, found)| {
            uses_lfs
                && (100..1024).contains(&found.size)
                && says(name, b"version https://git-lfs.github.com/spec/v1\n")
        });
        let pointers = pointers.map(|(name, _)| {
            format!(
                "the LFS file {} will be missing: only its pointer is here (`git lfs pull`)",
                as_path(name).display()
            )
        });
        let submodules = self.absent_submodules().map(|path| {
            format!(
                "the submodule {} will be missing: it is not checked out here \
                 (`git submodule update --init`)",
                path.display()
            )
        });
        let unreadable = self
            .unreadable
            .iter()
            .map(|(name, why)| format!("{} will be missing: {why}", as_path(name).display()));
        submodules.chain(pointers).chain(unreadable).collect()
    }

    /// Warns of the files that git would pass through a filter, which may be what encrypts them.
    /// LFS is left out, since it hides nothing.
    pub fn unfiltered(&self, settings: &Settings) -> Result<Vec<String>> {
        let mut by_filter = BTreeMap::<String, Vec<Vec<u8>>>::new();
        let mut note = |git: &Git, settings: &Settings, prefix: &[u8]| -> Result<()> {
            let filters: BTreeSet<&str> = settings
                .filters()
                .map(|it| it.name)
                .filter(|name| *name != super::settings::LFS)
                .collect();
            if filters.is_empty() {
                return Ok(());
            }
            let inner = self.files.keys().filter_map(|name| name.strip_prefix(prefix));
            for attribute in git.attributes(&inner.map(<[u8]>::to_vec).collect::<Vec<_>>())? {
                if attribute.name == "filter" && filters.contains(attribute.value.as_str()) {
                    let name = [prefix, &attribute.file].concat();
                    by_filter.entry(attribute.value).or_default().push(name);
                }
            }
            Ok(())
        };
        note(&Git::at(&self.top, &self.sandbox), settings, b"")?;
        for name in self.nested.iter().filter(|name| !self.unreadable.contains_key(*name)) {
            let git = Git::nested(&self.top.join(as_path(name)), &self.sandbox);
            note(&git, &Settings::of(&git)?, &[name, &b"/"[..]].concat())?;
        }
        let warning = |(filter, names): (String, Vec<Vec<u8>>)| {
            format!(
                "files are sent as they are on disk, not as git's filter `{filter}` stores them, \
                 so the other machine can read {}",
                some_of(names)
            )
        };
        Ok(by_filter.into_iter().map(warning).collect())
    }
}

/// The folder and the reason, if `line` is git's warning that it could not open a folder.
fn unopened(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("warning: could not open directory '")?.rsplit_once("/': ")
}

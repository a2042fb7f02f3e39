//! The user's own git, run in a scratch folder to apply their clean filters and line-end rules.
//!
//! It writes its objects to the node's repository, and nothing to the user's.

use std::{collections::BTreeSet, fs, io, path::PathBuf};

use bedo_api::Result;
use bedo_proto::code::Oid;
use bedo_sys::{files, sandbox::Access};
use git2::ObjectType;

use super::{
    Git, LARGE_FILE, as_path,
    change::{Change, Edit, Entry},
    failed, fields,
    own::Scratch,
    settings::{LFS, Settings},
    source::Opened,
};

const ATTRIBUTES_FILE: &str = ".gitattributes";
/// The attributes by which git stores a file with other line ends.
const LINE_END_ATTRIBUTES: [&str; 3] = ["text", "eol", "crlf"];
/// The attributes by which git may change any byte of a file.
const REWRITING_ATTRIBUTES: [&str; 3] = ["filter", "ident", "working-tree-encoding"];
/// These override any of the user's settings that would make git treat the scratch folder as their
/// checkout, or refuse a file.
const SCRATCH_SETTINGS: [&str; 8] = [
    "core.filemode=true",
    "core.fsmonitor=false",
    "core.fsync=committed",
    "core.safecrlf=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.sparse=false",
];
/// A filter starts in the real checkout. In the scratch folder, a command such as `./clean.sh`
/// would be a file that another machine wrote.
const BEFORE_FILTER: &str = "cd \"$BEDO_CHECKOUT\" || exit; \
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_CONFIG_PARAMETERS;";

pub struct Filters<'a> {
    pub opened: &'a Opened,
    pub settings: &'a Settings,
}

/// What the attributes say about some files.
#[derive(Default)]
pub struct Rules {
    /// The files whose line ends git may convert.
    text: BTreeSet<Vec<u8>>,
    /// The files in which git may change any byte.
    rewritten: BTreeSet<Vec<u8>>,
    /// The files with a filter that may hide their content. LFS hides nothing.
    pub filtered: BTreeSet<Vec<u8>>,
    /// The checkout's ignored attributes files. They are in no commit, and git obeys them anyway.
    ignored_files: Vec<PathBuf>,
}

impl Rules {
    /// Whether git may store other bytes than the ones that this change writes.
    pub fn may_convert(&self, change: &Change) -> bool {
        change.new_file().is_some()
            && (self.text.contains(&change.name) || self.rewritten.contains(&change.name))
    }
}

/// Whether the rules can differ before and after this change.
pub fn changes_rules(change: &Change) -> bool {
    change.path().file_name().is_some_and(|name| name.eq_ignore_ascii_case(ATTRIBUTES_FILE))
}

impl Filters<'_> {
    /// The rules for `names`, by the attributes in the commit `raw`.
    pub fn rules(&self, raw: &Oid, names: BTreeSet<Vec<u8>>) -> Result<Rules> {
        if names.is_empty() {
            return Ok(Rules::default());
        }
        let mut rules = Rules { ignored_files: self.ignored_files(&names)?, ..Rules::default() };
        let found = self.attributes_files(raw, &names)?;
        let edits = Vec::from_iter(
            found.iter().map(|(path, entry)| (files::path_bytes(path), Some(*entry))),
        );
        let scratch = self.scratch(None, &edits, &rules)?;
        for attribute in self.with_users_git(&scratch, |git| git.attributes(&names))? {
            if attribute.name == "filter" && attribute.value != LFS {
                rules.filtered.insert(attribute.file.clone());
            }
            if LINE_END_ATTRIBUTES.contains(&attribute.name.as_str()) {
                rules.text.insert(attribute.file);
            } else if REWRITING_ATTRIBUTES.contains(&attribute.name.as_str()) {
                rules.rewritten.insert(attribute.file);
            }
        }
        if self.settings.converts_line_ends() {
            rules.text = names;
        }
        Ok(rules)
    }

    /// Like [`Rules::may_convert`], but it also looks into a small text file. Git leaves one
    /// without a carriage return as it is, so most repositories with `* text=auto` need no
    /// conversion.
    pub fn must_convert(&self, rules: &Rules, change: &Change) -> Result<bool> {
        let objects = &self.opened.own.objects;
        let Some(blob) = change.new_file().filter(|_| rules.may_convert(change)) else {
            return Ok(false);
        };
        if rules.rewritten.contains(&change.name) {
            return Ok(true);
        }
        Ok(objects.small_blob(blob, LARGE_FILE)?.is_none_or(|it| it.content().contains(&b'\r')))
    }

    /// Writes the tree of `parent` with `edits`, and with the `converted` files of the commit `raw`
    /// as the user's git stores them.
    pub fn write_tree(
        &self,
        raw: &Oid,
        rules: &Rules,
        parent: Option<&Oid>,
        edits: &[Edit],
        converted: &[Change],
    ) -> Result<Oid> {
        let objects = &self.opened.own.objects;
        if converted.is_empty() {
            return objects.edit(parent, edits);
        }
        let names = || converted.iter().map(|change| &change.name);
        let scratch = self.scratch(Some(raw), &[], rules)?;
        scratch.extract(names())?;
        objects.write_index(&scratch.index, parent, edits)?;
        let add = ["update-index", "-z", "--add", "--replace", "--stdin"];
        self.with_users_git(&scratch, |git| {
            git.feed_each(&add, names()).map_err(|mut error| {
                error.message = error.message.replace(&format!("{BEFORE_FILTER} "), "");
                error.hint =
                    "check that the filter's program is on the node's PATH, and works".into();
                error
            })?;
            git.oid(&["write-tree"])
        })
    }

    /// The attributes files of the commit `raw` that can apply to `names`.
    fn attributes_files(
        &self,
        raw: &Oid,
        names: &BTreeSet<Vec<u8>>,
    ) -> Result<Vec<(PathBuf, Entry)>> {
        let tree = self.opened.own.objects.find_tree(raw)?;
        let in_tree = |path: PathBuf| {
            let found =
                tree.get_path(&path).ok().filter(|found| found.kind() == Some(ObjectType::Blob))?;
            Some((path, Entry { mode: found.filemode().cast_unsigned(), id: found.id() }))
        };
        Ok(attributes_paths(names).filter_map(in_tree).collect())
    }

    /// A scratch folder whose index holds `tree` with `edits`, and whose only files are the ignored attributes files.
    fn scratch(&self, tree: Option<&Oid>, edits: &[Edit], rules: &Rules) -> Result<Scratch> {
        let scratch = self.opened.own.scratch(tree, edits)?;
        for path in &rules.ignored_files {
            let (from, to) = (self.opened.user.dir.join(path), scratch.files.join(path));
            fs::create_dir_all(files::folder_of(&to))
                .and_then(|()| {
                    io::copy(
                        &mut self.opened.user.sandbox.sight().open(&from)?,
                        &mut fs::File::create(&to)?,
                    )
                })
                .map_err(failed("copy", &from))?;
        }
        Ok(scratch)
    }

    fn with_users_git<T>(
        &self,
        scratch: &Scratch,
        run: impl FnOnce(&Git) -> Result<T>,
    ) -> Result<T> {
        let Opened { user, own, git_dir, .. } = self.opened;
        let mut git = Git::at(&scratch.files, &user.sandbox)
            .sharing(files::folder_of(&scratch.index), Access::Write)
            .without_hooks()
            .with("GIT_DIR", git_dir)
            .with("GIT_WORK_TREE", &scratch.files)
            .with("GIT_INDEX_FILE", &scratch.index)
            .with("BEDO_CHECKOUT", &user.dir);
        git.settings.extend(SCRATCH_SETTINGS.map(String::from));
        for filter in self.settings.filters() {
            git = git
                .setting(format!("{}={BEFORE_FILTER} {}", filter.key, filter.command))
                // Otherwise git stores the raw bytes when the filter fails.
                .setting(format!("filter.{}.required=true", filter.name));
        }
        own.receiving(git, run)
    }

    /// The ignored attributes files in the checkout's folders that lead to `names`.
    fn ignored_files(&self, names: &BTreeSet<Vec<u8>>) -> Result<Vec<PathBuf>> {
        let user = &self.opened.user;
        let mut present = Vec::from_iter(attributes_paths(names));
        present.retain(|path| user.dir.join(path).is_file());
        if present.is_empty() {
            return Ok(present);
        }
        let present: Vec<&[u8]> = present.iter().map(|path| files::path_bytes(path)).collect();
        let ignored = user.attempt(&["check-ignore", "-z", "--stdin"], &present.join(&0))?.stdout;
        Ok(fields(&ignored).map(|name| as_path(name).to_owned()).collect())
    }
}

/// Where git looks for the attributes of `names`.
fn attributes_paths(names: &BTreeSet<Vec<u8>>) -> impl Iterator<Item = PathBuf> {
    let folders =
        BTreeSet::from_iter(names.iter().flat_map(|name| as_path(name).ancestors().skip(1)));
    folders.into_iter().map(|folder| folder.join(ATTRIBUTES_FILE))
}

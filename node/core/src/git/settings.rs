//! The settings that decide how git reads a checkout's files.

use std::collections::BTreeMap;

use bedo_api::Result;

use super::{Git, fields, succeeded};

/// The one filter that is known to hide nothing.
pub const LFS: &str = "lfs";
const KEYS: &str = concat!(
    r"^core\.(filemode|symlinks|autocrlf)$|^filter\..*\.(clean|process)$|^bedo\.filterbranches$",
    r"|^remote\..*\.promisor$|^extensions\.partialclone$",
);
const FALSE: [&str; 5] = ["false", "no", "off", "0", ""];

#[derive(Default)]
pub struct Settings {
    /// The last value of each key.
    values: BTreeMap<String, String>,
}

/// A program through which git passes a file before it stores it.
pub struct Filter<'a> {
    pub name: &'a str,
    /// The setting that holds the command.
    pub key: &'a str,
    pub command: &'a str,
}

/// One attribute that is set for one file.
pub struct Attribute {
    pub file: Vec<u8>,
    pub name: String,
    pub value: String,
}

impl Settings {
    pub fn of(git: &Git) -> Result<Self> {
        let args = ["config", "-z", "--get-regexp", KEYS];
        let output = git.attempt(&args, b"")?;
        if output.status.code() == Some(1) {
            return Ok(Self::default());
        }
        let pair = |field: &[u8]| {
            let text = String::from_utf8_lossy(field);
            let (key, value) = text.split_once('\n').unwrap_or((&text, "true"));
            (key.to_owned(), value.to_owned())
        };
        Ok(Self { values: fields(&succeeded(&args, output)?).map(pair).collect() })
    }

    fn is_off(&self, key: &str) -> bool {
        let is_false = |value: &String| FALSE.iter().any(|word| value.eq_ignore_ascii_case(word));
        self.values.get(key).is_some_and(is_false)
    }

    /// Whether the disk tells which files are executable, and which are links.
    pub fn trusts_modes(&self) -> bool {
        !self.is_off("core.filemode") && !self.is_off("core.symlinks")
    }

    /// Makes `git` trust the disk's modes only as far as the checkout's own git does.
    pub fn with_modes(&self, git: Git) -> Git {
        let distrusted =
            ["core.filemode", "core.symlinks"].into_iter().filter(|key| self.is_off(key));
        distrusted.fold(git, |git, key| git.setting(format!("{key}=false")))
    }

    /// Whether git converts line ends also where no attribute asks for it.
    pub fn converts_line_ends(&self) -> bool {
        self.values.contains_key("core.autocrlf") && !self.is_off("core.autocrlf")
    }

    /// Whether the user has asked for branches that hold files as they are on disk.
    pub fn wants_raw_branches(&self) -> bool {
        self.is_off("bedo.filterbranches")
    }

    /// Whether the repository may lack objects that it can fetch on demand.
    pub fn is_partial_clone(&self) -> bool {
        self.values.keys().any(|key| key.starts_with("remote.") || key == "extensions.partialclone")
    }

    pub fn filters(&self) -> impl Iterator<Item = Filter<'_>> {
        self.values.iter().filter_map(|(key, command)| {
            let (name, _) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            (!command.is_empty()).then_some(Filter { name, key, command })
        })
    }
}

impl Git {
    pub(super) fn attributes<'a>(
        &self,
        files: impl IntoIterator<Item = &'a Vec<u8>>,
    ) -> Result<Vec<Attribute>> {
        let listed = self.feed_each(&["check-attr", "-z", "--all", "--stdin"], files)?;
        // A value may be empty.
        let fields: Vec<&[u8]> = listed.split(|byte| *byte == 0).collect();
        let attribute = |[file, name, value]: &[&[u8]; 3]| Attribute {
            file: file.to_vec(),
            name: String::from_utf8_lossy(name).into_owned(),
            value: String::from_utf8_lossy(value).into_owned(),
        };
        Ok(fields.as_chunks().0.iter().map(attribute).filter(|it| it.value != "unset").collect())
    }
}

//! A task's inputs and outputs, and the commits that a Bedo proposes.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Checksum, Digest, ThreadId,
    reservation::Repository,
    workspace::{Keep, Round},
};

pub const MAX_ARTIFACTS: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not {1}")]
pub struct BadText(String, &'static str);

/// Text that another machine chose, checked once so that it is safe in a path or a command.
macro_rules! checked {
    ($(#[$doc:meta])* $name:ident, $what:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadText;

            fn try_from(text: String) -> Result<Self, BadText> {
                if $is_valid(&text) {
                    Ok(Self(text))
                } else {
                    Err(BadText(text.chars().take(200).collect(), $what))
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked! {
    /// The id of a git object.
    Oid, "the id of a git object", is_oid
}

checked! {
    /// A path that stays inside its folder, and out of any repository's own files.
    InnerPath, "a relative path of at most 1,024 bytes with no `..` or `.git` in it", is_inner
}

fn is_oid(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_inner(text: &str) -> bool {
    // Some file systems ignore letter case, and these invisible characters.
    let is_unseen = |c| {
        matches!(
            c,
            '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}'
        )
    };
    let is_special = |part: &str| {
        ["", ".", "..", ".git"].contains(&part.replace(is_unseen, "").to_ascii_lowercase().as_str())
    };
    text.len() <= 1024 && !text.contains('\0') && !text.split('/').any(is_special)
}

impl Oid {
    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

/// As people type it, with a `./` before or a `/` after.
impl FromStr for InnerPath {
    type Err = BadText;

    fn from_str(text: &str) -> Result<Self, BadText> {
        text.trim_start_matches("./").trim_end_matches('/').to_owned().try_into()
    }
}

/// A working tree as it was on the asker's disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    /// The same for every snapshot of one repository of one machine.
    pub repo: Digest,
    /// The name of its top folder, for people.
    pub name: String,
    pub head: Option<Oid>,
    /// `head` itself where nothing differs, else a commit on top of it.
    pub commit: Oid,
    /// The asker's working directory, relative to the top of the repository.
    pub folder: Option<InnerPath>,
    /// The asker's own rules for what git ignores.
    pub ignores: String,
    /// Identifies the repository for reservations, since a snapshot carries neither history nor
    /// remotes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clone_of: Option<Repository>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// Ignored files that go with it, by their paths from the top. They are in no commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub included: Vec<Artifact>,
}

impl Snapshot {
    /// The commit that leads to every object of the snapshot.
    pub fn tip(&self) -> &Oid {
        self.history.as_ref().map_or(&self.commit, |history| &history.manifest)
    }
}

/// The commits, tags and refs of a checkout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// A commit that has them all as its ancestors, and whose tree names them.
    pub manifest: Oid,
    /// Identifies where a shallow clone's history ends. Two histories share objects only if it is equal.
    pub depth: Digest,
}

/// The code that is sent with a task, and the files that the asker wants back besides the code's
/// changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inputs {
    pub repo: Option<Snapshot>,
    /// Globs, relative to the folder in which the work runs.
    pub artifacts: Vec<InnerPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<Keep>,
}

impl Inputs {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A file that one machine holds for another to fetch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub size: u64,
    pub sha256: Checksum,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub path: InnerPath,
    pub size: u64,
    pub sha256: Checksum,
    pub executable: bool,
}

impl Artifact {
    pub fn blob(&self) -> Blob {
        Blob { size: self.size, sha256: self.sha256 }
    }
}

/// What an executor holds for the asker when the work has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outputs {
    /// The last commit on top of the snapshot, and the pack that leads to it.
    pub changes: Option<(Oid, Blob)>,
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
    /// Why a requested output is missing.
    pub shortfall: Option<String>,
    /// Set if the changes come from a workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<Round>,
}

impl Outputs {
    /// Adds one more reason to the shortfall.
    pub fn fall_short(&mut self, why: String) {
        self.shortfall = Some(match self.shortfall.take() {
            Some(earlier) => format!("{earlier}. Also: {why}"),
            None => why,
        });
    }
}

/// A commit or a push in a checkout of the executor's, exactly as its card shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    pub checkout: String,
    /// Where the outcome is posted.
    pub thread: Option<ThreadId>,
    pub branch: String,
    pub head: Option<Oid>,
    /// The message and the tree of a new commit. With none, `head` is pushed.
    pub commit: Option<(String, Oid)>,
    /// The changed files, each with git's status letter, such as `M` or `A`.
    pub files: Vec<(char, String)>,
    pub remote: Option<Remote>,
    /// The commits up to `head` that the remote is not known to have, one line each.
    pub commits: Vec<String>,
    /// The changes as a patch, masked. A long one is cut short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Why there is no `remote`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpushed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remote {
    pub name: String,
    /// The remote's URL, with credentials masked.
    pub url: String,
    pub branch: String,
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.branch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_inner_path_leaves_its_folder_or_enters_a_repository() {
        for path in [
            "",
            "/etc/passwd",
            "..",
            "a/../../b",
            "a//b",
            ".git",
            "a/.GIT/config",
            ".g\u{200c}it/hooks/x",
            "a\0b",
        ] {
            assert!(
                crate::cbor::decode::<InnerPath>(&crate::cbor::encode(&path)).is_err(),
                "{path:?}"
            );
        }
        assert_eq!("./dist/ü..github/".parse::<InnerPath>().unwrap().as_str(), "dist/ü..github");
    }
}

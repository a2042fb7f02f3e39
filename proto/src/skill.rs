//! Skills: folders with a `SKILL.md`, which a machine's agents carry.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Digest, Name, Short, cbor, code::InnerPath};

/// A whole skill travels in one frame.
pub const MAX_BYTES: usize = 6 << 20;
pub const MAX_FILES: usize = 1000;
pub const MAX_DESCRIPTION: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle(pub BTreeMap<InnerPath, File>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub executable: bool,
    pub bytes: ByteBuf,
}

impl Bundle {
    pub fn version(&self) -> Digest {
        Digest::derive("skill", &[&cbor::encode(self)])
    }
}

/// A skill that a machine lists for the fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub name: Name,
    pub description: Short<MAX_DESCRIPTION>,
    pub version: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(rename = "SkillSource")]
pub enum Source {
    Git {
        url: String,
        path: Option<InnerPath>,
    },
    /// By the name or the id of the machine that publishes it.
    Fleet {
        name: Name,
        machine: Option<String>,
    },
}

impl Source {
    /// `NAME` and `NAME@MACHINE` are the fleet's. All else is a URL.
    pub fn read(text: &str, path: Option<InnerPath>) -> Self {
        let (name, machine) =
            text.split_once('@').map_or((text, None), |(name, machine)| (name, Some(machine)));
        match name.parse() {
            Ok(name)
                if path.is_none()
                    && machine.is_none_or(|machine| machine.parse::<Name>().is_ok()) =>
            {
                Self::Fleet { name, machine: machine.map(String::from) }
            }
            _ => Self::Git { url: text.to_owned(), path },
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git { url, path: None } => f.write_str(url),
            Self::Git { url, path: Some(path) } => write!(f, "{url} in {path}"),
            Self::Fleet { name, machine: None } => write!(f, "{name}"),
            Self::Fleet { name, machine: Some(machine) } => write!(f, "{name}@{machine}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[schemars(rename = "SkillAction")]
pub enum Action {
    List,
    /// Under this name, if not its own.
    Install(Source, Option<Name>),
    Update(Name),
    Remove(Name),
    /// As a copy with the second name, or else in place.
    Fork(Name, Option<Name>),
    /// Replaces one file of a fork.
    Write(Name, InnerPath, String),
    Merge(Name),
    Publish(Name),
    Unpublish(Name),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let called = |name: &Option<Name>| {
            name.as_ref().map(|name| format!(" as {name}")).unwrap_or_default()
        };
        match self {
            Self::List => f.write_str("list the skills"),
            Self::Install(source, name) => {
                write!(f, "install the skill from {:?}{}", source.to_string(), called(name))
            }
            Self::Update(name) => write!(f, "update the skill {name}"),
            Self::Remove(name) => write!(f, "remove the skill {name}"),
            Self::Fork(name, copy) => write!(f, "fork the skill {name}{}", called(copy)),
            Self::Write(name, path, text) => {
                write!(f, "write {:?} of the skill {name}: {text:?}", path.as_str())
            }
            Self::Merge(name) => write!(f, "merge the original's changes into the skill {name}"),
            Self::Publish(name) => write!(f, "publish the skill {name} to the fleet"),
            Self::Unpublish(name) => write!(f, "stop publishing the skill {name}"),
        }
    }
}

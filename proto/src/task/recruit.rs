//! The request that makes or changes a Bedo.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, rights::words, sandbox::Isolation};

words! {
    /// The colour behind a Bedo's icon.
    Colour {
        /// It follows from the Bedo's handle.
        Auto = "auto",
        Red = "red",
        Orange = "orange",
        Yellow = "yellow",
        Green = "green",
        Teal = "teal",
        Blue = "blue",
        Purple = "purple",
        Pink = "pink",
    }
}

/// Makes a Bedo, or changes the given fields of one that exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recruit {
    pub id: Name,
    pub name: Option<String>,
    pub job: Option<String>,
    pub charter: Option<String>,
    pub project: Option<Name>,
    /// With a harness too, this is the command that speaks ACP.
    pub program: Option<Vec<String>>,
    pub harness: Option<Name>,
    pub loadout: Option<Name>,
    /// Whether it gets a worktree of its project for each thread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<bool>,
    /// The sandbox that its turns get at least.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Isolation>,
    /// An emoji or a letter. An empty one takes the icon away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub icon: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub colour: Option<Colour>,
    /// The kits that it gets besides those of its loadout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kits: Option<Vec<Name>>,
    /// With true the Bedo must not exist yet, and with false it must. A request can wait for long, and the id can be
    /// taken or retired meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_new: Option<bool>,
}

impl Recruit {
    /// A request that sets no field of the Bedo `id`.
    pub fn new(id: Name) -> Self {
        Self {
            id,
            name: None,
            job: None,
            charter: None,
            project: None,
            program: None,
            harness: None,
            loadout: None,
            worktree: None,
            sandbox: None,
            icon: None,
            colour: None,
            kits: None,
            is_new: None,
        }
    }
}

//! How far a task is kept from the machine that runs it.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rights::words;

words! {
    /// A kind of sandbox, the weakest first.
    SandboxLevel {
        None = "none",
        /// The task cannot see the node, its home or other tasks' folders.
        Guarded = "guarded",
        /// It also sees nothing of the user's, and writes only to its workspace.
        Confined = "confined",
    }
}

/// The least sandbox that work must get. Each value asks for all that those before it do, so several
/// requirements combine by `max`, and none can lower another.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    #[default]
    None,
    /// Guarded by default. A machine that has no sandbox runs the work anyway, and says so.
    GuardedIfPossible,
    Guarded,
    Confined,
    /// Confined, with no network.
    Offline,
}

impl Isolation {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }

    /// Whether a machine that cannot give it must decline the work.
    pub fn is_demand(self) -> bool {
        self >= Self::Guarded
    }

    /// This if it is a demand, and otherwise nothing.
    pub fn demand(self) -> Self {
        if self.is_demand() { self } else { Self::None }
    }

    /// What such work gets on a machine whose strongest sandbox is `best`. `None` if it must be declined.
    pub fn given(self, best: Self) -> Option<Self> {
        match self {
            Self::GuardedIfPossible if best.is_demand() => Some(Self::Guarded),
            Self::None | Self::GuardedIfPossible => Some(self),
            _ => (self <= best).then_some(self),
        }
    }

    pub fn level(self) -> SandboxLevel {
        match self {
            Self::None => SandboxLevel::None,
            Self::GuardedIfPossible | Self::Guarded => SandboxLevel::Guarded,
            Self::Confined | Self::Offline => SandboxLevel::Confined,
        }
    }
}

impl From<SandboxLevel> for Isolation {
    fn from(level: SandboxLevel) -> Self {
        match level {
            SandboxLevel::None => Self::None,
            SandboxLevel::Guarded => Self::Guarded,
            SandboxLevel::Confined => Self::Confined,
        }
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            self.level(),
            if *self == Self::Offline { " with no network" } else { "" }
        )
    }
}

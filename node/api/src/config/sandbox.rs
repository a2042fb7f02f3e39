//! The settings for sandboxes.

use std::path::PathBuf;

use bedo_proto::{
    rights::Role,
    sandbox::{Isolation, SandboxLevel},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandboxes {
    /// For all work but a command that an owner or admin asks for in person.
    pub default: SandboxLevel,
    /// What is demanded of all work that another machine of that role asks for.
    pub owner: SandboxLevel,
    pub admin: SandboxLevel,
    pub member: SandboxLevel,
    pub guest: SandboxLevel,
    /// The further files and folders that confined work may read, and those that it may write.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The further variables of the node that confined work gets.
    pub env: Vec<String>,
}

impl Default for Sandboxes {
    fn default() -> Self {
        Self {
            default: SandboxLevel::Guarded,
            owner: SandboxLevel::None,
            admin: SandboxLevel::None,
            member: SandboxLevel::None,
            guest: SandboxLevel::None,
            read: Vec::new(),
            write: Vec::new(),
            env: Vec::new(),
        }
    }
}

impl Sandboxes {
    /// The setting `default`. At `guarded` it is no demand, so a machine with no sandbox still works.
    pub fn default_level(&self) -> Isolation {
        match self.default {
            SandboxLevel::Guarded => Isolation::GuardedIfPossible,
            level => level.into(),
        }
    }

    /// What this machine wishes for the commands of its agents and workflows, wherever they run.
    pub fn inherited_default(&self) -> Isolation {
        self.default_level().min(Isolation::GuardedIfPossible)
    }

    pub fn of_role(&self, role: Role) -> Isolation {
        Isolation::from(match role {
            Role::Owner => self.owner,
            Role::Admin => self.admin,
            Role::Member => self.member,
            Role::Guest => self.guest,
        })
    }
}

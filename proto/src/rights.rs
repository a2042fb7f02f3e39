//! Roles, and the rights that each has on a machine.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not one of: {choices}")]
pub struct UnknownWord {
    pub(crate) text: String,
    pub(crate) choices: String,
}

/// An enum whose variants are single words in commands, JSON and records alike.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[derive(schemars::JsonSchema)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub const ALL: &[$name] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = $crate::rights::UnknownWord;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let named = |word: &&Self| word.as_str().eq_ignore_ascii_case(text.trim());
                Self::ALL.iter().find(named).copied().ok_or_else(|| $crate::rights::UnknownWord {
                    text: text.to_owned(),
                    choices: [$($word),*].join(", "),
                })
            }
        }
    };
}
pub(crate) use words;

words! {
    /// A machine's rank in the fleet, lowest first.
    Role {
        Guest = "guest",
        Member = "member",
        Admin = "admin",
        Owner = "owner",
    }
}

words! {
    Right {
        /// Message a machine's Bedos, or hand them work.
        Talk = "talk",
        /// Run commands.
        Exec = "exec",
        /// Bring one's own code, whose hooks and settings can run anything.
        Code = "code",
        /// Change settings and recruit.
        Configure = "configure",
        Logs = "logs",
        Maintain = "maintain",
/// Connect to ports on loopback.
Forward = "forward",
    }
}

pub type Rights = BTreeSet<Right>;

impl Role {
    pub fn default_rights(self) -> Rights {
        match self {
            Role::Owner | Role::Admin => Right::ALL.iter().copied().collect(),
            Role::Member => [Right::Talk].into(),
            Role::Guest => Rights::new(),
        }
    }

    /// The highest role that a machine of this role may admit.
    pub fn next_lower(self) -> Option<Role> {
        Role::ALL.iter().copied().rfind(|role| *role < self)
    }
}

/// One machine's narrowing of what each role may do there. It cannot add to a role's defaults.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub owner: Rights,
    pub admin: Rights,
    pub member: Rights,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            owner: Role::Owner.default_rights(),
            admin: Role::Admin.default_rights(),
            member: Role::Member.default_rights(),
        }
    }
}

impl Policy {
    pub fn rights(&self, role: Role) -> Rights {
        let listed = match role {
            Role::Owner => &self.owner,
            Role::Admin => &self.admin,
            Role::Member => &self.member,
            Role::Guest => return Rights::new(),
        };
        listed & &role.default_rights()
    }

    pub fn allows(&self, role: Role, right: Right) -> bool {
        self.rights(role).contains(&right)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_narrows_and_never_widens() {
        let policy = Policy {
            admin: [Right::Talk].into(),
            member: [Right::Talk, Right::Exec].into(),
            ..Policy::default()
        };
        assert!(policy.allows(Role::Owner, Right::Exec));
        assert!(!policy.allows(Role::Admin, Right::Exec));
        assert!(!policy.allows(Role::Member, Right::Exec));
        assert!(policy.allows(Role::Member, Right::Talk));
    }
}

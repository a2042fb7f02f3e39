//! Labels that people type. They are lower-cased on the way in, so comparison ignores case.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MachineId;

const MAX_CHARS: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error(
    "{text:?} is not a valid {what}: use 1 to {MAX_CHARS} letters, digits or any of \
     `{punctuation}`, starting with a letter or digit"
)]
pub struct BadName {
    text: String,
    what: &'static str,
    punctuation: &'static str,
}

fn normalise(text: &str, what: &'static str, punctuation: &'static str) -> Result<String, BadName> {
    let lower = text.trim().to_lowercase();
    let valid = lower.starts_with(char::is_alphanumeric)
        && lower.chars().count() <= MAX_CHARS
        && lower.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c));
    if valid {
        return Ok(lower);
    }
    let text = crate::shorten(text, 4 * MAX_CHARS);
    Err(BadName { text, what, punctuation })
}

macro_rules! label {
    ($(#[$doc:meta])* $name:ident, $what:literal, $punctuation:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                normalise(text, $what, $punctuation).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

label! {
    /// The name of a machine, a Bedo or a project.
    Name, "name", "-_."
}

label! {
    /// Something a machine says of itself: a tag, its platform, a tool or a harness.
    Tag, "tag", "-_.:=+/"
}

/// A Bedo anywhere in the fleet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BedoRef {
    pub machine: MachineId,
    pub id: Name,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_ignore_case_and_padding() {
        assert_eq!(" GPU-Box ".parse::<Name>().unwrap().as_str(), "gpu-box");
        assert_eq!("CUDA:12.4".parse::<Tag>().unwrap().as_str(), "cuda:12.4");
        assert_eq!("Büro".parse::<Name>().unwrap().as_str(), "büro");
    }

    #[test]
    fn labels_cannot_be_paths_flags_or_control_codes() {
        for bad in ["", "..", "a/b", "-x", "a b", "a\u{1b}[2J", &"x".repeat(65)] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
    }
}

//! Asking for a sandbox, and what a task or a machine says of one.

use bedo_proto::sandbox::{Isolation, SandboxLevel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args,
)]
#[serde(default)]
pub struct SandboxTerms {
    /// Demand at least this sandbox: none, guarded or confined
    #[arg(long, value_name = "LEVEL")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxLevel>,
    /// Demand a confined sandbox that has no network
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_network: bool,
}

impl SandboxTerms {
    /// `None` if neither flag was given.
    pub fn given(self) -> Option<Isolation> {
        if self.no_network { Some(Isolation::Offline) } else { self.sandbox.map(Isolation::from) }
    }

    pub fn demand(self) -> Isolation {
        self.given().unwrap_or_default()
    }

    /// The flag to name in a refusal.
    pub fn flag(self) -> &'static str {
        if self.no_network { "--no-network" } else { "--sandbox" }
    }
}

/// Such as `confined, no network`.
pub fn describe(level: SandboxLevel, no_network: bool) -> String {
    format!("{level}{}", if no_network { ", no network" } else { "" })
}

//! The tool for reservations.

use bedo_api::{
    Result,
    client::Client,
    reservations::{self, ListReservations, Locate, Release, USUAL_TTL},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, to_value};

use crate::tool::{self, Tool, given, no_such_action, parsed};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reserve {
    /// reserve (the default; again to renew), release or list.
    action: String,
    /// A file, a folder or a glob, such as src/auth/**.
    scope: String,
    /// From 5m to 24h. Default: 2h.
    ttl: String,
    /// What it is for, such as an issue's id.
    work: String,
    /// Take it from a holder whose reservation has expired.
    takeover_stale: bool,
    /// The folder of a checkout at which `scope` starts. Default: yours.
    repo: String,
}

impl Tool for Reserve {
    const NAME: &str = "bedos_reserve";
    const ABOUT: &str = "Before you edit files of a repository that other agents work in, reserve \
        them across the fleet. Release them when you are done.";

    fn call(self, node: &mut Client) -> Result<Value> {
        let checkout = node.call(&Locate(tool::path(node, &self.repo)))?;
        let (scope, repository) = (checkout.scope(&self.scope), checkout.repository);
        Ok(match self.action.as_str() {
            "" | "reserve" => {
                let reserve = reservations::Reserve {
                    repository,
                    scope: scope?,
                    ttl: parsed(&self.ttl)?.unwrap_or(USUAL_TTL),
                    work: given(self.work),
                    takeover_stale: self.takeover_stale,
                };
                to_value(node.reserve(reserve, None)?)?
            }
            "release" => to_value(node.call(&Release { repository, scope: scope? })?)?,
            "list" => to_value(node.call(&ListReservations(Some(repository)))?)?,
            other => return Err(no_such_action(other)),
        })
    }
}

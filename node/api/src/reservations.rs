//! Reservations on the paths of a repository.

use std::path::PathBuf;

use bedo_proto::reservation::{Repository, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Error, Period, Stamp, operations};

operations! {
    Locate: "repository", Anyone => Checkout;
    Reserve: "reserve", Anyone => Reservation;
    Release: "release", Anyone => Reservations;
    ListReservations: "reservations", Anyone => Reservations;
    CheckFiles: "reservations.check", Anyone => ();
}

/// Finds the git checkout that holds this folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Locate(pub PathBuf);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    pub repository: Repository,
    pub top: PathBuf,
    /// The folder that was named, with its links resolved.
    pub folder: PathBuf,
    pub hooks: PathBuf,
}

/// Reserves a scope of a repository, or renews the caller's own reservation of it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reserve {
    pub repository: Repository,
    pub scope: Scope,
    pub ttl: Period,
    pub work: Option<String>,
    pub takeover_stale: bool,
}

pub const USUAL_TTL: Period = Period::minutes(120);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Release {
    pub repository: Repository,
    pub scope: Scope,
}

/// Lists the reservations in one repository, or with null in all of them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListReservations(pub Option<Repository>);

/// Fails if anyone but the caller holds one of these files.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CheckFiles {
    pub repository: Repository,
    pub files: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reservation {
    pub repo: String,
    pub scope: Scope,
    /// A Bedo's handle, or a person.
    pub holder: String,
    pub machine: String,
    pub work: Option<String>,
    pub since: Stamp,
    pub expires: Stamp,
    pub stale: bool,
}

impl Reservation {
    /// The error for a request for the scope `wanted`, which overlaps this reservation.
    pub fn refuses(&self, wanted: &str) -> Error {
        let Self { scope, holder, machine, expires, .. } = self;
        let work = self.work.as_ref().map(|work| format!(" for {work}")).unwrap_or_default();
        let place = if holder.starts_with('@') { String::new() } else { format!(" on {machine}") };
        let held = format!("`{wanted}` overlaps `{scope}`, which {holder}{place}");
        if self.stale {
            Error::new(
                Code::ReservationStale,
                format!("{held} held{work} until {expires}, and has not released"),
                "its work may be unfinished; if you are sure, add --takeover-stale",
            )
        } else {
            Error::new(
                Code::ReservationConflict,
                format!("{held} holds{work} until {expires}"),
                "work elsewhere, or ask the holder to release it",
            )
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reservations {
    pub reservations: Vec<Reservation>,
}

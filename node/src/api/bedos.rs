//! The agents that machines keep.

use bedo_proto::{Name, task};
use serde::{Deserialize, Serialize};

use super::{Stamp, operations};

operations! {
    ListBedos: "bedos", Anyone => Bedos;
    Recruit: "recruit", Person => Bedo;
    Retire: "retire", Person => Bedo;
    SetStatusLine: "status-line", Anyone => Bedo;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bedo {
    pub id: Name,
    pub handle: String,
    pub name: String,
    pub job: String,
    pub status: Option<String>,
    pub status_at: Option<Stamp>,
    pub working: bool,
    pub routines: Vec<String>,
    pub machine: Name,
    pub online: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ListBedos;

#[derive(Debug, Serialize, Deserialize)]
pub struct Bedos {
    pub bedos: Vec<Bedo>,
}

#[derive(Serialize, Deserialize)]
pub struct Recruit(pub task::Recruit);

#[derive(Serialize, Deserialize)]
pub struct Retire(pub Name);

/// An empty line clears it.
#[derive(Serialize, Deserialize)]
pub struct SetStatusLine(pub String);

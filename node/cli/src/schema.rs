//! `schema`: the JSON schemas of the node's operations. They are part of the program, so no node
//! has to run.

use bedo_api::{Result, schema};

use crate::session::{Session, Status};

pub fn run(session: &Session, operation: Option<&str>) -> Result<Status> {
    let schemas = match operation {
        Some(name) => serde_json::to_value(schema::find(name)?)?,
        None => serde_json::to_value(schema::all())?,
    };
    session.show(schemas, |schemas| format!("{schemas:#}"))
}

//! The JSON schema of every operation. Declaring an operation with `operations!` lists it here.
//!
//! Mark an `Option<T>` field that is omitted when `None` with `#[schemars(with = "T")]`, so that
//! its schema does not allow null.

use schemars::{Schema, SchemaGenerator, generate::SchemaSettings};
use serde::Serialize;

use crate::{Code, Declaration, Error, Need, Result, declarations};

/// The schemas of one operation. Each is self-contained, with the definitions that it refers to.
#[derive(Serialize)]
pub struct OperationSchema {
    pub name: &'static str,
    pub need: Need,
    pub args: Schema,
    pub output: Schema,
    /// What it streams before its output, if anything.
    pub item: Option<Schema>,
}

/// All that a client can send and receive.
#[derive(Serialize)]
pub struct ApiSchema {
    /// Sorted by name.
    pub operations: Vec<OperationSchema>,
    /// What any operation may give in place of its output.
    pub error: Schema,
}

pub fn all() -> ApiSchema {
    ApiSchema {
        operations: declarations().into_iter().map(describe).collect(),
        error: for_writing().into_root_schema_for::<Error>(),
    }
}

pub fn find(name: &str) -> Result<OperationSchema> {
    let found = declarations().into_iter().find(|declaration| declaration.name == name);
    found.map(describe).ok_or_else(|| {
        let hint = "`bedo schema` prints them all; each has a `name`, such as `thread.new`";
        Error::new(Code::NotFound, format!("there is no operation `{name}`"), hint)
    })
}

fn describe(declaration: &Declaration) -> OperationSchema {
    let item = (declaration.item)(for_writing());
    OperationSchema {
        name: declaration.name,
        need: declaration.need,
        args: (declaration.args)(settings().for_deserialize().into_generator()),
        output: (declaration.output)(for_writing()),
        item: Some(item).filter(|item| item.get("type").is_none_or(|kind| kind != "null")),
    }
}

/// What the node writes differs from what it reads: a field with a default may be missing from a
/// call, but is always in an answer.
fn for_writing() -> SchemaGenerator {
    settings().for_serialize().into_generator()
}

/// The generator of the page's types cannot read the tuples of any draft after 7.
fn settings() -> SchemaSettings {
    SchemaSettings::draft07()
}

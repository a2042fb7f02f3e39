//! What the workspace's tests need from inside a node. It is built only with the `simulation`
//! feature, and is not an interface: it changes with the tests.

mod impostor;
mod machine;

pub use bedo_mesh::stream::StreamError;
pub use impostor::{Asked, Impostor};
pub use machine::{Disk, Machine, Mishap, Output};

/// What a roster file with these bytes gives a machine, as JSON, or why it cannot be read.
pub fn read_roster(bytes: &[u8]) -> Result<serde_json::Value, String> {
    let place =
        bedo_api::config::roster::Place { slot: "mac-1".to_owned(), device: "mini".to_owned() };
    let roster = bedo_api::config::roster::parse("/roster.json".as_ref(), bytes, &place)
        .map_err(|error| error.to_string())?;
    serde_json::to_value(roster).map_err(|error| error.to_string())
}

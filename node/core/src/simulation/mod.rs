//! What the workspace's tests need from inside a node. It is built only with the `simulation`
//! feature, and is not an interface: it changes with the tests.

mod impostor;
mod machine;

pub use bedo_mesh::stream::{
    StreamError,
    script::{Act, play as play_streams},
};
pub use impostor::{Asked, Impostor};
pub use machine::{Disk, Machine, Mishap, Output};

use crate::apps::manifest::Manifest;
pub use crate::automation::crews::read_answer as read_forge_answer;

/// What a roster file with these bytes gives a machine, as JSON, or why it cannot be read.
pub fn read_roster(bytes: &[u8]) -> Result<serde_json::Value, String> {
    let place =
        bedo_api::config::roster::Place { slot: "mac-1".to_owned(), device: "mini".to_owned() };
    let roster = bedo_api::config::roster::parse("/roster.json".as_ref(), bytes, &place)
        .map_err(|error| error.to_string())?;
    serde_json::to_value(roster).map_err(|error| error.to_string())
}

/// The card that would describe an app with this `app.toml`, and a call of each aperture with no arguments. Or why the
/// file cannot be read.
pub fn read_app(text: String) -> Result<String, String> {
    let manifest = Manifest::parse(text).map_err(|error| error.to_string())?;
    let sound = manifest.apertures.values().filter(|aperture| aperture.check().is_ok());
    let calls = sound
        .filter_map(|aperture| aperture.show_call(&aperture.bind(Default::default()).ok()?).ok());
    Ok(manifest.describe(&Default::default(), None) + &String::from_iter(calls))
}

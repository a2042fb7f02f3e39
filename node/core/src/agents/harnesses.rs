//! What the node has learned of the harnesses here, and which of them deserve a warning.

use std::collections::BTreeMap;

use bedo_api::{Result, config::agents::Equipment};
use bedo_proto::Name;

use super::Bedo;
use crate::{
    engine::Tx,
    store::Db,
    tasks::{shorten, summary},
};

const MAX_VERSION: usize = 64;

fn key(harness: &Name) -> String {
    format!("version of harness {harness}")
}

pub fn note_version(db: &Db, harness: &Name, version: Option<String>) -> Result<()> {
    db.set_meta(&key(harness), &version.map(|version| shorten(&summary(&version), MAX_VERSION)))
}

/// The version that the harness reported when it last started. Asking now would take seconds.
pub fn version(db: &Db, harness: &Name) -> Result<Option<String>> {
    Ok(db.meta::<Option<String>>(&key(harness))?.flatten())
}

pub fn warning(db: &Db, equipment: &Equipment) -> Result<Option<String>> {
    let harness = &equipment.harness;
    let Some(known) = equipment.known else {
        return Ok(Some(format!(
            "the node does not know the harness {harness}, so it may act with no card; check in \
             its own settings that it asks first"
        )));
    };
    if !equipment.must_ask {
        return Ok(Some(format!(
            "`unattended.harnesses` lets {harness} take turns even if it cannot be made to ask, \
             so it may act with no card"
        )));
    }
    Ok(version(db, harness)?.and_then(|version| {
        let doubt = known.doubt(&version)?;
        Some(format!("{harness} had version {version} when it last started, and {doubt}"))
    }))
}

/// The warnings for the installed harnesses, and for those that only one Bedo defines.
pub fn warnings(tx: &Tx) -> Result<Vec<String>> {
    let harnesses = tx.config.all_harnesses().into_iter();
    let shared = harnesses.map(|(name, _)| tx.config.equip(None, Some(&name), &[]));
    let bedos = Bedo::all(tx.db)?;
    let all = shared.chain(bedos.iter().filter_map(|bedo| bedo.equipment(tx.config))).flatten();
    let by_name: BTreeMap<Name, Equipment> = all.map(|it| (it.harness.clone(), it)).collect();
    by_name.values().filter_map(|equipment| warning(tx.db, equipment).transpose()).collect()
}

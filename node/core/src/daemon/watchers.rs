//! Keeps the engine told of what changes outside it: the settings, the roster, addresses and tools.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use bedo_api::{
    Error, Result,
    config::{self, Config, Home},
};
use bedo_sys::{files::Inode, host};
use tokio::{sync::watch, time::Instant};

use crate::{
    code::transfer::fetch,
    engine::Tx,
    node::{Facts, Node, Runtime, blocking},
    settings::refresh_settings,
    store::{Anchor, Db, Readers},
};

const LOOK_AT_FILE: Duration = Duration::from_secs(1);
const LOOK_AT_TOOLS: Duration = Duration::from_secs(30);
const TIDY_CODE: Duration = Duration::from_secs(1800);

pub fn facts(config: &Config, addresses: Vec<String>) -> Result<Facts> {
    Ok(Facts { addresses, tools: host::tools(&config.tools), locked_tags: config::locked_tags()? })
}

pub async fn follow(
    runtime: Arc<Runtime>,
    home: Home,
    mut addresses: watch::Receiver<Vec<String>>,
) {
    let stamps = |roster: &Option<PathBuf>| {
        [Some(home.config()), roster.clone()].map(|path| {
            let file = fs::metadata(path?).ok()?;
            Some((file.modified().ok(), file.len(), Inode::of(&file).number))
        })
    };
    let mut roster = None;
    let (mut seen, mut looked) = (None, Instant::now());
    loop {
        let moved = match tokio::time::timeout(LOOK_AT_FILE, addresses.changed()).await {
            Ok(Err(_mesh_has_stopped)) => return,
            waited => waited.is_ok(),
        };
        if !moved && seen == Some(stamps(&roster)) && looked.elapsed() < LOOK_AT_TOOLS {
            continue;
        }

        let Ok(running_config) = runtime.engine.run(|_, tx| Ok(tx.config.clone())).await else {
            continue;
        };
        let before = stamps(&None);
        let config = Config::load(&home).map_or(running_config, Arc::new);
        roster = config.roster_file(&home);
        seen = Some([before[0], stamps(&roster)[1]]);
        looked = Instant::now();
        let (addresses, runner) = (addresses.borrow_and_update().clone(), runtime.runner.clone());
        let found = tokio::task::spawn_blocking(move || {
            runner.tidy(u64::from(config.tasks.all_output_mb.get()) << 20);
            facts(&config, addresses)
        });
        if let Ok(Ok(facts)) = found.await {
            let refresh = |node: &mut Node, tx: &mut Tx| {
                node.facts = facts;
                refresh_settings(node, tx)
            };
            runtime.engine.post(refresh).await;
        }
    }
}

/// Measuring build folders is slow, so it is done only now and then.
pub async fn keep_tidy(runtime: Arc<Runtime>) {
    loop {
        fetch::tidy(&runtime)
            .await
            .inspect_err(|error| tracing::warn!(%error, "cannot tidy the code folder"))
            .ok();
        tokio::time::sleep(TIDY_CODE).await;
    }
}

/// Runs in the background the part of the store's integrity check that would delay the start.
pub async fn check_history(runtime: Arc<Runtime>) {
    let store = runtime.home.store();
    if let Err(error) = blocking(move || Readers::new(store).with(Db::check_history)).await {
        tracing::error!(%error, "the check of the store failed");
        let note = move |node: &mut Node, _: &mut Tx| {
            node.damage = Some(error);
            Ok(())
        };
        runtime.engine.post(note).await;
    }
}

/// Resolves when the store's files are no longer in the home.
pub async fn store_gone(anchor: Anchor) -> Error {
    loop {
        if let Err(error) = anchor.check() {
            return error;
        }
        tokio::time::sleep(LOOK_AT_FILE).await;
    }
}

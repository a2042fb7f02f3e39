//! Keeps the engine told of what changes outside it: the settings file, addresses and tools.

use std::{fs, sync::Arc, time::Duration};

use tokio::{sync::watch, time::Instant};

use crate::{
    api::Result,
    config::{self, Config, Home},
    engine::Tx,
    ops::{Facts, Node, Runtime},
    sys::host,
};

const LOOK_AT_FILE: Duration = Duration::from_secs(1);
const LOOK_AT_TOOLS: Duration = Duration::from_secs(30);

pub fn facts(config: &Config, addresses: Vec<String>) -> Result<Facts> {
    Ok(Facts {
        addresses,
        tools: host::tools(&config.tools),
        harnesses: host::harnesses(),
        locked_tags: config::locked_tags()?,
        config_error: None,
    })
}

pub async fn follow(
    runtime: Arc<Runtime>,
    home: Home,
    mut addresses: watch::Receiver<Vec<String>>,
) {
    let stamp = || fs::metadata(home.config()).ok().map(|file| (file.modified().ok(), file.len()));
    let (mut seen, mut looked) = (None, Instant::now());
    loop {
        let moved = tokio::time::timeout(LOOK_AT_FILE, addresses.changed())
            .await
            .is_ok_and(|changed| changed.is_ok());
        if !moved && seen == Some(stamp()) && looked.elapsed() < LOOK_AT_TOOLS {
            continue;
        }
        (seen, looked) = (Some(stamp()), Instant::now());
        let Ok(running_config) = runtime.engine.run(|_, tx| Ok(tx.config.clone())).await else {
            continue;
        };
        let config = Config::load(&home).map_or(running_config, Arc::new);
        let (addresses, harness) = (addresses.borrow_and_update().clone(), runtime.harness.clone());
        let found = tokio::task::spawn_blocking(move || {
            harness.tidy(u64::from(config.tasks.all_output_mb.get()) << 20);
            facts(&config, addresses)
        });
        if let Ok(Ok(facts)) = found.await {
            let refresh = |node: &mut Node, tx: &mut Tx| {
                node.refresh(tx, facts);
                Ok(())
            };
            runtime.engine.post(refresh).await;
        }
    }
}

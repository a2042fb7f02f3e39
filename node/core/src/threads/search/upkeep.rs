//! Keeping the index close behind the store, without slowing a burst of messages.

use std::{sync::Arc, time::Duration};

use bedo_api::Result;
use tokio::time::{Instant, sleep};

use super::Index;
use crate::{
    node::{Runtime, blocking},
    store::{Db, Readers},
    threads::FORGOTTEN,
};

/// A search reads this many messages in about a millisecond, so fewer are not worth a write.
const FEW: i64 = 256;
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long indexing gives way to messages that keep coming.
const MAX_DELAY: Duration = Duration::from_secs(30);
/// How long after a failure the index is made anew. The disk may be full.
const RETRY: Duration = Duration::from_secs(60);

pub async fn keep_indexed(runtime: Arc<Runtime>) {
    loop {
        let Err(error) = follow(&runtime).await;
        tracing::warn!(%error, "the search index will be made anew; until then a search reads every message");
        Index::delete(&runtime.home.search_index());
        sleep(RETRY).await;
    }
}

async fn follow(runtime: &Arc<Runtime>) -> Result<std::convert::Infallible> {
    let forgotten = runtime.waiters.subscribe([FORGOTTEN.any()]);
    let latest = || *runtime.cursor.borrow();
    // The event up to which the index is known to be complete, and when that was the latest.
    let (mut indexed, mut kept_up) = (0, Instant::now());
    let mut must_review = true;
    loop {
        if must_review
            && runtime.home.search_index().exists()
            && !with_index(runtime, Index::drop_forgotten).await?
        {
            Index::delete(&runtime.home.search_index());
            indexed = 0;
        }
        let before = latest();
        must_review = tokio::time::timeout(LOOK_EVERY, forgotten.changed()).await.is_ok();
        let target = latest();
        if target - indexed < FEW {
            kept_up = Instant::now();
            continue;
        }
        let may_go_on = || latest() - before < FEW || kept_up.elapsed() > MAX_DELAY;
        while !must_review && may_go_on() {
            if !with_index(runtime, Index::add_page).await? {
                (indexed, kept_up) = (target, Instant::now());
                break;
            }
        }
    }
}

/// Its connections are closed afterwards, so that an idle node holds none of their memory.
async fn with_index(runtime: &Runtime, work: fn(&Index, &Db) -> Result<bool>) -> Result<bool> {
    let home = runtime.home.clone();
    blocking(move || {
        let index = Index::create_or_open(&home.search_index())?;
        Readers::new(home.store()).with(|store| work(&index, store))
    })
    .await
}

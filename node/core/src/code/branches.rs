//! Deleting the branches whose work the user has taken in.

use std::{collections::BTreeMap, ops::ControlFlow, path::PathBuf, sync::Arc};

use bedo_api::{
    Result,
    code::{DeletedBranches, TidyBranches},
    config::resolve_dir,
};

use crate::{
    access::Caller,
    git::branches::{self, Landed},
    node::{
        Runtime, blocking,
        operation::{Items, Wait, register},
    },
    store::{Cbor, Db},
    tasks::Task,
};

/// By checkout, the changes that this machine's tasks have brought back.
fn landed(db: &Db) -> Result<BTreeMap<PathBuf, Vec<Landed>>> {
    let mut landed = BTreeMap::<_, Vec<_>>::new();
    db.each("SELECT task FROM tasks", &[], |Cbor(task): Cbor<Task>| {
        if let Ok((source, changes, raw_tip)) = task.into_changes() {
            landed.entry(source.top).or_default().push(Landed { changes, raw_tip });
        }
        ControlFlow::Continue(())
    })?;
    Ok(landed)
}

register!(Wait for TidyBranches);
impl Wait for TidyBranches {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<DeletedBranches> {
        let mut checkouts = runtime.read(landed).await?;
        for folder in runtime.engine.run(|_, tx| Ok(tx.config.projects.clone())).await?.values() {
            checkouts.entry(resolve_dir(runtime.home.path(), folder)).or_default();
        }
        blocking(move || {
            let mut branches = Vec::new();
            for (checkout, landed) in checkouts {
                match branches::delete_spent(&runtime.home, &checkout, &landed) {
                    Err(error) if error.code == bedo_api::Code::NotARepository => {}
                    deleted => branches.extend(deleted?),
                }
            }
            Ok(DeletedBranches { branches })
        })
        .await
    }
}

//! Opening and closing the node's web page.

use std::sync::Arc;

use bedo_api::{Result, web::*};

use crate::{
    access::Caller,
    node::{
        Runtime, blocking,
        operation::{Items, Wait, register},
    },
};

register!(Wait for OpenPage);
impl Wait for OpenPage {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Link> {
        blocking(move || runtime.page.open(self.port)).await
    }
}

register!(Wait for ClosePage);
impl Wait for ClosePage {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<()> {
        blocking(move || runtime.page.close()).await
    }
}

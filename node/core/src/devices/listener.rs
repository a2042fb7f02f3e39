//! Keeping the listener for devices in step with the settings under `web`.

use std::{net::SocketAddr, sync::Arc};

use bedo_api::{
    Code, Error, Result,
    config::web::{Origin, Web},
};

use crate::{
    engine::{Effect, FollowUp, Tx},
    node::{Node, Runtime},
    settings::refresh_settings,
};

#[derive(Default)]
pub struct Listener {
    /// The settings that the page's server was last given.
    settings: Web,
    /// Why it does not listen where the person expects.
    pub warning: Option<String>,
}

/// It has no topic, since every follow-up runs after a change of settings.
pub const FOLLOW_SETTINGS: FollowUp<Node> = FollowUp {
    name: "listening for devices",
    after: &[],
    run: |node, tx, _| {
        if node.device_listener.settings != tx.config.web {
            node.device_listener.settings = tx.config.web.clone();
            tx.effect(Publish(tx.config.web.clone()));
        }
        Ok(())
    },
};

struct Publish(Web);

impl Effect for Publish {
    /// Binding a port takes no time, and this way the port is open before `config set` returns.
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        let listening = runtime.page.publish(&self.0);
        let runtime = runtime.clone();
        tokio::spawn(async move { note(&runtime, &self.0, &listening).await });
    }
}

async fn note(runtime: &Runtime, settings: &Web, listening: &Result<Option<SocketAddr>>) {
    let warning = match listening {
        Err(error) => Some(error.in_words()),
        Ok(Some(address)) if settings.port.is_none() && address.port() != Web::USUAL_PORT => {
            Some(format!(
                "port {} is taken, so the page for devices listens on {address} until the node stops; \
             choose a port with `bedo config set web.port N`",
                Web::USUAL_PORT
            ))
        }
        Ok(_) => None,
    };
    let keep = |node: &mut Node, _: &mut Tx| {
        node.device_listener.warning = warning;
        Ok(())
    };
    runtime.engine.post(keep).await;
}

/// The page's public address, and the one on which it listens. A port that was taken earlier is tried again.
pub(super) async fn require(runtime: &Runtime) -> Result<(Origin, SocketAddr)> {
    let settings = runtime
        .engine
        .run(|node, tx| refresh_settings(node, tx).map(|()| tx.config.web.clone()))
        .await?;
    let listening = runtime.page.publish(&settings);
    note(runtime, &settings, &listening).await;
    let elsewhere =
        runtime.engine.run(|node, tx| Ok(super::served_elsewhere(&node.fleet, tx.now))).await?;
    settings.url.zip(listening?).ok_or_else(|| {
        let other = elsewhere.first().map(|name| format!("run `bedo phone --machine {name}`, or "));
        let hint = other.unwrap_or_default()
            + &format!(
                "serve 127.0.0.1:{0} behind your own HTTPS, as with `tailscale serve --bg {0}`, \
             and run `bedo config set web.url https://HOST`",
                settings.port.unwrap_or(Web::USUAL_PORT)
            );
        Error::new(
            Code::WrongState,
            "a phone cannot reach this machine's page, since `web.url` is not set",
            hint,
        )
    })
}

//! `/metrics`, in the text format of Prometheus.

use std::{
    fmt::{Display, Write},
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    routing::get,
};
use bedo_api::{Code, Error, Result, VERSION, fleet::LinkKind};
use tokio::net::TcpListener;

use crate::{
    delivery,
    engine::{Tx, events},
    node::{Node, Runtime},
    tasks::{Run, asker::tasks},
};

pub async fn bind(socket: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(socket).await.map_err(|error| {
        let hint = "free that port or change the setting `metrics`, then restart the node";
        Error::new(Code::ListenFailed, format!("cannot serve metrics on {socket}: {error}"), hint)
    })
}

pub async fn serve(runtime: Arc<Runtime>, listener: TcpListener) {
    let address = listener.local_addr().map(|at| at.to_string()).unwrap_or_default();
    tracing::info!(%address, "serving metrics");
    axum::serve(listener, Router::new().route("/metrics", get(scrape)).with_state(runtime))
        .await
        .ok();
}

async fn scrape(
    State(runtime): State<Arc<Runtime>>,
    headers: HeaderMap,
) -> Result<String, StatusCode> {
    // Guard against DNS rebinding, by which a web page could read what is served on loopback.
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    if !host.starts_with("localhost:") && host.parse::<SocketAddr>().is_err() {
        return Err(StatusCode::FORBIDDEN);
    }
    let mut page = runtime
        .engine
        .run(|node, tx| measure(node, tx))
        .await
        .map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let traffic = runtime.mesh.traffic();
    let ways =
        [("sent", &traffic.sent), ("received", &traffic.received), ("relayed", &traffic.relayed)];
    let bytes = ways.map(|(way, bytes)| (label("way", way), bytes.load(Ordering::Relaxed)));
    page.family("link_bytes_total", "Bytes of frames since the node started", bytes);
    Ok(page.0)
}

/// Every value here is a name or a fixed word, and neither holds a quote or a backslash.
fn label(key: &str, value: impl Display) -> String {
    format!("{{{key}=\"{value}\"}}")
}

struct Exposition(String);

impl Exposition {
    fn family<T: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, T)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.0, "# HELP bedo_{name} {help}\n# TYPE bedo_{name} {kind}").ok();
        samples
            .into_iter()
            .for_each(|(labels, value)| _ = writeln!(self.0, "bedo_{name}{labels} {value}"));
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}

fn measure(node: &Node, tx: &Tx) -> Result<Exposition> {
    let mut page = Exposition(String::new());
    let machines: Vec<_> =
        node.fleet.active(tx.now).map(|member| node.fleet.machine(member.id, tx.now)).collect();
    let links =
        || machines.iter().filter_map(|machine| Some((&machine.name, machine.link.as_ref()?)));
    page.family("info", "The release that runs", [(label("version", VERSION), 1)]);
    page.one("machines", "Machines in the fleet", machines.len());
    page.one(
        "machines_online",
        "Machines that are online",
        machines.iter().filter(|m| m.online).count(),
    );
    let kinds = [("direct", LinkKind::Direct), ("relayed", LinkKind::Relayed)];
    page.family(
        "links",
        "Links to other machines",
        kinds.map(|(name, kind)| {
            (label("kind", name), links().filter(|(_, link)| link.kind == kind).count())
        }),
    );
    page.family(
        "link_round_trip_seconds",
        "As last measured",
        links().filter_map(|(name, link)| Some((label("machine", name), link.rtt_ms? / 1000.0))),
    );
    page.one(
        "tasks_open",
        "Tasks that this machine asked for and that have not ended",
        tasks::count_open(tx.db)?,
    );
    page.one("tasks_running", "Tasks that run here", Run::running(tx.db)?.len());
    page.one(
        "outbox_records",
        "Records that others have yet to acknowledge",
        delivery::waiting(tx.db)?,
    );
    let (records, bytes) = delivery::keeper::server::load(tx.db)?;
    page.one("kept_records", "Sealed records held for others", records);
    page.one("kept_bytes", "Their size", bytes);
    page.one("event_cursor", "The cursor of the latest event", events::latest(tx.db)?);
    Ok(page)
}

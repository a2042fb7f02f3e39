//! The page in the browser. It runs in the node's process, and knows the node only by its socket.
//!
//! Nothing listens until a person asks for a link. From then on the port and the browsers that were
//! let in are kept in the home folder, so an open page outlives a restart of the node.

mod assets;
mod guard;
mod passes;
mod proxy;
mod state;

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};
use bedo_api::{
    Code, Error, Result, Stamp,
    config::Home,
    markdown,
    web::{Link, WebServer},
};
use tokio::sync::watch;

use self::{
    passes::Passes,
    state::{Shared, lock},
};

/// Room for the largest message with every byte escaped.
const MAX_BODY: usize = 8 << 20;

pub struct Server {
    home: Home,
    listening: Mutex<Option<Listening>>,
}

/// Dropping it closes the port, and ends every stream.
struct Listening {
    shared: Arc<Shared>,
    _open: watch::Sender<()>,
}

impl Server {
    pub fn new(home: Home) -> Self {
        Self { home, listening: Mutex::default() }
    }

    /// On port 0 the system chooses. Passes hold only on the port for which they were given.
    fn listen(&self, port: u16) -> io::Result<Listening> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let kept = Passes::load(&self.home, bedo_sys::now()).filter(|kept| kept.port == port);
        let passes = Mutex::new(kept.unwrap_or_else(|| Passes::new(port)));
        let (_open, open) = watch::channel(());
        let shared = Arc::new(Shared { home: self.home.clone(), port, passes, open });

        let service = routes(&shared).into_make_service_with_connect_info::<guard::Peer>();
        let serving = axum::serve(tokio::net::TcpListener::from_std(listener)?, service);
        tokio::spawn(serving.with_graceful_shutdown(shared.closed()).into_future());
        Ok(Listening { shared, _open })
    }

    fn listen_as_before(&self) -> Option<Listening> {
        let port = Passes::load(&self.home, bedo_sys::now()).filter(Passes::are_in_use)?.port;
        self.listen(port)
            .inspect_err(|error| tracing::warn!(%error, port, "the page has lost its port"))
            .ok()
    }
}

impl WebServer for Server {
    fn resume(&self) {
        *lock(&self.listening) = self.listen_as_before();
    }

    fn open(&self, port: Option<u16>) -> Result<Link> {
        let mut listening = lock(&self.listening);
        if listening.is_none() && port.is_none() {
            *listening = self.listen_as_before();
        }
        let shared = match &*listening {
            Some(Listening { shared, .. }) if port.is_none_or(|port| port == shared.port) => shared,
            _ => {
                let port = port.unwrap_or(0);
                &listening
                    .insert(self.listen(port).map_err(|why| cannot_listen(port, &why))?)
                    .shared
            }
        };
        let (key, expires) = lock(&shared.passes).issue_link(bedo_sys::now());
        let url = format!("http://127.0.0.1:{}{}?key={key}", shared.port, guard::ENTRANCE);
        Ok(Link { url, expires: Stamp(expires) })
    }

    fn close(&self) -> Result<()> {
        if let Some(Listening { shared, .. }) = lock(&self.listening).take() {
            *lock(&shared.passes) = Passes::new(shared.port);
        }
        Passes::forget(&self.home)
    }

    fn port(&self) -> Option<u16> {
        lock(&self.listening).as_ref().map(|listening| listening.shared.port)
    }
}

fn routes(shared: &Arc<Shared>) -> Router {
    let render = async |Json(texts): Json<Vec<String>>| {
        let trees = move || Vec::from_iter(texts.iter().map(|text| markdown::parse(text)));
        Json(tokio::task::spawn_blocking(trees).await.unwrap_or_default())
    };
    Router::new()
        .route("/api/{operation}", post(proxy::call))
        .route("/markdown", post(render))
        .route("/assets/{*name}", get(assets::file))
        .fallback(get(assets::shell))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(shared.clone(), guard::check))
        .with_state(shared.clone())
}

fn cannot_listen(port: u16, cause: &io::Error) -> Error {
    let code = match cause.kind() {
        io::ErrorKind::AddrInUse => Code::PortInUse,
        _ => Code::ListenFailed,
    };
    let message = format!("the page cannot listen on 127.0.0.1:{port}: {cause}");
    Error::new(code, message, "name another with --port, or leave that out to get a free one")
}

//! The page in the browser. It runs in the node's process, and knows the node only by its socket.
//!
//! Nothing listens until a person asks for a link. From then on the port and the browsers that were
//! let in are kept in the home folder, so an open page outlives a restart of the node.

mod assets;
mod guard;
mod passes;
mod relay;

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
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
    web::{Link, Page},
};
use tokio::sync::watch;

use self::passes::Passes;

/// Room for the largest message with every byte escaped.
const MAX_BODY: usize = 8 << 20;

pub struct Server {
    home: Home,
    listening: Mutex<Option<Listening>>,
}

/// Dropping it closes the port, and ends every stream.
struct Listening {
    site: Arc<Site>,
    _open: watch::Sender<()>,
}

/// What each request can use.
struct Site {
    home: Home,
    port: u16,
    passes: Mutex<Passes>,
    open: watch::Receiver<()>,
}

impl Site {
    fn closed(&self) -> impl Future<Output = ()> + use<> {
        let mut open = self.open.clone();
        async move { _ = open.changed().await }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        let site = Arc::new(Site { home: self.home.clone(), port, passes, open });

        let service = routes(&site).into_make_service_with_connect_info::<guard::Peer>();
        let serving = axum::serve(tokio::net::TcpListener::from_std(listener)?, service);
        tokio::spawn(serving.with_graceful_shutdown(site.closed()).into_future());
        Ok(Listening { site, _open })
    }

    fn listen_as_before(&self) -> Option<Listening> {
        let port = Passes::load(&self.home, bedo_sys::now()).filter(Passes::are_in_use)?.port;
        self.listen(port)
            .inspect_err(|error| tracing::warn!(%error, port, "the page has lost its port"))
            .ok()
    }
}

impl Page for Server {
    fn resume(&self) {
        *lock(&self.listening) = self.listen_as_before();
    }

    fn open(&self, port: Option<u16>) -> Result<Link> {
        let mut listening = lock(&self.listening);
        if listening.is_none() && port.is_none() {
            *listening = self.listen_as_before();
        }
        let site = match &*listening {
            Some(Listening { site, .. }) if port.is_none_or(|port| port == site.port) => site,
            _ => {
                let port = port.unwrap_or(0);
                &listening.insert(self.listen(port).map_err(|why| cannot_listen(port, &why))?).site
            }
        };
        let (key, expires) = lock(&site.passes).issue_link(bedo_sys::now());
        let url = format!("http://127.0.0.1:{}{}?key={key}", site.port, guard::ENTRANCE);
        Ok(Link { url, expires: Stamp(expires) })
    }

    fn close(&self) -> Result<()> {
        if let Some(Listening { site, .. }) = lock(&self.listening).take() {
            *lock(&site.passes) = Passes::new(site.port);
        }
        Passes::forget(&self.home)
    }
}

fn routes(site: &Arc<Site>) -> Router {
    let render = async |Json(texts): Json<Vec<String>>| {
        let trees = move || Vec::from_iter(texts.iter().map(|text| markdown::parse(text)));
        Json(tokio::task::spawn_blocking(trees).await.unwrap_or_default())
    };
    Router::new()
        .route("/api/{operation}", post(relay::call))
        .route("/markdown", post(render))
        .route("/assets/{*name}", get(assets::file))
        .fallback(get(assets::shell))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn_with_state(site.clone(), guard::check))
        .with_state(site.clone())
}

fn cannot_listen(port: u16, cause: &io::Error) -> Error {
    let code = match cause.kind() {
        io::ErrorKind::AddrInUse => Code::PortInUse,
        _ => Code::ListenFailed,
    };
    let message = format!("the page cannot listen on 127.0.0.1:{port}: {cause}");
    Error::new(code, message, "name another with --port, or leave that out to get a free one")
}

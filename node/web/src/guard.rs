//! Who may ask, and what a browser may do with the answer. Every request passes through here.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
};

use axum::{
    Json,
    extract::{ConnectInfo, Request, State, connect_info::Connected},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
    serve::IncomingStream,
};
use bedo_api::{Code, Error, Reply};
use data_encoding::BASE64;
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, sync::OnceCell};

use crate::{
    passes::{PASS_LASTS, Secrets},
    state::{Shared, lock},
};

pub const ENTRANCE: &str = "/enter";
const PROOF: &str = "bedo-proof";

/// A refused browser cannot load a style sheet, so the refusal has its style inline.
const REFUSAL_STYLE: &str = "html{color-scheme:light dark;font:16px/1.5 system-ui,sans-serif}\
    body{max-width:30rem;margin:22vh auto;padding:0 1.5rem}h1{font-size:1.4rem}\
    h1::first-letter,p::first-letter{text-transform:uppercase}";

/// Nothing loads from elsewhere, nothing inline runs, and no script can turn text into markup.
/// An attached picture is a `blob:`, because its bytes come from an operation and not from a GET.
static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let refusal = BASE64.encode(&Sha256::digest(REFUSAL_STYLE));
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{refusal}'; \
         img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    policy.try_into().expect("the policy is ASCII")
});

const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// The client of one connection. Whose process it is gets looked up once, at its first request.
#[derive(Clone)]
pub struct Peer {
    address: SocketAddr,
    is_stranger: Arc<OnceCell<bool>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // Each line of a stream should leave at once.
        stream.io().set_nodelay(true).ok();
        Self { address: *stream.remote_addr(), is_stranger: Arc::default() }
    }
}

impl Peer {
    async fn is_stranger(&self, port: u16) -> bool {
        let address = self.address;
        let ask = async || {
            let asked = move || bedo_sys::sockets::is_stranger(address, port);
            tokio::task::spawn_blocking(asked).await.unwrap_or(true)
        };
        *self.is_stranger.get_or_init(ask).await
    }
}

#[derive(Clone, Copy)]
enum Refusal {
    OtherSite,
    Stranger,
    SpentLink,
    NoPass,
}

impl Refusal {
    /// None of these words come from the request, so they need no escaping.
    fn answer(self, to_script: bool) -> Response {
        let again = "run `bedo web` in a terminal on this machine for a new link";
        let (status, code, message, hint) = match self {
            Self::OtherSite => {
                (StatusCode::FORBIDDEN, Code::Forbidden, "this request is from another site", again)
            }
            Self::Stranger => (
                StatusCode::FORBIDDEN,
                Code::AgentForbidden,
                "the page is not for other users, or for a process that a task started",
                "open the link in your own browser",
            ),
            Self::SpentLink => (
                StatusCode::UNAUTHORIZED,
                Code::Forbidden,
                "this link has been used, or has expired",
                again,
            ),
            Self::NoPass => {
                (StatusCode::UNAUTHORIZED, Code::Forbidden, "this browser is not signed in", again)
            }
        };
        if to_script {
            let error = Reply::<(), ()>::Error(Error::new(code, message, hint));
            return (status, Json(error)).into_response();
        }
        let hint = hint.replacen('`', "<code>", 1).replacen('`', "</code>", 1);
        let page = format!(
            "<!doctype html><html lang=en><meta name=viewport content='width=device-width'>\
             <title>Bedo Mesh</title><style>{REFUSAL_STYLE}</style><h1>{message}</h1><p>{hint}.</p>"
        );
        (status, Html(page)).into_response()
    }
}

pub async fn check(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let acts = request.method() != Method::GET;
    let judged = async {
        if !is_own_site(request.headers(), shared.port, acts) {
            return Err(Refusal::OtherSite);
        }
        let key = request.uri().query().and_then(|query| query.strip_prefix("key="));
        let key = key.filter(|_| !acts && request.uri().path() == ENTRANCE).map(str::to_owned);
        let has_pass = has_pass(&shared, request.headers(), acts);
        if !has_pass && key.is_none() {
            return Err(Refusal::NoPass);
        }
        // This comes before the link is redeemed, so that another user who has seen the link cannot
        // use it up.
        if peer.is_stranger(shared.port).await {
            return Err(Refusal::Stranger);
        }
        let Some(key) = key else { return Ok(next.run(request).await) };
        match enter(shared.clone(), key).await {
            Some(secrets) => Ok(welcome(shared.port, &secrets)),
            None if has_pass => Ok(Redirect::to("/").into_response()),
            None => Err(Refusal::SpentLink),
        }
    };
    let mut response = judged.await.unwrap_or_else(|refusal| refusal.answer(acts));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, POLICY.clone());
    for (name, value) in HEADERS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Checking `Host` stops DNS rebinding, and checking `Origin` stops requests from another site's
/// page. A request that `acts` must have an `Origin`.
fn is_own_site(headers: &HeaderMap, port: u16, acts: bool) -> bool {
    let host = text(headers, "host").unwrap_or_default();
    ["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{port}"))
        && text(headers, "origin").map_or(!acts, |from| from.strip_prefix("http://") == Some(host))
}

/// Named by the port, so that the pages of several nodes on one host keep their own.
fn cookie_name(port: u16) -> String {
    format!("bedo-{port}")
}

fn has_pass(shared: &Shared, headers: &HeaderMap, acts: bool) -> bool {
    let proof = acts.then(|| text(headers, PROOF).unwrap_or_default());
    // Other local servers set cookies too, and theirs may hold any bytes.
    let jars = headers.get_all(header::COOKIE).iter();
    let jars: Vec<_> = jars.map(|jar| String::from_utf8_lossy(jar.as_bytes())).collect();
    let (own, passes) = (cookie_name(shared.port), lock(&shared.passes));
    let mut cookies = jars.iter().flat_map(|jar| jar.split(';')).filter_map(|c| c.split_once('='));
    cookies.any(|(name, value)| name.trim() == own && passes.admit(value, proof, bedo_sys::now()))
}

async fn enter(shared: Arc<Shared>, key: String) -> Option<Secrets> {
    let redeem = move || {
        let mut passes = lock(&shared.passes);
        let secrets = passes.redeem(&key, bedo_sys::now())?;
        // The page should work on a full disk too, so a pass that cannot be saved is still given.
        if let Err(error) = passes.save(&shared.home) {
            tracing::warn!(%error, "a browser's pass will not outlast this node");
        }
        Some(secrets)
    };
    tokio::task::spawn_blocking(redeem).await.ok().flatten()
}

/// `SameSite=Lax` lets a link from another site open a thread. That is safe because a GET returns
/// only the page's files, and never data.
fn welcome(port: u16, Secrets { cookie, proof }: &Secrets) -> Response {
    let (name, lasts) = (cookie_name(port), PASS_LASTS.as_secs());
    let cookie = format!("{name}={cookie}; Max-Age={lasts}; Path=/; HttpOnly; SameSite=Lax");
    ([(header::SET_COOKIE, cookie)], Redirect::to(&format!("/#proof={proof}"))).into_response()
}

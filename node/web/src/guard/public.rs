//! The guard behind the person's HTTPS proxy. Only the node knows the devices, so it is asked at every request.

use std::sync::Arc;

use axum::{
    Json,
    body::to_bytes,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use bedo_api::{
    Code, Error, Result,
    config::{Home, web::Origin},
    devices::{CheckCookie, DevicePass, PAIRING_PATH, PairDevice},
};
use serde_json::json;

use super::{PROOF, cookies, is_from, refuse_browser, refuse_script, secured, text};
use crate::{assets, socket};

/// With this prefix, a browser takes the cookie only over HTTPS and from this very host.
const COOKIE: &str = "__Host-bedo";
/// The longest that a browser keeps a cookie, in seconds.
const COOKIE_LASTS: u32 = 400 * 86_400;
const MAX_PAIRING_REQUEST: usize = 1 << 10;

pub struct Gate {
    pub home: Home,
    pub origin: Origin,
}

pub async fn check(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let judged = judge(&gate, request, next).await;
    secured(judged.unwrap_or_else(|error| match error.code {
        Code::SignedOut => refuse_script(StatusCode::UNAUTHORIZED, error),
        Code::NodeStopped => refuse_script(StatusCode::SERVICE_UNAVAILABLE, error),
        _ => refuse_script(StatusCode::FORBIDDEN, error),
    }))
}

async fn judge(gate: &Gate, mut request: Request, next: Next) -> Result<Response> {
    let acts = request.method() != Method::GET;
    if !is_from(gate.origin.as_str(), request.headers(), acts) {
        let message = "this request is for another address than the page's";
        let hint = "open the address in the setting `web.url`, through a proxy that passes the Host header on";
        return if acts {
            Err(Error::new(Code::Forbidden, message, hint))
        } else {
            Ok(refuse_browser(StatusCode::FORBIDDEN, message, hint))
        };
    }
    match request.uri().path() {
        PAIRING_PATH if acts => return pair(gate, request).await,
        PAIRING_PATH => return Ok(assets::pairing_page().into_response()),
        path if !acts && assets::is_public(path) => return Ok(next.run(request).await),
        _ => {}
    }
    let cookie = cookies(request.headers(), COOKIE).pop().unwrap_or_default();
    if cookie.is_empty() || !socket::call(&gate.home, &CheckCookie(cookie.clone())).await? {
        // A link from a notification then leads on to its place, once the code has been typed.
        let asking = (StatusCode::UNAUTHORIZED, assets::pairing_page());
        return if acts { Err(Error::not_paired()) } else { Ok(asking.into_response()) };
    }
    // The node checks the whole pass with each operation.
    let proof = text(request.headers(), PROOF).unwrap_or_default().to_owned();
    request.extensions_mut().insert(DevicePass { cookie, proof });
    Ok(next.run(request).await)
}

async fn pair(gate: &Gate, request: Request) -> Result<Response> {
    let replaces = cookies(request.headers(), COOKIE).pop();
    let body = to_bytes(request.into_body(), MAX_PAIRING_REQUEST).await.unwrap_or_default();
    let pairing: PairDevice = serde_json::from_slice(&body)
        .map_err(|_| Error::invalid("this is no code", "type the one that `bedo phone` shows"))?;
    let DevicePass { cookie, proof } =
        socket::call(&gate.home, &PairDevice { replaces, ..pairing }).await?;
    let cookie = format!(
        "{COOKIE}={cookie}; Max-Age={COOKIE_LASTS}; Path=/; Secure; HttpOnly; SameSite=Lax"
    );
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "proof": proof }))).into_response())
}

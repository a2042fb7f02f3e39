//! The page's files, from `node/web/page`, as they are. There is no build step.

use axum::{
    Json,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};

use crate::state::{Shared, Site};

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &[u8])] = embed![
    "icon-180.png",
    "icon-512.png",
    "icon.svg",
    "lib/api.js",
    "lib/app-calls.js",
    "lib/app-host.js",
    "lib/dom.js",
    "lib/files.js",
    "lib/focus.js",
    "lib/fold.js",
    "lib/form.js",
    "lib/frame.js",
    "lib/icons.js",
    "lib/install.js",
    "lib/keys.js",
    "lib/live.js",
    "lib/outbox.js",
    "lib/parts.js",
    "lib/prose.js",
    "lib/query.js",
    "lib/router.js",
    "lib/site.js",
    "lib/stillness.js",
    "lib/storage.js",
    "lib/terminal.js",
    "lib/time.js",
    "main.js",
    "manifest.json",
    "pair.js",
    "royale/controls.js",
    "royale/figures.js",
    "royale/page.js",
    "royale/pen.js",
    "royale/plan.js",
    "royale/riders.js",
    "royale/scenery.js",
    "royale/stage.js",
    "royale/style.css",
    "royale/town.js",
    "royale/visitor.js",
    "royale/words.js",
    "style/apps.css",
    "style/base.css",
    "style/board.css",
    "style/controls.css",
    "style/devices.css",
    "style/files.css",
    "style/pair.css",
    "style/shell.css",
    "style/steps.css",
    "style/terminal.css",
    "style/threads.css",
    "style/work.css",
    "views/access.js",
    "views/alerts.js",
    "views/allowances.js",
    "views/app.js",
    "views/apps.js",
    "views/attachments.js",
    "views/audit.js",
    "views/bedo.js",
    "views/board-filters.js",
    "views/board.js",
    "views/card-answers.js",
    "views/cards.js",
    "views/composer.js",
    "views/conversation.js",
    "views/crews.js",
    "views/devices.js",
    "views/diff.js",
    "views/digest.js",
    "views/distant-task.js",
    "views/grants.js",
    "views/handoff.js",
    "views/market.js",
    "views/memory.js",
    "views/message.js",
    "views/names.js",
    "views/notifications.js",
    "views/output.js",
    "views/patch.js",
    "views/places.js",
    "views/recruit.js",
    "views/requests.js",
    "views/reservations.js",
    "views/routines.js",
    "views/royale.js",
    "views/sandbox.js",
    "views/screen.js",
    "views/search.js",
    "views/secrets.js",
    "views/session.js",
    "views/shared-port.js",
    "views/shell.js",
    "views/step.js",
    "views/steps.js",
    "views/suggestions.js",
    "views/task-card.js",
    "views/tasks.js",
    "views/terminals.js",
    "views/threads.js",
    "views/timeline.js",
    "views/tray.js",
    "views/turns.js",
    "views/unsent.js",
    "views/usage.js",
    "views/workflows.js",
    "views/workspaces.js",
    "worker.js",
];

/// What the page for pairing and the Home Screen need, before a device is paired.
const PUBLIC: [&str; 8] = [
    "icon.svg",
    "icon-180.png",
    "icon-512.png",
    "manifest.json",
    "pair.js",
    "style/base.css",
    "style/controls.css",
    "style/pair.css",
];

pub fn is_public(path: &str) -> bool {
    path.strip_prefix("/assets/").is_some_and(|name| PUBLIC.contains(&name))
}

/// Every view has the same document, whose script reads the address.
pub async fn shell(State(shared): State<Shared>) -> Html<String> {
    let site = match shared.site {
        Site::Local => "local",
        Site::Remote(_) => "remote",
        Site::Device => "device",
    };
    Html(include_str!("../page/index.html").replacen(
        r#"data-site="local""#,
        &format!(r#"data-site="{site}""#),
        1,
    ))
}

pub fn pairing_page() -> Html<&'static str> {
    Html(include_str!("../page/pair.html"))
}

/// The names of all files, which a phone keeps for when it has no connection.
pub async fn list() -> Json<Vec<&'static str>> {
    Json(FILES.iter().map(|(name, _)| *name).collect())
}

pub async fn file(Path(name): Path<String>) -> Response {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("json") => "application/manifest+json",
        Some("png") => "image/png",
        _ => "image/svg+xml",
    };
    // The service worker is among these files, and serves every path.
    ([(header::CONTENT_TYPE.as_str(), kind), ("service-worker-allowed", "/")], *content)
        .into_response()
}

//! The page's files, from `node/web/page`, as they are. There is no build step.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "icon.svg",
    "lib/api.js",
    "lib/dom.js",
    "lib/files.js",
    "lib/fold.js",
    "lib/frame.js",
    "lib/icons.js",
    "lib/live.js",
    "lib/parts.js",
    "lib/prose.js",
    "lib/query.js",
    "lib/router.js",
    "lib/storage.js",
    "lib/terminal.js",
    "lib/time.js",
    "main.js",
    "style/base.css",
    "style/board.css",
    "style/controls.css",
    "style/files.css",
    "style/shell.css",
    "style/steps.css",
    "style/threads.css",
    "style/work.css",
    "views/access.js",
    "views/allowances.js",
    "views/attachments.js",
    "views/bedo.js",
    "views/board.js",
    "views/card-answers.js",
    "views/cards.js",
    "views/composer.js",
    "views/conversation.js",
    "views/diff.js",
    "views/digest.js",
    "views/grants.js",
    "views/handoff.js",
    "views/message.js",
    "views/names.js",
    "views/output.js",
    "views/patch.js",
    "views/recruit.js",
    "views/routines.js",
    "views/sandbox.js",
    "views/search.js",
    "views/secrets.js",
    "views/session.js",
    "views/shared-port.js",
    "views/shell.js",
    "views/step.js",
    "views/steps.js",
    "views/task-card.js",
    "views/tasks.js",
    "views/threads.js",
    "views/timeline.js",
    "views/tray.js",
    "views/turns.js",
    "views/usage.js",
    "views/workspaces.js",
];

/// Every view has the same document, whose script reads the address.
pub async fn shell() -> Html<&'static str> {
    Html(include_str!("../page/index.html"))
}

pub async fn file(Path(name): Path<String>) -> Response {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    ([(header::CONTENT_TYPE, kind)], *content).into_response()
}

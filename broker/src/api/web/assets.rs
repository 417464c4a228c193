//! The files that need no session. They are compiled in, and hold nothing of the crew's.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

macro_rules! assets {
    ($($name:literal),+) => { &[$((concat!("/assets/", $name), include_str!(concat!("../../../web/assets/", $name)))),+] };
}

const FILES: &[(&str, &str)] = assets![
    "icon.svg",
    "page.css",
    "diff.css",
    "main.js",
    "adding.js",
    "attachments.js",
    "away.js",
    "broker.js",
    "comments.js",
    "diff.js",
    "dom.js",
    "forms.js",
    "keys.js",
    "live.js",
    "morph.js",
    "revisions.js",
    "steady.js",
    "theme.js",
    "times.js",
    "typed.js",
    "view.js"
];
const SHELL: &str = include_str!("../../../web/assets/shell.html");

pub fn file_or_shell(path: &str) -> Response {
    let (name, text) = FILES.iter().copied().find(|&(name, _)| name == path).unwrap_or(("", SHELL));
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(CONTENT_TYPE, kind)], text).into_response()
}

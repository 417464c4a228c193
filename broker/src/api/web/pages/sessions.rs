//! The browsers that are signed in.

use askama::Template;
use axum::extract::Path;
use crewline_shared::protocol::{WebSession, request};

use crate::api::web::browser::{Browser, Section};
use crate::api::web::html;
use crate::api::web::replies::{Answer, Done, done};

#[derive(Template)]
#[template(path = "sessions.html")]
struct Sessions {
    sessions: Vec<WebSession>,
    own: String,
}

pub async fn list(browser: Browser) -> Answer {
    let sessions = Sessions { sessions: browser.ask(request::WebSessions).await?, own: browser.session.id.clone() };
    browser.page(Section::Sessions.titled("Sessions"), sessions).await
}

pub async fn end(browser: Browser, Path(id): Path<String>) -> Answer<Done> {
    browser.ask(request::EndWebSessions(Some(id))).await.map(|_| done("That browser is signed out."))?
}

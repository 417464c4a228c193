//! One file a page, with the actions that it offers.

mod adding;
mod board;
mod bots;
mod change;
mod inbox;
mod mail;
mod proposal;
mod reviewing;
mod sessions;
mod specs;
mod spend;
mod tasks;

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Query};
use axum::http::StatusCode;
use axum::routing::{get, post};
use crewline_shared::protocol::{Position, request};
use serde::Deserialize;

use super::browser::Browser;
use super::replies::{Answer, Problem};

/// How long an idle page's request is held. A proxy usually gives up after a minute.
const KEEP_ALIVE: Duration = Duration::from_mins(4);
const KEEP_ALIVE_THROUGH_PROXY: Duration = Duration::from_secs(55);

/// What the owner has typed beside a button.
#[derive(Deserialize)]
pub struct Words {
    #[serde(default)]
    text: String,
}

pub fn routes() -> Router {
    Router::new()
        .route("/", get(board::board))
        .route("/live", get(live))
        .route("/changes", get(board::list).post(adding::add).layer(DefaultBodyLimit::disable()))
        .route("/changes/new", get(adding::form))
        .route("/changes/{id}", get(change::review))
        .route("/changes/{id}/checks", get(change::checks))
        .route("/changes/{id}/activity", get(change::activity))
        .route("/changes/{id}/diff", get(change::diff))
        .route("/changes/{id}/attachments/{place}", get(change::attachment))
        .route("/changes/{id}/comments", post(change::comment))
        .route("/changes/{id}/{action}", post(change::act))
        .route("/inbox", get(inbox::inbox))
        .route("/inbox/read", post(inbox::mark_read))
        .route("/mail", get(mail::list).post(mail::send))
        .route("/mail/{id}", get(inbox::message))
        .route("/mail/{id}/{action}", post(inbox::act))
        .route("/crew", get(bots::list))
        .route("/crews/{crew}/{action}", post(bots::set_crew))
        .route("/bots/{crew}/{handle}", get(bots::bot))
        .route("/bots/{crew}/{handle}/{control}", post(bots::control))
        .route("/tasks", get(tasks::list))
        .route("/tasks/{id}", get(tasks::task))
        .route("/tasks/{id}/{action}", post(tasks::act))
        .route("/spend", get(spend::spend))
        .route("/specs", get(specs::list))
        .route("/specs/{crew}/{*path}", get(specs::document))
        .route("/proposals/{id}", get(proposal::review))
        .route("/proposals/{id}/diff", get(proposal::diff))
        .route("/proposals/{id}/comments", post(proposal::comment))
        .route("/proposals/{id}/{action}", post(proposal::act))
        .route("/sessions", get(sessions::list))
        .route("/sessions/{id}/end", post(sessions::end))
        .fallback(async || Problem::not_found("There is no such page."))
}

/// Answered when the page may be out of date, or else with no content after a while.
async fn live(browser: Browser, Query(seen): Query<Position>) -> Answer<StatusCode> {
    let limit = if browser.is_proxied { KEEP_ALIVE_THROUGH_PROXY } else { KEEP_ALIVE };
    let waiting = browser.session.ended.run_until_cancelled(browser.ask(request::Moved(Some(seen))));
    Ok(match tokio::time::timeout(limit, waiting).await {
        Ok(Some(moved)) => moved.map(|_| StatusCode::OK)?,
        Ok(None) => StatusCode::UNAUTHORIZED,
        Err(_) => StatusCode::NO_CONTENT,
    })
}

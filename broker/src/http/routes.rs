//! One request: who may make it, and how large and slow it may be. rmcp speaks the protocol.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use crewline_shared::ids::Secret;
use crewline_shared::limits;
use crewline_shared::mcp::CrewTools;
use crewline_shared::protocol::Failure;
use http_body_util::BodyExt;
use rmcp::model::{CancelledNotification, JsonRpcNotification};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::bots::{Bot, Bots, REQUESTS_AT_ONCE};
use super::connection::{Connection, READ_TIME};
use super::host::{Exchange, Host, Outcome};
use super::mail::{self, Fate};
use super::site::Site;
use crate::error::Error;
use crate::service::Service;

struct Mcp {
    service: Service,
    site: Site,
    bots: Bots,
    protocol: StreamableHttpService<CrewTools<Host>, NeverSessionManager>,
}

pub fn router(service: Service, site: Site, closing: CancellationToken) -> Router {
    let host = Host { service: service.clone(), closing };
    // `Site` checks Host and Origin, ahead of the token and against a list that can change.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(limits::REQUEST_BYTES);
    let protocol = StreamableHttpService::new(move || Ok(CrewTools(host.clone())), Arc::default(), config);
    Router::new()
        .route("/mcp", any(mcp))
        .route("/mcp/", any(mcp))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "There is only /mcp here.".into()))
        .with_state(Arc::new(Mcp { service, site, bots: Bots::default(), protocol }))
}

async fn mcp(
    State(mcp): State<Arc<Mcp>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
) -> Response {
    if let Err(why) = mcp.site.admit(request.headers(), connection.reached_at) {
        return Refusal(StatusCode::FORBIDDEN, why.into()).into_response();
    }
    let page = request.headers().get(header::ORIGIN).cloned();
    let mut response = match page {
        Some(_) if request.method() == Method::OPTIONS => preflight(),
        _ => mcp.answer(&connection, request).await.into_response(),
    };
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().extend(page.map(|page| (header::ACCESS_CONTROL_ALLOW_ORIGIN, page)));
    response
}

impl Mcp {
    /// A tool call checks its token in its own transaction. So a known bot's token is looked up
    /// separately only where no such call vouches for it, and always before anything is answered.
    async fn answer(&self, connection: &Connection, request: Request) -> Result<Response, Refusal> {
        let token = bearer(request.headers())?;
        let bot = match self.bots.find(&token) {
            Some(bot) => bot,
            None => self.authenticate(&token).await.map(|()| self.bots.add(token))?,
        };
        connection.shows_token();
        let exchange = Exchange::new(bot);
        let response = self.exchange(&exchange, request).await;
        match exchange.take_outcome() {
            Outcome::Unproven => self.authenticate(&exchange.bot.token).await?,
            Outcome::Answered(None) => {}
            Outcome::Answered(Some(mail)) => connection.carries(mail),
            // A cancelled request is owed no response, and HTTP's way to give none is a stream without events.
            Outcome::Cancelled => return Ok([(header::CONTENT_TYPE, "text/event-stream")].into_response()),
        }
        response
    }

    async fn authenticate(&self, token: &Secret) -> Result<(), Refusal> {
        self.service.authenticate(token).await.map_err(|error| match error {
            Error::Refused(why) => {
                self.bots.forget(token);
                Refusal(StatusCode::UNAUTHORIZED, why)
            }
            fault => Refusal(StatusCode::INTERNAL_SERVER_ERROR, fault.for_bot().to_string()),
        })
    }

    async fn exchange(&self, exchange: &Arc<Exchange>, request: Request) -> Result<Response, Refusal> {
        let bot = &exchange.bot;
        let _turn = bot.requests.try_acquire().map_err(|_| {
            let why = format!("A bot may have {REQUESTS_AT_ONCE} requests under way. Wait until one is answered.");
            Refusal(StatusCode::TOO_MANY_REQUESTS, why)
        })?;
        let (mut parts, body) = request.into_parts();
        let (body, _room) = read(body, bot).await?;
        parts.extensions.insert(exchange.clone());
        let response = self.protocol.handle(Request::from_parts(parts, Body::from(body.clone()))).await;
        if response.status() == StatusCode::ACCEPTED {
            self.notified(bot, &body).await;
        }
        Ok(response.map(Body::new))
    }

    /// Without sessions rmcp drops notifications. A legacy client cancels with one and leaves its
    /// request open, where it would take mail that nobody reads.
    async fn notified(&self, bot: &Bot, body: &[u8]) {
        let Ok(notice) = serde_json::from_slice::<JsonRpcNotification<CancelledNotification>>(body) else { return };
        for call in notice.notification.params.request_id.into_iter().flat_map(|request| bot.cancel(request)) {
            mail::report(&self.service, bot, call, Fate::TakenBack).await;
        }
    }
}

fn bearer(headers: &HeaderMap) -> Result<Secret, Refusal> {
    match headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(Secret::new(token)),
        _ => Err(Refusal(
            StatusCode::UNAUTHORIZED,
            "Send the header `Authorization: Bearer TOKEN`. The owner makes a token with `crewline bot token`.".into(),
        )),
    }
}

/// Waits until the bot's other requests leave room for the body, and holds that room.
async fn read(mut body: Body, bot: &Bot) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Refusal> {
    let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, Failure::oversized_request().to_string());
    let most = body.size_hint().exact().unwrap_or(limits::REQUEST_BYTES as u64);
    if most > limits::REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    let mut room = bot.body_bytes.acquire_many(most as u32).await.expect("the semaphore is never closed");
    // The time that it waited for room is not the client's fault.
    let deadline = Instant::now() + READ_TIME;
    let too_slow = |_| {
        Refusal(StatusCode::REQUEST_TIMEOUT, format!("The body took over {} seconds to arrive.", READ_TIME.as_secs()))
    };
    let mut bytes = Vec::new();
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame =
            frame.map_err(|_| Refusal(StatusCode::BAD_REQUEST, "The body is cut off or badly framed.".into()))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limits::REQUEST_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&data);
    }
    let used = room.split(bytes.len());
    Ok((bytes.into(), used))
}

/// A browser asks this, without a token, before it lets a page of an allowed origin call.
fn preflight() -> Response {
    let headers = "authorization, content-type, mcp-protocol-version, mcp-method, mcp-name";
    let allowed = [(header::ACCESS_CONTROL_ALLOW_METHODS, "POST"), (header::ACCESS_CONTROL_ALLOW_HEADERS, headers)];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// Ends the connection too, since the request's body may be unread.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer realm=\"crewline\"")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.0, [(header::CACHE_CONTROL, "no-store"), (header::CONNECTION, "close")], advice, self.1).into_response()
    }
}

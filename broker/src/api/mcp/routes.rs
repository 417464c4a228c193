//! One request: who may make it, and how large and slow it may be. rmcp speaks the protocol.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use crewline_shared::ids::Secret;
use crewline_shared::limits;
use crewline_shared::mcp::CrewTools;
use crewline_shared::protocol::Failure;
use http_body_util::BodyExt;
use rmcp::model::{CancelledNotification, ErrorCode, JsonRpcNotification, RequestId};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::bots::{KnownBot, KnownBots, REQUESTS_AT_ONCE};
use super::streaming;
use super::tools::{CallContext, CallProgress, HttpTools, for_model, request_name};
use crate::api::Api;
use crate::api::http::{AllowedHosts, Connection, READ_TIME, lock};
use crate::auth::{self, TokenHash};
use crate::courier::ledger::{CallName, Report};
use crate::db::RunId;
use crate::error::Error;

/// On every reply, so that no cache gives one bot's reply to another. `Vary` must name each header that `bearer` reads.
pub const CACHE_HEADERS: [(HeaderName, &str); 2] =
    [(header::CACHE_CONTROL, "no-store"), (header::VARY, "Authorization, Origin")];

struct McpRoute {
    api: Api,
    hosts: AllowedHosts,
    bots: KnownBots,
    protocol: StreamableHttpService<CrewTools<HttpTools>, NeverSessionManager>,
}

/// A request that has been read whole. Until it is dropped, it counts against its bot's limits.
struct AdmittedRequest {
    bot: Arc<KnownBot>,
    parts: Parts,
    body: Bytes,
    accepts_stream: bool,
    _permits: (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
}

pub fn router(api: Api, hosts: AllowedHosts, closing: CancellationToken) -> Router {
    let tools = HttpTools { api: api.clone(), closing };
    // `AllowedHosts` checks Host and Origin, ahead of the token and against a list that can change.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(limits::REQUEST_BYTES);
    let protocol = StreamableHttpService::new(move || Ok(CrewTools(tools.clone())), Arc::default(), config);
    Router::new()
        .route("/mcp", any(mcp))
        .route("/mcp/", any(mcp))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "There is only /mcp here.".into()))
        .layer(map_response(async |response: Response| (CACHE_HEADERS, response)))
        .with_state(Arc::new(McpRoute { api, hosts, bots: KnownBots::default(), protocol }))
}

async fn mcp(
    State(route): State<Arc<McpRoute>>,
    Extension(connection): Extension<Arc<Connection>>,
    mut request: Request,
) -> Response {
    // The request goes on to a tool call, which must not keep the connection open.
    request.extensions_mut().remove::<Arc<Connection>>();
    if let Err(why) = route.hosts.check(request.headers(), connection.local_ip) {
        return Refusal(StatusCode::FORBIDDEN, why.into()).into_response();
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let mut response = match origin {
        Some(_) if request.method() == Method::OPTIONS => preflight(),
        _ => route.answer(connection, request).await.into_response(),
    };
    response.headers_mut().extend(origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}

impl McpRoute {
    /// A tool call checks its token in its own transaction. So a known bot's token is looked up
    /// separately only where no such call vouches for it, and always before a result or a refusal is sent.
    async fn answer(self: Arc<Self>, connection: Arc<Connection>, request: Request) -> Result<Response, Refusal> {
        let token = TokenHash::of(&bearer(request.headers())?);
        let bot = match self.bots.find(token) {
            Some(bot) => bot,
            None => self.bots.add(token, self.authenticate(token).await?),
        };
        connection.set_authenticated();
        let request = match admit(bot, request).await {
            Ok(request) => request,
            Err(refusal) => return self.authenticate(token).await.and(Err(refusal)),
        };
        let (body, accepts_stream) = (request.body.clone(), request.accepts_stream);
        let mut running = Box::pin(self.run(connection, request));
        let response = match timeout(streaming::STREAM_AFTER, &mut running).await {
            Ok(response) => response,
            Err(_) => match request_id(&body).filter(|_| accepts_stream) {
                Some(id) => return Ok(streaming::event_stream(async { as_message(id, running.await).await })),
                None => running.await,
            },
        };
        // A cancelled request is owed no JSON-RPC response, and MCP's way to give none is a stream without events.
        Ok(response?.unwrap_or_else(|| match accepts_stream {
            true => [(header::CONTENT_TYPE, "text/event-stream")].into_response(),
            false => StatusCode::NO_CONTENT.into_response(),
        }))
    }

    /// Gives no response if the client cancels the request.
    async fn run(
        self: Arc<Self>,
        connection: Arc<Connection>,
        request: AdmittedRequest,
    ) -> Result<Option<Response>, Refusal> {
        let AdmittedRequest { bot, mut parts, body, accepts_stream, _permits } = request;
        let progress = Arc::<Mutex<CallProgress>>::default();
        parts.extensions.insert(CallContext {
            bot: bot.clone(),
            accepts_stream,
            connection: Arc::downgrade(&connection),
            progress: Arc::downgrade(&progress),
        });
        let response = self.protocol.handle(Request::from_parts(parts, Body::from(body.clone()))).await;
        if response.status() == StatusCode::ACCEPTED {
            self.notified(&bot, &body);
        }
        let CallProgress { token_checked, cancelled, reply } = std::mem::take(&mut *lock(&progress));
        if cancelled {
            return Ok(None);
        }
        if !token_checked {
            self.authenticate(bot.token).await?;
            if opens_client(&body) {
                bot.client_opened();
            }
        }
        if let Some(reply) = reply {
            connection.track(reply);
        }
        Ok(Some(response.map(Body::new)))
    }

    async fn authenticate(&self, token: TokenHash) -> Result<RunId, Refusal> {
        let run = self.api.context.db.unsynced(move |tx| Ok(auth::caller(tx, token)?.run().id)).await;
        run.map_err(|error| match error {
            Error::Refused(..) => {
                self.bots.forget(token);
                Refusal(StatusCode::UNAUTHORIZED, for_model(error).to_string())
            }
            Error::Fault(_) => Refusal(StatusCode::INTERNAL_SERVER_ERROR, for_model(error).to_string()),
        })
    }

    /// Without sessions rmcp drops notifications. A legacy client cancels with one and leaves its
    /// request open, where it would take mail that nobody reads.
    fn notified(&self, bot: &KnownBot, body: &[u8]) {
        let Ok(notice) = serde_json::from_slice::<JsonRpcNotification<CancelledNotification>>(body) else { return };
        if let Some(id) = notice.notification.params.request_id {
            tokio::spawn(self.api.report(bot.token, CallName::Request(request_name(&id)), Report::Cancelled));
        }
    }
}

/// Whether this is a request that a client sends when it starts.
fn opens_client(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_slice::<Message>(body)
        .is_ok_and(|message| ["initialize", "server/discover", "tools/list"].contains(&&*message.method))
}

async fn admit(bot: Arc<KnownBot>, request: Request) -> Result<AdmittedRequest, Refusal> {
    let slot = bot.requests.clone().try_acquire_owned().map_err(|_| {
        let why = format!("A bot may have {REQUESTS_AT_ONCE} requests under way. Wait until one is answered.");
        Refusal(StatusCode::TOO_MANY_REQUESTS, why)
    })?;
    let (mut parts, body) = request.into_parts();
    let (body, room) = read(body, &bot).await?;
    let accepts_stream = streaming::negotiate(&mut parts.headers);
    Ok(AdmittedRequest { bot, parts, body, accepts_stream, _permits: (slot, room) })
}

fn request_id(body: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Message {
        id: RequestId,
    }
    serde_json::from_slice::<Message>(body).ok().map(|message| message.id)
}

/// The JSON-RPC message that ends a stream. Its status has gone out already, so a refusal becomes an error.
async fn as_message(id: RequestId, response: Result<Option<Response>, Refusal>) -> Option<String> {
    let (code, why) = match response.transpose()? {
        Ok(response) => {
            let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
            match response.into_body().collect().await {
                Ok(body) if is_json => return Some(String::from_utf8_lossy(&body.to_bytes()).into_owned()),
                _ => (ErrorCode::INTERNAL_ERROR, "Internal error".into()),
            }
        }
        Err(Refusal(status, why)) if status.is_client_error() => (ErrorCode::INVALID_REQUEST, why),
        Err(Refusal(_, why)) => (ErrorCode::INTERNAL_ERROR, why),
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}}).to_string())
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
async fn read(mut body: Body, bot: &KnownBot) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Refusal> {
    let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, Failure::oversized_request().to_string());
    let most = body.size_hint().exact().unwrap_or(limits::REQUEST_BYTES as u64);
    if most > limits::REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    let mut room = bot.body_bytes.clone().acquire_many_owned(most as u32).await.expect("the semaphore is never closed");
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
        (self.0, [(header::CONNECTION, "close")], advice, self.1).into_response()
    }
}

//! Who gets in. No page or action runs before its request has passed the `Host` list and shown a session.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use crewline_shared::ids::Secret;
use tokio_util::sync::CancellationToken;

use super::browser::Browser;
use super::replies::{self, Problem};
use super::{assets, pages};
use crate::api::Api;
use crate::api::http::{Connection, LOOPBACK, Origin, only_host, without_port};

/// Not `Authorization`, which the owner's proxy may use itself.
const SESSION: &str = "crewline-session";
const LINK: &str = "crewline-link";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types crewline";

const ON_EVERY_REPLY: [(HeaderName, &str); 7] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::VARY, "Crewline-Session, Accept-Encoding"),
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub fn router(api: Api, closing: CancellationToken) -> Router {
    pages::routes()
        .layer(from_fn_with_state((api, closing), admit))
        .layer(axum::middleware::from_fn(replies::compress))
        .layer(map_response(async |response: Response| (ON_EVERY_REPLY, response)))
}

async fn admit(State((api, closing)): State<(Api, CancellationToken)>, mut request: Request, next: Next) -> Response {
    let (headers, sessions, now) = (request.headers(), &api.web.sessions, api.context.db.now());
    let is_proxied = match check_host(headers, api.web.public.borrow().as_ref()) {
        Ok(is_proxied) => is_proxied,
        Err(why) => return (StatusCode::FORBIDDEN, why).into_response(),
    };
    let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let signed_in = match (request.method(), text(SESSION), text(LINK)) {
        (&Method::GET | &Method::HEAD, None, _) => return assets::file_or_shell(request.uri().path()),
        (&Method::POST, earlier, Some(link)) if request.uri().path() == "/sign-in" => {
            let (earlier, browser) =
                (Secret::new(&earlier.unwrap_or_default()), text("user-agent").unwrap_or_default());
            return match sessions.sign_in(&Secret::new(&link), &earlier, &browser, now) {
                Ok(Some(session)) => session.expose().to_owned().into_response(),
                Ok(None) => (StatusCode::UNAUTHORIZED, "This link has been used, or has expired.").into_response(),
                Err(fault) => Problem::from(fault).into_response(),
            };
        }
        (_, session, _) => session.and_then(|session| sessions.check(&Secret::new(&session), now)),
    };
    let Some(signed_in) = signed_in else {
        return (StatusCode::UNAUTHORIZED, "You are not signed in. Run `crewline web`.").into_response();
    };
    request.extensions().get::<Arc<Connection>>().inspect(|connection| connection.set_authenticated());
    let browser = Browser::new(api, signed_in, &request, is_proxied);
    let answering = async {
        request.extensions_mut().insert(browser.await?);
        Ok::<_, Problem>(next.run(request).await)
    };
    match closing.run_until_cancelled(answering).await {
        Some(response) => response.into_response(),
        None => (StatusCode::SERVICE_UNAVAILABLE, "The broker is stopping.").into_response(),
    }
}

/// Returns whether the request has come through a proxy.
fn check_host(headers: &HeaderMap, public: Option<&Origin>) -> Result<bool, &'static str> {
    let host = only_host(headers).unwrap_or_default();
    let is = |name: &str| name.eq_ignore_ascii_case(without_port(host));
    let is_public = public.is_some_and(|public| is(&public.host));
    if !is_public && !LOOPBACK.into_iter().any(is) {
        return Err("This Host is not allowed. The owner can allow it with `crewline config set web-url`.");
    }
    let local = format!("http://{host}").parse().ok().filter(|_| LOOPBACK.into_iter().any(is));
    let is_ours = |origin: Origin| [public, local.as_ref()].contains(&Some(&origin));
    let mut origins = headers.get_all(header::ORIGIN).iter();
    if !origins.all(|origin| origin.to_str().ok().and_then(|origin| origin.parse().ok()).is_some_and(is_ours)) {
        return Err("Another site cannot use this page. If it is your own proxy, see `crewline config set web-url`.");
    }
    Ok(is_public || headers.contains_key("x-forwarded-for"))
}

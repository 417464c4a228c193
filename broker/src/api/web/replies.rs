//! What goes back to the browser: the outcome of an action, a problem, and compression.

use std::io::Write;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use crewline_shared::protocol::RefusalKind::*;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::api::advice::{self, Reader};
use crate::context::off_thread;
use crate::error::Error;

pub type Answer<T = Response> = Result<T, Problem>;

/// It is sent as plain text, which the script shows where the owner is looking.
pub struct Problem(StatusCode, String);

impl Problem {
    pub fn not_found(text: &str) -> Self {
        Self(StatusCode::NOT_FOUND, text.into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Refused(NoSuchCrew | NoSuchBot | NoSuchTask | NoSuchChange | NoSuchSpec | NoSuchProposal, _) => {
                StatusCode::NOT_FOUND
            }
            Error::Refused(Conflict | StaleChange | StaleRevision, _) => StatusCode::CONFLICT,
            Error::Refused(..) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Fault(detail) => {
                tracing::error!("the web page: {detail}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self(status, advice::failure(error, Reader::WebPage).to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// An action has taken effect.
pub struct Done {
    said: String,
    /// The path to show next, if it is another.
    next: Option<String>,
}

pub fn done(said: impl Into<String>) -> Answer<Done> {
    Ok(Done { said: said.into(), next: None })
}

pub fn done_then(said: impl Into<String>, next: String) -> Answer<Done> {
    Ok(Done { said: said.into(), next: Some(next) })
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        (self.next.map(|path| [("crewline-next", path)]), self.said).into_response()
    }
}

/// Off the broker's thread, which a large diff would hold for many milliseconds.
pub async fn compress(request: Request, next: Next) -> Answer {
    let accepts = request.headers().get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
    let accepts = accepts.is_some_and(|codings| codings.split(',').any(|coding| coding.trim() == "gzip"));
    let response = next.run(request).await;
    let is_text = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/") && !kind.as_bytes().starts_with(b"text/plain"));
    if !accepts || !is_text {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.map_err(|error| Error::Fault(error.to_string()))?;
    let packing = off_thread(move || {
        let mut packed = GzEncoder::new(Vec::new(), Compression::new(3));
        packed.write_all(&bytes)?;
        Ok(packed.finish()?)
    });
    parts.headers.remove(CONTENT_LENGTH);
    parts.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    Ok(Response::from_parts(parts, Body::from(packing.await?)))
}

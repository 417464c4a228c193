//! A request from a browser that is signed in: how it asks the broker, and the frame around its page.

use std::pin::Pin;

use askama::Template;
use axum::extract::{FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse};
use crewline_shared::ids::CallId;
use crewline_shared::protocol::{
    Answerable, ChangeView, CrewView, InboxCount, MemberRequest, OwnerRequest, Position, request,
};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::html;
use super::replies::Answer;
use crate::api::{Api, member, owner};
use crate::auth::Actor;
use crate::auth::sessions::SignedIn;
use crate::context::off_thread;
use crate::error::{Error, Result};
use crate::text::names;

#[derive(Clone)]
pub struct Browser {
    pub api: Api,
    pub session: SignedIn,
    /// The one that the URL names, if any.
    pub crew: Option<String>,
    pub is_proxied: bool,
    /// The script names each action, so that one which it repeats takes effect once.
    call: CallId,
    /// For a page: where the logs ended before anything was read, so that no later change is missed.
    position: Option<Position>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Board,
    Inbox,
    Crew,
    Specs,
    Sessions,
}

/// What the frame and the script need to know of a page.
pub struct About {
    pub section: Section,
    pub title: String,
    /// A page is not replaced by one with another revision until the owner asks. 0 for none.
    pub revision: u32,
    pub shows_steps: bool,
}

impl Section {
    fn path(self) -> &'static str {
        match self {
            Self::Board | Self::Sessions => "/",
            Self::Inbox => "/inbox",
            Self::Crew => "/crew",
            Self::Specs => "/specs",
        }
    }

    pub fn titled(self, title: impl Into<String>) -> About {
        About { section: self, title: title.into(), revision: 0, shows_steps: false }
    }
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame {
    about: About,
    crews: Vec<CrewView>,
    crew: Option<String>,
    inbox: InboxCount,
    content: String,
}

impl<S: Sync> FromRequestParts<S> for Browser {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.remove().ok_or(StatusCode::UNAUTHORIZED)
    }
}

impl Browser {
    pub fn new(
        api: Api,
        session: SignedIn,
        request: &Request,
        is_proxied: bool,
    ) -> impl Future<Output = Result<Self>> + use<> {
        #[derive(Default, Deserialize)]
        struct Chosen {
            crew: Option<String>,
        }
        let Query(Chosen { crew }) = Query::try_from_uri(request.uri()).unwrap_or_default();
        let call = request.headers().get("crewline-call").and_then(|id| id.to_str().ok()?.parse().ok());
        let (crew, call) = (crew.filter(|crew| !crew.is_empty()), call.map_or_else(CallId::fresh, CallId));
        let (mut browser, is_page) =
            (Self { api, session, crew, is_proxied, call, position: None }, request.method() == Method::GET);
        async move {
            if is_page {
                browser.position = Some(browser.ask(request::Moved(None)).await?);
            }
            Ok(browser)
        }
    }

    /// The same request that the command line makes.
    pub async fn ask<R: Answerable + Into<OwnerRequest>>(&self, request: R) -> Result<R::Reply> {
        Ok(serde_json::from_str(self.as_owner(request.into()).await?.get())?)
    }

    pub async fn ask_as_member<R: Answerable + Into<MemberRequest>>(&self, request: R) -> Result<R::Reply> {
        let answering = member::answer(&self.api.context, Actor::Owner(self.session.owner), self.call, request.into());
        Ok(serde_json::from_str(Box::pin(answering).await?.get())?)
    }

    fn as_owner(&self, request: OwnerRequest) -> Pin<Box<dyn Future<Output = Result<Box<RawValue>>> + Send + '_>> {
        Box::pin(owner::answer(&self.api, self.session.owner, self.call, request))
    }

    /// Every crew, or the one that the URL names.
    pub async fn crews(&self) -> Result<Vec<CrewView>> {
        let mut crews = self.ask(request::Crews).await?;
        crews.retain(|crew| self.crew.as_ref().is_none_or(|name| names::handle(name) == names::handle(&crew.name)));
        Ok(crews)
    }

    /// Oldest first.
    pub async fn open_changes(&self, crew: Option<String>) -> Result<Vec<ChangeView>> {
        let (mut changes, mut after) = (Vec::new(), None);
        loop {
            let page = self.ask(request::Changes { crew: crew.clone(), all: false, after }).await?;
            changes.extend(page.items);
            if !page.more {
                return Ok(changes);
            }
            after = Some(page.next);
        }
    }

    pub async fn page(&self, about: About, content: impl Template + Send + 'static) -> Answer {
        let counting = self.ask(request::CountInbox { crew: self.crew.clone() });
        let (crews, inbox) = tokio::try_join!(self.ask(request::Crews), counting)?;
        let position = self.position.map_or(String::new(), |Position { event, step }| match step {
            Some(step) if about.shows_steps => format!("event={event}&step={step}"),
            _ => format!("event={event}"),
        });
        let crew = self.crew.clone();
        let page = fragment(move || Ok(Frame { about, crews, crew, inbox, content: content.render()? })).await?;
        Ok(([("crewline-position", position)], page).into_response())
    }
}

/// Made and rendered off the broker's thread.
pub async fn fragment<T: Template>(make: impl FnOnce() -> Result<T> + Send + 'static) -> Answer {
    Ok(Html(off_thread(move || Ok(make()?.render()?)).await?).into_response())
}

impl From<askama::Error> for Error {
    fn from(error: askama::Error) -> Self {
        Self::Fault(format!("a template: {error}"))
    }
}

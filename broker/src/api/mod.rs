//! Adapters: they turn requests into operations, and errors into what their reader can use. They hold no rule and no SQL.

pub mod advice;
mod bot;
pub mod http;
pub mod mcp;
mod member;
mod owner;
pub mod socket;
pub mod web;

use std::sync::Arc;

use crewline_shared::ids::Secret;
use crewline_shared::mcp::Toolset;
use crewline_shared::protocol::{Answerable, Request};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::watch;

use crate::auth::{self, Actor, Owner, TokenHash};
use crate::context::Context;
use crate::courier::ledger::{self, CallName, Carrier, Report};
use crate::db::{Durability, Tx};
use crate::error::Result;
use crate::history::SearchIndex;
use crate::specs::Specs;
use crate::tools;

/// All that a request can reach.
#[derive(Clone)]
pub struct Api {
    pub context: Context,
    pub specs: Specs,
    search: SearchIndex,
    owner_key: TokenHash,
    http: Arc<watch::Sender<HttpStatus>>,
    web: Arc<web::Web>,
}

#[derive(Clone, Default)]
pub struct HttpStatus {
    /// Where it listens.
    pub url: Option<String>,
    /// Why it does not, although it should.
    pub problem: Option<String>,
}

impl Api {
    pub fn new(context: Context, owner_key: &Secret) -> Self {
        Self {
            specs: Specs::new(context.db.clone(), context.home.specs()),
            search: SearchIndex::at(context.home.search_index()),
            owner_key: TokenHash::of(owner_key),
            http: Arc::default(),
            web: Arc::new(web::Web::new(&context.home)),
            context,
        }
    }

    pub fn http_status(&self) -> HttpStatus {
        self.http.borrow().clone()
    }

    /// `carrier` holds the call's id, and says how its reply travels.
    pub async fn answer(&self, secret: &Secret, carrier: Carrier, request: Request) -> Result<Box<RawValue>> {
        let (token, owner) = (TokenHash::of(secret), || Owner::by_key(secret, self.owner_key));
        match request {
            Request::Bot(request) => bot::answer(self, token, carrier, request).await,
            Request::AsBot(request) => member::answer(&self.context, Actor::Bot(token), carrier.call, request).await,
            Request::AsOwner(request) => {
                member::answer(&self.context, Actor::Owner(owner()?), carrier.call, request).await
            }
            Request::Owner(request) => owner::answer(self, owner()?, carrier.call, *request).await,
        }
    }

    /// Tells the ledger what became of a reply. The report is queued before this returns, and so comes before
    /// any call that arrives later. While the future is polled it outlasts faults, or the mail would stay handed for good.
    pub fn report(&self, token: TokenHash, call: CallName, report: Report) -> impl Future<Output = Result<()>> + use<> {
        let operation = move |tx: &Tx| ledger::report(tx, auth::caller(tx, token)?.run(), call, report);
        self.context.db.insist(Durability::Unsynced, operation)
    }

    pub async fn toolset(&self, token: TokenHash) -> Result<Toolset> {
        self.context.db.unsynced(move |tx| tools::toolset(tx, &auth::caller(tx, token)?)).await
    }
}

/// Answers a request with the reply type that the protocol gives it, so that no other can be sent.
async fn reply<R: Answerable, F: Future<Output = Result<R::Reply>>>(
    request: R,
    handle: impl FnOnce(R) -> F,
) -> Result<Box<RawValue>> {
    Ok(to_raw_value(&handle(request).await?)?)
}

//! Streamable HTTP at `/mcp`: where it listens, as the options and the configuration say.

mod bots;
mod repeats;
mod replies;
mod routes;
mod streaming;
mod tools;

use crewline_shared::protocol::Config;
pub(super) use replies::TrackedReply;
pub(super) use routes::CACHE_HEADERS;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::http::{Address, AllowedHosts, Listener, Origin};
use super::{Api, HttpStatus};
use crate::crews;
use crate::db::{Durability, Signal, Tx};

/// Each of these that is given replaces the stored setting for one run.
#[derive(Clone, Default)]
pub struct HttpOptions {
    pub address: Option<Address>,
    pub origins: Vec<Origin>,
}

/// Listens where the options or the configuration say, or nowhere.
pub struct Endpoint {
    api: Api,
    options: HttpOptions,
    origins: watch::Sender<Vec<Origin>>,
    listener: Option<Listener>,
    changed: Signal,
}

impl Endpoint {
    /// Fails only for an address among the options: a stored one must not keep the broker from starting.
    pub async fn open(api: Api, options: HttpOptions) -> Result<Self, String> {
        let (config, changed) = api.context.db.unsynced(config).await.map_err(|error| error.to_string())?;
        let mut endpoint = Self { api, options, origins: watch::Sender::default(), listener: None, changed };
        match endpoint.follow(&config).await {
            Err(problem) if endpoint.options.address.is_some() => return Err(problem),
            outcome => endpoint.report(outcome.err()),
        }
        Ok(endpoint)
    }

    pub async fn serve(mut self, closing: CancellationToken) {
        while closing.run_until_cancelled(self.changed.fired()).await.is_some() {
            let next = closing.run_until_cancelled(self.api.context.db.insist(Durability::Unsynced, config)).await;
            let Some(Ok((config, changed))) = next else { break };
            self.changed = changed;
            let outcome = self.follow(&config).await;
            self.report(outcome.err());
        }
        if let Some(listener) = self.listener {
            listener.close().await;
        }
    }

    async fn follow(&mut self, config: &Config) -> Result<(), String> {
        let wanted = self.wanted(config);
        let address = wanted.as_ref().ok().and_then(|wanted| wanted.address.as_ref());
        if let Some(listener) = self.listener.take_if(|listener| Some(listener.address()) != address) {
            self.api.http.send_modify(|status| status.url = None);
            listener.close().await;
        }
        let HttpOptions { address, origins } = wanted?;
        self.origins.send_replace(origins);
        if let (Some(address), None) = (address, &self.listener) {
            let hosts = AllowedHosts { own_host: address.host.clone(), origins: self.origins.subscribe() };
            let listener = Listener::open(&address, |closing| routes::router(self.api.clone(), hosts, closing)).await;
            self.listener = Some(listener.map_err(|error| format!("cannot listen on {address}: {error}"))?);
        }
        Ok(())
    }

    fn wanted(&self, config: &Config) -> Result<HttpOptions, String> {
        let mut wanted = self.options.clone();
        if wanted.address.is_none() {
            wanted.address = config.http.as_deref().map(str::parse).transpose()?;
        }
        if wanted.origins.is_empty() {
            wanted.origins = config.origins.iter().map(|origin| origin.parse()).collect::<Result<_, _>>()?;
        }
        Ok(wanted)
    }

    fn report(&self, problem: Option<String>) {
        if let Some(problem) = &problem {
            tracing::error!("HTTP is off: {problem}");
        }
        let url = self.listener.as_ref().map(|listener| listener.url() + "/mcp");
        self.api.http.send_replace(HttpStatus { url, problem });
    }
}

/// The configuration, and a signal for when it changes.
fn config(tx: &Tx) -> crate::error::Result<(Config, Signal)> {
    Ok((crews::config(tx)?, crews::next_config(tx)))
}

/// Says what is wrong with the HTTP settings, before they are stored.
pub fn check(config: &Config) -> Result<(), String> {
    config.http.iter().try_for_each(|address| address.parse::<Address>().map(drop))?;
    config.origins.iter().try_for_each(|origin| origin.parse::<Origin>().map(drop))
}

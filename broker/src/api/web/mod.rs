//! The owner's web page, on a port of its own. Its templates, style and script are in `broker/web/`.
//!
//! Every URL gives the same empty shell to a request with no session. The shell's script asks for that URL again with
//! the session in a header, and shows the HTML that it gets. There is no cookie, since a browser sends those to every
//! port of a host.

mod assets;
mod browser;
mod gate;
pub mod html;
mod pages;
mod replies;

use crewline_shared::home::Home;
use crewline_shared::protocol::{Config, WebLink};
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::http::{Address, LOOPBACK, Listener, Origin};
use super::{Api, HttpStatus};
use crate::auth::sessions::Sessions;
use crate::auth::{Owner, secrets};
use crate::crews;
use crate::db::{Durability, Signal, Tx};
use crate::error::{Result, refuse};

/// The first of the 8,192 ports that it picks from. They lie below those that outgoing connections take.
const FIRST_PORT: u16 = 21_000;

pub struct Web {
    pub sessions: Sessions,
    listener: Mutex<Option<Listener>>,
    status: watch::Sender<HttpStatus>,
    /// The configuration's `web_url`.
    public: watch::Sender<Option<Origin>>,
}

impl Web {
    pub fn new(home: &Home) -> Self {
        let sessions = Sessions::load(home.web_sessions());
        Self { sessions, listener: Mutex::default(), status: Default::default(), public: Default::default() }
    }

    pub fn status(&self) -> HttpStatus {
        self.status.borrow().clone()
    }
}

/// Keeps the port as the configuration says.
pub struct Endpoint {
    api: Api,
    changed: Option<Signal>,
}

pub async fn open(api: Api) -> Endpoint {
    Endpoint { changed: follow_config(&api).await.ok().map(|(_, changed)| changed), api }
}

impl Endpoint {
    pub async fn serve(mut self, closing: CancellationToken) {
        while let Some(changed) = self.changed
            && closing.run_until_cancelled(changed.fired()).await.is_some()
        {
            let next = closing.run_until_cancelled(follow_config(&self.api)).await;
            self.changed = next.and_then(Result::ok).map(|(_, changed)| changed);
        }
        if let Some(listener) = self.api.web.listener.lock().await.take() {
            listener.close().await;
        }
    }
}

async fn follow_config(api: &Api) -> Result<(Config, Signal)> {
    let (web, db) = (&api.web, &api.context.db);
    let mut listener = web.listener.lock().await;
    let reading = db.insist(Durability::Unsynced, |tx: &Tx| Ok((crews::config(tx)?, crews::next_config(tx))));
    let (config, changed) = reading.await?;
    let address = config.web_port.map(|port| Address { host: LOOPBACK[0].into(), port });
    web.public.send_replace(config.web_url.as_ref().and_then(|url| url.parse().ok()));
    if let Some(old) = listener.take_if(|listener| Some(listener.address()) != address.as_ref()) {
        old.close().await;
    }
    let mut problem = None;
    if let (Some(address), None) = (&address, &*listener) {
        match Listener::open(address, |closing| gate::router(api.clone(), closing)).await {
            Ok(opened) => *listener = Some(opened),
            Err(error) => problem = Some(format!("cannot listen on {address}: {error}. Run `crewline web`")),
        }
    }
    let ours: Vec<_> =
        listener.iter().flat_map(|open| config.web_url.clone().into_iter().chain([open.url()])).collect();
    if let Err(fault) = web.sessions.end_all_but(&ours, db.now()) {
        tracing::error!("cannot write the web page's sessions: {fault}");
    }
    web.status.send_replace(HttpStatus { url: listener.as_ref().map(Listener::url), problem });
    Ok((config, changed))
}

/// Has the page listen, on another port if its own is taken, and makes a link that signs in once.
pub async fn link(api: &Api, owner: Owner, public: bool) -> Result<WebLink> {
    let (db, first) = (&api.context.db, follow_config(api).await?.0);
    if public && first.web_url.is_none() {
        refuse!(
            "A phone reaches the page through a tunnel or a TLS proxy of yours. Give its URL first: \
             crewline config set web-url https://HOST"
        );
    }
    let mut config = first.clone();
    for _ in 0..20 {
        if api.web.status().url.is_some() {
            break;
        }
        let (tried, web_port) = (config.web_port, Some(FIRST_PORT + secrets::random_bits(13) as u16));
        let choosing = db.synced(move |tx| match crews::config(tx)? {
            config if config.web_port == tried => crews::set_config(tx, &Config { web_port, ..config }),
            // Another call has just chosen one.
            _ => Ok(()),
        });
        choosing.await?;
        config = follow_config(api).await?.0;
    }
    let HttpStatus { url: Some(local), .. } = api.web.status() else {
        refuse!(Conflict, "The web page finds no port: {}.", api.web.status().problem.unwrap_or_default())
    };
    let proxy = config.web_url.as_ref().map(|url| format!("Have {url} lead to {local}."));
    let remark = match first.web_port.filter(|_| first.web_port != config.web_port) {
        Some(taken) => Some(format!("Port {taken} is taken, so the page has moved. {}", proxy.unwrap_or_default())),
        None => proxy.filter(|_| first.web_port.is_none()),
    };
    let url = config.web_url.filter(|_| public).unwrap_or(local);
    let (secret, expires) = api.web.sessions.new_link(owner, &url, db.now());
    // A fragment is sent to no proxy, and no preview of a link uses it up.
    Ok(WebLink { url: format!("{url}/#sign-in={}", secret.expose()), expires, remark })
}

/// Says what is wrong with the page's settings, and spells its URL as a browser does.
pub fn check(config: &mut Config) -> Result<(), String> {
    if config.web_port == Some(0) {
        return Err("web-port is 1 to 65535. `crewline web` picks one if it is unset.".into());
    }
    let Some(url) = &mut config.web_url else { return Ok(()) };
    let origin: Origin = url.parse()?;
    if !origin.secure && !LOOPBACK.contains(&&*origin.host) {
        return Err("web-url must start with https://, since whoever reads the page's traffic can act as you.".into());
    }
    if url.trim().trim_end_matches('/').matches('/').count() > 2 {
        return Err(format!("The page needs a host of its own, with no path. Write it as {origin}."));
    }
    *url = origin.to_string();
    Ok(())
}

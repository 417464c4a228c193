//! The browsers that may act as the owner. A link works once, and becomes a session. Both are kept only as hashes.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crewline_shared::ids::Secret;
use crewline_shared::protocol::WebSession;
use crewline_shared::time::Time;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Owner, secrets};
use crate::error::{Result, refuse};
use crate::host;
use crate::text::{hex, preview, quoted};

const LINK_LASTS: Duration = Duration::from_mins(5);
const SESSION_LASTS: Duration = Duration::from_hours(30 * 24);
/// A session's use is written down no more often than this.
const USE_NOTED_EVERY: Duration = Duration::from_hours(1);

pub struct Sessions {
    file: PathBuf,
    state: Mutex<State>,
}

struct State {
    sessions: Vec<Session>,
    /// In memory only, so a restart ends them.
    links: Vec<Link>,
}

struct Link {
    hash: String,
    url: String,
    expires: Time,
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    hash: String,
    #[serde(flatten)]
    view: WebSession,
    #[serde(skip)]
    ended: CancellationToken,
}

/// Proof that a request has a session.
#[derive(Clone)]
pub struct SignedIn {
    pub owner: Owner,
    pub id: String,
    pub ended: CancellationToken,
}

fn hash(secret: &Secret) -> String {
    hex(&secrets::hash(secret))
}

impl Sessions {
    /// A file that is missing or cannot be read holds no session.
    pub fn load(file: PathBuf) -> Self {
        let sessions = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { file, state: Mutex::new(State { sessions: sessions.unwrap_or_default(), links: Vec::new() }) }
    }

    fn state(&self, now: Time) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.links.retain(|link| link.expires > now);
        state.sessions.retain(|session| session.view.expires > now);
        state
    }

    fn save(&self, state: &State) -> Result<()> {
        Ok(host::write_private_synced(&self.file, &serde_json::to_vec_pretty(&state.sessions)?)?)
    }

    /// The link's secret, and when it expires. `url` is the page's.
    pub fn new_link(&self, _: Owner, url: &str, now: Time) -> (Secret, Time) {
        let (secret, expires) = (secrets::fresh(""), now + LINK_LASTS);
        self.state(now).links.push(Link { hash: hash(&secret), url: url.into(), expires });
        (secret, expires)
    }

    /// Uses the link up, and returns the session's secret. None if it is no link, or no longer one.
    /// The new session replaces the `earlier` one of that browser.
    pub fn sign_in(&self, link: &Secret, earlier: &Secret, browser: &str, now: Time) -> Result<Option<Secret>> {
        let (mut state, shown) = (self.state(now), hash(link));
        let Some(Link { url, .. }) = state.links.extract_if(.., |link| link.hash == shown).next() else {
            return Ok(None);
        };
        let (secret, id) = (secrets::fresh("crws_"), format!("{:08x}", secrets::random_bits(32)));
        let (browser, expires) = (preview(browser, 200), now + SESSION_LASTS);
        let view = WebSession { id, url, browser, created: now, last_used: now, expires };
        state.sessions.extract_if(.., |session| session.hash == hash(earlier)).for_each(|old| old.ended.cancel());
        state.sessions.push(Session { hash: hash(&secret), view, ended: CancellationToken::new() });
        self.save(&state).map(|()| Some(secret))
    }

    pub fn check(&self, secret: &Secret, now: Time) -> Option<SignedIn> {
        let (mut state, shown) = (self.state(now), hash(secret));
        let session = state.sessions.iter_mut().find(|session| session.hash == shown)?;
        let signed_in = SignedIn { owner: Owner(()), id: session.view.id.clone(), ended: session.ended.clone() };
        if now.since(session.view.last_used) >= USE_NOTED_EVERY {
            session.view.last_used = now;
            // A full disk must not lock the owner out.
            let _ = self.save(&state);
        }
        Some(signed_in)
    }

    pub fn list(&self, _: Owner, now: Time) -> Vec<WebSession> {
        self.state(now).sessions.iter().map(|session| session.view.clone()).collect()
    }

    /// The session whose id starts so, or else all sessions and links.
    pub fn end(&self, owner: Owner, start: Option<&str>, now: Time) -> Result<Vec<WebSession>> {
        let Some(start) = start.map(|start| start.trim().to_ascii_lowercase()) else {
            return self.end_all_but(&[], now);
        };
        let is_meant = |session: &WebSession| !start.is_empty() && session.id.starts_with(&start);
        match self.list(owner, now).into_iter().filter(is_meant).count() {
            0 => refuse!("There is no session {}. `crewline web sessions` lists them.", quoted(&start)),
            1 => self.remove(&mut self.state(now), is_meant),
            _ => refuse!("Several sessions have an id that starts with {}. Give more of it.", quoted(&start)),
        }
    }

    /// Whoever serves a URL next can read the secrets that browsers keep for it. So they end when it is no longer ours.
    pub fn end_all_but(&self, urls: &[String], now: Time) -> Result<Vec<WebSession>> {
        let mut state = self.state(now);
        state.links.retain(|link| urls.contains(&link.url));
        self.remove(&mut state, |session| !urls.contains(&session.url))
    }

    fn remove(&self, state: &mut State, is_meant: impl Fn(&WebSession) -> bool) -> Result<Vec<WebSession>> {
        let ended: Vec<_> = state.sessions.extract_if(.., |session| is_meant(&session.view)).collect();
        ended.iter().for_each(|session| session.ended.cancel());
        if !ended.is_empty() {
            self.save(state)?;
        }
        Ok(ended.into_iter().map(|session| session.view).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_and_a_session_end_at_their_time() {
        let folder = tempfile::tempdir().unwrap();
        let sessions = Sessions::load(folder.path().join("sessions"));
        let [(late, _), (prompt, expires)] = [(); 2].map(|()| sessions.new_link(Owner(()), "url", Time(0)));
        let signed_in_at = Time(expires.0 - 1);
        let secret = sessions.sign_in(&prompt, &late, "", signed_in_at).unwrap().unwrap();
        assert!(sessions.sign_in(&late, &late, "", expires).unwrap().is_none());
        assert!(sessions.check(&secret, Time(0) + SESSION_LASTS).is_some());
        assert!(sessions.check(&secret, signed_in_at + SESSION_LASTS).is_none());
    }
}

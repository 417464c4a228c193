//! What each bot has under way, across all of its connections.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crewline_shared::ids::{CallId, Secret};
use crewline_shared::limits;
use rmcp::model::RequestId;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::lock;
use crate::secrets::{self, Hash};

pub const REQUESTS_AT_ONCE: usize = 256;
const BODY_BYTES_AT_ONCE: usize = 4 * limits::REQUEST_BYTES;
/// How long after its last request a bot can still cancel one that was answered.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
/// A cancellation travels on another connection than its request, and may arrive this much sooner.
const OVERTAKING: Duration = Duration::from_secs(2);

/// The tokens that were valid a short while ago. Being here proves nothing about now.
#[derive(Default)]
pub struct Bots(Mutex<HashMap<Hash, (Arc<Bot>, Instant)>>);

impl Bots {
    pub fn find(&self, token: &Secret) -> Option<Arc<Bot>> {
        let mut bots = lock(&self.0);
        let (bot, seen) = bots.get_mut(&secrets::hash(token))?;
        *seen = Instant::now();
        Some(bot.clone())
    }

    pub fn add(&self, token: Secret) -> Arc<Bot> {
        let mut bots = lock(&self.0);
        bots.retain(|_, (bot, seen)| Arc::strong_count(bot) > 1 || seen.elapsed() < REMEMBERED_FOR);
        bots.entry(secrets::hash(&token)).or_insert_with(|| (Arc::new(Bot::new(token)), Instant::now())).0.clone()
    }

    pub fn forget(&self, token: &Secret) {
        lock(&self.0).remove(&secrets::hash(token));
    }
}

pub struct Bot {
    pub token: Secret,
    pub requests: Semaphore,
    pub body_bytes: Semaphore,
    pulls: Mutex<Pulls>,
}

#[derive(Default)]
struct Pulls {
    open: Vec<Pull>,
    cancelled_early: Vec<(RequestId, Instant)>,
}

/// A call for mail that runs, or whose mail can still be taken back.
struct Pull {
    request: RequestId,
    call: CallId,
    /// `None` once it is answered.
    running: Option<CancellationToken>,
}

impl Bot {
    fn new(token: Secret) -> Self {
        let (requests, body_bytes) = (Semaphore::new(REQUESTS_AT_ONCE), Semaphore::new(BODY_BYTES_AT_ONCE));
        Self { token, requests, body_bytes, pulls: Mutex::default() }
    }

    /// The token fires when the client cancels the request. There is none if it seems to have done so already.
    pub fn begin_pull(&self, request: RequestId, call: CallId) -> Option<CancellationToken> {
        let (mut pulls, cancelled) = (lock(&self.pulls), CancellationToken::new());
        let mut early = pulls.cancelled_early.extract_if(.., |(id, _)| *id == request);
        if early.any(|(_, since)| since.elapsed() < OVERTAKING) {
            return None;
        }
        drop(early);
        // Of those that were answered, the last few can still be cancelled. An id that comes again is a new client's.
        let answered = pulls.open.iter().filter(|pull| pull.running.is_none()).count();
        let stale = answered.saturating_sub(limits::REVOCABLE_REPLIES);
        pulls.open.extract_if(.., |pull| pull.running.is_none()).take(stale).for_each(drop);
        pulls.open.retain(|pull| pull.running.is_some() || pull.request != request);
        pulls.open.push(Pull { request, call, running: Some(cancelled.clone()) });
        Some(cancelled)
    }

    pub fn end_pull(&self, call: CallId, carries_mail: bool) {
        lock(&self.pulls).open.retain_mut(|pull| {
            pull.running.take_if(|_| pull.call == call);
            pull.call != call || carries_mail
        });
    }

    /// Ends the request if it runs. If it was already answered with mail, returns the call to take back.
    pub fn cancel(&self, request: RequestId) -> Vec<CallId> {
        let mut pulls = lock(&self.pulls);
        let named: Vec<Pull> = pulls.open.extract_if(.., |pull| pull.request == request).collect();
        if named.is_empty() {
            pulls.cancelled_early.retain(|(_, since)| since.elapsed() < OVERTAKING);
            if pulls.cancelled_early.len() < REQUESTS_AT_ONCE {
                pulls.cancelled_early.push((request, Instant::now()));
            }
        }
        named.iter().flat_map(|pull| &pull.running).for_each(CancellationToken::cancel);
        named.iter().filter(|pull| pull.running.is_none()).map(|pull| pull.call).collect()
    }
}

//! What each bot has under way, across all of its connections.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crewline_shared::limits;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::repeats::Repeats;
use crate::api::http::lock;
use crate::auth::TokenHash;
use crate::db::RunId;

pub const REQUESTS_AT_ONCE: usize = 256;
const BODY_BYTES_AT_ONCE: usize = 4 * limits::REQUEST_BYTES;

/// Each run that has come over HTTP, by its latest token. That token may have been revoked since.
#[derive(Default)]
pub struct KnownBots(Mutex<HashMap<TokenHash, Arc<KnownBot>>>);

impl KnownBots {
    pub fn find(&self, token: TokenHash) -> Option<Arc<KnownBot>> {
        lock(&self.0).get(&token).cloned()
    }

    pub fn add(&self, token: TokenHash, run: RunId) -> Arc<KnownBot> {
        let mut bots = lock(&self.0);
        bots.retain(|&known, bot| known == token || bot.run != run);
        bots.entry(token).or_insert_with(|| Arc::new(KnownBot::new(token, run))).clone()
    }

    pub fn forget(&self, token: TokenHash) {
        lock(&self.0).remove(&token);
    }
}

pub struct KnownBot {
    pub token: TokenHash,
    run: RunId,
    pub requests: Arc<Semaphore>,
    pub body_bytes: Arc<Semaphore>,
    pub repeats: Repeats,
    /// Names the client that last opened with this token.
    reader: Mutex<Uuid>,
}

impl KnownBot {
    fn new(token: TokenHash, run: RunId) -> Self {
        Self {
            token,
            run,
            requests: Semaphore::new(REQUESTS_AT_ONCE).into(),
            body_bytes: Semaphore::new(BODY_BYTES_AT_ONCE).into(),
            repeats: Repeats::default(),
            reader: Uuid::new_v4().into(),
        }
    }

    pub fn reader(&self) -> Uuid {
        *lock(&self.reader)
    }

    /// HTTP has no sessions here, so a request with which clients open is the only sign of a new one.
    pub fn client_opened(&self) {
        *lock(&self.reader) = Uuid::new_v4();
    }
}

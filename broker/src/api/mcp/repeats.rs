//! Recognises a changing call that a bot repeats because its reply was lost.
//!
//! MCP has no idempotency key, and clients both reuse and renew JSON-RPC ids. So a call is a repeat only if
//! the reply to the bot's latest identical call is known to be lost. It then gets that call's `CallId`.
//! The broker applies an id once, even if both calls are running.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::time::Duration;

use crewline_shared::ids::CallId;
use crewline_shared::mcp::ToolCall;
use tokio::time::Instant;

use crate::api::http::lock;

/// How long after a reply was lost an identical call counts as its repeat.
const REPEAT_WITHIN: Duration = Duration::from_secs(60);
const MOST_REMEMBERED: usize = 1024;

/// One bot's calls whose replies are lost or may yet be, by a hash of the tool and its arguments.
#[derive(Default)]
pub struct Repeats(Mutex<HashMap<u64, LatestCall>>);

struct LatestCall {
    id: CallId,
    lost_at: Option<Instant>,
}

impl LatestCall {
    fn is_stale(&self) -> bool {
        self.lost_at.is_some_and(|time| time.elapsed() >= REPEAT_WITHIN)
    }
}

impl Repeats {
    /// The id that this call runs under. `end` must follow.
    pub fn begin(&self, call: &ToolCall) -> CallId {
        let mut calls = lock(&self.0);
        calls.retain(|_, call| !call.is_stale());
        let key = calls.hasher().hash_one((<&str>::from(call.tool), &call.arguments));
        let id = calls.remove(&key).filter(|earlier| earlier.lost_at.is_some()).map_or_else(CallId::fresh, |e| e.id);
        if calls.len() < MOST_REMEMBERED {
            calls.insert(key, LatestCall { id, lost_at: None });
        }
        id
    }

    pub fn end(&self, id: CallId, reply_lost: bool) {
        lock(&self.0).retain(|_, call| {
            if call.id == id {
                call.lost_at = Some(Instant::now());
            }
            call.id != id || reply_lost
        });
    }
}

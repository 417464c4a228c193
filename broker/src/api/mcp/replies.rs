//! Replies whose loss matters, followed from the tool call until the client has them or the connection breaks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crewline_shared::ids::CallId;
use tokio::time::Instant;

use super::bots::KnownBot;
use crate::api::Api;
use crate::courier::ledger::{CallName, Report};

/// A later reset more likely ends an idle connection than shows that a reply was never read.
const RESET_MEANS_UNREAD_FOR: Duration = Duration::from_secs(10);

/// Why a reply is followed. In doubt, mail counts as lost and a change as answered: either mistake
/// then delivers a message twice, where the opposite one would drop it.
pub enum Stake {
    /// It carries mail, which is offered again if the reply is lost.
    Mail(Box<Api>),
    /// It answers a changing call, which the client may repeat if the reply is lost.
    Change,
}

/// It is settled when it is dropped, and counts as lost unless it was written.
pub struct TrackedReply {
    bot: Arc<KnownBot>,
    call: CallId,
    stake: Stake,
    written_at: Option<Instant>,
}

impl TrackedReply {
    pub fn new(bot: Arc<KnownBot>, call: CallId, stake: Stake) -> Self {
        Self { bot, call, stake, written_at: None }
    }

    pub fn carries_mail(&self) -> bool {
        matches!(self.stake, Stake::Mail(_))
    }

    pub fn is_written(&self) -> bool {
        self.written_at.is_some()
    }

    pub fn written(&mut self) {
        if let (Stake::Mail(api), None) = (&self.stake, self.written_at) {
            tokio::spawn(api.report(self.bot.token, CallName::Id(self.call), Report::Written));
        }
        self.written_at.get_or_insert_with(Instant::now);
    }

    pub fn connection_failed(mut self, error: &io::Error) {
        // A kernel resets a connection that is closed with data unread, or that gets data once closed.
        let reset = matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe);
        if self.carries_mail() || (reset && self.written_at.is_some_and(|at| at.elapsed() < RESET_MEANS_UNREAD_FOR)) {
            self.written_at = None;
        }
    }
}

impl Drop for TrackedReply {
    fn drop(&mut self) {
        let lost = !self.is_written();
        match &self.stake {
            Stake::Mail(api) if lost => {
                drop(tokio::spawn(api.report(self.bot.token, CallName::Id(self.call), Report::Lost)))
            }
            Stake::Mail(_) => {}
            Stake::Change => self.bot.repeats.end(self.call, lost),
        }
    }
}

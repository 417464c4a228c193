//! Naming a message that waits in the inbox for the owner's decision.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{DeliveryState, LogLine, MessageKind};

use crate::context::Context;

#[derive(Clone, Copy, PartialEq)]
pub enum Pending {
    Approval,
    Undelivered,
}

impl Pending {
    /// For a line of the inbox.
    pub fn of(line: &LogLine) -> Option<Self> {
        match (line.delivery, line.kind) {
            (DeliveryState::Dead, _) => Some(Self::Undelivered),
            (_, MessageKind::Approval) => Some(Self::Approval),
            _ => None,
        }
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// The id as `crewline inbox` shows it, or enough of its start
    id: String,
}

impl Target {
    pub async fn find(self, context: &Context, kind: Pending) -> Result<MessageId> {
        if let Ok(id) = self.id.parse() {
            return Ok(id);
        }
        let noun = match kind {
            Pending::Approval => "open approval",
            Pending::Undelivered => "undelivered message",
        };
        let start = format!("msg_{}", self.id.trim().to_lowercase().trim_start_matches("msg_"));
        let lines = context.inbox().await?.into_iter().filter(|line| Pending::of(line) == Some(kind));
        let matches: BTreeSet<_> = lines.map(|line| line.id).filter(|id| id.to_string().starts_with(&start)).collect();
        match matches.first().filter(|_| start != "msg_") {
            Some(&id) if matches.len() == 1 => Ok(id),
            Some(_) => bail!("{} {noun}s have an id that starts with {start}. Give more of it.", matches.len()),
            None => bail!("No {noun} has the id {:?}. `crewline inbox` lists them.", self.id),
        }
    }
}

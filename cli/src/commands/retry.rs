use std::collections::BTreeSet;

use anyhow::{Result, bail};
use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{DeliveryState, OwnerRequest};
use serde_json::json;

use crate::context::Context;
use crate::{output, text};

/// Queue an undelivered message again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline retry msg_1kf3a9q0000")]
pub struct Args {
    /// The message's id as `crewline inbox` shows it, or enough of its start
    id: String,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let id = match self.id.parse() {
            Ok(id) => id,
            Err(_) => find_undelivered(&context, &self.id).await?,
        };
        let bots: Vec<String> = context.client.owner(OwnerRequest::Retry(id)).await?;
        context.options.show(&json!({"id": id, "to": bots}), |_| {
            output::line(format!("Queued {id} again for {}.", text::handles(&bots)))
        })
    }
}

async fn find_undelivered(context: &Context, typed: &str) -> Result<MessageId> {
    let start = format!("msg_{}", typed.trim().to_lowercase().trim_start_matches("msg_"));
    let dead = context.inbox().await?.into_iter().filter(|line| line.delivery == DeliveryState::Dead);
    let matches: BTreeSet<_> = dead.map(|line| line.id).filter(|id| id.to_string().starts_with(&start)).collect();
    match matches.first().filter(|_| start != "msg_") {
        Some(&id) if matches.len() == 1 => Ok(id),
        Some(_) => {
            bail!("{} undelivered messages have an id that starts with {start}. Give more of it.", matches.len())
        }
        None => bail!("No undelivered message has the id {typed:?}. `crewline inbox` lists them."),
    }
}

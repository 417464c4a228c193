use anyhow::Result;
use crewline_shared::protocol::Answer;

use crate::context::Context;
use crate::pending;

/// Refuse what a bot asked about
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline deny msg_1kf3a9q0000 --reason 'Use the staging database'")]
pub struct Args {
    #[command(flatten)]
    target: pending::Target,
    /// Why, or what to do instead; the bot is told
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        super::approve::answer(&context, self.target, Answer::Deny { reason: self.reason }).await
    }
}

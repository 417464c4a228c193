use anyhow::{Result, bail};

use crate::context::Context;

/// Write a crew.toml for this repository
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline init")]
pub struct Args {}

impl Args {
    pub async fn run(self, _context: Context) -> Result<()> {
        bail!("This command is not built yet.")
    }
}

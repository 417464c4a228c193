use anyhow::{Result, bail};

use crate::context::Context;

/// Make the crew match a crew.toml
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline up")]
pub struct Args {}

impl Args {
    pub async fn run(self, _context: Context) -> Result<()> {
        bail!("This command is not built yet.")
    }
}

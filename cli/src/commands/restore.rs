use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::stop::stop_broker;
use crate::context::{Context, Options};
use crate::{input, output};

/// Put a backup in the database's place
///
/// Checks the backup first, then stops the broker. The replaced database is kept.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline restore ~/crewline.backup")]
pub struct Args {
    /// A file that `crewline backup` wrote
    file: PathBuf,
}

impl Args {
    pub fn run(self, options: Options) -> Result<()> {
        let context = Context::from_env(options)?;
        ensure!(
            !context.client.is_bot(),
            "Only the owner can restore a backup, and CREWLINE_TOKEN is set, so you act as a bot."
        );
        let (endpoint, path) = (context.client.endpoint(), input::absolute(&self.file)?);
        ensure!(
            endpoint.socket() == endpoint.home.socket(),
            "CREWLINE_SOCKET names another home's broker. Restore where that broker runs, or unset the variable."
        );
        let stop = || {
            if let Err(error) = super::block_on(stop_broker(endpoint)) {
                output::remark(&format!("{error:#}"));
            }
        };
        let kept = crewline_broker::restore(&endpoint.home, &path, stop)?;
        context.options.show(&json!({"restored": path, "kept": kept}), |_| {
            let screen = output::line(format!("Restored {}.", path.display()));
            kept.iter().fold(screen, |screen, kept| {
                screen.line(format!("The replaced database is kept as {}", kept.display()))
            })
        })
    }
}

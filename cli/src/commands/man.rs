use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::json;

use crate::context::Options;
use crate::{Cli, output};

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline man ~/.local/share/man/man1")]
pub struct Args {
    /// The folder to write them in
    dir: PathBuf,
}

impl Args {
    pub fn run(self, options: &Options) -> Result<()> {
        let dir = self.dir.display().to_string();
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .with_context(|| format!("cannot write the man pages in {dir}"))?;
        options.show(&json!({"dir": dir}), |_| output::line(format!("Wrote the man pages in {dir}")))
    }
}

mod backlog;
mod claude;
mod stage;
mod web;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::context::Options;
use crate::exit::Ending;
use crate::output;
use stage::Stage;

/// Watch a crew work off a backlog, in a throw-away home
///
/// It needs no account: the bots are small scripts, and the repository, the checks and the merge queue are real.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  crewline demo\n  crewline demo --web\n  crewline demo --claude")]
pub struct Args {
    /// Watch two Claude Code bots hand off a task instead, on your own account
    #[arg(long)]
    claude: bool,
    /// Watch it on the web page, and be its owner there, until Ctrl-C
    #[arg(long, conflicts_with = "claude")]
    web: bool,
}

impl Args {
    pub async fn run(self, options: Options) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let mut stage = Stage::new(options.json)?;
        let play = async {
            stage.open().await?;
            match self {
                Self { claude: true, .. } => claude::play(&stage).await,
                Self { web: true, .. } => web::play(&stage).await,
                _ => backlog::play(&stage).await,
            }?;
            if options.json { output::json(&stage.context.tasks(true).await?) } else { Ok(()) }
        };
        let interrupted =
            || if self.web { Ok(()) } else { Err(Ending::Interrupted("The demo was interrupted.".into()).into()) };
        let outcome = tokio::select! {
            outcome = play => outcome,
            _ = interrupt.recv() => interrupted(),
            _ = terminate.recv() => interrupted(),
            _ = hangup.recv() => interrupted(),
        };
        outcome.and(stage.close().await)
    }
}

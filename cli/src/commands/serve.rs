use anyhow::Result;
use crewline_broker::{ServeError, ServeOptions};
use crewline_shared::client::Endpoint;
use crewline_shared::home::Home;
use serde_json::json;

use crate::context::Options;
use crate::output;

/// Run the broker in the foreground
///
/// Any command that needs the broker starts one in the background, so this is mainly for service managers.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  CREWLINE_LOG=debug crewline serve")]
pub struct Args {
    /// Stop a broker that already runs in this home, and take its place
    #[arg(long)]
    replace: bool,
    /// Leave the terminal's session once ready
    #[arg(long, hide = true)]
    detach: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> Result<()> {
        let home = Home::from_env()?;
        let (pid, socket) = (std::process::id(), home.socket().display().to_string());
        // A client that starts the broker waits for this line. If that client has gone, the broker still serves.
        let ready = || {
            let _ = options.show(&json!({"pid": pid, "socket": socket}), |_| {
                output::line(format!("The broker (pid {pid}) listens on {socket}"))
            });
        };
        loop {
            if self.replace {
                super::block_on(super::stop::stop_broker(&Endpoint { home: home.clone(), given_socket: None }))?;
            }
            match crewline_broker::serve(ServeOptions { home: home.clone(), detach: self.detach }, ready) {
                // A client started another one in between.
                Err(ServeError::AlreadyRunning) if self.replace => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

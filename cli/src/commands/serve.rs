use anyhow::Result;
use crewline_broker::{Address, HttpOptions, Origin, ServeError, ServeOptions};
use crewline_shared::client::Endpoint;
use crewline_shared::home::Home;
use serde_json::json;

use crate::context::Options;
use crate::output;

/// Run the broker in the foreground
///
/// Any command that needs the broker starts one in the background, so this is mainly for service managers.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  CREWLINE_LOG=debug crewline serve
  crewline serve --replace --http 8787 --origin https://crew.example.com")]
pub struct Args {
    /// Serve MCP at /mcp on this address for this run; a port alone means 127.0.0.1
    #[arg(long, value_name = "ADDR")]
    http: Option<Address>,
    /// A URL by which a proxy or a web page reaches /mcp; may be repeated
    #[arg(long = "origin", value_name = "URL")]
    origins: Vec<Origin>,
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
        let ready = |url: Option<String>| {
            let _ = options.show(&json!({"pid": pid, "socket": socket, "http": url}), |_| {
                let and_url = url.as_ref().map(|url| format!(" and {url}")).unwrap_or_default();
                output::line(format!("The broker (pid {pid}) listens on {socket}{and_url}"))
            });
        };
        let http = HttpOptions { address: self.http, origins: self.origins };
        loop {
            if self.replace {
                super::block_on(super::stop::stop_broker(&Endpoint { home: home.clone(), given_socket: None }))?;
            }
            match crewline_broker::serve(
                ServeOptions { home: home.clone(), detach: self.detach, http: http.clone() },
                ready,
            ) {
                // A client started another one in between.
                Err(ServeError::AlreadyRunning) if self.replace => {}
                Err(taken @ ServeError::AlreadyRunning) if http.address.is_some() => {
                    output::remark(
                        "Add --replace, or give the running broker the address: crewline config set http ADDR",
                    );
                    return Err(taken.into());
                }
                outcome => return Ok(outcome?),
            }
        }
    }
}

//! `crewline`, the owner's command line. Apart from `serve`, it is a client of the broker's socket.

mod client_configs;
mod commands;
mod context;
mod crew_file;
mod disk;
mod events;
mod exit;
mod following;
mod input;
mod mcp_client;
mod output;
mod pending;
mod progress;
mod render;
mod text;
mod waiting;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// Lets Claude Code bots, and any MCP client, work as a crew
#[derive(Parser)]
#[command(name = "crewline", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(flatten)]
    options: context::Options,
    #[command(subcommand)]
    command: commands::Command,
}

const AFTER_HELP: &str = "\
Example:
  crewline init && crewline up
  crewline change add 'Fix the failing test'

Exit codes:
  0    Success
  1    Refused or failed
  2    Wrong usage
  3    serve: a broker already runs in this home
  4    The task failed, expired or was cancelled; the change is stuck or was dropped
  5    The broker cannot be reached
  130  Interrupted";

pub fn main() -> ExitCode {
    let Cli { options, command } = parse();
    command.run(options).unwrap_or_else(|error| exit::report(&error))
}

fn parse() -> Cli {
    let mut all = Cli::command();
    // clap defers building each command, and the help needs their descriptions.
    all.build();
    Cli::from_arg_matches(&all.get_matches()).unwrap_or_else(|error| error.exit())
}

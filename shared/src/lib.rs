//! The vocabulary that the broker, the shim and the command line share. It holds no SQL.

pub mod account;
pub mod backlog;
pub mod bot;
pub mod client;
pub mod frames;
pub mod home;
pub mod ids;
pub mod limits;
pub mod mcp;
pub mod protocol;
pub mod socket;
pub mod text;
pub mod time;
pub mod vars;

use std::path::{Path, PathBuf};

/// The shim's command, given the path of `crewline`: the program beside it, or else its own `mcp` command.
pub fn shim_command(crewline: &Path) -> (PathBuf, &'static [&'static str]) {
    let beside = crewline.with_file_name("crewline-mcp");
    if beside.exists() { (beside, &[]) } else { (crewline.into(), &["mcp"]) }
}

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

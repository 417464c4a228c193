//! The vocabulary that the broker, the shim and the command line share. It holds no rules and no SQL.

pub mod client;
pub mod frames;
pub mod home;
pub mod ids;
pub mod limits;
pub mod mcp;
pub mod protocol;
pub mod time;
pub mod vars;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

//! The broker. A folder is a feature, with its records, rules, SQL and operations. ARCHITECTURE.md has the map.
//!
//! Calls and the database's writer share one thread. Calls that arrive while a commit is being synced wait
//! in their sockets, and then share the next commit.

mod admin;
mod api;
mod approvals;
mod auth;
mod changes;
mod context;
mod courier;
mod crews;
mod daemon;
mod db;
mod engines;
mod error;
mod events;
#[cfg(fuzzing)]
pub mod fuzzing;
mod history;
mod host;
mod logging;
mod mail;
mod maintenance;
#[cfg(test)]
mod proofs;
mod review;
mod routines;
pub mod rules_api;
mod runs;
mod sandbox;
mod specs;
mod spend;
mod tasks;
mod text;
mod tools;
mod workspaces;

pub use api::http::{Address, Origin};
pub use api::mcp::HttpOptions;
pub use daemon::{ServeError, ServeOptions, remember_account, restore, serve};
pub use host::keeper::keep;
pub use maintenance::carrying_over::CarriedOver;
pub use maintenance::restore::Restored;
pub use sandbox::relay::relay;

//! The broker: the rules, the store, the courier and the engines.
//!
//! It runs on one thread. Calls that arrive while a commit is being synced wait in their sockets,
//! and then share the next commit.

mod checkup;
mod courier;
mod daemon;
mod engines;
mod error;
mod folders;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod logging;
mod model;
mod notifier;
#[cfg(test)]
mod proofs;
mod restore;
mod rules;
pub mod rules_api;
mod secrets;
mod service;
mod socket;
mod specs;
mod store;
mod worktree;

pub use daemon::{ServeError, ServeOptions, serve};
pub use engines::keeper::keep;
pub use http::{Address, HttpOptions, Origin};
pub use restore::restore;

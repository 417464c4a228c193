//! Bots that run with nobody watching, and the owner sitting down with one. All on the real Claude Code.

#[path = "../support/mod.rs"]
mod support;

mod approvals;
mod settings;
mod spend;
mod stage;
mod stalls;
mod supervision;
mod terminal;
mod worktrees;

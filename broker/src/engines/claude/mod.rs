//! Claude Code, headless: one process for as long as there is work, fed on stdin.

pub mod account;
pub mod events;
pub mod launch;
mod meter;
mod permissions;
mod project;
mod session;
mod turns;

pub(super) use session::run;

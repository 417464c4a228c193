//! Drives the built binaries from outside. Everything is real except the model, which is scripted.

// Each test binary, and the benchmark, uses its own part of this module.
#![allow(dead_code, unused_imports)]

mod checks;
mod claude;
mod fixture;
mod lines;
mod mcp;
mod model;
pub mod processes;
mod pty;
mod run;
mod socket;

pub use checks::*;
pub use claude::claude_code;
pub use fixture::{API_KEY, CREW, CREWLINE, Fixture, SHIM, outlast};
pub use mcp::{Era, Shim, ToolResult};
pub use model::{Gate, Model, Reply, Request};
pub use pty::Pty;
pub use run::{Outcome, Running};
pub use socket::RawSocket;

//! Drives the built binaries from outside. Everything is real except the model, which is scripted.

mod binaries;
mod browser;
mod checks;
mod claude;
mod fan_out;
mod fixture;
mod lines;
mod long_note;
mod mcp;
mod model;
mod npm;
pub mod processes;
mod pty;
mod run;
mod servers;
pub mod shop;
mod socket;

pub use binaries::{crewline_bin, shim_bin};
pub use browser::{Browser, DESK, PHONE, Screen, Tab};
pub use checks::*;
pub use claude::claude_code;
pub use fan_out::FanOut;
pub use fixture::{API_KEY, CREW, Fixture, NO_SANDBOX, outlast};
pub use long_note::LongNote;
pub use mcp::{Era, Shim, ToolResult};
pub use model::{Gate, Model, Reply, Request};
pub use pty::Pty;
pub use run::{Outcome, Running};
pub use servers::{free_port, listening, nginx, system};
pub use socket::RawSocket;

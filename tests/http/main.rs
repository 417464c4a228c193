//! `/mcp` over HTTP, and other people's MCP clients on both transports.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod client;
mod configs;
mod interop;
mod limits;
mod listening;
mod mail;
mod wire;

//! The broker, the shim and the command line together. One binary, because linking is slow.

#[path = "../support/mod.rs"]
mod support;

mod scripted_model;

//! `crewline init`, `crewline up` and `crew.toml`, as their pages in the manual show them.

#[path = "../support/mod.rs"]
mod support;

mod init;
mod manual;
mod mistakes;
mod project;
mod up;
mod walkthrough;

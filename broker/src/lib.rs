//! The broker: the rules, the store, the courier and the engines.

use std::ffi::OsString;
use std::process::ExitCode;

use crewline_shared::home::Home;

pub struct ServeOptions {
    pub home: Home,
    /// Leave the terminal's session, and close the standard streams once ready.
    pub detach: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("a broker already runs in this home")]
    AlreadyRunning,
    #[error("{0}")]
    Failed(String),
}

/// Runs the broker until it is stopped. `ready` is called once the socket accepts calls.
pub fn serve(_options: ServeOptions, _ready: impl FnOnce()) -> Result<(), ServeError> {
    Err(ServeError::Failed("the broker is not built yet".into()))
}

/// The hidden `crewline keep` command, which runs one bot's program.
pub fn keep(_arguments: Vec<OsString>) -> ExitCode {
    ExitCode::FAILURE
}

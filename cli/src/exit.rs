//! How a command's error becomes a line on stderr and an exit code.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use crewline_broker::ServeError;
use crewline_shared::client::EXIT_ALREADY_RUNNING;
use crewline_shared::protocol::Failure;

use crate::output;

const TASK_NOT_DONE: u8 = 4;
const UNREACHABLE: u8 = 5;
const INTERRUPTED: u8 = 130;

/// The ways to end early that have an exit code of their own.
#[derive(Debug, thiserror::Error)]
pub enum Ending {
    #[error("{0}")]
    TaskNotDone(String),
    #[error("{0}")]
    Interrupted(String),
    /// Whoever read our output has had enough, as `head` does.
    #[error("stdout was closed")]
    PipeClosed,
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    let code = match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(Ending::PipeClosed), ..) => return ExitCode::SUCCESS,
        (Some(Ending::TaskNotDone(_)), ..) => TASK_NOT_DONE,
        (Some(Ending::Interrupted(_)), ..) => INTERRUPTED,
        (_, Some(Failure::Unreachable(_) | Failure::Stopping), _) => UNREACHABLE,
        (.., Some(ServeError::AlreadyRunning)) => EXIT_ALREADY_RUNNING,
        _ => 1,
    };
    output::remark(&format!("crewline: {error:#}"));
    code.into()
}

/// Passes a child's end on as a shell does.
pub fn of_child(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

//! A program that is given its input, and run to its end.

use std::path::Path;
use std::process::ExitStatus;

use crewline_shared::home::Home;
use crewline_shared::limits;
use crewline_shared::protocol::Launch;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::process::{Pipes, Process};
use crate::error::Result;

/// The longest result, and the newline after it.
const STDOUT_BYTES: usize = limits::BODY_BYTES + 1;

pub struct Exit {
    /// None if it was interrupted, and had to be ended.
    pub status: Option<ExitStatus>,
    /// One byte over the limit if there was more.
    pub stdout: Vec<u8>,
    /// Only its end.
    pub stderr: String,
}

pub async fn run_to_end(
    home: &Home,
    private: &Path,
    launch: Launch,
    input: &str,
    stderr_bytes: usize,
    interrupted: impl Future,
) -> Result<Exit> {
    let (mut process, Pipes { mut stdin, stdout, mut stderr }) = Process::start(home, private, launch)?;
    let (mut output, mut complaint) = (Vec::new(), Vec::with_capacity(2 * stderr_bytes));
    let feed = async move {
        // The program need not read it.
        let _ = stdin.write_all(input.as_bytes()).await;
    };
    // Closing the pipe at the limit ends a program that would print for ever.
    let read = async { stdout.take(STDOUT_BYTES as u64 + 1).read_to_end(&mut output).await };
    let listen = async {
        while stderr.read_buf(&mut complaint).await.is_ok_and(|read| read > 0) {
            if complaint.len() >= 2 * stderr_bytes {
                complaint.drain(..complaint.len() - stderr_bytes);
            }
        }
    };
    let finished = async {
        let ((), read, (), status) = tokio::join!(feed, read, listen, process.exit());
        read.and(status)
    };
    let status = tokio::select! {
        biased;
        _ = interrupted => None,
        status = finished => Some(status),
    };
    process.end().await?;
    let stderr = String::from_utf8_lossy(&complaint[complaint.len().saturating_sub(stderr_bytes)..]).trim().to_owned();
    Ok(Exit { status: status.transpose()?, stdout: output, stderr })
}

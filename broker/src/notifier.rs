//! Runs the owner's notify command when something new waits for them.

use std::process::Stdio;
use std::time::Duration;

use crewline_shared::protocol::{LogLine, MessageKind};
use crewline_shared::vars;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::courier::AFTER_FAULT;
use crate::error::Result;
use crate::rules::text::preview;
use crate::service::Service;

const PATIENCE: Duration = Duration::from_secs(60);
const SHOWN_CHARS: usize = 1000;

pub async fn run(service: Service) {
    loop {
        if notify_once(&service).await.is_err() {
            tokio::time::sleep(AFTER_FAULT).await;
        }
    }
}

/// What piles up during one run of the command goes to the next run together.
async fn notify_once(service: &Service) -> Result<()> {
    let (command, lines) = service.news_for_owner().await?;
    let text: String = lines.iter().map(describe).collect();
    match tokio::time::timeout(PATIENCE, run_command(&command, &text)).await {
        Ok(Ok(status)) if status.success() => {}
        Ok(Ok(status)) => tracing::warn!("the notify command ended with {status}"),
        Ok(Err(error)) => tracing::warn!("the notify command could not run: {error}"),
        Err(_) => tracing::warn!("the notify command was ended after {} s", PATIENCE.as_secs()),
    }
    match lines.last() {
        Some(last) => service.owner_notified(last.id).await,
        None => Ok(()),
    }
}

fn describe(line: &LogLine) -> String {
    let mut action = line.task.map_or(String::new(), |task| format!(" · {task}"));
    if line.kind == MessageKind::Approval {
        action += &format!(" · crewline approve {}", line.id);
    }
    format!("{} from @{} · crew {}{action}: {}\n", line.kind, line.from, line.crew, preview(&line.body, SHOWN_CHARS))
}

async fn run_command(command: &str, text: &str) -> std::io::Result<std::process::ExitStatus> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).env_remove(vars::TOKEN).kill_on_drop(true);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // A command may well not read it.
    let _ = child.stdin.take().expect("piped").write_all(text.as_bytes()).await;
    child.wait().await
}

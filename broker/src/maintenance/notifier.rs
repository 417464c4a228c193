//! Runs the owner's notify command when something new waits for them.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use crewline_shared::protocol::{LogLine, MessageKind};
use crewline_shared::vars;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::sql;
use crate::db::{AFTER_FAULT, Db, Filter, Tx, Wait};
use crate::error::Result;
use crate::host::process;
use crate::text::names::OWNER;
use crate::text::preview;
use crate::{crews, history, mail};

const PATIENCE: Duration = Duration::from_secs(60);
const SHOWN_CHARS: usize = 1000;

pub async fn run(db: Db) {
    let mut failing = None;
    loop {
        if notify_once(&db, &mut failing).await.is_err() {
            tokio::time::sleep(AFTER_FAULT).await;
        }
    }
}

/// What piles up during one run of the command goes to the next run together.
/// `failing` is a command that the owner has been told about. That notice runs it again, so it must not make another.
async fn notify_once(db: &Db, failing: &mut Option<String>) -> Result<()> {
    let News { command, web_url, mut lines } = db.wait(news).await?;
    let Some(last) = lines.last().map(|line| line.id) else { return Ok(()) };
    // Dead mail has a notice of its own.
    lines.retain(|line| line.to == OWNER);
    if let Some(crew) = lines.first().map(|line| line.crew.clone()) {
        let text: String = lines.iter().map(|line| describe(line, web_url.as_deref())).collect();
        let problem = problem_of(&command, &text).await;
        if let Some(problem) = problem.as_ref().inspect(|_| tracing::warn!("the notify command failed"))
            && failing.as_ref() != Some(&command)
        {
            let text = format!("Your notify command {problem}\nChange it with `crewline config set notify`.");
            db.synced(move |tx| tell_owner_in(tx, &crew, &text)).await?;
        }
        *failing = problem.map(|_| command);
    }
    db.unsynced(move |tx| sql::set_notified(tx, last)).await
}

struct News {
    command: String,
    web_url: Option<String>,
    lines: Vec<LogLine>,
}

/// Ready once there is a notify command, and something new waits for the owner.
fn news(tx: &Tx) -> Result<Wait<News>> {
    let config = crews::config(tx)?;
    let web_url = config.best_web_url();
    let Some(command) = config.notify else { return Ok(Wait::Pending(crews::next_config(tx), None)) };
    let lines = history::inbox(tx, Filter::Everything, sql::notified(tx)?)?.items;
    Ok(if lines.is_empty() {
        Wait::Pending(mail::next_for_owner(tx), None)
    } else {
        Wait::Ready(News { command, web_url, lines })
    })
}

fn tell_owner_in(tx: &Tx, crew: &str, text: &str) -> Result<()> {
    crews::crews(tx)?.iter().filter(|known| known.name == crew).try_for_each(|crew| mail::tell_owner(tx, crew.id, text))
}

/// The link comes before any of a bot's words, and signs nobody in.
fn describe(line: &LogLine, web_url: Option<&str>) -> String {
    let mut action = line.task.map_or(String::new(), |task| format!(" · {task}"));
    if line.kind == MessageKind::Approval {
        action += &format!(" · crewline approve {}", line.id);
    }
    if let Some(url) = web_url {
        action += &format!(" · {url}{} ", line.web_path());
    }
    format!("{} from @{} · crew {}{action}: {}\n", line.kind, line.from, line.crew, preview(&line.body, SHOWN_CHARS))
}

async fn problem_of(command: &str, text: &str) -> Option<String> {
    let attempt = async {
        // Unlike a pipe, a file is not kept open by what the command leaves running.
        let mut stderr = tempfile::tempfile()?;
        let ending = match tokio::time::timeout(PATIENCE, run_command(command, text, stderr.try_clone()?)).await {
            Ok(Ok(status)) if status.success() => return Ok(None),
            Ok(status) => process::describe(status?),
            Err(_) => format!("was ended after {} s", PATIENCE.as_secs()),
        };
        let mut said = Vec::new();
        stderr.rewind()?;
        stderr.take(SHOWN_CHARS as u64).read_to_end(&mut said)?;
        Ok(Some(format!("{ending}. {}", preview(&String::from_utf8_lossy(&said), SHOWN_CHARS))))
    };
    attempt.await.unwrap_or_else(|error: io::Error| Some(format!("could not run: {error}.")))
}

async fn run_command(command: &str, text: &str, stderr: File) -> io::Result<std::process::ExitStatus> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).env_remove(vars::TOKEN).kill_on_drop(true);
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(stderr).spawn()?;
    // A command may well not read it.
    let _ = child.stdin.take().expect("piped").write_all(text.as_bytes()).await;
    child.wait().await
}

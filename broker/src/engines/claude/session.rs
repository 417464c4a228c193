//! One headless process, from its start to its end.

use std::time::Duration;

use crewline_shared::frames::{self, Frame, FrameReader};
use crewline_shared::protocol::WatchKind;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use uuid::Uuid;

use super::turns::Turns;
use super::{events, launch};
use crate::engines::process::{self, Pipes, Process};
use crate::engines::{Report, Warnings};
use crate::error::{Error, Result};
use crate::service::{ClaudeStart, Ending, Generation, Service};

/// A longer line, such as a huge tool result, is passed over.
const EVENT_BYTES: usize = 16 << 20;
const STDERR_LINES: usize = 5;
/// How long Claude Code may take to start and connect its tools.
const START_WITHIN: Duration = Duration::from_secs(90);
/// How long it may take to save its conversation and exit.
const EXIT_WITHIN: Duration = Duration::from_secs(5);

pub async fn run(
    service: &Service,
    generation: &Generation,
    start: ClaudeStart,
    warnings: &Warnings,
) -> Result<Report> {
    let conversation = start.conversation.unwrap_or_else(Uuid::new_v4);
    let started = launch::headless(service.home(), generation, &start, conversation).and_then(|(launch, ignored)| {
        let command = (launch.program.as_path(), &launch.arguments[..]);
        Ok((Process::start(service.home(), generation, &start.bot, command, launch.env)?, ignored))
    });
    let ((mut process, Pipes { stdin, stdout, stderr }), ignored) = match started {
        Err(Error::Refused(why)) => return Ok(Ending::CannotStart(why).into()),
        other => other?,
    };
    for warning in ignored {
        warnings.give(warning).await;
    }
    service.live().show(start.id, WatchKind::Event, "waking");
    let (input, lines) = mpsc::unbounded_channel();
    tokio::spawn(feed(stdin, lines));
    let mut turns = Turns::new(service, generation, warnings, start, conversation, input);
    let mut stdout = FrameReader::new(stdout, EVENT_BYTES);
    let session = async {
        let outcome = converse(service, generation, &mut turns, &mut stdout, &mut process).await;
        turns.wind_down();
        // The last events hold receipts, and the cost of an interrupted turn.
        let _ = timeout(EXIT_WITHIN, drain(&mut turns, &mut stdout)).await;
        (outcome, process.end().await)
    };
    let ((outcome, status), complaint) = tokio::join!(session, complaints(stderr, warnings));
    let ending = match outcome? {
        _ if complaint.contains("No conversation found") && !turns.is_ready() => Ending::CannotResume,
        Some(ending) => ending,
        None => turns.crash(format!("Claude Code {}. {complaint}", process::describe(status?)).trim_end().to_owned()),
    };
    service.live().show(generation.bot, WatchKind::Event, &ending.to_string());
    Ok(turns.report(ending))
}

/// None if the process ended by itself.
async fn converse(
    service: &Service,
    generation: &Generation,
    turns: &mut Turns<'_>,
    stdout: &mut FrameReader<ChildStdout>,
    process: &mut Process,
) -> Result<Option<Ending>> {
    let start_by = Instant::now() + START_WITHIN;
    loop {
        let Some(orders) = service.orders(generation, turns.glance()).await? else { return Ok(Some(Ending::Quiet)) };
        let (bell, look_again) = (orders.bell, orders.within.map(|span| Instant::now() + span));
        turns.obey(orders.mail, orders.assigned, orders.rulings);
        loop {
            tokio::select! {
                biased;
                () = service.stopping().cancelled() => return Ok(Some(Ending::Quiet)),
                () = bell.rung() => break,
                () = at(turns.meter_at()) => turns.read_meter(),
                frame = stdout.next() => {
                    let Some(frame) = frame? else { return Ok(None) };
                    let changed = turns.hear(frame).await?;
                    if let Some(ending) = turns.take_ending() {
                        return Ok(Some(ending));
                    }
                    if changed {
                        break;
                    }
                }
                // Stdout can stay open past the end of a keeper that was killed.
                _ = process.exit() => return Ok(None),
                () = at(look_again) => break,
                () = sleep_until(start_by), if !turns.is_ready() => {
                    return Ok(Some(turns.crash("Claude Code did not start and connect its tools in time.".into())));
                }
            }
        }
    }
}

async fn at(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

async fn drain(turns: &mut Turns<'_>, stdout: &mut FrameReader<ChildStdout>) {
    while let Ok(Some(frame)) = stdout.next().await {
        let _ = turns.hear(frame).await;
    }
}

/// On its own task, so that a full pipe never stops events from being read. Stdin closes with the channel.
async fn feed(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<Value>) -> std::io::Result<()> {
    while let Some(line) = lines.recv().await {
        stdin.write_all(&frames::encode(&line)?).await?;
    }
    Ok(())
}

/// Returns stderr's last lines, and tells the owner of allow rules that Claude Code ignores.
async fn complaints(stderr: ChildStderr, warnings: &Warnings) -> String {
    let (mut lines, mut last) = (FrameReader::new(stderr, 4000), Vec::new());
    while let Ok(Some(frame)) = lines.next().await {
        let Frame::Line(line) = frame else { continue };
        let line = String::from_utf8_lossy(&line).trim().to_owned();
        if !events::is_ignored_rule_warning(&line) {
            last.extend((!line.is_empty()).then_some(line));
            last.drain(..last.len().saturating_sub(STDERR_LINES));
        } else {
            warnings
                .give(format!("Claude Code says: {line}\nOr give the bot those rules with `crewline bot set --allow`."))
                .await;
        }
    }
    last.join(" ")
}

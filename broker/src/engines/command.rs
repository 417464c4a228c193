//! The owner's own program, run once for a task: the text on its stdin, the result on its stdout.

use std::process::ExitStatus;

use crewline_shared::home::Home;
use crewline_shared::protocol::{Duty, Launch, Verdict, WatchKind};
use crewline_shared::{limits, vars};

use super::{Command, Commands, Delivery, Event, Events, Start, TaskFacts, TurnEnd};
use crate::error::{Result, keep_refusal, refuse};
use crate::host::{self, Exit, keeper, process};
use crate::workspaces::{Reach, Sandbox, self_test};

const STDERR_BYTES: usize = 4000;
/// The result of a program that printed nothing.
pub const NO_OUTPUT: &str = "(no output)";

pub async fn drive(home: &Home, start: Start, mut commands: Commands, events: Events) -> Result<()> {
    let _ = events.send(Event::Ready).await;
    let Some(Command::Deliver(Delivery { text, task: Some(task), .. })) = commands.recv().await else { return Ok(()) };
    // Only an interruption can follow.
    let exit = async {
        let (launch, _sandbox) = launch(home, &start, task).await?;
        host::run_to_end(home, &start.private, launch, &text, STDERR_BYTES, commands.recv()).await
    };
    let ((verdict, text), broken) = match keep_refusal(exit.await)? {
        Ok(Exit { status: Some(status), stdout, stderr }) => {
            let (verdict, text) = result(status, &stdout, &stderr);
            let verdict = match (start.profile.site.duty, verdict, status.code()) {
                (Some(Duty::Review), Verdict::Done, _) => Verdict::Approve,
                (Some(Duty::Review), _, Some(1)) => Verdict::Revise,
                _ => verdict,
            };
            ((verdict, text), status.code().is_none_or(|code| code >= i32::from(keeper::CANNOT_RUN)))
        }
        Ok(_) => return Ok(()),
        Err(why) => ((Verdict::Failed, format!("This bot cannot run: {why}")), true),
    };
    let _ = events.send(Event::Step(WatchKind::Text, text.clone())).await;
    let _ = events.send(Event::TurnEnded(TurnEnd::Result { verdict, text, broken })).await;
    Ok(())
}

async fn launch(home: &Home, start: &Start, task: TaskFacts) -> Result<(Launch, Option<Sandbox>)> {
    let site = &start.profile.site;
    if site.confined {
        self_test::of_runner(home).await.or_else(|problem| refuse!("{problem}"))?;
    }
    let reach = if site.confined { Reach::SandboxAndCrew } else { Reach::Everything };
    let (mut launch, sandbox) = site.command(home, &start.token, &start.profile.bot.program, reach).await?;
    launch.env.extend([(vars::TASK.into(), task.id.to_string()), (vars::FROM.into(), task.from)]);
    launch.env.extend(site.change.map(|change| (vars::CHANGE.into(), change.to_string())));
    launch.env.extend(task.repeat.then(|| (vars::REPEAT.into(), "1".into())));
    Ok((launch, sandbox))
}

fn result(status: ExitStatus, stdout: &[u8], stderr: &str) -> (Verdict, String) {
    let output = String::from_utf8_lossy(stdout);
    // As in a shell's $(…), the newline that ends the output is not part of it.
    let output = output.strip_suffix('\n').unwrap_or(&output);
    if output.len() > limits::BODY_BYTES {
        let limit = limits::BODY_BYTES >> 10;
        return (
            Verdict::Failed,
            format!("The program printed more than the limit of {limit} KiB. Have it write a file."),
        );
    }
    if status.success() && str::from_utf8(stdout).is_err() {
        return (
            Verdict::Failed,
            "The program printed bytes that are not UTF-8, and a result is text. Have it write a file.".into(),
        );
    }
    if status.success() {
        return (Verdict::Done, if output.trim().is_empty() { NO_OUTPUT } else { output }.to_owned());
    }
    let ending = format!("The program {}.\n{stderr}", process::describe(status));
    let output = &output[..output.floor_char_boundary(limits::BODY_BYTES - ending.len() - 1)];
    (Verdict::Failed, format!("{output}\n{ending}").trim().to_owned())
}

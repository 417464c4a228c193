//! A program that is run to its end: a command bot's task, or a bot's set-up.

use std::collections::BTreeMap;
use std::process::ExitStatus;
use std::time::Duration;

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{Verdict, WatchKind};
use crewline_shared::{limits, vars};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::process::{self, Pipes, Process};
use super::{Report, keeper};
use crate::error::{Error, Result, through_faults};
use crate::model::Bot;
use crate::service::{Assignment, Ending, Generation, Service};

const STDERR_BYTES: usize = 4000;
/// The longest result, and the newline after it.
const STDOUT_BYTES: usize = limits::BODY_BYTES + 1;

const SLOW_SETUP: Duration = Duration::from_secs(600);

struct Exit {
    status: ExitStatus,
    /// One byte over the limit if there was more.
    stdout: Vec<u8>,
    stderr: String,
}

pub async fn run(service: &Service, generation: &Generation, assignment: Assignment) -> Result<Report> {
    let Assignment { bot, task, from, body } = assignment;
    service.live().show(generation.bot, WatchKind::Mail, &format!("{task} from @{from}\n{body}"));
    let env = BTreeMap::from([(vars::TASK.into(), task.to_string()), (vars::FROM.into(), from)]);
    let (outcome, alarm) = match execute(service, generation, &bot, &bot.program, env, Some((task, &body))).await {
        Ok(Some(exit)) => (outcome(&exit), exit.status.code().is_none_or(|code| code >= i32::from(keeper::CANNOT_RUN))),
        Ok(None) => return Ok(Ending::Quiet.into()),
        Err(Error::Refused(why)) => ((Verdict::Failed, format!("This bot cannot run: {why}")), true),
        Err(fault) => return Err(fault),
    };
    service.live().show(generation.bot, WatchKind::Text, &outcome.1);
    // The work is done and may have had effects, so its result is kept through a fault of the store.
    let report = || service.command_exited(generation, task, outcome.clone(), alarm);
    // A broker that is stopping still tries once.
    if let Err(Error::Fault(_)) = report().await {
        service.stopping().run_until_cancelled(through_faults(report)).await;
    }
    Ok(Ending::Quiet.into())
}

pub async fn set_up(service: &Service, generation: &Generation, bot: &Bot, command: String) -> Result<Report> {
    service.live().show(generation.bot, WatchKind::Event, "running the set-up command");
    let shell = ["/bin/sh".into(), "-c".into(), format!("exec >&2\n{command}")];
    let mut running = std::pin::pin!(execute(service, generation, bot, &shell, BTreeMap::new(), None));
    let exit = match timeout(SLOW_SETUP, &mut running).await {
        Ok(exit) => exit,
        Err(_) => {
            let warning = format!(
                "its set-up command has run for {} minutes, and its mail waits. If it hangs, change it with \
                 `crewline bot set --setup`, then `crewline bot restart`.",
                SLOW_SETUP.as_secs() / 60
            );
            tokio::join!(running, service.warn_owner(generation.bot, warning)).0
        }
    };
    let ending = match exit {
        Ok(Some(exit)) if exit.status.success() => {
            service.setup_done(generation.bot, command).await.map(|()| Ending::Quiet)?
        }
        Ok(Some(Exit { status, stderr, .. })) => {
            let last = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(400))..];
            Ending::CannotStart(format!("its set-up command {}: {last}", process::describe(status)))
        }
        Ok(None) => Ending::Quiet,
        Err(Error::Refused(why)) => Ending::CannotStart(why),
        Err(fault) => return Err(fault),
    };
    Ok(ending.into())
}

/// None if it had to be ended first.
async fn execute(
    service: &Service,
    generation: &Generation,
    bot: &Bot,
    command: &[String],
    mut env: BTreeMap<String, String>,
    task: Option<(TaskId, &str)>,
) -> Result<Option<Exit>> {
    let program = process::find(command[0].as_ref(), bot, &bot.dir)?;
    env.extend(process::environment(service.home(), generation, bot));
    let (mut process, pipes) = Process::start(service.home(), generation, bot, (&program, &command[1..]), env)?;
    let Pipes { mut stdin, stdout, stderr } = pipes;
    let feed = async move {
        // The program need not read it.
        let _ = stdin.write_all(task.map_or("", |(_, body)| body).as_bytes()).await;
    };
    let read = async move {
        // Closing the pipe at the limit ends a program that would print for ever.
        let mut bytes = Vec::new();
        stdout.take(STDOUT_BYTES as u64 + 1).read_to_end(&mut bytes).await.map(|_| bytes)
    };
    let finished = async {
        let ((), stdout, stderr, status) =
            tokio::join!(feed, read, process::tail(stderr, STDERR_BYTES), process.exit());
        Ok(Some(Exit { status: status?, stdout: stdout?, stderr }))
    };
    let overruled = through_faults(|| service.overruled(generation, task.map(|(id, _)| id)));
    let exit = tokio::select! {
        biased;
        () = service.stopping().cancelled() => Ok(None),
        exit = finished => exit,
        Ok(()) = overruled => Ok(None),
    };
    process.end().await?;
    exit
}

fn outcome(Exit { status, stdout, stderr }: &Exit) -> (Verdict, String) {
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
    if status.success() {
        return (Verdict::Done, if output.trim().is_empty() { "(no output)" } else { output }.to_owned());
    }
    let ending = format!("The program {}.\n{stderr}", process::describe(*status));
    let output = &output[..output.floor_char_boundary(limits::BODY_BYTES - ending.len() - 1)];
    (Verdict::Failed, format!("{output}\n{ending}").trim().to_owned())
}

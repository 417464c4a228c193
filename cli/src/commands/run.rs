use std::ffi::OsString;
use std::fs::{self, File};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use crewline_shared::ids::CallId;
use crewline_shared::protocol::{Launch, request};
use crewline_shared::vars;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};

use crate::context::Context;
use crate::{exit, output};

/// Claude Code that fails sooner than this never got as far as the conversation.
const AT_ONCE: Duration = Duration::from_secs(30);

/// Open a bot in this terminal, as interactive Claude Code
///
/// It goes on with the same conversation, and mail still reaches it. When you leave, the broker has it back.
/// Exits as Claude Code does.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  crewline run @lead\n  crewline run @lead -- --model opus")]
pub struct Args {
    /// The bot's handle, or the id of a change that it is at work on
    #[arg(value_name = "@BOT")]
    bot: String,
    /// More arguments for Claude Code
    #[arg(last = true)]
    claude_args: Vec<OsString>,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        // This also starts the broker, which makes the lock's folder.
        let bot = context.find_bot(self.bot.clone()).await?;
        ensure!(
            std::io::stdin().is_terminal() && output::is_terminal(),
            "`crewline run` needs a terminal. From a script, use `crewline ask` or `crewline send`."
        );
        let lock = CallId::fresh();
        let _held = Held::at(context.client.endpoint().home.terminal_lock(lock))?;
        let variables = vars::all().map(|(name, _)| name).collect();
        let mut launch = context.client.owner(request::Attach { bot: context.bot(self.bot), lock, variables }).await?;
        let started = Instant::now();
        let mut status = supervise(&launch, &self.claude_args).await?;
        let resume = launch.arguments.iter().position(|argument| argument == "--resume");
        if let Some(flag) = resume.filter(|_| status.code() == Some(1) && started.elapsed() < AT_ONCE) {
            if is_saved(&launch, &launch.arguments[flag + 1]) {
                let reset = format!("crewline bot reset @{}", bot.handle);
                output::remark(&format!("If its conversation cannot be resumed, start a fresh one: {reset}"));
            } else {
                output::remark(&format!("@{}'s conversation is gone, so it starts a fresh one.", bot.handle));
                launch.arguments.drain(flag..flag + 2);
                status = supervise(&launch, &self.claude_args).await?;
            }
        }
        Ok(exit::of_child(status))
    }
}

/// The broker takes the bot back when this lock is released, however we end.
struct Held {
    path: PathBuf,
    file: File,
}

impl Held {
    fn at(path: PathBuf) -> Result<Self> {
        let file = File::create_new(&path).and_then(|file| file.lock().map(|()| file));
        let file = file.with_context(|| format!("cannot lock {}", path.display()))?;
        // Claude Code inherits it, so that the bot stays taken if only we are killed.
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(Self { file, path })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // Something that Claude Code left running may still have the file open.
        let _ = self.file.unlock();
        let _ = fs::remove_file(&self.path);
    }
}

async fn supervise(launch: &Launch, more: &[OsString]) -> Result<ExitStatus> {
    // The terminal sends these two to the child itself. Unlike an ignored signal, a handled one is not inherited.
    let _keys = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut command = tokio::process::Command::new(&launch.program);
    for name in vars::withheld_from_bots(&launch.env).chain(launch.without.iter().map(Into::into)) {
        command.env_remove(name);
    }
    command.args(&launch.arguments).args(more).envs(&launch.env).current_dir(&launch.dir);
    let mut child = command.spawn().with_context(|| format!("cannot start {}", launch.program.display()))?;
    let pid = Pid::from_raw(child.id().context("Claude Code has no process id")?.try_into()?);
    loop {
        let passed_on = tokio::select! {
            status = child.wait() => return Ok(status?),
            _ = terminate.recv() => Signal::SIGTERM,
            _ = hang_up.recv() => Signal::SIGHUP,
        };
        let _ = kill(pid, passed_on);
    }
}

/// Tells a lost conversation from other reasons to fail at once, such as a mistyped argument.
fn is_saved(launch: &Launch, conversation: &str) -> bool {
    let config = launch.env.get(vars::CLAUDE_CONFIG).map_or_else(vars::default_claude_config_dir, PathBuf::from);
    let mut projects = fs::read_dir(config.join("projects")).into_iter().flatten().flatten();
    projects.any(|project| project.path().join(format!("{conversation}.jsonl")).exists())
}

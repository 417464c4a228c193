//! A broker of the demo's own, in a home that is deleted afterwards.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use crewline_shared::client::{Client, Endpoint, Identity};
use crewline_shared::home::Home;
use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{BotChange, BotView, CrewChange, Engine, TaskStatus, TaskView, request};
use crewline_shared::vars;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::context::{Context, Options};
use crate::exit::Ending;
use crate::output::Screen;

const DEADLINE: Duration = Duration::from_mins(5);
const TIME_TO_STOP: Duration = Duration::from_secs(20);

pub struct Stage {
    pub context: Context,
    broker: Child,
    home: TempDir,
}

impl Stage {
    pub fn new(json: bool) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("crewline-demo-").tempdir()?;
        let home = Home::at(folder.path())?;
        let broker = crewline(&home)?.arg("serve").stdin(Stdio::null()).spawn().context("cannot start the broker")?;
        let endpoint = Endpoint { given_socket: Some(home.socket()), home };
        let context = Context { client: Client::new(endpoint, Identity::Owner), options: Options { json, crew: None } };
        Ok(Self { context, broker, home: folder })
    }

    /// Waits for the broker, and adds the crew.
    pub async fn open(&mut self) -> Result<()> {
        let stdout = self.broker.stdout.as_mut().expect("piped");
        ensure!(BufReader::new(stdout).lines().next_line().await?.is_some(), "the demo's broker did not start");
        let crew = request::AddCrew { name: "demo".into(), change: CrewChange::default() };
        self.context.client.owner(crew).await?;
        self.say(
            Screen::default().hint(format!("A broker runs in {} until the demo ends.", self.home.path().display())),
        )
    }

    pub async fn close(mut self) -> Result<()> {
        if let Some(pid) = self.broker.id() {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)?;
        }
        if tokio::time::timeout(TIME_TO_STOP, self.broker.wait()).await.is_err() {
            self.broker.kill().await?;
        }
        Ok(self.home.close()?)
    }

    /// A new folder beside the broker's own.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.home.path().canonicalize()?.join(name);
        Ok(std::fs::create_dir(&folder).map(|()| folder)?)
    }

    pub async fn shell(&self, folder: &Path, script: &str) -> Result<String> {
        let output =
            without_git_settings(Command::new("sh")).args(["-ec", script]).current_dir(folder).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy_owned(output.stdout))
    }

    pub fn say(&self, screen: Screen) -> Result<()> {
        if self.context.options.json { Ok(()) } else { screen.line("").print() }
    }

    pub async fn add_bot(&self, name: &str, role: &str, engine: Engine, program: Option<&[&str]>) -> Result<BotView> {
        let program = program.map(|words| words.iter().map(|&word| word.to_owned()).collect());
        let change = BotChange { role: Some(role.into()), program, ..BotChange::default() };
        Ok(self.context.client.owner(request::AddBot { name: name.into(), crew: None, engine, change }).await?)
    }

    pub async fn ask_lead(&self, body: &str) -> Result<TaskId> {
        let request = request::Send {
            to: self.context.bot("lead".into()),
            body: body.into(),
            terms: Some(crewline_shared::protocol::Terms::typed(Some(DEADLINE))),
        };
        self.context.client.member(request).await?.task.context("the broker made no task")
    }

    pub async fn settled(&self, task: TaskId) -> Result<TaskView> {
        Ok(self.context.client.member(request::WaitForTask(task)).await?)
    }

    /// Shows every task and the owner's result, and fails unless the owner's task was done.
    pub async fn conclude(&self, task: &TaskView) -> Result<()> {
        self.say(crate::commands::tasks::table(&self.context.tasks(true).await?))?;
        let result = task.result.as_deref().unwrap_or_default();
        ensure!(
            task.status == TaskStatus::Done,
            Ending::TaskNotDone(format!("The demo's task ended as {}. {result}", task.status))
        );
        self.say(Screen::default().heading("You get the result").body(result))
    }
}

/// This program, cut off from the user's own home, socket and token. It gets a process group of its own,
/// so that Ctrl-C reaches only the demo, which then stops it in good order.
fn crewline(home: &Home) -> Result<Command> {
    let mut command = without_git_settings(Command::new(std::env::current_exe()?));
    command.env(vars::HOME, home.root()).env_remove(vars::TOKEN).env_remove(vars::SOCKET);
    command.stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
    Ok(command)
}

/// So that the demo asks for no signature, and cannot be led into a repository of the user's.
fn without_git_settings(mut command: Command) -> Command {
    for (name, _) in vars::all().filter(|(name, _)| name.starts_with("GIT_")) {
        command.env_remove(name);
    }
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

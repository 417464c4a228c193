//! Drivers. Each turns one agent's protocol into the commands and events of `messages`, and knows
//! nothing of the database or of the crew's rules.

mod causes;
pub mod claude;
mod command;
mod messages;

use std::collections::BTreeMap;
use std::path::Path;

pub use causes::{Cause, Failure};
pub use command::NO_OUTPUT;
use crewline_shared::home::Home;
use crewline_shared::protocol::{Engine, Launch};
use crewline_shared::vars;
pub use messages::{Command, Delivery, Event, Profile, Ruling, Start, TaskFacts, Totals, TurnEnd};
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::host::{Credentials, account};
use crate::workspaces::self_test;

pub type Commands = mpsc::UnboundedReceiver<Command>;
pub type Events = mpsc::Sender<Event>;

/// What a supervisor runs processes with. The model test has a scripted one.
pub trait Driver: Clone + Send + Sync + 'static {
    /// Runs one process of a run, which the first command describes. Returns once that process has gone.
    /// Closing `commands` interrupts it too.
    fn drive(&self, commands: Commands, events: Events) -> impl Future<Output = Result<()>> + Send;
}

/// Runs each engine's real agent, on this machine.
#[derive(Clone)]
pub struct Local(pub Home);

impl Driver for Local {
    async fn drive(&self, mut commands: Commands, events: Events) -> Result<()> {
        let Some(Command::Start(start)) = commands.recv().await else { return Ok(()) };
        // Boxed, so that a run carries the memory of only its own driver.
        match start.engine {
            Engine::Claude => Box::pin(claude::drive(&self.0, *start, commands, events)).await,
            Engine::Command => Box::pin(command::drive(&self.0, *start, commands, events)).await,
            Engine::External => Err(Error::Fault("an external bot has no driver".into())),
        }
    }
}

/// How `crewline run` opens the run's conversation.
/// `variables` are the names in that terminal's environment.
pub async fn in_terminal(home: &Home, start: Start, variables: Vec<String>) -> Result<Launch> {
    match start.engine {
        Engine::Claude => claude::launch::in_terminal(home, start, variables).await,
        Engine::Command | Engine::External => Err(Error::Fault("this engine has no terminal".into())),
    }
}

/// Whether the sandbox of this engine's bots works here. With its program missing, that is not known and not asked.
pub async fn test_sandbox(home: &Home, engine: Engine) -> self_test::Verdict {
    match (engine, claude::launch::program(&BTreeMap::new())) {
        (Engine::Claude, Ok(program)) => claude::sandbox::self_test(home, &program).await,
        (Engine::Claude | Engine::Command | Engine::External, _) => self_test::of_runner(home).await,
    }
}

/// Whether a bot with these variables of its own runs on a subscription, where cost is not a bill.
pub fn is_on_subscription(engine: Engine, env: &BTreeMap<String, String>) -> bool {
    match engine {
        Engine::Claude => claude::account::billing(env).may_be_subscription,
        Engine::Command | Engine::External => false,
    }
}

/// Those that the run's process has in its environment.
pub fn credentials(start: &Start) -> Credentials {
    let from_its_settings = match start.engine {
        Engine::Claude => claude::account::variables_in_settings(),
        Engine::Command | Engine::External => BTreeMap::new(),
    };
    let own = start
        .profile
        .site
        .given(&BTreeMap::new())
        .into_iter()
        .chain([(vars::TOKEN.into(), start.token.expose().into())]);
    Credentials::among(vars::all().chain(account::variables()).chain(from_its_settings).chain(own))
}

/// Removes all that was generated for the run whose private folder this is.
pub fn remove_files(home: &Home, private: &Path) {
    claude::launch::remove_tmp(private);
    for folder in [private, &claude::launch::copies_folder(home, private)] {
        let _ = std::fs::remove_dir_all(folder);
    }
}

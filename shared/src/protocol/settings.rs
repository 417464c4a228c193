//! What the owner can set on the broker and a crew. In a change, `None` leaves a value alone.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// Where `/mcp` listens.
    pub http: Option<String>,
    /// The URLs by which other machines and web pages reach `/mcp`.
    pub origins: Vec<String>,
    /// The port on loopback where the web page listens.
    pub web_port: Option<u16>,
    /// The URL by which the owner's tunnel or TLS proxy serves that port.
    pub web_url: Option<String>,
    /// A shell command that is run when something waits for the owner, with the text on its stdin.
    pub notify: Option<String>,
    /// How long a headless bot's process outlasts its last turn.
    pub sleep_after: Duration,
    /// How long a turn waits for an approval before the bot is told to go on or to end its turn.
    pub approval_wait: Duration,
    /// How many model processes may run at once. None: as many as suit this machine.
    pub max_runs: Option<u32>,
}

impl Default for Config {
    fn default() -> Self {
        let ten_minutes = Duration::from_secs(600);
        Self {
            http: None,
            origins: Vec::new(),
            web_port: None,
            web_url: None,
            notify: None,
            sleep_after: ten_minutes,
            approval_wait: ten_minutes,
            max_runs: None,
        }
    }
}

impl Config {
    /// The web page as this machine reaches it.
    pub fn local_web_url(&self) -> Option<String> {
        self.web_port.map(|port| format!("http://127.0.0.1:{port}"))
    }

    /// The web page's URL that works in the most places. None while it is off.
    pub fn best_web_url(&self) -> Option<String> {
        self.local_web_url().map(|local| self.web_url.clone().unwrap_or(local))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CrewChange {
    pub max_hops: Option<u32>,
    pub note_budget: Option<u32>,
    pub sends_per_minute: Option<u32>,
    pub daily_cap_usd: Option<f64>,
    pub chain_budget_usd: Option<f64>,
    pub paused: Option<bool>,
    pub specs: Option<bool>,
    pub workspace: Option<super::WorkspaceSettings>,
    pub sandbox: Option<super::SandboxSettings>,
    pub changes: Option<BacklogChange>,
    /// The `crew.toml` that it comes from.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BacklogChange {
    Set(super::Backlog),
    Remove,
}

/// A task that the owner gives a bot on a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    pub bot: String,
    pub cron: String,
    /// An IANA name. When adding, none means the broker's own zone.
    pub zone: Option<String>,
    pub body: String,
    pub deadline: Duration,
    /// The owner chose the deadline, so it runs even while the work cannot go on.
    pub wall_clock: bool,
}

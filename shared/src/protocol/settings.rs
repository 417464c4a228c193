//! What the owner can set on the broker, a crew and a bot. In a change, `None` leaves a value alone.

use std::collections::BTreeMap;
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
    /// A shell command that is run when something waits for the owner, with the text on its stdin.
    pub notify: Option<String>,
    /// How long a headless bot's process outlasts its last turn.
    pub sleep_after: Duration,
    /// How long a turn waits for an approval before the bot is told to go on or to end its turn.
    pub approval_wait: Duration,
}

impl Default for Config {
    fn default() -> Self {
        let ten_minutes = Duration::from_secs(600);
        Self { http: None, origins: Vec::new(), notify: None, sleep_after: ten_minutes, approval_wait: ten_minutes }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CrewChange {
    pub max_hops: Option<u32>,
    pub note_budget: Option<u32>,
    pub sends_per_minute: Option<u32>,
    pub daily_cap_usd: Option<f64>,
    pub paused: Option<bool>,
    pub specs: Option<bool>,
    /// The `crew.toml` that it comes from.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BotSettings {
    pub model: Option<String>,
    /// Added to the system prompt.
    pub instructions: Option<String>,
    /// Claude Code permission rules.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    /// The rules that `approve --always` added.
    pub grants: Vec<String>,
    /// Entries as in Claude Code's `mcpServers`.
    pub mcp_servers: BTreeMap<String, serde_json::Value>,
    pub env: BTreeMap<String, String>,
    /// The hooks of the folder's own Claude Code settings run in a headless bot.
    pub repo_hooks: bool,
    pub worktree: Option<Worktree>,
    /// A shell command that is run once in the bot's folder, before its first work.
    pub setup: Option<String>,
    /// It may propose changes to its crew's specs.
    pub propose: bool,
    /// It may read and answer the owner's comments on proposals.
    pub comment: bool,
}

impl Default for BotSettings {
    fn default() -> Self {
        Self {
            model: None,
            instructions: None,
            allow: Vec::new(),
            deny: Vec::new(),
            grants: Vec::new(),
            mcp_servers: BTreeMap::new(),
            env: BTreeMap::new(),
            repo_hooks: false,
            worktree: None,
            setup: None,
            propose: true,
            comment: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub repo: PathBuf,
    pub branch: String,
    /// Git's records of the worktree. The broker uses this, not the `.git` file that the bot can edit.
    pub git_dir: PathBuf,
}

/// An empty text clears a value, and a list or a map replaces the old one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BotChange {
    pub role: Option<String>,
    pub dir: Option<PathBuf>,
    pub program: Option<Vec<String>>,
    pub model: Option<String>,
    pub instructions: Option<String>,
    pub allow: Option<Vec<String>>,
    pub deny: Option<Vec<String>>,
    pub mcp_servers: Option<BTreeMap<String, serde_json::Value>>,
    pub env: Option<BTreeMap<String, String>>,
    pub repo_hooks: Option<bool>,
    /// The bot gets its own worktree of the repository that holds this path.
    pub worktree_of: Option<PathBuf>,
    pub setup: Option<String>,
    pub propose: Option<bool>,
    pub comment: Option<bool>,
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
}

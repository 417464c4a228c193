//! A crew, a bot or a routine as a list of settings. `up` compares these lists and shows their
//! difference, so it cannot change what it does not show.

use std::collections::HashSet;
use std::path::Path;

use crewline_shared::protocol::{BotChange, Engine, Routine};
use serde::Serialize;
use serde_json::json;

use super::format::Limits;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Setting {
    pub key: &'static str,
    pub value: String,
}

pub const ALLOW: &str = "allow";
pub const FOLDER: &str = "folder";
const ENV: &str = "env";
pub const PROGRAM: &str = "program";
pub const SETUP: &str = "setup";
pub const REPO_HOOKS: &str = "repo_hooks";
pub const MCP_SERVER: &str = "mcp_server";

#[derive(Default)]
pub struct Settings(Vec<Setting>);

impl Settings {
    pub fn of_crew(file: Option<&Path>, limits: Limits, specs: bool) -> Self {
        let Limits { max_hops, note_budget, sends_per_minute, daily_cap_usd } = limits;
        let limit = |limit: f64| [if limit == 0.0 { "no limit".into() } else { limit.to_string() }];
        Self::default()
            .with("file", file.map(Path::display))
            .with("max_hops", limit(max_hops.into()))
            .with("note_budget", limit(note_budget.into()))
            .with("sends_per_minute", limit(sends_per_minute.into()))
            .with("daily_cap_usd", limit(daily_cap_usd))
            .with("specs", specs.then_some("true"))
    }

    pub fn of_bot(engine: Engine, bot: BotChange) -> Self {
        // No `..`: a new setting must be shown before this compiles.
        let BotChange {
            role,
            dir,
            worktree_of,
            program,
            setup,
            env,
            model,
            instructions,
            allow,
            deny,
            mcp_servers,
            repo_hooks,
            propose,
            comment,
        } = bot;
        let folder = match (worktree_of, dir) {
            (Some(repository), _) => format!("its own worktree of {}", repository.display()),
            (None, Some(dir)) => dir.display().to_string(),
            (None, None) => "its own, in crewline's home".into(),
        };
        let hooks = "true: its folder's Claude Code settings apply, hooks included, and it can edit what they run";
        Self::default()
            .with("engine", [engine])
            .with("role", role)
            .with(FOLDER, [folder])
            .with(PROGRAM, program.filter(|words| !words.is_empty()).map(|words| json!(words)))
            .with(SETUP, setup)
            .with(ENV, env.into_iter().flatten().map(|(name, value)| format!("{name} = {}", json!(value))))
            .with(MCP_SERVER, mcp_servers.into_iter().flatten().map(|(name, entry)| format!("{name} = {entry}")))
            .with(REPO_HOOKS, (repo_hooks == Some(true)).then_some(hooks))
            .with(ALLOW, allow.into_iter().flatten())
            .with("deny", deny.into_iter().flatten())
            .with("propose", propose.filter(|may| !may))
            .with("comment", comment.filter(|may| !may))
            .with("model", model)
            .with("instructions", instructions)
    }

    pub fn of_routine(routine: &Routine) -> Self {
        let Routine { name: _, bot, cron, zone, body, deadline } = routine;
        Self::default()
            .with("bot", [format!("@{bot}")])
            .with("cron", [cron])
            .with("zone", zone)
            .with("deadline", [humantime::format_duration(*deadline)])
            .with("task", [body])
    }

    fn with(mut self, key: &'static str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = values.into_iter().map(|value| value.to_string()).filter(|value| !value.is_empty());
        self.0.extend(values.map(|value| Setting { key, value }));
        self
    }

    pub fn without(&self, other: &Self) -> Vec<Setting> {
        let other: HashSet<_> = other.0.iter().collect();
        self.0.iter().filter(|setting| !other.contains(setting)).cloned().collect()
    }
}

impl Setting {
    /// For a value that is not in the file, and so may be a secret that the owner set by hand.
    pub fn without_secret(self) -> Self {
        match self.value.split_once(" = ") {
            Some((name, _)) if [ENV, MCP_SERVER].contains(&self.key) => Self { key: self.key, value: name.into() },
            _ => self,
        }
    }
}

//! A crew, a bot or a routine as a list of settings. `up` compares these lists and shows their
//! difference, so it cannot change what it does not show.

use std::collections::HashSet;
use std::path::Path;

use crewline_shared::bot::{self, Definition, Kind, SETTINGS};
use crewline_shared::protocol::{Backlog, ChangeSettings, CrewSetup, Engine, Routine};
use serde::Serialize;
use serde_json::Value;

use super::format::Limits;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Setting {
    pub key: &'static str,
    pub value: String,
}

pub const SANDBOX: &str = "sandbox";
pub const FOLDER: &str = "folder";

#[derive(Clone, Default)]
pub struct Settings(Vec<Setting>);

impl Settings {
    pub fn of_crew(file: Option<&Path>, limits: Limits, specs: bool, setup: &CrewSetup) -> Self {
        let (workspace, sandbox) = (&setup.workspace, &setup.sandbox);
        let Limits { max_hops, note_budget, sends_per_minute, daily_cap_usd, chain_budget_usd } = limits;
        let limit = |limit: f64| [if limit == 0.0 { "no limit".into() } else { limit.to_string() }];
        Self::default()
            .with("file", file.map(Path::display))
            .with("max_hops", limit(max_hops.into()))
            .with("note_budget", limit(note_budget.into()))
            .with("sends_per_minute", limit(sends_per_minute.into()))
            .with("daily_cap_usd", limit(daily_cap_usd))
            .with("chain_budget_usd", (chain_budget_usd > 0.0).then_some(chain_budget_usd))
            .with("specs", specs.then_some("true"))
            .with("setup", &workspace.setup)
            .with("test", &workspace.test)
            .with("dir", workspace.dir.as_deref().map(Path::display))
            .with("env", workspace.env.iter().map(|(name, value)| format!("{name} = {}", Value::from(&**value))))
            .with(SANDBOX, (!sandbox.enabled).then_some(false))
            .with("sandbox.domains", &sandbox.domains)
            .with("sandbox.read", sandbox.read.iter().map(|path| path.display()))
            .with("sandbox.write", sandbox.write.iter().map(|path| path.display()))
            .with("sandbox.sockets", sandbox.sockets.are_allowed().then_some("its own"))
            .with("sandbox.sockets", sandbox.sockets.paths().iter().map(|path| path.display()))
            .with("sandbox.ports", &sandbox.ports)
            .with("sandbox.pass_env", &sandbox.pass_env)
            .with_backlog(setup.changes.as_ref())
    }

    fn with_backlog(self, backlog: Option<&Backlog>) -> Self {
        let Some(Backlog { repository, settings }) = backlog else { return self };
        let usual = ChangeSettings::default();
        let ChangeSettings {
            target,
            check,
            check_seconds,
            checks_at_once,
            builder,
            reviewer,
            merge,
            rounds,
            protect,
            caches,
            max_waiting,
        } = settings;
        self.with("changes.target", [format!("{target}, in {}", repository.display())])
            .with("changes.check", check)
            .with("changes.check_seconds", Some(check_seconds).filter(|&&seconds| seconds != usual.check_seconds))
            .with("changes.checks_at_once", checks_at_once)
            .with("changes.builder", [format!("@{builder}")])
            .with("changes.reviewer", reviewer.iter().map(|bot| format!("@{bot}")))
            .with("changes.merge", [merge])
            .with("changes.rounds", [rounds])
            .with("changes.protect", [protect.join(", ")])
            .with("changes.caches", (*caches != usual.caches).then(|| format!("[{}]", caches.join(", "))))
            .with("changes.max_waiting", max_waiting)
    }

    /// With neither `worktree_of` nor `dir`, the bot has a folder of its own.
    pub fn of_bot(engine: Engine, bot: &Definition, worktree_of: Option<&Path>, dir: Option<&Path>) -> Self {
        let folder = match (worktree_of, dir) {
            (Some(repository), _) => format!("its own worktree of {}", repository.display()),
            (None, Some(dir)) => dir.display().to_string(),
            (None, None) => "its own, in crewline's home".into(),
        };
        SETTINGS.iter().fold(Self::default().with("engine", [engine]).with(FOLDER, [folder]), |all, setting| {
            all.with(setting.name, setting.chosen_value(bot).into_iter().flat_map(|value| lines(setting, value)))
        })
    }

    pub fn of_routine(routine: &Routine) -> Self {
        let Routine { name: _, bot, cron, zone, body, deadline, wall_clock } = routine;
        Self::default()
            .with("bot", [format!("@{bot}")])
            .with("cron", [cron])
            .with("zone", zone)
            .with("deadline", wall_clock.then(|| humantime::format_duration(*deadline)))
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

/// A line for each entry, so that a change to one entry shows as that alone.
fn lines(setting: &bot::Setting, value: Value) -> Vec<String> {
    match value {
        Value::Bool(true) => vec![format!("true: {}", setting.help)],
        Value::String(text) => vec![text],
        Value::Array(items) if setting.kind == Kind::List => {
            items.into_iter().flat_map(|item| lines(setting, item)).collect()
        }
        Value::Object(table) => table.iter().map(|(name, entry)| format!("{name} = {entry}")).collect(),
        other => vec![other.to_string()],
    }
}

impl Setting {
    /// Its declaration, if it is one of a bot's settings.
    pub fn declaration(&self) -> Option<&'static bot::Setting> {
        SETTINGS.iter().find(|setting| setting.name == self.key)
    }

    /// For a value that is not in the file, and so may be a secret that the owner set by hand.
    pub fn without_secret(self) -> Self {
        let is_table = self.declaration().is_some_and(|setting| setting.kind.is_table());
        match self.value.split_once(" = ") {
            Some((name, _)) if is_table => Self { key: self.key, value: name.into() },
            _ => self,
        }
    }
}

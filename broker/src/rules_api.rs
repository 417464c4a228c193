//! The rules that a file can be checked against before anything is changed. An error is the broker's own refusal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crewline_shared::bot::check_rule;
use crewline_shared::home::Home;
use crewline_shared::protocol::CrewChange;
use crewline_shared::time::Time;

use crate::engines::claude;
use crate::error::Result;
use crate::routines::schedule;
use crate::tasks::chain;
use crate::text::names;

pub use crate::text::names::handle;

fn said<T>(outcome: Result<T>) -> Result<T, String> {
    outcome.map_err(|refusal| refusal.to_string())
}

/// For a crew or a routine. Returns the name as it is stored.
pub fn check_name(name: &str) -> Result<String, String> {
    said(names::check_name(name))
}

pub fn check_bot_name(name: &str) -> Result<String, String> {
    said(names::check_bot_name(name))
}

pub fn check_schedule(cron: &str, zone: Option<&str>) -> Result<(), String> {
    let next = said(schedule::next_run(cron, zone.unwrap_or("UTC"), Time::now()))?;
    next.map(drop).ok_or_else(|| format!("The schedule {cron:?} never comes."))
}

pub fn check_crew_change(change: &CrewChange) -> Result<(), String> {
    said(crate::crews::check_change(change))
}

pub use crate::workspaces::check_opened as check_sandbox;

pub fn check_branch<'a>(branch: &str, others: impl Iterator<Item = &'a str>) -> Result<(), String> {
    said(crate::workspaces::check_branch(branch, others))
}

pub fn check_deadline(span: Duration) -> Result<(), String> {
    said(chain::check_deadline(span))
}

/// Returns the folder's real path.
pub fn check_folder(home: &Home, dir: &Path) -> Result<PathBuf, String> {
    said(crate::workspaces::checked(home, dir))
}

/// The allow rules of a repository's Claude Code settings that a bot could be given.
pub fn allow_rules_of(repository: &Path) -> Vec<String> {
    let mut rules: Vec<String> = Vec::new();
    for name in ["settings.json", "settings.local.json"] {
        let settings = claude::account::read_settings(&repository.join(".claude").join(name)).unwrap_or_default();
        for rule in settings["permissions"]["allow"].as_array().into_iter().flatten().filter_map(|rule| rule.as_str()) {
            if check_rule(rule).is_ok() && !rule.contains(char::is_control) && !rules.iter().any(|known| known == rule)
            {
                rules.push(rule.into());
            }
        }
    }
    rules
}

pub fn check_patterns(patterns: &[String]) -> Result<(), String> {
    said(crate::text::patterns::Patterns::new(patterns).map(drop))
}

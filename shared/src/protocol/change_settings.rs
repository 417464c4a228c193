//! The `[changes]` of a crew. The comments on fields are the descriptions in `crew.schema.json`.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crew_setup::mistake;
use crate::bot::Mistake;
use crate::text::quoted;

const CACHES: &str = "node_modules/ .pnpm-store/ .venv/ .tox/ *.egg-info/ target/ .gradle/";
const LONGEST_CHECK_SECONDS: u32 = 24 * 3600;

/// A crew's changes go to this repository, by these rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    pub repository: PathBuf,
    pub settings: ChangeSettings,
}

/// How a change is built, checked, reviewed and merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ChangeSettings {
    /// The branch that changes land on.
    pub target: String,
    /// A shell command that must pass on every commit that the target moves to. By default, `test` under [workspace].
    pub check: Option<String>,
    /// How long one run of the check may take.
    pub check_seconds: u32,
    /// How many checks may run at once. By default, as many as the builder has workers.
    pub checks_at_once: Option<u32>,
    /// The bot that builds changes.
    pub builder: String,
    /// The bot that reviews each change before you see it.
    pub reviewer: Option<String>,
    /// With "owner" a change waits for your approval. With "auto" it lands once the check and the reviewer have passed it.
    pub merge: MergePolicy,
    /// How often a change goes back to its builder for a repair, before it is stuck.
    pub rounds: u32,
    /// Paths that never merge without your approval, as in .gitignore.
    pub protect: Vec<String>,
    /// The ignored files that a workspace keeps from one change to the next, as in .gitignore.
    pub caches: Vec<String>,
    /// No new change starts while this many wait for your review.
    pub max_waiting: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline)]
pub enum MergePolicy {
    Owner,
    Auto,
}

impl Default for ChangeSettings {
    fn default() -> Self {
        Self {
            target: "main".into(),
            check: None,
            check_seconds: 1800,
            checks_at_once: None,
            builder: "builder".into(),
            reviewer: None,
            merge: MergePolicy::Owner,
            rounds: 3,
            protect: Vec::new(),
            caches: CACHES.split(' ').map(String::from).collect(),
            max_waiting: None,
        }
    }
}

impl ChangeSettings {
    pub fn check_limit(&self) -> Duration {
        Duration::from_secs(self.check_seconds.into())
    }

    /// The broker also checks the patterns of `protect`.
    pub fn check(&self) -> Result<(), Mistake> {
        let target = &self.target;
        let is_odd = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
        if target.is_empty() || target.starts_with('-') || target.contains("..") || target.contains(is_odd) {
            return mistake("target", format!("{} is not the name of a branch.", quoted(target)));
        }
        if self.check.as_ref().is_some_and(|command| command.contains('\0')) {
            return mistake("check", "A command cannot hold a NUL character.".into());
        }
        if !(1..=LONGEST_CHECK_SECONDS).contains(&self.check_seconds) {
            return mistake("check_seconds", format!("A check has 1 to {LONGEST_CHECK_SECONDS} seconds."));
        }
        for (key, number) in [("checks_at_once", self.checks_at_once), ("max_waiting", self.max_waiting)] {
            if number == Some(0) {
                return mistake(key, format!("`{key}` is at least 1. For the default, leave it out."));
            }
        }
        match self.caches.iter().find(|pattern| pattern.trim().is_empty() || pattern.contains(char::is_control)) {
            Some(pattern) => mistake("caches", format!("{} is not a pattern.", quoted(pattern))),
            None => Ok(()),
        }
    }
}

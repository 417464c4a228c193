//! The keys of `crew.toml`. Their comments are the descriptions in `crew.schema.json`.

use std::collections::BTreeMap;

use crewline_shared::protocol::{ChangeSettings, SandboxSettings, WorkspaceSettings};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bot_table::BotTable;

/// A crew, as `crewline up` makes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
#[schemars(title = "crew.toml")]
pub struct CrewFile {
    /// The crew's name.
    pub name: String,
    /// Claude Code permission rules for what every claude bot may do unasked, such as "Bash(cargo test:*)".
    #[serde(default)]
    pub allow: Vec<String>,
    /// Rules for what no claude bot may do. They beat `allow`.
    #[serde(default)]
    pub deny: Vec<String>,
    /// The crew keeps specs, which its bots read and propose changes to.
    #[serde(default)]
    pub specs: bool,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub workspace: WorkspaceSettings,
    #[serde(default)]
    pub sandbox: SandboxSettings,
    pub changes: Option<ChangeSettings>,
    /// The bots, by name.
    #[serde(default)]
    pub bots: BTreeMap<String, BotTable>,
    /// Tasks on a schedule, by name.
    #[serde(default)]
    pub routines: BTreeMap<String, Routine>,
}

/// What holds a crew back when it runs away.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Limits {
    /// How many times work may be handed on.
    pub max_hops: u32,
    /// How many notes in a row may only answer notes, or tasks only follow tasks; 0 for no limit.
    pub note_budget: u32,
    /// How many messages a bot may send in a minute; 0 for no limit.
    pub sends_per_minute: u32,
    /// What the crew may spend in a day, in US dollars; 0 for no limit.
    pub daily_cap_usd: f64,
    /// What a task may cost with all that is handed out for it, in US dollars; 0 for no limit.
    pub chain_budget_usd: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_hops: 4, note_budget: 20, sends_per_minute: 600, daily_cap_usd: 50.0, chain_budget_usd: 0.0 }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Routine {
    /// The bot that gets the task.
    pub bot: String,
    /// Minute, hour, day, month and weekday, as in "0 9 * * mon-fri".
    pub cron: String,
    /// A time zone such as "Europe/Berlin". By default, this machine's.
    pub zone: Option<String>,
    /// What the bot is asked.
    pub task: String,
    /// How long it has, such as "90m". By default, two hours in which it could work.
    pub deadline: Option<String>,
}

/// Draft 7, which the TOML editors read.
pub fn schema() -> Schema {
    SchemaSettings::draft07().with_transform(without_null).into_generator().into_root_schema_for::<CrewFile>()
}

/// TOML has no null, so an editor must not offer one.
fn without_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Object(default)) = schema.get_mut("default") {
        default.retain(|_, value| !value.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|kind| kind != "null");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    schemars::transform::transform_subschemas(&mut without_null, schema);
}

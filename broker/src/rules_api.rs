//! The rules that a file can be checked against before anything is changed. An error is the broker's own refusal.

use crewline_shared::protocol::{BotChange, Engine};
use crewline_shared::time::Time;

use crate::error::Result;
use crate::model::Bot;
use crate::rules::{names, schedule, settings};

pub use crate::rules::names::handle;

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

/// For a new bot. Returns its role as it is stored.
pub fn check_bot_change(engine: Engine, change: BotChange) -> Result<String, String> {
    said(settings::changed(Bot::default(), engine, change).map(|bot| bot.role))
}

pub fn check_schedule(cron: &str, zone: Option<&str>) -> Result<(), String> {
    said(schedule::next_run(cron, zone.unwrap_or("UTC"), Time::now()).map(drop))
}

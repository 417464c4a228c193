//! Finding the crew or the bot that the owner names, and what to say when there is none.

use crewline_shared::protocol::BotRef;

use super::{Crew, Run, bots, crew_by_handle, crews, run_by_handle, runs_of_change};
use crate::db::{CrewId, Filter, Tx};
use crate::error::{Error, Result, refusal, refuse};
use crate::text::names::{self, OWNER};
use crate::text::quoted;

pub fn crew_named(tx: &Tx, name: &str) -> Result<Crew> {
    match crew_by_handle(tx, &names::handle(name))? {
        Some(crew) => Ok(crew),
        None => Err(no_such_crew(name, crews(tx)?.into_iter().map(|crew| crew.name).collect())),
    }
}

/// With no name, the only crew that there is.
pub fn crew_meant(tx: &Tx, name: Option<&str>) -> Result<Crew> {
    if let Some(name) = name {
        return crew_named(tx, name);
    }
    match <[Crew; 1]>::try_from(crews(tx)?) {
        Ok([only]) => Ok(only),
        Err(none) if none.is_empty() => refuse!(NoSuchCrew, "There is no crew yet."),
        Err(several) => refuse!(WhichCrew, "There are several crews: {}.", list(several.iter())),
    }
}

/// The bot's standing run. A handle alone is enough where only one crew has it.
pub fn bot_named(tx: &Tx, bot: &BotRef) -> Result<Run> {
    let crews = match &bot.crew {
        Some(name) => vec![crew_named(tx, name)?],
        None => crews(tx)?,
    };
    let handle = names::handle(&bot.handle);
    if handle == OWNER {
        refuse!(NoSuchBot, "@owner is you. Name one of your bots.");
    }
    let mut found = Vec::new();
    for crew in &crews {
        found.extend(run_by_handle(tx, crew.id, &handle)?.map(|run| (run, crew)));
    }
    if found.len() > 1 {
        refuse!(WhichCrew, "Several crews have a bot @{handle}: {}.", list(found.into_iter().map(|(_, crew)| crew)));
    }
    if let Some((run, _)) = found.pop() {
        return Ok(run);
    }
    let mut handles = Vec::new();
    for crew in &crews {
        handles.extend(bots(tx, Filter::Only(crew.id))?.into_iter().map(|bot| bot.handle));
    }
    Err(no_such_bot(&bot.handle, handles))
}

/// As `bot_named`, but it also takes the address of a change's run.
pub fn run_named(tx: &Tx, bot: &BotRef) -> Result<Run> {
    let crews = match &bot.crew {
        Some(name) => Filter::Only(crew_named(tx, name)?.id),
        None => Filter::Everything,
    };
    run_of_change(tx, crews, &bot.handle)?.map_or_else(|| bot_named(tx, bot), Ok)
}

/// The newest run that `HANDLE/chg_…` or a bare `chg_…` names. None for any other address.
pub fn run_of_change(tx: &Tx, crews: Filter<CrewId>, address: &str) -> Result<Option<Run>> {
    let (handle, change) =
        address.rsplit_once('/').map_or((None, address), |(handle, id)| (Some(names::handle(handle)), id));
    let Some(change) = change.parse().ok().filter(|_| change.to_lowercase().contains("chg_")) else { return Ok(None) };
    let is_meant = |run: &Run| {
        handle.as_ref().is_none_or(|handle| run.handle == *handle)
            && !matches!(crews, Filter::Only(crew) if crew != run.crew)
    };
    match runs_of_change(tx, change)?.into_iter().filter(is_meant).max_by_key(|run| (run.is_live(), run.id)) {
        None => refuse!(Invalid, "{} names no run: no such bot has worked on that change.", quoted(address)),
        found => Ok(found),
    }
}

pub fn no_such_bot(wanted: &str, handles: Vec<String>) -> Error {
    let handles = names::nearest_first(wanted, handles).into_iter().map(|handle| format!("@{handle}"));
    refusal!(NoSuchBot, "There is no bot {}.{}", quoted(wanted), choices(handles.collect()))
}

pub fn no_such_crew(wanted: &str, known: Vec<String>) -> Error {
    refusal!(NoSuchCrew, "There is no crew {}.{}", quoted(wanted), choices(names::nearest_first(wanted, known)))
}

fn choices(known: Vec<String>) -> String {
    if known.is_empty() { String::new() } else { format!(" Use one of: {}.", known.join(", ")) }
}

fn list<'a>(crews: impl Iterator<Item = &'a Crew>) -> String {
    crews.map(|crew| crew.name.as_str()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_handle_is_offered_first() {
        let refusal = no_such_bot("@Helpr", vec!["owner".into(), "builder".into(), "helper".into()]).to_string();
        assert!(refusal.contains("one of: @helper, "), "{refusal}");
    }
}

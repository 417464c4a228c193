//! What the owner has stopped or taken away since a backup, which stays so when it is restored.
//!
//! `old` is the replaced database. Each function returns a sentence for the owner about each thing that it kept.

use crewline_shared::protocol::{BotSettings, BotState, Config};

use crate::auth::{self, Owner};
use crate::crews::{self, Crew, Run, presence};
use crate::db::{Filter, Tx};
use crate::error::Result;
use crate::routines;
use crate::text::names;

/// `later` is the bot of the same name in `old`, which may be any database. Its token stands, and no permission comes back.
pub fn of_permissions(tx: &Tx, run: &Run, old: &Tx, later: &Run) -> Result<Option<String>> {
    if let Ok(token) = auth::token_of(old, later.id) {
        auth::set_token(tx, run.id, token)?;
    }
    let Ok(later) = crews::definition(old, later.member) else { return Ok(None) };
    let kept = format!("The permissions that you took from @{} since the backup stay revoked.", run.handle);
    Ok(limit(tx, run, |settings| settings.limited_to(&later.settings))?.then_some(kept))
}

/// Here and below, `old` has grown out of the backup, and so has the same ids.
pub fn of_bot(tx: &Tx, run: &Run, old: &Tx) -> Result<Vec<String>> {
    let (mut kept, handle, address) = (Vec::new(), &run.handle, crews::address_for_owner(tx, run)?);
    let (Ok(later), Ok(definition)) = (crews::run(old, run.id), crews::definition(old, run.member)) else {
        return Ok(kept);
    };
    // A value that has changed may be a secret that was replaced.
    let BotSettings { mut env, mut mcp_servers, .. } = definition.settings;
    let with_later_values = |settings: BotSettings| {
        env.retain(|name, _| settings.env.contains_key(name));
        mcp_servers.retain(|name, _| settings.mcp_servers.contains_key(name));
        BotSettings { env, mcp_servers, ..settings }
    };
    if limit(tx, run, with_later_values)? {
        kept.push(format!(
            "The variables and MCP servers of @{handle} that you have since changed or removed stay so."
        ));
    }
    let stopped = Some(presence::plain(BotState::Stopped));
    if !later.is_live() || (later.hold == stopped && run.hold != stopped) {
        crews::set_hold(tx, run, stopped)?;
        let state =
            if later.is_live() { "stays stopped" } else { "was removed since the backup, so it is back but stopped" };
        kept.push(format!("@{handle} {state}. To go on: crewline bot start {address}"));
    }
    Ok(kept)
}

/// Returns whether that changed the bot's settings.
fn limit(tx: &Tx, run: &Run, change: impl FnOnce(BotSettings) -> BotSettings) -> Result<bool> {
    let mut definition = crews::definition(tx, run.member)?;
    let limited = change(definition.settings.clone());
    if std::mem::replace(&mut definition.settings, limited) == definition.settings {
        return Ok(false);
    }
    crews::save_definition(tx, run, &definition, "a restore kept later revocations").map(|()| true)
}

pub fn of_crew(tx: &Tx, mut crew: Crew, old: &Tx) -> Result<Vec<String>> {
    let (mut kept, name) = (Vec::new(), names::handle(&crew.name));
    let Ok(later) = crews::crew(old, crew.id) else { return Ok(kept) };
    if later.paused_since.is_some() && crew.paused_since.is_none() {
        crew.paused_since = later.paused_since;
        kept.push(format!("{} stays paused. To go on: crewline crew resume {name}", crew.name));
    }
    if later.daily_cap_usd > 0.0 && (later.daily_cap_usd < crew.daily_cap_usd || crew.daily_cap_usd == 0.0) {
        crew.daily_cap_usd = later.daily_cap_usd;
        kept.push(format!("{} keeps its lower daily cap of ${:.2}.", crew.name, crew.daily_cap_usd));
    }
    let mut setup = crews::setup(tx, crew.id)?;
    let limited = crews::setup(old, later.id).map(|later| setup.sandbox.clone().limited_to(&later.sandbox));
    if let Some(limited) = limited.ok().filter(|limited| *limited != setup.sandbox) {
        setup.sandbox = limited;
        crews::set_setup(tx, crew.id, &setup)?;
        kept.push(format!("What you have since closed in the sandbox of {} stays closed.", crew.name));
    }
    if !kept.is_empty() {
        crews::save_crew(tx, &crew, "a restore kept later limits")?;
    }
    let Ok(later_routines) = routines::views(old, Filter::Only(later.id)) else { return Ok(kept) };
    for routine in routines::views(tx, Filter::Only(crew.id))?.into_iter().map(|view| view.routine) {
        // One that went with its bot comes back with it.
        let bot_stayed = crews::run_by_handle(old, later.id, &routine.bot).is_ok_and(|bot| bot.is_some());
        if bot_stayed
            && !later_routines.iter().any(|later| names::handle(&later.routine.name) == names::handle(&routine.name))
        {
            routines::remove(tx, Owner::by_standing_order(), Filter::Only(crew.id), &routine.name)?;
            kept.push(format!("The routine {} stays removed.", routine.name));
        }
    }
    Ok(kept)
}

/// No port is opened again, and no notify command runs again.
pub fn of_broker(tx: &Tx, old: &Tx) -> Result<Option<String>> {
    let (backup, Ok(later)) = (crews::config(tx)?, crews::config(old)) else { return Ok(None) };
    let limited = Config {
        http: backup.http.clone().and(later.http),
        web_port: later.web_port,
        web_url: later.web_url,
        notify: backup.notify.clone().and(later.notify),
        origins: backup.origins.iter().filter(|origin| later.origins.contains(origin)).cloned().collect(),
        ..backup.clone()
    };
    if limited == backup {
        return Ok(None);
    }
    crews::set_config(tx, &limited)?;
    Ok(Some(
        "What you have since changed or unset of http, origins, web-port, web-url and notify stays so. See `crewline config`."
            .into(),
    ))
}

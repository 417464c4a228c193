//! Crews, their members, and each member's runs: the records that every other feature refers to.

pub mod hold_ups;
mod lookup;
pub mod presence;
mod sql;

use std::path::PathBuf;

use crewline_shared::bot::Definition;
use crewline_shared::ids::{CallId, ChangeId};
use crewline_shared::protocol::{Capabilities, Config, CrewChange, Duty, Engine, EventKind, MailMode, Presence};
use crewline_shared::time::Time;
pub use lookup::{bot_named, crew_meant, crew_named, no_such_bot, no_such_crew, run_named, run_of_change};
use serde::Deserialize;
pub use sql::{
    add_run, allow_running_unconfined, bots, config, conversation, crew, crew_by_handle, crews, definition,
    last_commit, latest_run_named, may_run_unconfined, next_hold_end, owner_of, run, run_by_handle, runs_of,
    runs_of_change, set_conversation, set_last_commit, set_setup, set_setup_done, set_stage, set_terminal,
    set_workspace, setup, setup_done, unfinished_runs, workspace,
};

use crate::db::{CrewId, Filter, MemberId, RunId, Signal, Topic, Tx, from_json};
use crate::error::{Result, refuse};
use crate::events::{self, Subject};
use crate::text::names::{self, OWNER};

const MOST_HOPS: u32 = 100;
const CONFIG: Topic = Topic("config", 0);
const BACKLOG: Topic = Topic("backlog", 0);
const TIMER: Topic = Topic("timer", 0);

#[derive(Clone, Debug, Deserialize)]
pub struct Crew {
    pub id: CrewId,
    pub name: String,
    pub max_hops: u32,
    pub note_budget: u32,
    pub sends_per_minute: u32,
    pub daily_cap_usd: f64,
    pub chain_budget_usd: f64,
    pub paused_since: Option<Time>,
    /// The end of the day on which the cap was reached.
    pub capped_until: Option<Time>,
    pub specs: bool,
    /// The `crew.toml` that it comes from.
    pub file: Option<PathBuf>,
}

/// One conversation of a bot, with the facts about that bot which most rules need.
/// Mail and tasks pass between runs, so the owner has one in each crew too.
#[derive(Clone, Debug, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub member: MemberId,
    pub crew: CrewId,
    pub handle: String,
    pub name: String,
    /// The owner has none.
    pub engine: Option<Engine>,
    /// Why its bot takes no mail. A hold with an end lapses by itself.
    #[serde(deserialize_with = "from_json")]
    pub hold: Option<Presence>,
    /// The lock that `crewline run` holds while the run is open in a terminal.
    pub terminal: Option<CallId>,
    pub stage: Stage,
    /// The change that it was made for. A standing run has none.
    pub change: Option<ChangeId>,
    pub duty: Option<Duty>,
    /// It is standing, and has a worktree and a branch of its own.
    pub has_worktree: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Live,
    /// It takes no more calls or mail, and what it leaves behind is being cleared up.
    Ending,
    Ended,
}

impl Run {
    pub fn is_owner(&self) -> bool {
        self.engine.is_none()
    }

    /// Where mail reaches it, as in `builder` or `builder/chg_…`.
    pub fn address(&self) -> String {
        self.change.map_or(self.handle.clone(), |change| format!("{}/{change}", self.handle))
    }

    /// For mail that it can no longer get.
    pub fn why_ended(&self) -> &'static str {
        if self.change.is_some() { "the bot had left the change, or was removed" } else { "the bot was removed" }
    }

    pub fn is_live(&self) -> bool {
        self.stage == Stage::Live
    }

    pub fn in_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// Asks about its engine. The owner has no capability.
    pub fn can(&self, capability: impl FnOnce(Capabilities) -> bool) -> bool {
        self.engine.map(Engine::capabilities).is_some_and(capability)
    }

    pub fn gets_mail(&self, mode: MailMode) -> bool {
        self.can(|engine| engine.mail == mode)
    }

    pub fn is_supervised(&self) -> bool {
        self.engine.is_some_and(Engine::is_supervised)
    }

    pub fn subject(&self) -> Subject {
        Subject { run: Some(self.id), ..Subject::crew(self.crew) }
    }
}

/// Wakes whoever waits for this run's mail, settings, token or hold to change.
pub fn wake(tx: &Tx, run: RunId) {
    tx.wake(Topic("run", run.0));
}

pub fn next_change(tx: &Tx, run: RunId) -> Signal {
    tx.signal(Topic("run", run.0))
}

/// For a change that can affect every run of the crews, and when their deadlines fall.
pub fn wake_all(tx: &Tx, crews: Filter<CrewId>) -> Result<()> {
    tx.wake(TIMER);
    wake_backlog(tx);
    unfinished_runs(tx, crews).map(|runs| runs.iter().for_each(|run| wake(tx, run.id)))
}

/// For anything that may let a change move on.
pub fn wake_backlog(tx: &Tx) {
    tx.wake(BACKLOG);
}

pub fn next_in_backlog(tx: &Tx) -> Signal {
    tx.signal(BACKLOG)
}

/// When the timer next wakes by itself.
#[derive(Clone, Default)]
struct TimerSetTo(Option<Time>);

/// For whatever falls due at this time: a deadline, a routine, or the end of a hold.
pub fn wake_timer_by(tx: &Tx, time: Time) {
    if tx.recall::<TimerSetTo>(0).0.is_none_or(|planned| time < planned) {
        tx.wake(TIMER);
    }
}

/// Returns a signal for when something falls due sooner.
pub fn set_timer(tx: &Tx, time: Option<Time>) -> Signal {
    tx.remember(0, TimerSetTo(time));
    tx.signal(TIMER)
}

pub fn check_change(change: &CrewChange) -> Result<()> {
    if change.max_hops.is_some_and(|hops| !(1..=MOST_HOPS).contains(&hops)) {
        refuse!("The hop limit lies between 1 and {MOST_HOPS}; it cannot be lifted.");
    }
    if change.daily_cap_usd.is_some_and(|cap| !(cap.is_finite() && cap >= 0.0)) {
        refuse!("The daily cap is an amount in US dollars, or 0 for none.");
    }
    change.chain_budget_usd.map_or(Ok(()), check_budget)
}

pub fn check_budget(dollars: f64) -> Result<()> {
    if !(dollars.is_finite() && dollars >= 0.0) {
        refuse!("A budget is an amount in US dollars, or 0 for none.");
    }
    Ok(())
}

pub fn add_crew(tx: &Tx, name: &str) -> Result<Crew> {
    if let Some(crew) = crew_by_handle(tx, &names::handle(name))? {
        refuse!(CrewExists, "There is already a crew {}.", crew.name);
    }
    let id = sql::add_crew(tx, &names::handle(name), name)?;
    sql::add_member(tx, id, OWNER, OWNER, None)?;
    crew(tx, id)
}

pub fn save_crew(tx: &Tx, crew: &Crew, cause: &str) -> Result<()> {
    sql::save_crew(tx, crew)?;
    hold_ups::changed(tx, crew.id);
    wake_all(tx, Filter::Only(crew.id))?;
    events::record(tx, EventKind::CrewChanged, Subject::crew(crew.id), cause)
}

pub fn remove_crew(tx: &Tx, crew: CrewId) -> Result<()> {
    sql::remove_crew(tx, crew)?;
    events::record(tx, EventKind::CrewChanged, Subject::crew(crew), "removed by the owner")
}

pub fn check_handle_is_free(tx: &Tx, crew: &Crew, handle: &str) -> Result<()> {
    if run_by_handle(tx, crew.id, handle)?.is_some() {
        refuse!(BotExists, "The crew {} already has a bot @{handle}.", crew.name);
    }
    Ok(())
}

/// Returns its standing run. `save_definition` completes it.
pub fn add_bot(tx: &Tx, crew: &Crew, name: &str, engine: Engine) -> Result<Run> {
    let handle = names::handle(name);
    check_handle_is_free(tx, crew, &handle)?;
    run(tx, sql::add_member(tx, crew.id, &handle, name, Some(engine))?)
}

pub fn save_definition(tx: &Tx, bot: &Run, definition: &Definition, cause: &str) -> Result<()> {
    sql::save_definition(tx, bot.member, definition)?;
    events::record(tx, EventKind::BotChanged, bot.subject(), cause)
}

/// Its handle is free again at once. Its rows stay, so that history keeps its name.
pub fn remove_bot(tx: &Tx, bot: &Run) -> Result<()> {
    sql::remove_member(tx, bot.member)?;
    wake_backlog(tx);
    events::record(tx, EventKind::BotChanged, bot.subject(), "removed by the owner")
}

/// Holds every run of the bot, or with `None` lets them go on.
pub fn set_hold(tx: &Tx, bot: &Run, hold: Option<Presence>) -> Result<()> {
    sql::set_hold(tx, bot.member, hold.as_ref())?;
    wake_backlog(tx);
    hold_ups::changed(tx, bot.crew);
    hold.as_ref().and_then(|hold| hold.until).inspect(|&until| wake_timer_by(tx, until));
    runs_of(tx, bot.member)?.iter().for_each(|run| wake(tx, run.id));
    let cause = hold.map_or("no longer held".into(), |hold| hold.to_string());
    events::record(tx, EventKind::StateChanged, bot.subject(), &cause)
}

/// Lifts the holds of bots and the caps of crews whose time is up.
pub fn end_lapsed_holds(tx: &Tx) -> Result<()> {
    sql::holds_ended(tx)?.iter().try_for_each(|bot| set_hold(tx, bot, None))?;
    for mut crew in crews(tx)? {
        if crew.capped_until.take_if(|until| *until <= tx.now).is_some() {
            save_crew(tx, &crew, "a new day lifted its cap")?;
        }
    }
    Ok(())
}

/// How the owner names this bot in a command.
pub fn address_for_owner(tx: &Tx, bot: &Run) -> Result<String> {
    Ok(format!("@{} --crew {}", bot.handle, names::handle(&crew(tx, bot.crew)?.name)))
}

pub fn set_config(tx: &Tx, config: &Config) -> Result<()> {
    sql::set_config(tx, config)?;
    tx.wake(CONFIG);
    wake_all(tx, Filter::Everything)?;
    events::record(tx, EventKind::ConfigChanged, Subject::default(), "set by the owner")
}

pub fn next_config(tx: &Tx) -> Signal {
    tx.signal(CONFIG)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crews_limits_are_real_ones() {
        let hops = |hops| check_change(&CrewChange { max_hops: Some(hops), ..CrewChange::default() }).is_ok();
        let cap = |cap| check_change(&CrewChange { daily_cap_usd: Some(cap), ..CrewChange::default() }).is_ok();
        assert_eq!([0, 1, 100, 101].map(hops), [false, true, true, false]);
        assert_eq!([-0.01, 0.0, 5.0, f64::INFINITY, f64::NAN].map(cap), [false, true, true, false, false]);
    }
}

//! What agents report having spent, each crew's daily cap, and each chain's budget.

mod day;
mod sql;

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{DailySpend, EventKind, SpendReport, TaskStatus, Usage};
use crewline_shared::time::Time;
use jiff::tz::TimeZone;
pub use sql::{
    Reading, add, delete_days_before, delete_some_before, forget_meter, last_time, readings_after, spent_since,
};

use crate::crews::{self, Crew, Run};
use crate::db::{CrewId, Filter, Tx};
use crate::engines::Totals;
use crate::error::Result;
use crate::tasks::Task;
use crate::text::names;
use crate::{events, mail, tasks};

/// Less than this many dollars is an error of floating point.
const ROUNDING: f64 = 1e-9;

/// What a turn is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The tasks that its mail was about.
    Mail(&'a [TaskId]),
    /// It only answers a crewmate's note, which was sent in the course of this task.
    NoteFrom(TaskId),
}

/// Counts what the run's conversation has spent since its totals were last read, and returns that cost.
///
/// The last totals are stored, so reading the same ones twice counts nothing, and what was spent while no broker
/// listened counts with the next reading. Lower totals are those that an agent had saved before it was killed.
pub fn count(tx: &Tx, run: &Run, about: Purpose, totals: &Totals) -> Result<f64> {
    let (before, now) = (sql::meter(tx, run.id, totals.conversation)?, totals.usage);
    if before == Some(now) {
        return Ok(0.0);
    }
    sql::set_meter(tx, run.id, totals.conversation, &now)?;
    let Some(before) = before.filter(|before| before.cost_usd < now.cost_usd + ROUNDING) else { return Ok(0.0) };
    let new = Usage {
        input_tokens: now.input_tokens.saturating_sub(before.input_tokens),
        output_tokens: now.output_tokens.saturating_sub(before.output_tokens),
        cache_read_tokens: now.cache_read_tokens.saturating_sub(before.cache_read_tokens),
        cache_write_tokens: now.cache_write_tokens.saturating_sub(before.cache_write_tokens),
        cost_usd: Some(now.cost_usd - before.cost_usd).filter(|&cost| cost > ROUNDING).unwrap_or(0.0),
    };
    if new != Usage::default() {
        record(tx, run, about, new, totals.estimated)?;
    }
    Ok(new.cost_usd)
}

/// For an agent that tells only the cost. Its tokens count with the next full reading.
pub fn count_cost(tx: &Tx, run: &Run, about: &[TaskId], mut totals: Totals) -> Result<f64> {
    let cost_usd = totals.usage.cost_usd;
    totals.usage = Usage { cost_usd, ..sql::meter(tx, run.id, totals.conversation)?.unwrap_or_default() };
    count(tx, run, Purpose::Mail(about), &totals)
}

/// The tasks that share a turn's cost. One that was cancelled pays only if there is no other.
fn charged(tx: &Tx, run: &Run, purpose: Purpose) -> Result<Vec<Option<TaskId>>> {
    let about = match purpose {
        Purpose::Mail(about) => about,
        Purpose::NoteFrom(task) => return Ok(vec![Some(task)]),
    };
    let (mut charged, mut cancelled) = (Vec::new(), Vec::new());
    for &id in about {
        let Some(task) = tasks::task(tx, Filter::Only(run.crew), id)? else { continue };
        match (task.assignee == run.id, task.status) {
            (true, TaskStatus::Cancelled) => cancelled.push(Some(id)),
            (true, _) => charged.push(Some(id)),
            (false, _) => charged.extend(task.parent.map(Some)),
        }
    }
    if charged.is_empty() && tasks::working_on(tx, run.id)?.is_none() {
        charged = cancelled;
    }
    charged.sort();
    charged.dedup();
    Ok(if charged.is_empty() { vec![tasks::only_task(tx, run.id)?.map(|task| task.id)] } else { charged })
}

fn record(tx: &Tx, run: &Run, purpose: Purpose, usage: Usage, estimated: bool) -> Result<()> {
    let charged = charged(tx, run, purpose)?;
    for (place, &task) in (0..).zip(&charged) {
        add(tx, run, &Reading { time: tx.now, task, usage: share(usage, place, charged.len() as u64), estimated })?;
    }
    events::record(tx, EventKind::Spent, run.subject().task(charged[0]), &format!("${:.4}", usage.cost_usd))?;
    let crew = crews::crew(tx, run.crew)?;
    charged.into_iter().flatten().try_for_each(|task| apply_budget(tx, &crew, task))?;
    apply_cap(tx, crew)
}

fn first_of_chain(tx: &Tx, crew: &Crew, task: TaskId) -> Result<Option<Task>> {
    let find = |id| tasks::task(tx, Filter::Only(crew.id), id);
    Ok(find(task)?.map(|task| find(task.origin)).transpose()?.flatten())
}

/// Says so, if the task's chain has spent its budget.
pub fn budget_reached(tx: &Tx, crew: &Crew, task: TaskId) -> Result<Option<String>> {
    let Some(first) = first_of_chain(tx, crew, task)? else { return Ok(None) };
    let budget = first.budget_usd.unwrap_or(crew.chain_budget_usd);
    let spent = if budget > 0.0 { sql::spent_on_chain(tx, first.id)? } else { return Ok(None) };
    Ok((spent >= budget).then(|| format!("has spent ${spent:.2}, which reaches its budget of ${budget:.2}")))
}

/// Cancels the task's chain, if that has spent its budget.
fn apply_budget(tx: &Tx, crew: &Crew, task: TaskId) -> Result<()> {
    let Some((why, first)) = budget_reached(tx, crew, task)?.zip(first_of_chain(tx, crew, task)?) else {
        return Ok(());
    };
    if !tasks::cancel_chain(tx, first.id, &format!("was cancelled, because its chain {why}"))? {
        return Ok(());
    }
    // As the requester of a task that was open, the owner has just been told.
    if first.status == TaskStatus::Open && crews::run(tx, first.requester)?.is_owner() {
        return Ok(());
    }
    mail::tell_owner(tx, crew.id, &format!("The chain of {} {why}, so its open tasks were cancelled.", first.id))
}

/// The shares add up to the whole.
fn share(usage: Usage, place: u64, shares: u64) -> Usage {
    let part = |tokens: u64| tokens / shares + u64::from(place < tokens % shares);
    Usage {
        input_tokens: part(usage.input_tokens),
        output_tokens: part(usage.output_tokens),
        cache_read_tokens: part(usage.cache_read_tokens),
        cache_write_tokens: part(usage.cache_write_tokens),
        cost_usd: usage.cost_usd / shares as f64,
    }
}

/// The start of the owner's day, this many days from today.
pub fn midnight(tx: &Tx, days_ahead: i32) -> Time {
    day::start(tx.now, days_ahead, TimeZone::system())
}

pub fn spent_today(tx: &Tx, crew: &Crew) -> Result<f64> {
    sql::spent_since(tx, crew.id, midnight(tx, 0))
}

/// None where the crew has no cap.
pub fn left_today(tx: &Tx, crew: &Crew) -> Result<Option<f64>> {
    (crew.daily_cap_usd > 0.0).then(|| Ok(crew.daily_cap_usd - spent_today(tx, crew)?)).transpose()
}

/// When work goes on, if the crew has reached its cap.
pub fn cap_end(tx: &Tx, crew: &Crew) -> Result<Option<Time>> {
    Ok(left_today(tx, crew)?.filter(|&left| left <= 0.0).map(|_| midnight(tx, 1)))
}

/// Holds the crew and tells the owner, if it has just reached its cap.
pub fn apply_cap(tx: &Tx, mut crew: Crew) -> Result<()> {
    let Some(until) = cap_end(tx, &crew)?.filter(|&until| crew.capped_until != Some(until)) else { return Ok(()) };
    crew.capped_until = Some(until);
    crews::save_crew(tx, &crew, "it reached its daily cap")?;
    let text = format!(
        "The crew has spent ${:.2} today, which reaches its daily cap of ${:.2}, so its Claude Code bots wait until \
         {until}. To go on now, raise it: `crewline crew set {} --daily-cap DOLLARS`.",
        spent_today(tx, &crew)?,
        crew.daily_cap_usd,
        names::handle(&crew.name)
    );
    mail::tell_owner(tx, crew.id, &text)
}

/// Today is the last of the `days`. It reads all of their rows, so it belongs in `Db::read`.
pub fn report(tx: &Tx, crews: Filter<CrewId>, days: u32) -> Result<SpendReport> {
    sql::report(tx, crews, midnight(tx, 1 - i32::try_from(days.max(1)).unwrap_or(i32::MAX)))
}

/// Today is the last of the `days`, which are at most a year's. The changes come without their titles.
pub fn by_day(tx: &Tx, crews: Filter<CrewId>, days: u32) -> Result<DailySpend> {
    sql::by_day(tx, crews, day::last(tx.now, days.clamp(1, 366) as usize, TimeZone::system()))
}

//! What the owner reads: the log, the inbox, tasks, events and a run's steps.
//!
//! Its queries join other features' tables, and write to none. Whatever grows with history belongs in `Db::read`.

pub mod recent;
mod search;
mod sql;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{
    BotRef, EventPage, LogLine, LogQuery, LogStart, Page, TaskStatus, TaskView, WatchLine,
};
pub use search::SearchIndex;
use search::{Direction, Matches};
pub use sql::{inbox, inbox_count, task_page, task_view};

use crate::auth::{Actor, Owner};
use crate::db::{CrewId, Db, Filter, Tx, Wait};
use crate::error::{Result, refuse};
use crate::tasks::{self, Task};
use crate::text::preview;
use crate::{crews, events};

pub async fn log(db: &Db, index: &SearchIndex, owner: Owner, query: LogQuery) -> Result<Page<LogLine>> {
    let LogQuery { crew, search, from } = query;
    let crews = db.unsynced(move |tx| Actor::Owner(owner).reach(tx, crew.as_deref())).await?;
    index.find(db, crews, search, move |tx, matches| log_page(tx, matches, from)).await
}

fn log_page(tx: &Tx, matches: &Matches, from: LogStart) -> Result<Page<LogLine>> {
    let end = matches.last_message;
    let after = match from {
        LogStart::After(message) => message,
        LogStart::Only(message) => return sql::log_page(tx, &[message], end),
        // Later pages find the rest of these again.
        LogStart::Last(count) => {
            let newest = matches.take(tx, Direction::Before(MessageId(end.0 + 1)), count as usize)?;
            newest.last().map_or(end, |oldest| MessageId(oldest.0 - 1))
        }
    };
    sql::log_page(tx, &matches.take(tx, Direction::After(after), sql::PAGE_MESSAGES + 1)?, end)
}

/// The task's whole chain, oldest first, with bodies and results shortened.
pub fn chain(tx: &Tx, task: &Task) -> Result<Vec<TaskView>> {
    sql::chain(tx, task.origin, shortened)
}

fn shortened(task: TaskView) -> TaskView {
    TaskView {
        body: preview(&task.body, 200),
        result: task.result.as_deref().map(|result| preview(result, 200)),
        ..task
    }
}

pub fn settled_task(tx: &Tx, task: &Task) -> Result<Wait<TaskView>> {
    match task.status {
        TaskStatus::Open => Ok(Wait::Pending(tasks::end_of(tx, task.id), None)),
        _ => task_view(tx, task.id).map(Wait::Ready),
    }
}

/// The events after this number, once there are any. With no number, only where the log ends now.
pub fn events_after(tx: &Tx, crews: Filter<CrewId>, after: Option<u64>) -> Result<Wait<EventPage>> {
    let last = events::last_number(tx)?;
    match after {
        None => Ok(Wait::Ready(EventPage { items: Vec::new(), next: last })),
        Some(after) if after >= last => Ok(Wait::Pending(events::next_event(tx), None)),
        Some(after) => sql::event_page(tx, crews, after).map(Wait::Ready),
    }
}

/// The run's steps after this number, once there are any.
pub fn steps_after(tx: &Tx, _: Owner, bot: &BotRef, after: u64) -> Result<Wait<Vec<WatchLine>>> {
    let run = crews::run_named(tx, bot)?;
    if !run.is_supervised() {
        refuse!(NotSupervised, "@{} runs in your own client, so the broker sees only its mail.", run.handle);
    }
    let steps = events::steps_after(tx, run.id, after)?;
    Ok(if steps.is_empty() { Wait::Pending(events::next_step(tx, run.id), None) } else { Wait::Ready(steps) })
}

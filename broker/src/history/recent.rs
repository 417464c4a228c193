//! The newest mail, tasks and steps.

use std::cmp::Reverse;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotRef, BotStep, LogLine, Recent, TaskView, request};

use super::search::{Direction, Matches};
use super::{SearchIndex, shortened, sql};
use crate::auth::{Actor, Owner};
use crate::db::{CrewId, Db, Filter, Tx};
use crate::error::Result;
use crate::{crews, events};

const AT_ONCE: usize = 50;
const BODY_BYTES: usize = 2000;

pub async fn log(db: &Db, index: &SearchIndex, owner: Owner, query: request::RecentLog) -> Result<Recent<LogLine>> {
    let request::RecentLog { crew, search, before } = query;
    let crews = db.unsynced(move |tx| Actor::Owner(owner).reach(tx, crew.as_deref())).await?;
    index.find(db, crews, search, move |tx, matches| log_page(tx, matches, before)).await
}

fn log_page(tx: &Tx, matches: &Matches, before: Option<MessageId>) -> Result<Recent<LogLine>> {
    let found = matches.take(tx, Direction::Before(before.unwrap_or(MessageId(i64::MAX))), AT_ONCE + 1)?;
    let Recent { items: messages, older } = Recent::of(found.into_iter().map(|id| (id, id)).collect(), AT_ONCE);
    let mut items = Vec::new();
    for message in messages {
        for mut line in sql::log_page(tx, &[message], message)?.items {
            if line.body.len() > BODY_BYTES {
                line.body.replace_range(line.body.floor_char_boundary(BODY_BYTES).., "…");
            }
            items.push(line);
        }
    }
    Ok(Recent { items, older })
}

/// With bodies and results shortened.
pub fn tasks(tx: &Tx, crews: Filter<CrewId>, before: Option<MessageId>) -> Result<Recent<TaskView>> {
    let found = sql::tasks_before(tx, crews, before.unwrap_or(MessageId(i64::MAX)), AT_ONCE + 1)?;
    let views = found.into_iter().map(|(message, task)| Ok((message, shortened(sql::task_view(tx, task)?))));
    Ok(Recent::of(views.collect::<Result<_>>()?, AT_ONCE))
}

pub fn steps(tx: &Tx, _: Owner, bot: &BotRef, most: u32) -> Result<Vec<BotStep>> {
    let mut steps = Vec::new();
    for run in crews::runs_of(tx, crews::bot_named(tx, bot)?.member)? {
        let newest = events::newest_steps(tx, run.id, most)?;
        steps.extend(newest.into_iter().map(|step| BotStep { change: run.change, step }));
    }
    steps.sort_by_key(|found| Reverse(found.step.number));
    steps.truncate(most as usize);
    Ok(steps)
}

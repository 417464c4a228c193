//! A run's open tasks, as `my_tasks` lists them.

use std::fmt::Write;
use std::time::Duration;

use crewline_shared::ids::MessageId;
use crewline_shared::text::count;
use crewline_shared::time::{Time, due};

use super::{Side, Task, awaits_owners_word, count_open, open_tasks};
use crate::crews::{self, Run};
use crate::db::Tx;
use crate::error::Result;
use crate::mail;
use crate::text::forgery::{defang, fitting};
use crate::text::preview;

/// The most tasks of each side in a short listing.
const LISTED: u32 = 25;
/// More than a page of the full listing has room for.
const MOST_IN_A_PAGE: u32 = 300;
const BOOKMARK_LIFE: Duration = Duration::from_secs(300);
const PREVIEW_CHARS: usize = 120;
const START: MessageId = MessageId(0);

/// Where a full listing that did not fit goes on.
#[derive(Clone, Copy)]
struct Bookmark {
    side: Side,
    made: Time,
    task: MessageId,
    read_bytes: usize,
}

/// Both sides, a line a task.
pub fn short(tx: &Tx, me: &Run) -> Result<String> {
    let mut text = String::new();
    for side in [Side::Assigned, Side::Requested] {
        let tasks = open_tasks(tx, me.id, side, START, LISTED + 1)?;
        for task in tasks.iter().take(LISTED as usize) {
            let start = preview(&text_to_list(tx, task, side)?, PREVIEW_CHARS);
            let start = &start[..start.floor_char_boundary(PREVIEW_CHARS + 40)];
            let _ = writeln!(text, "{}: {}", heading(tx, task, side)?, defang(start));
        }
        if let Some(unlisted) = tasks.get(LISTED as usize) {
            let more = count_open(tx, me.id, side, unlisted.message)?;
            let _ = writeln!(text, "{more} more: call my_tasks with role \"{side}\".");
        }
    }
    Ok(if text.is_empty() { "No open tasks.".into() } else { text.trim_end().to_owned() })
}

/// One side with whole bodies. What does not fit in `room` comes with the next such call.
pub fn full(tx: &Tx, me: &Run, side: Side, room: usize) -> Result<String> {
    let from = take_bookmark(tx, me, side)?;
    let first = from.map_or(START, |mark| mark.task);
    let mut text = String::new();
    for task in open_tasks(tx, me.id, side, first, MOST_IN_A_PAGE)? {
        let read_bytes = from.filter(|mark| mark.task == task.message).map_or(0, |mark| mark.read_bytes);
        let rest = text_to_list(tx, &task, side)?;
        let rest = rest.get(read_bytes..).unwrap_or(&rest);
        let part = fitting(rest, room.saturating_sub(text.len()).max(100));
        let whole = part.len() == rest.len() && text.len() < room;
        let shown = whole || text.is_empty();
        if shown {
            let continued = if read_bytes > 0 { " · continued" } else { "" };
            let _ = writeln!(text, "[crewline] {}{continued}\n{}", heading(tx, &task, side)?, defang(part));
        }
        if !whole {
            let read_bytes = read_bytes + if shown { part.len() } else { 0 };
            tx.remember(me.id.0, Some(Bookmark { side, made: tx.now, task: task.message, read_bytes }));
            return Ok(format!("{text}[crewline] This list continues: call my_tasks with role \"{side}\" again."));
        }
    }
    if text.is_empty() {
        return Ok(format!("No open {side} tasks."));
    }
    let before = match count_open(tx, me.id, side, START)? - count_open(tx, me.id, side, first)? {
        0 => String::new(),
        earlier => format!(" {} came before this page; call again to start over.", count(earlier, "task")),
    };
    Ok(format!("{text}[crewline] End of the list.{before}"))
}

/// A bookmark that is old, or whose task has ended, must not hide the start of the list from a later call.
fn take_bookmark(tx: &Tx, me: &Run, side: Side) -> Result<Option<Bookmark>> {
    let mark: Option<Bookmark> = tx.recall(me.id.0);
    tx.remember(me.id.0, None::<Bookmark>);
    let Some(mark) = mark.filter(|mark| mark.side == side && tx.now.since(mark.made) < BOOKMARK_LIFE) else {
        return Ok(None);
    };
    Ok(open_tasks(tx, me.id, side, mark.task, 1)?.first().is_some_and(|task| task.message == mark.task).then_some(mark))
}

/// A task's text first comes as mail, so that the broker knows who has seen it.
fn text_to_list(tx: &Tx, task: &Task, side: Side) -> Result<String> {
    match side {
        Side::Assigned if awaits_owners_word(tx, task)? => Ok("(on hold for the owner: do not work on it)".into()),
        Side::Assigned if !mail::was_offered(tx, task.message, task.assignee)? => Ok("(its text comes as mail)".into()),
        _ => mail::body(tx, task.message),
    }
}

fn heading(tx: &Tx, task: &Task, side: Side) -> Result<String> {
    let (label, other) = match side {
        Side::Assigned => ("assigned to you by", task.requester),
        Side::Requested => ("requested by you of", task.assignee),
    };
    Ok(format!("{} · {label} @{} · {}", task.id, crews::run(tx, other)?.address(), due(task.due(tx.now), tx.now)))
}

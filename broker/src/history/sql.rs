use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{Event, EventPage, InboxCount, LogLine, Page, TaskView};
use rusqlite::Params;
use serde::de::DeserializeOwned;

use super::search::Direction;
use crate::db::{CrewId, Filter, Tx};
use crate::error::Result;
use crate::mail;

/// A page ends after the message that fills it, so that no reply swells the broker.
const PAGE_BYTES: usize = 512 * 1024;
const LINE_BYTES: usize = 250;
/// No page has room for more messages than this.
pub const PAGE_MESSAGES: usize = PAGE_BYTES / LINE_BYTES + 1;
const EVENTS_AT_ONCE: u32 = 500;

macro_rules! handle_of {
    ($run:literal) => {
        concat!("(SELECT handle || coalesce('/' || r.change, '') FROM runs r CROSS JOIN members b ON b.id = r.member WHERE r.id = ", $run, ")")
    };
}

macro_rules! select_tasks {
    ($rest:literal) => {
        concat!(
            "SELECT t.id, c.name AS crew, ",
            handle_of!("requester"),
            " AS \"from\", ",
            handle_of!("assignee"),
            " AS \"to\", m.body, status, late, hops, origin, parent, change, created, deadline, settled, branch, held_up, held_since, budget_usd,
                 iif(status IN ('done', 'failed'), (SELECT body FROM messages WHERE id = report), NULL) AS result,
                 iif(status IN ('expired', 'cancelled'), (SELECT body FROM messages WHERE id = report), NULL) AS notice,
                 end_commit AS \"commit\", mixed,
                 CASE WHEN end_files IS NULL THEN NULL WHEN end_files = base_commit AND NOT instr(end_files, '^') THEN 'unchanged'
                      WHEN end_files = end_commit THEN 'committed' ELSE 'uncommitted' END AS work,
                 (SELECT total(cost_usd) FROM spend WHERE task = t.id) AS cost_usd
             FROM tasks t CROSS JOIN messages m ON m.id = t.message CROSS JOIN crews c ON c.id = t.crew ",
            $rest
        )
    };
}

macro_rules! select_lines {
    ($($rest:expr),+) => {
        concat!(
            "SELECT m.id, sent AS time, c.name AS crew, coalesce(",
            handle_of!("sender"),
            ", 'crewline') AS \"from\", ",
            handle_of!("d.run"),
            " AS \"to\", kind, m.task, m.body, d.state AS delivery, failed_attempts, problem, answer, reason
             FROM messages m CROSS JOIN deliveries d ON d.message = m.id CROSS JOIN crews c ON c.id = m.crew
             LEFT JOIN approvals a ON a.message = m.id ",
            $($rest),+
        )
    };
}

/// The deliveries after message ?2 that wait for the owner: unread mail and approvals, open tasks, and dead mail.
macro_rules! inbox {
    () => {
        "SELECT message, run FROM deliveries WHERE state = 'waiting' AND message > ?2 AND run IN
             (SELECT r.id FROM crews c CROSS JOIN members o ON o.crew = c.id AND o.handle = 'owner' AND NOT o.removed
              CROSS JOIN runs r ON r.member = o.id AND standing)
         UNION SELECT message, assignee FROM tasks INDEXED BY tasks_held WHERE status = 'open' AND message > ?2 AND assignee IN
             (SELECT r.id FROM crews c CROSS JOIN members o ON o.crew = c.id AND o.handle = 'owner' AND NOT o.removed
              CROSS JOIN runs r ON r.member = o.id AND standing)
         UNION SELECT message, run FROM deliveries INDEXED BY deliveries_dead
             WHERE state = 'dead' AND NOT dismissed AND message > ?2"
    };
}

pub fn task_view(tx: &Tx, id: TaskId) -> Result<TaskView> {
    tx.one(select_tasks!("WHERE t.id = ?"), [id.0]).map(|task| as_of_now(tx, task))
}

/// The stored deadline of a task that is held up moves only when the hold-up ends.
fn as_of_now(tx: &Tx, task: TaskView) -> TaskView {
    TaskView { deadline: task.deadline + tx.now.since(task.held_since.unwrap_or(tx.now)), ..task }
}

/// `shorten` runs on each task as it is read.
pub fn chain(tx: &Tx, origin: TaskId, shorten: impl Fn(TaskView) -> TaskView) -> Result<Vec<TaskView>> {
    let (sql, mut chain) =
        (select_tasks!("WHERE t.id = ?1 OR (origin = ?1 AND parent NOT NULL) ORDER BY +t.message"), Vec::new());
    tx.each(sql, [origin.0], |task| {
        chain.push(shorten(as_of_now(tx, task)));
        Ok(true)
    })?;
    Ok(chain)
}

pub fn task_page(tx: &Tx, crews: Filter<CrewId>, all: bool, after: MessageId) -> Result<Page<TaskView>> {
    let sql = match (all, crews) {
        (true, Filter::Everything) => select_tasks!("WHERE t.message > ?2 AND ?1 IS NULL ORDER BY t.message"),
        (true, Filter::Only(_)) => select_tasks!("WHERE t.message > ?2 AND t.crew = ?1 ORDER BY t.message"),
        (false, _) => select_tasks!(
            "WHERE t.message IN (SELECT message FROM tasks INDEXED BY tasks_by_deadline WHERE status = 'open')
             AND t.message > ?2 AND (?1 IS NULL OR t.crew = ?1) ORDER BY t.message"
        ),
    };
    let measure = |task: &TaskView| {
        let message = tx.one("SELECT message FROM tasks WHERE id = ?", [task.id.0])?;
        Ok((message, task.body.len() + task.result.as_ref().map_or(0, String::len)))
    };
    let page = page(tx, sql, (crews, after.0), mail::last_message(tx)?, measure)?;
    Ok(Page { items: page.items.into_iter().map(|task| as_of_now(tx, task)).collect(), ..page })
}

/// `end` is where the log goes on if all of these messages fit.
pub fn log_page(tx: &Tx, messages: &[MessageId], end: MessageId) -> Result<Page<LogLine>> {
    let ids = serde_json::to_string(&messages.iter().map(|id| id.0).collect::<Vec<_>>())?;
    page(tx, select_lines!("WHERE m.id IN (SELECT value FROM json_each(?)) ORDER BY m.id"), [ids], end, measure_line)
}

pub fn inbox(tx: &Tx, crews: Filter<CrewId>, after: MessageId) -> Result<Page<LogLine>> {
    let sql = select_lines!(
        "WHERE m.id IN (SELECT message FROM (",
        inbox!(),
        ")) AND (+m.id, +d.run) IN (",
        inbox!(),
        ") AND (?1 IS NULL OR m.crew = ?1) ORDER BY m.id"
    );
    page(tx, sql, (crews, after.0), mail::last_message(tx)?, measure_line)
}

pub fn inbox_count(tx: &Tx, crews: Filter<CrewId>) -> Result<InboxCount> {
    let sql = concat!(
        "SELECT count(*) FILTER (WHERE stays) AS to_answer, count(*) FILTER (WHERE kind = 'change') AS changes,
             count(*) FILTER (WHERE NOT stays) AS unread
         FROM (SELECT kind, d.state = 'dead' OR kind NOT IN ('note', 'result', 'notice') AS stays FROM (",
        inbox!(),
        ") i CROSS JOIN messages m ON m.id = i.message CROSS JOIN deliveries d ON (d.message, d.run) = (i.message, i.run)
         WHERE ?1 IS NULL OR m.crew = ?1)"
    );
    tx.one(sql, (crews, 0))
}

/// Newest first, each with its message.
pub fn tasks_before(
    tx: &Tx,
    crews: Filter<CrewId>,
    before: MessageId,
    most: usize,
) -> Result<Vec<(MessageId, TaskId)>> {
    let sql = match crews {
        Filter::Everything => {
            "SELECT message, id FROM tasks WHERE ?1 IS NULL AND message < ?2 ORDER BY 1 DESC LIMIT ?3"
        }
        Filter::Only(_) => "SELECT message, id FROM tasks WHERE crew = ?1 AND message < ?2 ORDER BY 1 DESC LIMIT ?3",
    };
    tx.all(sql, (crews, before.0, most))
}

fn measure_line(line: &LogLine) -> Result<(MessageId, usize)> {
    Ok((line.id, line.body.len()))
}

/// `measure` gives an item's message and its size. All lines of one message stay on one page.
fn page<T: DeserializeOwned>(
    tx: &Tx,
    sql: &str,
    params: impl Params,
    end: MessageId,
    measure: impl Fn(&T) -> Result<(MessageId, usize)>,
) -> Result<Page<T>> {
    let (mut page, mut bytes) = (Page { items: Vec::new(), next: MessageId(0), more: false }, 0);
    tx.each(sql, params, |item| {
        let (message, size) = measure(&item)?;
        page.more = bytes > PAGE_BYTES && message != page.next;
        if !page.more {
            (page.next, bytes) = (message, bytes + LINE_BYTES + size);
            page.items.push(item);
        }
        Ok(!page.more)
    })?;
    Ok(if page.more { page } else { Page { next: end, ..page } })
}

/// Finds messages without the index: all of them, or those that hold a short text.
pub fn scan(
    tx: &Tx,
    crews: Filter<CrewId>,
    text: Option<&str>,
    direction: Direction,
    most: usize,
) -> Result<Vec<MessageId>> {
    macro_rules! matching {
        ($rest:literal) => {
            concat!("SELECT id FROM messages WHERE (?3 IS NULL OR instr(lower(body), lower(?3))) AND ", $rest)
        };
    }
    let (sql, from) = match (crews, direction) {
        (Filter::Everything, Direction::After(from)) => {
            (matching!("?1 IS NULL AND id > ?2 ORDER BY id LIMIT ?4"), from)
        }
        (Filter::Everything, Direction::Before(from)) => {
            (matching!("?1 IS NULL AND id < ?2 ORDER BY id DESC LIMIT ?4"), from)
        }
        (Filter::Only(_), Direction::After(from)) => (matching!("crew = ?1 AND id > ?2 ORDER BY id LIMIT ?4"), from),
        (Filter::Only(_), Direction::Before(from)) => {
            (matching!("crew = ?1 AND id < ?2 ORDER BY id DESC LIMIT ?4"), from)
        }
    };
    tx.all(sql, (crews, from.0, text, most))
}

/// False too for a message that has been pruned.
pub fn is_in(tx: &Tx, crews: Filter<CrewId>, message: MessageId) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM messages WHERE id = ?2 AND (?1 IS NULL OR crew = ?1))", (crews, message.0))
}

/// Oldest first, for as long as `take` returns true.
pub fn each_body_after(
    tx: &Tx,
    after: MessageId,
    mut take: impl FnMut(MessageId, String) -> Result<bool>,
) -> Result<()> {
    tx.each("SELECT id, body FROM messages WHERE id > ? ORDER BY id", [after.0], |(id, body)| take(id, body))
}

/// A page may be empty and still move on, past the events of other crews.
pub fn event_page(tx: &Tx, crews: Filter<CrewId>, after: u64) -> Result<EventPage> {
    let sql = "SELECT max(number) FROM (SELECT number FROM events WHERE number > ? ORDER BY number LIMIT ?)";
    let next = tx.one::<Option<u64>>(sql, (after, EVENTS_AT_ONCE))?.unwrap_or(after);
    let sql = concat!(
        "SELECT number, number / 1000 AS time, kind, (SELECT name FROM crews WHERE id = e.crew) AS crew, ",
        handle_of!("e.run"),
        " AS bot, task, message, cause FROM events e
          WHERE number > ?2 AND number <= ?3 AND (?1 IS NULL OR e.crew IS NULL OR e.crew = ?1) ORDER BY number"
    );
    Ok(EventPage { items: tx.all::<Event>(sql, (crews, after, next))?, next })
}

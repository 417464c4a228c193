//! Lists for the command line, a page at a time.

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{LogLine, Page, TaskView, WorkState};
use rusqlite::{Params, Row};

use super::columns::{Columns, plain};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{CrewId, Filter};

/// A page ends after the message that fills it, so that no list holds up the broker or swells it.
const PAGE_BYTES: usize = 512 * 1024;
const LINE_BYTES: usize = 250;
/// No page has room for more messages than this.
pub const PAGE_MESSAGES: usize = PAGE_BYTES / LINE_BYTES + 1;

macro_rules! tasks {
    ($rest:literal) => {
        concat!(
            "SELECT t.message, t.id, c.name, r.handle, a.handle, m.body, status,
                    iif(status IN ('done', 'failed'), (SELECT body FROM messages WHERE id = report), NULL),
                    late, hops, origin, parent, created, deadline, settled, branch, end_commit,
                    end_files = base_commit, end_files = end_commit,
                    (SELECT total(cost_usd) FROM spend WHERE task = t.id)
             FROM tasks t CROSS JOIN messages m ON m.id = t.message CROSS JOIN crews c ON c.id = t.crew
             CROSS JOIN members r ON r.id = requester CROSS JOIN members a ON a.id = assignee ",
            $rest
        )
    };
}

macro_rules! lines {
    ($($rest:expr),+) => {
        concat!(
            "SELECT m.id, sent, c.name, coalesce(s.handle, 'crewline'), r.handle, kind, task, m.body, state,
                    failed_attempts, problem
             FROM messages m CROSS JOIN deliveries d ON d.message = m.id CROSS JOIN crews c ON c.id = m.crew
             CROSS JOIN members r ON r.id = d.member LEFT JOIN members s ON s.id = sender ",
            $($rest),+
        )
    };
}

/// The deliveries that wait for the owner: unread mail and approvals, open tasks, and dead mail.
macro_rules! inbox {
    () => {
        "SELECT message, member FROM deliveries WHERE state = 'waiting' AND member IN
             (SELECT o.id FROM crews c CROSS JOIN members o ON o.crew = c.id AND o.handle = 'owner' AND NOT o.removed)
         UNION SELECT message, assignee FROM tasks WHERE status = 'open' AND assignee IN
             (SELECT o.id FROM crews c CROSS JOIN members o ON o.crew = c.id AND o.handle = 'owner' AND NOT o.removed)
         UNION SELECT message, member FROM deliveries INDEXED BY deliveries_dead WHERE state = 'dead' AND NOT dismissed"
    };
}

fn task(row: &Row) -> Read<(MessageId, TaskView)> {
    let mut next = Columns::of(row);
    let place = next.typed()?;
    let view = TaskView {
        id: next.typed()?,
        crew: next.plain()?,
        from: next.plain()?,
        to: next.plain()?,
        body: next.plain()?,
        status: next.typed()?,
        result: next.plain()?,
        late: next.plain()?,
        hops: next.plain()?,
        origin: next.typed()?,
        parent: next.typed()?,
        created: next.typed()?,
        deadline: next.typed()?,
        settled: next.typed()?,
        branch: next.plain()?,
        commit: next.plain()?,
        work: match (next.plain::<Option<bool>>()?, next.plain::<Option<bool>>()?) {
            (_, None) => None,
            (Some(true), _) => Some(WorkState::Unchanged),
            (_, Some(true)) => Some(WorkState::Committed),
            (_, Some(false)) => Some(WorkState::Uncommitted),
        },
        cost_usd: next.plain()?,
    };
    Ok((place, view))
}

fn line(row: &Row) -> Read<(MessageId, LogLine)> {
    let mut next = Columns::of(row);
    let line = LogLine {
        id: next.typed()?,
        time: next.typed()?,
        crew: next.plain()?,
        from: next.plain()?,
        to: next.plain()?,
        kind: next.typed()?,
        task: next.typed()?,
        body: next.plain()?,
        delivery: next.typed()?,
        failed_attempts: next.plain()?,
        problem: next.plain()?,
    };
    Ok((line.id, line))
}

impl Store {
    pub fn task_view(&self, id: TaskId) -> Result<TaskView> {
        Ok(self.one(tasks!("WHERE t.id = ?"), [id.0], task)?.1)
    }

    /// `shorten` runs on each task as it is read.
    pub fn chain(&self, origin: TaskId, shorten: impl Fn(TaskView) -> TaskView) -> Result<Vec<TaskView>> {
        let sql = tasks!("WHERE t.id = ?1 OR (origin = ?1 AND parent NOT NULL) ORDER BY +t.message");
        self.all(sql, [origin.0], |row| Ok(shorten(task(row)?.1)))
    }

    pub fn task_page(&self, crew: Filter<CrewId>, all: bool, after: MessageId) -> Result<Page<TaskView>> {
        let sql = match (all, crew) {
            (true, Filter::Everything) => tasks!("WHERE t.message > ?2 AND ?1 IS NULL ORDER BY t.message"),
            (true, Filter::Only(_)) => tasks!("WHERE t.message > ?2 AND t.crew = ?1 ORDER BY t.message"),
            (false, _) => tasks!(
                "WHERE t.message IN (SELECT message FROM tasks INDEXED BY tasks_by_deadline WHERE status = 'open')
                 AND t.message > ?2 AND (?1 IS NULL OR t.crew = ?1) ORDER BY t.message"
            ),
        };
        let size = |task: &TaskView| task.body.len() + task.result.as_ref().map_or(0, String::len);
        self.page(sql, (crew, after.0), task, size)
    }

    pub fn log_page(&self, messages: &[MessageId]) -> Result<Page<LogLine>> {
        let ids: Vec<i64> = messages.iter().map(|id| id.0).collect();
        let sql = lines!("WHERE m.id IN (SELECT value FROM json_each(?)) ORDER BY m.id");
        self.page(sql, [serde_json::to_string(&ids)?], line, |line| line.body.len())
    }

    pub fn inbox_page(&self, crew: Filter<CrewId>, after: MessageId) -> Result<Page<LogLine>> {
        let sql = lines!(
            "WHERE m.id IN (SELECT message FROM (",
            inbox!(),
            ")) AND (+m.id, +d.member) IN (",
            inbox!(),
            ") AND m.id > ?2 AND (?1 IS NULL OR m.crew = ?1) ORDER BY m.id"
        );
        self.page(sql, (crew, after.0), line, |line| line.body.len())
    }

    pub fn inbox_count(&self) -> Result<u32> {
        self.one(concat!("SELECT count(*) FROM (", inbox!(), ")"), [], plain)
    }

    /// An approval or a proposal stays unread until it is answered.
    pub fn mark_read(&self, message: MessageId) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'received' WHERE message = ?1 AND state = 'waiting'
                   AND (SELECT engine FROM members WHERE id = member) IS NULL
                   AND (SELECT kind FROM messages WHERE id = ?1) NOT IN ('approval', 'proposal')";
        self.run(sql, [message.0]).map(drop)
    }

    fn page<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row) -> Read<(MessageId, T)>,
        size: fn(&T) -> usize,
    ) -> Result<Page<T>> {
        let (mut page, mut bytes) = (Page { items: Vec::new(), next: MessageId(0), more: false }, 0);
        self.each(sql, params, |row| {
            let (place, item) = read(row)?;
            page.more = bytes > PAGE_BYTES && place != page.next;
            if !page.more {
                bytes += LINE_BYTES + size(&item);
                page.next = place;
                page.items.push(item);
            }
            Ok(!page.more)
        })?;
        if !page.more {
            page.next = self.last_message()?;
        }
        Ok(page)
    }
}

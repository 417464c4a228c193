use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::time::Time;

use crate::db::{CrewId, RunId, Tx};
use crate::error::Result;

#[derive(serde::Deserialize)]
pub struct OldMessage {
    pub id: MessageId,
    /// The first task of the chain that it is about.
    pub chain: Option<TaskId>,
    /// The task whose text it holds.
    pub task: Option<TaskId>,
}

/// The settled messages from before this time whose whole chain is so too, oldest first. It reads all history.
pub fn old_messages(tx: &Tx, before: Time) -> Result<Vec<OldMessage>> {
    let sql = "WITH unsettled AS MATERIALIZED (
                   SELECT message FROM deliveries WHERE state IN ('waiting', 'handed') OR (state = 'dead' AND NOT dismissed)
                   UNION SELECT message FROM approvals WHERE state != 'closed'),
               kept AS MATERIALIZED (
                   SELECT origin FROM tasks WHERE status = 'open' OR settled >= ?1
                   UNION SELECT origin FROM changes c JOIN tasks ON change = c.id WHERE c.status != 'ended' OR c.settled >= ?1
                   UNION SELECT origin FROM messages m JOIN tasks t ON t.id = m.task WHERE sent >= ?1 OR m.id IN unsettled)
               SELECT m.id, origin AS chain, iif(t.message = m.id, t.id, NULL) AS task
               FROM messages m LEFT JOIN tasks t ON t.id = m.task
               WHERE sent < ?1 AND m.id NOT IN unsettled AND (origin IS NULL OR origin NOT IN kept) ORDER BY m.id";
    tx.all(sql, [before.0])
}

pub fn chains_with_mail_after(tx: &Tx, after: MessageId) -> Result<Vec<TaskId>> {
    tx.all("SELECT origin FROM messages m CROSS JOIN tasks t ON t.id = m.task WHERE m.id > ?", [after.0])
}

/// When the oldest task or change that is still open began.
pub fn oldest_open_work(tx: &Tx) -> Result<Option<Time>> {
    let sql =
        "SELECT min(time) FROM (SELECT created AS time FROM tasks INDEXED BY tasks_by_deadline WHERE status = 'open'
               UNION ALL SELECT number / 1000 FROM changes WHERE status != 'ended')";
    tx.one(sql, [])
}

/// Removed ones too.
pub fn all_crews(tx: &Tx) -> Result<Vec<CrewId>> {
    tx.all("SELECT id FROM crews", [])
}

/// The owner's mail up to this message has been passed to the notify command.
pub fn notified(tx: &Tx) -> Result<MessageId> {
    tx.one("SELECT message FROM notified", [])
}

pub fn set_notified(tx: &Tx, message: MessageId) -> Result<()> {
    tx.execute("UPDATE notified SET message = ?", [message.0])
}

/// Each standing run with a worktree, oldest first, and the points that it and its tasks name, one a line.
pub fn points_by_run(tx: &Tx) -> Result<Vec<(RunId, String)>> {
    let sql = "SELECT id, coalesce(iif(stage != 'ended', last_commit, NULL), '') || char(10) || coalesce(points, '') FROM runs LEFT JOIN
                   (SELECT assignee, group_concat(base_commit || char(10) || coalesce(end_files, ''), char(10)) AS points
                    FROM tasks WHERE base_commit NOT NULL GROUP BY assignee) ON assignee = id
               WHERE worktree NOT NULL AND standing ORDER BY id";
    tx.all(sql, [])
}

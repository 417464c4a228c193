//! Removing settled history. A chain goes whole or not at all.

use crewline_shared::protocol::Pruned;
use crewline_shared::time::Time;

use super::Store;
use super::columns::plain;
use crate::error::Result;

const CHOOSE: [&str; 4] = [
    "CREATE TEMP TABLE unsettled AS SELECT message FROM deliveries
     WHERE state IN ('waiting', 'handed') OR (state = 'dead' AND NOT dismissed)
     UNION SELECT message FROM approvals WHERE state != 'closed' UNION SELECT id FROM messages WHERE sent >= ?1",
    "CREATE TEMP TABLE old_tasks AS SELECT id FROM tasks WHERE origin NOT IN (
         SELECT origin FROM tasks WHERE status = 'open' OR settled >= ?1
         UNION SELECT origin FROM messages m JOIN tasks t ON t.id = m.task WHERE m.id IN unsettled)",
    "CREATE TEMP TABLE old_messages AS SELECT id FROM messages
     WHERE sent < ?1 AND id NOT IN unsettled AND (task IS NULL OR task IN old_tasks)",
    "CREATE TEMP TABLE old_spend AS SELECT rowid FROM spend WHERE time < ?1 AND (task IS NULL OR task IN old_tasks)",
];

impl Store {
    /// Spend since `today` stays, because the daily cap counts it.
    pub fn prune(&self, before: Time, today: Time, dry_run: bool) -> Result<Pruned> {
        let size =
            || self.one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], plain::<u64>);
        let old_size = size()?;
        for statement in CHOOSE {
            self.connection.execute(statement, [before.0])?;
        }
        let count = |sql| self.connection.query_row(sql, [], plain);
        let (messages, tasks) = (count("SELECT count(*) FROM old_messages")?, count("SELECT count(*) FROM old_tasks")?);
        if !dry_run && messages > 0 {
            self.connection.execute("DELETE FROM spend WHERE rowid IN old_spend AND time < ?", [today.0])?;
            self.connection.execute_batch(
                "DELETE FROM tasks WHERE id IN old_tasks; DELETE FROM approvals WHERE message IN old_messages;
                 DELETE FROM deliveries WHERE message IN old_messages; DELETE FROM messages WHERE id IN old_messages;",
            )?;
            self.empty_index()?;
            self.each("PRAGMA incremental_vacuum", [], |_| Ok(true))?;
            self.shrinking.set(true);
        }
        self.connection.execute_batch(
            "DROP TABLE unsettled; DROP TABLE old_tasks; DROP TABLE old_messages; DROP TABLE old_spend",
        )?;
        Ok(Pruned { messages, tasks, freed_bytes: old_size.saturating_sub(size()?) })
    }
}

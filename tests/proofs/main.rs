//! The promise under crashes, a hostile machine and floods, on the built binaries. docs/promises.md is the guide.

#[path = "../support/mod.rs"]
mod support;

mod data;
mod formats;
mod kills;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod machine;
mod secrets;
mod store;
#[cfg(target_os = "linux")]
mod syncing;

use std::path::PathBuf;

use rusqlite::Connection;
use support::{Fixture, text_of};

impl Fixture {
    fn database(&self) -> PathBuf {
        self.private().join("crewline.db")
    }

    /// As another program would open it.
    fn sqlite(&self) -> Connection {
        Connection::open(self.database()).unwrap()
    }

    /// Of every delivery, oldest first.
    fn bodies(&self) -> Vec<String> {
        self.log().iter().map(|line| text_of(&line["body"])).collect()
    }

    /// No page is damaged, and no message, task or count is stored without the rest of its transaction.
    #[track_caller]
    fn assert_store_is_whole(&self) {
        let sql = "SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok'
            UNION ALL SELECT 'a message has no delivery' FROM messages WHERE id NOT IN (SELECT message FROM deliveries)
            UNION ALL SELECT 'a delivery has no message' FROM deliveries WHERE message NOT IN (SELECT id FROM messages)
            UNION ALL SELECT 'a message has no task' FROM messages WHERE task NOT NULL AND task NOT IN (SELECT id FROM tasks)
            UNION ALL SELECT 'a task has no message' FROM tasks WHERE message NOT IN (SELECT id FROM messages)
            UNION ALL SELECT 'a task has no result' FROM tasks
                WHERE status IN ('done', 'failed') AND coalesce(report, 0) NOT IN (SELECT id FROM messages)
            UNION ALL SELECT 'a mailbox is miscounted' FROM members
                WHERE pending != (SELECT count(*) FROM deliveries WHERE member = id AND state IN ('waiting', 'handed'))";
        let flaw = self.sqlite().query_row(sql, [], |row| row.get::<_, String>(0));
        assert_eq!(flaw, Err(rusqlite::Error::QueryReturnedNoRows));
    }
}

use crewline_shared::ids::ThreadId;
use crewline_shared::protocol::CommentView;

use super::Thread;
use crate::db::{RunId, Tx};
use crate::error::Result;

pub fn thread(tx: &Tx, id: ThreadId) -> Result<Option<Thread>> {
    tx.first("SELECT * FROM review_threads WHERE id = ?", [id.0])
}

pub fn threads(tx: &Tx, subject: i64) -> Result<Vec<Thread>> {
    tx.all("SELECT * FROM review_threads WHERE subject = ? ORDER BY created, first_line", [subject])
}

pub fn add_unless_known(tx: &Tx, thread: &Thread) -> Result<()> {
    let row = (
        thread.id.0,
        thread.subject,
        &thread.revision,
        thread.first_line,
        thread.last_line,
        tx.now.0,
        &thread.path,
        &thread.quote,
    );
    tx.execute("INSERT OR IGNORE INTO review_threads VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?)", row)
}

pub fn set_resolved(tx: &Tx, thread: ThreadId, resolved: bool) -> Result<()> {
    tx.execute("UPDATE review_threads SET resolved = ? WHERE id = ?", (resolved, thread.0))
}

pub fn delete_threads(tx: &Tx, subject: i64) -> Result<()> {
    tx.execute(
        "DELETE FROM review_comments WHERE thread IN (SELECT id FROM review_threads WHERE subject = ?)",
        [subject],
    )?;
    tx.execute("DELETE FROM review_threads WHERE subject = ?", [subject])
}

pub fn comments(tx: &Tx, thread: ThreadId) -> Result<Vec<CommentView>> {
    let sql = "SELECT handle AS \"from\", time, body FROM review_comments c JOIN runs r ON r.id = author
               JOIN members m ON m.id = member WHERE thread = ? ORDER BY c.rowid";
    tx.all(sql, [thread.0])
}

pub fn add_comment(tx: &Tx, thread: ThreadId, author: RunId, body: &str) -> Result<()> {
    tx.execute("INSERT INTO review_comments VALUES (?, ?, ?, ?)", (thread.0, author, tx.now.0, body))
}

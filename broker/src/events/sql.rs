//! A row's number is its time in microseconds, or the next free number if the clock has stepped back.

use crewline_shared::protocol::{EventKind, WatchKind, WatchLine};
use crewline_shared::time::Time;

use super::Subject;
use crate::db::{RunId, Tx, word};
use crate::error::Result;

/// How many of a run's newest steps a watcher starts with, and the most that it gets at once.
const STEPS_AT_ONCE: u32 = 200;
const DELETED_AT_ONCE: u32 = 500;

pub fn add_event(tx: &Tx, kind: EventKind, subject: Subject, cause: &str) -> Result<()> {
    let Subject { crew, run, task, message } = subject;
    let sql = "INSERT INTO events VALUES (max(? * 1000, (SELECT coalesce(max(number), 0) + 1 FROM events)), ?, ?, ?, ?, ?, ?)";
    tx.execute(sql, (tx.now.0, word(kind), crew, run, task.map(|id| id.0), message.map(|id| id.0), cause))
}

pub fn last_number(tx: &Tx) -> Result<u64> {
    tx.one("SELECT coalesce(max(number), 0) FROM events", [])
}

pub fn lineage(tx: &Tx) -> Result<String> {
    tx.one("SELECT hex(id) FROM lineage", [])
}

/// Whether this log has gone on from the event of this number: it holds that event, or has pruned it.
pub fn continues_from(tx: &Tx, number: u64) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM events WHERE number = ?1) OR ((SELECT min(number) FROM events) > ?1
               AND EXISTS (SELECT 1 FROM events WHERE number > ?1 AND kind = 'pruned'))";
    tx.one(sql, [number])
}

pub fn add_step(tx: &Tx, run: RunId, kind: WatchKind, text: &str) -> Result<()> {
    let sql = "INSERT INTO steps VALUES (max(? * 1000, (SELECT coalesce(max(number), 0) + 1 FROM steps)), ?, ?, ?)";
    tx.execute(sql, (tx.now.0, run, word(kind), text))
}

/// Oldest first. After 0, they are the newest steps.
pub fn steps_after(tx: &Tx, run: RunId, after: u64) -> Result<Vec<WatchLine>> {
    if after > 0 {
        let sql = "SELECT *, number / 1000 AS time FROM steps WHERE run = ? AND number > ? ORDER BY number LIMIT ?";
        return tx.all(sql, (run, after, STEPS_AT_ONCE));
    }
    Ok(newest_steps(tx, run, STEPS_AT_ONCE)?.into_iter().rev().collect())
}

/// Newest first.
pub fn newest_steps(tx: &Tx, run: RunId, most: u32) -> Result<Vec<WatchLine>> {
    let sql = "SELECT *, number / 1000 AS time FROM steps WHERE run = ? ORDER BY number DESC LIMIT ?";
    tx.all(sql, (run, most.min(STEPS_AT_ONCE)))
}

pub fn last_step(tx: &Tx) -> Result<u64> {
    tx.one("SELECT coalesce(max(number), 0) FROM steps", [])
}

/// It reads them all, so it belongs in `Db::read`.
pub fn count_steps_before(tx: &Tx, time: Time) -> Result<u64> {
    tx.one("SELECT count(*) FROM steps WHERE number < ? * 1000", [time.0])
}

/// One slice of a prune. Returns whether there was anything to delete.
pub fn delete_some_before(tx: &Tx, time: Time) -> Result<bool> {
    let events = "DELETE FROM events WHERE number IN (SELECT number FROM events WHERE number < ? * 1000 LIMIT ?)";
    let steps = "DELETE FROM steps WHERE number IN (SELECT number FROM steps WHERE number < ? * 1000 LIMIT ?)";
    Ok(tx.changed_rows(events, (time.0, DELETED_AT_ONCE))? + tx.changed_rows(steps, (time.0, DELETED_AT_ONCE))? > 0)
}

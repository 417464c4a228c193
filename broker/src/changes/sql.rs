use crewline_shared::ids::{ChangeId, MessageId};
use crewline_shared::protocol::{ChangeLogLine, Settling};
use crewline_shared::time::Time;
use serde::de::DeserializeOwned;

use super::Change;
use crate::db::{CrewId, Filter, Tx, word};
use crate::error::Result;
use crate::mail;

const LINES_AT_ONCE: u32 = 100;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Text {
    Request,
    /// The commit's, without its trailer.
    Message,
    /// What its builder said last.
    Result,
    /// The details of what its builder is to repair.
    Fault,
}

fn parsed<T: DeserializeOwned>(rows: Vec<String>) -> Result<Vec<T>> {
    rows.iter().map(|row| Ok(serde_json::from_str(row)?)).collect()
}

pub fn add(tx: &Tx, change: &Change) -> Result<()> {
    let number = (mail::last_message(tx)?.0 + 1).max(tx.now.0 * 1000);
    let sql = "INSERT INTO changes VALUES (max(?, (SELECT coalesce(max(number), 0) + 1 FROM changes)), ?, ?, ?, 'open', NULL, ?)";
    tx.execute(sql, (number, change.id.0, change.crew, change.requester, serde_json::to_string(change)?))
}

pub fn save(tx: &Tx, change: &Change) -> Result<()> {
    let holds_something =
        change.builder_seat.is_some() || change.reviewer_seat.is_some() || change.builder_run.is_some();
    let status = match change.state().is_settled() {
        false => "open",
        true if holds_something => "ending",
        true => "ended",
    };
    let row = (status, change.settled.map(|time| time.0), serde_json::to_string(change)?, change.id.0);
    tx.execute("UPDATE changes SET status = ?, settled = ?, record = ? WHERE id = ?", row)
}

pub fn change(tx: &Tx, id: ChangeId) -> Result<Option<Change>> {
    Ok(parsed(tx.all("SELECT record FROM changes WHERE id = ?", [id.0])?)?.pop())
}

/// Two are enough to know whether a shortened id is ambiguous.
pub fn two_ids_between(tx: &Tx, crews: Filter<CrewId>, first: ChangeId, last: ChangeId) -> Result<Vec<ChangeId>> {
    let sql = "SELECT id FROM changes WHERE id BETWEEN ?2 AND ?3 AND (?1 IS NULL OR +crew = ?1) LIMIT 2";
    tx.all(sql, (crews, first.0, last.0))
}

pub fn crews_with_unfinished(tx: &Tx) -> Result<Vec<CrewId>> {
    tx.all("SELECT DISTINCT crew FROM changes WHERE status != 'ended'", [])
}

/// Those that are open, or still hold a run or a workspace. Oldest first.
pub fn unfinished(tx: &Tx, crew: CrewId) -> Result<Vec<Change>> {
    parsed(tx.all("SELECT record FROM changes WHERE crew = ? AND status != 'ended' ORDER BY number", [crew])?)
}

/// Oldest first, each with its number.
pub fn page(
    tx: &Tx,
    crews: Filter<CrewId>,
    all: bool,
    after: MessageId,
    most: u32,
) -> Result<Vec<(MessageId, Change)>> {
    let sql = match all {
        true => {
            "SELECT number, record FROM changes WHERE number > ?2 AND (?1 IS NULL OR crew = ?1) ORDER BY number LIMIT ?3"
        }
        false => {
            "SELECT number, record FROM changes INDEXED BY changes_by_requester WHERE status = 'open' AND number > ?2
             AND (?1 IS NULL OR crew = ?1) ORDER BY number LIMIT ?3"
        }
    };
    let rows: Vec<(MessageId, String)> = tx.all(sql, (crews, after.0, most))?;
    rows.into_iter().map(|(number, record)| Ok((number, serde_json::from_str(&record)?))).collect()
}

/// Newest first.
pub fn settled_before(tx: &Tx, crews: Filter<CrewId>, (time, id): Settling, most: usize) -> Result<Vec<Change>> {
    let sql =
        "SELECT record FROM changes WHERE (settled, id) < (?2, ?3) AND settled NOT NULL AND (?1 IS NULL OR crew = ?1)
               ORDER BY settled DESC, id DESC LIMIT ?4";
    parsed(tx.all(sql, (crews, time.0, id.0, most))?)
}

pub fn merged_since(tx: &Tx, crews: Filter<CrewId>, since: Time) -> Result<u32> {
    let sql = "SELECT count(*) FROM changes WHERE settled >= ?2 AND (?1 IS NULL OR crew = ?1)
               AND record ->> '$.progress.merged_commit' NOT NULL";
    tx.one(sql, (crews, since.0))
}

pub fn text(tx: &Tx, change: ChangeId, name: Text) -> Result<Option<String>> {
    tx.first("SELECT text FROM change_texts WHERE change = ? AND name = ?", (change.0, word(name)))
}

pub fn set_text(tx: &Tx, change: ChangeId, name: Text, text: &str) -> Result<()> {
    tx.execute("INSERT OR REPLACE INTO change_texts VALUES (?, ?, ?)", (change.0, word(name), text))
}

pub fn cost(tx: &Tx, change: ChangeId) -> Result<f64> {
    tx.one("SELECT total(cost_usd) FROM tasks t CROSS JOIN spend ON task = t.id WHERE change = ?", [change.0])
}

pub fn add_to_story(tx: &Tx, change: ChangeId, kind: &str, text: &str, details: Option<String>) -> Result<()> {
    let sql = "INSERT INTO change_stories
               VALUES (max(? * 1000, (SELECT coalesce(max(number), 0) + 1 FROM change_stories)), ?, ?, ?, ?)";
    tx.execute(sql, (tx.now.0, change.0, kind, text, details))
}

/// Those of the story's lines of this kind, oldest first.
pub fn details<T: DeserializeOwned>(tx: &Tx, change: ChangeId, kind: &str) -> Result<Vec<T>> {
    let sql = "SELECT details FROM change_stories WHERE change = ? AND kind = ? ORDER BY number";
    parsed(tx.all(sql, (change.0, kind))?)
}

/// A change's story and its runs' steps. A step and a line of the story can share a number, so each gets a bit of its own.
macro_rules! select_log {
    ($rest:literal) => {
        concat!(
            "SELECT * FROM (SELECT 2 * number AS number, number / 1000 AS time, kind, NULL AS bot, text,
                 details ->> 'passed' AS passed FROM change_stories WHERE change = ?1
             UNION ALL SELECT 2 * s.number + 1, s.number / 1000, kind, handle, text, NULL
                 FROM runs r CROSS JOIN members m ON m.id = member CROSS JOIN steps s ON s.run = r.id WHERE r.change = ?2) ",
            $rest
        )
    };
}

pub fn log(tx: &Tx, change: ChangeId, after: u64) -> Result<Vec<ChangeLogLine>> {
    let sql = select_log!("WHERE number > ?3 ORDER BY 1 LIMIT ?4");
    tx.all(sql, (change.0, change.to_string(), after, LINES_AT_ONCE))
}

/// Newest first.
pub fn log_before(
    tx: &Tx,
    change: ChangeId,
    only_checks: bool,
    before: u64,
    most: usize,
) -> Result<Vec<ChangeLogLine>> {
    let sql = select_log!("WHERE number < ?3 AND (kind = 'check' OR NOT ?5) ORDER BY 1 DESC LIMIT ?4");
    tx.all(sql, (change.0, change.to_string(), before, most, only_checks))
}

pub fn known_check<T: DeserializeOwned>(tx: &Tx, crew: CrewId, commit: &str, settings: i64) -> Result<Option<T>> {
    let sql = "SELECT outcome FROM checks WHERE crew = ? AND commit_id = ? AND settings = ?";
    Ok(parsed(tx.all(sql, (crew, commit, settings))?)?.pop())
}

pub fn remember_check(tx: &Tx, crew: CrewId, commit: &str, settings: i64, passed: bool, outcome: &str) -> Result<()> {
    let row = (crew, commit, settings, passed, tx.now.0, outcome);
    tx.execute("INSERT OR REPLACE INTO checks VALUES (?, ?, ?, ?, ?, ?)", row)
}

/// Their cause may have lain outside the commit.
pub fn forget_failed_checks(tx: &Tx, crew: CrewId) -> Result<()> {
    tx.execute("DELETE FROM checks WHERE crew = ? AND NOT passed", [crew])
}

/// It reads them all, so it belongs in `Db::read`.
pub fn ended_before(tx: &Tx, time: Time) -> Result<Vec<ChangeId>> {
    tx.all("SELECT id FROM changes WHERE status = 'ended' AND settled < ?", [time.0])
}

pub fn delete(tx: &Tx, change: ChangeId) -> Result<()> {
    tx.execute("DELETE FROM change_texts WHERE change = ?", [change.0])?;
    tx.execute("DELETE FROM change_stories WHERE change = ?", [change.0])?;
    tx.execute("DELETE FROM changes WHERE id = ?", [change.0])
}

/// One slice of a prune. Returns whether there was anything to delete.
pub fn delete_some_checks_before(tx: &Tx, time: Time) -> Result<bool> {
    let sql = "DELETE FROM checks WHERE rowid IN (SELECT rowid FROM checks WHERE time < ? LIMIT 200)";
    Ok(tx.changed_rows(sql, [time.0])? > 0)
}

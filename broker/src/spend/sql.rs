use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{DailySpend, SpendLine, SpendReport, Usage};
use crewline_shared::time::Time;
use serde::Deserialize;
use uuid::Uuid;

use crate::crews::Run;
use crate::db::{CrewId, Filter, RunId, Tx};
use crate::error::Result;
use crate::text::preview;

const DELETED_AT_ONCE: u32 = 500;

/// What a run spent on one task between two looks at its agent's totals.
pub struct Reading {
    pub time: Time,
    pub task: Option<TaskId>,
    pub usage: Usage,
    /// It was spent under a subscription, where cost is an estimate and not a bill.
    pub estimated: bool,
}

/// The hundred dearest of whatever `$name` names.
macro_rules! dearest {
    ($name:literal, $join:literal) => {
        concat!(
            "SELECT c.name AS crew, ",
            $name,
            " AS name, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
                 sum(cache_read_tokens) AS cache_read_tokens, sum(cache_write_tokens) AS cache_write_tokens,
                 total(cost_usd) AS cost_usd
             FROM crews c CROSS JOIN spend s ON s.crew = c.id AND time >= ?2 ",
            $join,
            " WHERE ?1 IS NULL OR c.id = ?1 GROUP BY c.id, 2 ORDER BY 7 DESC, c.id, 2 LIMIT 100"
        )
    };
}

pub fn add(tx: &Tx, run: &Run, reading: &Reading) -> Result<()> {
    let Reading { time, task, usage, estimated } = *reading;
    let Usage {
        input_tokens: input, output_tokens: output, cache_read_tokens: read, cache_write_tokens: write, ..
    } = usage;
    let row = (time.0, run.crew, run.id, task.map(|id| id.0), input, output, read, write, usage.cost_usd, estimated);
    tx.execute("INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
}

pub fn spent_since(tx: &Tx, crew: CrewId, since: Time) -> Result<f64> {
    tx.one("SELECT total(cost_usd) FROM spend WHERE crew = ? AND time >= ?", (crew, since.0))
}

pub fn spent_on_chain(tx: &Tx, origin: TaskId) -> Result<f64> {
    let sql = "SELECT total(cost_usd) FROM tasks t CROSS JOIN spend ON task = t.id
               WHERE t.id = ?1 OR (origin = ?1 AND parent NOT NULL)";
    tx.one(sql, [origin.0])
}

/// None if the run's last totals were another conversation's.
pub fn meter(tx: &Tx, run: RunId, conversation: Uuid) -> Result<Option<Usage>> {
    let totals =
        tx.first::<String>("SELECT totals FROM meters WHERE run = ? AND conversation = ?", (run, conversation))?;
    Ok(totals.as_deref().map(serde_json::from_str).transpose()?)
}

pub fn set_meter(tx: &Tx, run: RunId, conversation: Uuid, totals: &Usage) -> Result<()> {
    tx.execute("INSERT OR REPLACE INTO meters VALUES (?, ?, ?)", (run, conversation, serde_json::to_string(totals)?))
}

/// The run's next totals are only a starting point.
pub fn forget_meter(tx: &Tx, run: RunId) -> Result<()> {
    tx.execute("DELETE FROM meters WHERE run = ?", [run])
}

pub fn last_time(tx: &Tx, crew: CrewId) -> Result<Option<Time>> {
    tx.one("SELECT max(time) FROM spend WHERE crew = ?", [crew])
}

pub fn readings_after(tx: &Tx, crew: CrewId, after: Time) -> Result<Vec<(RunId, Reading)>> {
    #[derive(Deserialize)]
    struct Row {
        run: RunId,
        time: Time,
        task: Option<TaskId>,
        estimated: bool,
        #[serde(flatten)]
        usage: Usage,
    }
    let rows = tx.all("SELECT * FROM spend WHERE crew = ? AND time > ?", (crew, after.0))?.into_iter();
    Ok(rows.map(|Row { run, time, task, estimated, usage }| (run, Reading { time, task, usage, estimated })).collect())
}

pub fn report(tx: &Tx, crews: Filter<CrewId>, since: Time) -> Result<SpendReport> {
    #[derive(Deserialize)]
    struct TaskLine {
        crew: String,
        name: TaskId,
        #[serde(flatten)]
        usage: Usage,
    }
    let by_task = |sql| -> Result<Vec<_>> {
        let titled = |TaskLine { crew, name, usage }| {
            let sql =
                "SELECT substr(body, 1, 400), created, settled FROM tasks t CROSS JOIN messages m ON m.id = message
                       WHERE t.id = ?";
            let (start, created, settled): (String, _, _) = tx.first(sql, [name.0])?.unwrap_or_default();
            Ok(SpendLine { crew, name: name.to_string(), title: Some(preview(&start, 100)), created, settled, usage })
        };
        tx.all(sql, (crews, since.0))?.into_iter().map(titled).collect()
    };
    let estimated = "SELECT EXISTS (SELECT 1 FROM crews c CROSS JOIN spend s ON s.crew = c.id AND time >= ?2
                     WHERE (?1 IS NULL OR c.id = ?1) AND estimated)";
    // By handle, so that a bot that was removed and added again has one line.
    let by_bot = dearest!("m.handle", "CROSS JOIN runs r ON r.id = run CROSS JOIN members m ON m.id = member");
    Ok(SpendReport {
        since,
        estimated: tx.one(estimated, (crews, since.0))?,
        crews: tx.all(dearest!("c.name", ""), (crews, since.0))?,
        bots: tx.all(by_bot, (crews, since.0))?,
        chains: by_task(dearest!("t.origin", "CROSS JOIN tasks t ON t.id = s.task"))?,
        tasks: by_task(dearest!("t.id", "CROSS JOIN tasks t ON t.id = s.task"))?,
    })
}

/// `days` are in order, and at least one.
pub fn by_day(tx: &Tx, crews: Filter<CrewId>, days: Vec<String>) -> Result<DailySpend> {
    macro_rules! since {
        ($columns:literal, $rest:literal) => {
            concat!(
                "SELECT ",
                $columns,
                " FROM crews c CROSS JOIN daily_spend s ON s.crew = c.id AND day >= ?2 AND (?1 IS NULL OR c.id = ?1) ",
                $rest
            )
        };
    }
    let range = (crews, &days[0]);
    let sums: Vec<(String, f64, bool)> =
        tx.all(since!("day, total(cost_usd), max(estimated)", "GROUP BY day"), range)?;
    let bots = since!(
        "c.name, m.handle, total(cost_usd)",
        "CROSS JOIN members m ON m.id = member GROUP BY c.id, 2 ORDER BY 3 DESC LIMIT 100"
    );
    let changes = since!("change, NULL, total(cost_usd)", "WHERE change != 0 GROUP BY 1 ORDER BY 3 DESC LIMIT 20");
    let spent_on = |day: &String| sums.iter().find(|sum| sum.0 == *day).map_or(0.0, |sum| sum.1);
    Ok(DailySpend {
        bots: tx.all(bots, range)?,
        changes: tx.all(changes, range)?,
        estimated: sums.iter().any(|sum| sum.2),
        days: days.iter().map(|day| (day.clone(), spent_on(day))).collect(),
    })
}

pub fn delete_days_before(tx: &Tx, crew: CrewId, before: Time) -> Result<()> {
    let sql = "DELETE FROM daily_spend WHERE crew = ? AND day < date(? / 1000, 'unixepoch', 'localtime')";
    tx.execute(sql, (crew, before.0))
}

/// One slice of a prune: looks at a crew's rows from one time up to another, and deletes those whose task
/// is gone or that had none. Returns the time to go on from.
pub fn delete_some_before(tx: &Tx, crew: CrewId, from: Time, before: Time) -> Result<Option<Time>> {
    let sql = "SELECT time FROM spend WHERE crew = ? AND time > ? AND time < ? ORDER BY time LIMIT 1 OFFSET ?";
    let next: Option<Time> = tx.first(sql, (crew, from.0, before.0, DELETED_AT_ONCE))?;
    let sql = "DELETE FROM spend WHERE crew = ? AND time >= ? AND time < ?
               AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = task)";
    tx.execute(sql, (crew, from.0, next.unwrap_or(before).0)).map(|()| next)
}

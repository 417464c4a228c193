use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{SpendLine, Usage};
use crewline_shared::time::Time;

use super::Store;
use super::columns::{Columns, plain};
use crate::error::Result;
use crate::model::{CrewId, Filter, Member};

#[derive(Clone, Copy)]
pub enum SpendBy {
    Crew,
    Bot,
    Chain,
    Task,
}

const DEAREST: u32 = 100;

impl Store {
    pub fn add_spend(
        &self,
        bot: &Member,
        task: Option<TaskId>,
        usage: Usage,
        estimated: bool,
        now: Time,
    ) -> Result<()> {
        let Usage {
            input_tokens: input,
            output_tokens: output,
            cache_read_tokens: read,
            cache_write_tokens: written,
            ..
        } = usage;
        let row =
            (now.0, bot.crew.0, bot.id.0, task.map(|id| id.0), input, output, read, written, usage.cost_usd, estimated);
        self.run("INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn spent_since(&self, crew: CrewId, since: Time) -> Result<f64> {
        self.one("SELECT total(cost_usd) FROM spend WHERE crew = ? AND time >= ?", (crew.0, since.0), plain)
    }

    pub fn any_spend_estimated(&self, crew: Filter<CrewId>, since: Time) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM crews c CROSS JOIN spend s ON s.crew = c.id
                   WHERE (?1 IS NULL OR c.id = ?1) AND time >= ?2 AND estimated)";
        self.one(sql, (crew, since.0), plain)
    }

    pub fn spend(&self, crew: Filter<CrewId>, since: Time, by: SpendBy) -> Result<Vec<SpendLine>> {
        let name = match by {
            SpendBy::Crew => "c.name",
            SpendBy::Bot => "b.handle",
            SpendBy::Chain => "t.origin",
            SpendBy::Task => "t.id",
        };
        let sql = format!(
            "SELECT c.name, {name}, sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
                    sum(cache_write_tokens), total(cost_usd) AS cost
             FROM crews c CROSS JOIN spend s ON s.crew = c.id JOIN members b ON b.id = s.member
             LEFT JOIN tasks t ON t.id = s.task
             WHERE (?1 IS NULL OR c.id = ?1) AND time >= ?2 AND {name} NOT NULL
             GROUP BY c.id, {name} ORDER BY cost DESC LIMIT {DEAREST}"
        );
        self.all(&sql, (crew, since.0), |row| {
            let mut next = Columns::of(row);
            Ok(SpendLine {
                crew: next.plain()?,
                name: match by {
                    SpendBy::Crew | SpendBy::Bot => next.plain()?,
                    SpendBy::Chain | SpendBy::Task => next.typed::<TaskId>()?.to_string(),
                },
                usage: Usage {
                    input_tokens: next.plain()?,
                    output_tokens: next.plain()?,
                    cache_read_tokens: next.plain()?,
                    cache_write_tokens: next.plain()?,
                    cost_usd: next.plain()?,
                },
            })
        })
    }
}

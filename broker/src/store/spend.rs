use crewline_shared::ids::TaskId;
use crewline_shared::protocol::Usage;
use crewline_shared::time::Time;

use super::Store;
use super::columns::{Columns, plain};
use crate::error::Result;
use crate::model::{CrewId, Filter, Member, MemberId};

/// Read in one step, so that other calls wait only milliseconds.
const ROWS_AT_ONCE: usize = 1000;

/// Spend is read crew by crew, oldest first.
pub type SpendPlace = (CrewId, Time);

pub struct Spend {
    pub crew: CrewId,
    pub bot: MemberId,
    /// The task and its chain, unless there was none or it has been pruned.
    pub task: Option<(TaskId, TaskId)>,
    pub usage: Usage,
    pub estimated: bool,
}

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

    /// Visits one step's rows, and returns where the next step starts.
    pub fn scan_spend(
        &self,
        crew: Filter<CrewId>,
        since: Time,
        from: Option<SpendPlace>,
        mut visit: impl FnMut(Spend),
    ) -> Result<Option<SpendPlace>> {
        let sql = "SELECT c.id, time, member, t.id, origin, input_tokens, output_tokens, cache_read_tokens,
                          cache_write_tokens, cost_usd, estimated
                   FROM crews c CROSS JOIN spend s ON s.crew = c.id AND time >= iif(c.id = ?3, ?4, ?2)
                   LEFT JOIN tasks t ON t.id = s.task
                   WHERE (?1 IS NULL OR +c.id = ?1) AND c.id >= ?3 ORDER BY c.id, time";
        let mut last = from.unwrap_or((CrewId(0), since));
        let (mut rows, mut rest) = (0, None);
        self.each(sql, (crew, since.0, last.0.0, last.1.0), |row| {
            let mut next = Columns::of(row);
            let place: SpendPlace = (next.typed()?, next.typed()?);
            // Rows that share a place stay in one step, since the next could not tell them apart.
            if rows >= ROWS_AT_ONCE && place != last {
                rest = Some(place);
                return Ok(false);
            }
            (rows, last) = (rows + 1, place);
            visit(Spend {
                crew: place.0,
                bot: next.typed()?,
                task: next.typed::<Option<_>>()?.zip(next.typed()?),
                usage: Usage {
                    input_tokens: next.plain()?,
                    output_tokens: next.plain()?,
                    cache_read_tokens: next.plain()?,
                    cache_write_tokens: next.plain()?,
                    cost_usd: next.plain()?,
                },
                estimated: next.plain()?,
            });
            Ok(true)
        })?;
        Ok(rest)
    }
}

//! What Claude Code reports having spent, and each crew's daily cap.

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::Usage;
use crewline_shared::time::Time;
use jiff::tz::TimeZone;

use super::Service;
use super::queue::Work;
use crate::error::Result;
use crate::model::{Crew, Filter, MemberId};
use crate::rules::{day, names};

impl Service {
    /// A turn's usage is shared equally among the bot's own tasks that its mail was about.
    pub async fn record_spend(&self, bot: MemberId, about: Vec<TaskId>, usage: Usage, estimated: bool) -> Result<()> {
        self.synced(move |work| {
            let bot = work.db.member(bot)?;
            let mut tasks = Vec::new();
            for id in about {
                let task = work.task_in(Filter::Only(bot.crew), id)?;
                tasks.extend(if task.assignee == bot.id { Some(id) } else { task.parent });
            }
            tasks.sort();
            tasks.dedup();
            if tasks.is_empty() {
                work.db.add_spend(&bot, work.db.working_on(bot.id)?.map(|task| task.id), usage, estimated, work.now)?;
            }
            for (place, &task) in (0..).zip(&tasks) {
                work.db.add_spend(&bot, Some(task), share(usage, place, tasks.len() as u64), estimated, work.now)?;
            }
            work.apply_cap(work.db.crew(bot.crew)?)
        })
        .await
    }
}

/// The shares add up to the whole.
fn share(usage: Usage, place: u64, shares: u64) -> Usage {
    let part = |tokens: u64| tokens / shares + u64::from(place < tokens % shares);
    Usage {
        input_tokens: part(usage.input_tokens),
        output_tokens: part(usage.output_tokens),
        cache_read_tokens: part(usage.cache_read_tokens),
        cache_write_tokens: part(usage.cache_write_tokens),
        cost_usd: usage.cost_usd / shares as f64,
    }
}

impl Work<'_> {
    pub fn midnight(&self, days_ahead: i32) -> Time {
        day::start(self.now, days_ahead, TimeZone::system())
    }

    pub fn spent_today(&self, crew: &Crew) -> Result<f64> {
        self.db.spent_since(crew.id, self.midnight(0))
    }

    /// None where the crew has no cap.
    pub fn left_today(&self, crew: &Crew) -> Result<Option<f64>> {
        (crew.daily_cap_usd > 0.0).then(|| Ok(crew.daily_cap_usd - self.spent_today(crew)?)).transpose()
    }

    /// When work goes on, if the crew has reached its cap.
    pub fn cap_end(&self, crew: &Crew) -> Result<Option<Time>> {
        Ok(self.left_today(crew)?.filter(|&left| left <= 0.0).map(|_| self.midnight(1)))
    }

    fn apply_cap(&self, mut crew: Crew) -> Result<()> {
        let Some(until) = self.cap_end(&crew)?.filter(|&until| crew.capped_until != Some(until)) else { return Ok(()) };
        crew.capped_until = Some(until);
        self.db.save_crew(&crew)?;
        self.ring_crew(&crew)?;
        let text = format!(
            "The crew has spent ${:.2} today, which reaches its daily cap of ${:.2}, so its Claude Code bots wait until \
             {until}. To go on now, raise it: `crewline crew set {} --daily-cap DOLLARS`.",
            self.spent_today(&crew)?,
            crew.daily_cap_usd,
            names::handle(&crew.name)
        );
        self.tell_owner(crew.id, &text)
    }
}

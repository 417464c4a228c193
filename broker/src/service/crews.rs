//! Adding, changing, pausing and removing crews.

use crewline_shared::ids::CallId;
use crewline_shared::protocol::{BotState, CrewChange, CrewView, Engine};

use super::Service;
use super::auth::Owner;
use super::live::Topic;
use super::queue::Work;
use crate::error::{Result, refuse};
use crate::model::{Crew, Filter, OWNER};
use crate::rules::{names, settings};

impl Service {
    pub(super) async fn remove_crew(&self, owner: Owner, id: CallId, name: String) -> Result<CrewView> {
        let (view, bots) = self
            .synced(move |work| {
                let mut bots = Vec::new();
                let view = work.once(id, None, || {
                    let crew = work.crew_named(owner, &name)?;
                    let view = work.crew_view(&crew)?;
                    bots = work.db.bots(Filter::Only(crew.id))?;
                    work.remove_bots(&bots)?;
                    work.reject_open_proposals(&crew)?;
                    work.db.remove_crew(crew.id).map(|()| view)
                })?;
                Ok((view, bots))
            })
            .await?;
        for bot in bots {
            self.tidy_up_after(bot.id).await?;
        }
        Ok(view)
    }
}

impl Work<'_> {
    pub fn add_crew(&self, _: Owner, name: &str, change: CrewChange) -> Result<CrewView> {
        let name = names::check_name(name)?;
        settings::check_crew(&change)?;
        if let Some(crew) = self.db.crew_by_handle(&names::handle(&name))? {
            refuse!("There is already a crew {}. Change it with `crewline crew set`.", crew.name);
        }
        let id = self.db.add_crew(&names::handle(&name), &name)?;
        self.db.add_member(id, OWNER, OWNER, None)?;
        self.set_crew(self.db.crew(id)?, change)
    }

    pub fn set_crew(&self, mut crew: Crew, change: CrewChange) -> Result<CrewView> {
        settings::check_crew(&change)?;
        crew.max_hops = change.max_hops.unwrap_or(crew.max_hops);
        crew.note_budget = change.note_budget.unwrap_or(crew.note_budget);
        crew.sends_per_minute = change.sends_per_minute.unwrap_or(crew.sends_per_minute);
        crew.file = change.file.map(|file| file.to_string_lossy().into_owned()).or(crew.file);
        if let Some(cap) = change.daily_cap_usd {
            crew.daily_cap_usd = cap;
            crew.capped_until = self.cap_end(&crew)?;
        }
        if let Some(specs) = change.specs.filter(|&specs| specs != crew.specs) {
            crew.specs = specs;
            self.reject_open_proposals(&crew)?;
            // Claude Code lists its tools once, so a running bot starts again.
            for bot in self.db.bots(Filter::Only(crew.id))? {
                if bot.engine == Some(Engine::Claude) && !bot.in_terminal {
                    self.db.set_token(bot.id, None)?;
                }
            }
        }
        match change.paused {
            Some(true) => crew.paused_since = crew.paused_since.or(Some(self.now)),
            Some(false) => self.resume(&mut crew)?,
            None => {}
        }
        self.db.save_crew(&crew)?;
        self.ring_crew(&crew)?;
        self.crew_view(&crew)
    }

    /// Each task gets back the time that it spent paused. Bots that were logged out try again.
    fn resume(&self, crew: &mut Crew) -> Result<()> {
        if let Some(since) = crew.paused_since.take() {
            for task in self.db.open_tasks_of_crew(crew.id)? {
                self.db.set_deadline(&task, task.deadline + self.now.since(since.max(task.created)))?;
            }
        }
        for bot in self.db.bots(Filter::Only(crew.id))? {
            if bot.hold.as_ref().is_some_and(|hold| hold.state == BotState::LoggedOut) {
                self.set_hold(&bot, None)?;
            }
        }
        Ok(())
    }

    pub fn ring_crew(&self, crew: &Crew) -> Result<()> {
        self.ring(Topic::Courier);
        self.db.bots(Filter::Only(crew.id))?.iter().for_each(|bot| self.ring(Topic::Member(bot.id)));
        Ok(())
    }

    pub fn crew_views(&self) -> Result<Vec<CrewView>> {
        self.db.crews()?.iter().map(|crew| self.crew_view(crew)).collect()
    }

    fn crew_view(&self, crew: &Crew) -> Result<CrewView> {
        Ok(CrewView {
            name: crew.name.clone(),
            max_hops: crew.max_hops,
            note_budget: crew.note_budget,
            sends_per_minute: crew.sends_per_minute,
            daily_cap_usd: crew.daily_cap_usd,
            spent_today_usd: self.spent_today(crew)?,
            specs: crew.specs,
            file: crew.file.clone().map(Into::into),
            paused: crew.paused_since.is_some(),
            bots: self.db.bots(Filter::Only(crew.id))?.into_iter().map(|bot| bot.handle).collect(),
        })
    }
}

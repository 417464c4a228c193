//! What the broker does by itself: recovery, deadlines, the ends of holds, and telling the owner.

use std::time::Duration;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotState, Config, Engine, LogLine};
use crewline_shared::time::Time;

use super::Service;
use super::auth::Owner;
use super::live::{Bell, Topic};
use super::queue::{Step, Work};
use crate::error::{Result, refuse};
use crate::model::{Filter, MemberId};

/// Tasks expired in one transaction, so that a long sleep's backlog holds up no call for long.
const EXPIRED_AT_ONCE: usize = 200;

impl Service {
    /// Run before the first call. Generations that the last broker ran have ended with it.
    pub async fn recover(&self) -> Result<()> {
        self.synced(|work| {
            for bot in work.db.bots(Filter::Everything)? {
                if bot.engine != Some(Engine::External) && !bot.in_terminal {
                    work.end_generation(&bot, None)?;
                }
                // This broker may have another login.
                if bot.hold.as_ref().is_some_and(|hold| hold.state == BotState::LoggedOut) {
                    work.set_hold(&bot, None)?;
                }
            }
            work.db.crews()?.iter().filter(|crew| crew.specs).try_for_each(|crew| work.mirror_refs(crew.id))?;
            work.db.cut_off_open_handovers()
        })
        .await
    }

    /// Does all that is due. Returns when more will be, and a bell for if that changes.
    pub async fn sweep(&self) -> Result<(Option<Time>, Bell)> {
        self.synced(|work| {
            let next = [work.expire_overdue()?, work.end_holds()?, work.run_routines()?].into_iter().flatten().min();
            work.live.set_courier_wakes(next);
            Ok((next, work.live.bell(Topic::Courier)))
        })
        .await
    }

    /// The bots that the broker runs, and a bell for when one is added.
    pub async fn supervised_bots(&self) -> Result<(Vec<MemberId>, Bell)> {
        self.unsynced(|work| {
            let bots = work.db.bots(Filter::Everything)?.into_iter().filter(|bot| bot.engine != Some(Engine::External));
            Ok((bots.map(|bot| bot.id).collect(), work.live.bell(Topic::Bots)))
        })
        .await
    }

    /// The configuration, and a bell for when it changes.
    pub async fn config(&self) -> Result<(Config, Bell)> {
        self.unsynced(|work| Ok((work.db.config()?, work.live.bell(Topic::Config)))).await
    }

    /// The notify command, once there is one and something new waits for the owner.
    pub async fn news_for_owner(&self) -> Result<(String, Vec<LogLine>)> {
        self.until(|work| {
            let Some(command) = work.db.config()?.notify else { return Ok(Step::Wait(work.live.bell(Topic::Config))) };
            let mut lines = work.db.inbox_page(Filter::Everything, work.db.notified()?)?.items;
            // Dead mail has a notice of its own.
            let last = lines.last().map(|line| line.id);
            lines.retain(|line| line.to == crate::model::OWNER);
            match last {
                Some(last) if lines.is_empty() => {
                    work.db.set_notified(last)?;
                    Ok(Step::Again)
                }
                Some(_) => Ok(Step::Done((command, lines))),
                None => Ok(Step::Wait(work.live.bell(Topic::Owner))),
            }
        })
        .await
    }

    pub async fn owner_notified(&self, up_to: MessageId) -> Result<()> {
        self.unsynced(move |work| work.db.set_notified(up_to)).await
    }
}

impl Work<'_> {
    /// Returns the next deadline.
    fn expire_overdue(&self) -> Result<Option<Time>> {
        for _ in 0..EXPIRED_AT_ONCE {
            match self.db.next_to_expire()? {
                Some(task) if task.deadline <= self.now => self.expire(task)?,
                next => return Ok(next.map(|task| task.deadline)),
            }
        }
        Ok(Some(self.now))
    }

    /// Returns when the next one ends.
    fn end_holds(&self) -> Result<Option<Time>> {
        for id in self.db.holds_ended_by(self.now)? {
            self.set_hold(&self.db.member(id)?, None)?;
        }
        for mut crew in self.db.crews()? {
            if crew.capped_until.take_if(|until| *until <= self.now).is_some() {
                self.db.save_crew(&crew)?;
                self.ring_crew(&crew)?;
            }
        }
        self.db.next_hold_end()
    }

    pub fn set_config(&self, _: Owner, mut config: Config) -> Result<Config> {
        config.notify.take_if(|command| command.trim().is_empty());
        if config.approval_wait.max(config.sleep_after) > Duration::from_secs(7 * 24 * 3600) {
            refuse!("A bot waits, awake or for an approval, for at most 7 days.");
        }
        crate::http::check(&config).map_err(crate::error::Error::Refused)?;
        self.db.set_config(&config)?;
        self.ring(Topic::Config);
        self.ring(Topic::Owner);
        self.db.bots(Filter::Everything)?.iter().for_each(|bot| self.ring(Topic::Member(bot.id)));
        Ok(config)
    }
}

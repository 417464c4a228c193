//! What a running headless Claude Code is given, and what it confirms.

use std::path::PathBuf;
use std::time::Duration;

use crewline_shared::ids::{CallId, MessageId, TaskId};
use crewline_shared::limits;
use crewline_shared::protocol::{BotState, TaskStatus};
use crewline_shared::time::Time;
use uuid::Uuid;

use super::Service;
use super::approvals::Ruling;
use super::auth::Caller;
use super::live::{Bell, Topic};
use super::queue::Work;
use super::runs::Generation;
use super::stalls::Pause;
use crate::error::Result;
use crate::model::{Bot, Crew, Filter, Member, MemberId};
use crate::rules::presence;

/// Any one body fits whole.
const TURN_BYTES: usize = 2 * limits::BODY_BYTES + 1000;

/// How long a turn may go on after its task has expired, since a late result is still delivered.
const EXPIRY_GRACE: Duration = Duration::from_secs(600);

const UNANSWERED: &str = "The owner has been asked, but has not answered yet. Go on without this if you can. \
    If you cannot, end your turn and leave the task open: their answer will wake you.";

/// All that a bot's Claude Code is started from.
#[derive(Clone)]
pub struct ClaudeStart {
    pub id: MemberId,
    pub handle: String,
    pub crew: String,
    pub bot: Bot,
    /// Crewmates' worktrees.
    pub readable: Vec<PathBuf>,
    pub conversation: Option<Uuid>,
    pub daily_cap_usd: f64,
    /// What the crew may still spend today.
    pub budget_usd: Option<f64>,
}

/// A batch of mail that has been handed over.
pub struct Handout {
    pub id: CallId,
    pub text: String,
    /// The tasks that it is about.
    pub tasks: Vec<TaskId>,
}

/// Where a session stands.
pub struct Glance {
    pub state: BotState,
    /// Its tools are connected.
    pub ready: bool,
    /// Claude Code holds a batch that has not entered a turn yet.
    pub mail_queued: bool,
    pub resting: Option<Rest>,
    /// The approvals that its turn is blocked on, and since when.
    pub asking: Vec<(MessageId, Time)>,
    /// The `Orders::assigned` of its latest turn.
    pub assigned: Vec<TaskId>,
    pub started_from: ClaudeStart,
}

/// The time between two turns.
pub struct Rest {
    /// Still ahead while another turn may be about to start by itself.
    pub since: Time,
    /// A command or a subagent still runs, and its end will start a turn.
    pub background: bool,
    pub last_words: String,
}

pub struct Orders {
    pub mail: Option<Handout>,
    /// The bot's own open tasks that the mail is about. A turn about a task that had already ended is never cut.
    pub assigned: Vec<TaskId>,
    pub rulings: Vec<(MessageId, Ruling)>,
    /// When to ask again: at this bell, or after this long.
    pub bell: Bell,
    pub within: Option<Duration>,
}

impl Service {
    /// None once the process should end.
    pub async fn orders(&self, generation: &Generation, glance: Glance) -> Result<Option<Orders>> {
        let token = generation.hash();
        self.unsynced(move |work| match work.db.member_by_token(&token)? {
            Some(_) => work.orders(&work.caller(&token)?, glance),
            None => Ok(None),
        })
        .await
    }

    /// The batch is in the conversation. That holds even if the generation has since been ended.
    pub async fn confirm(&self, bot: MemberId, batch: CallId) -> Result<()> {
        self.unsynced(move |work| work.confirm(&work.db.member(bot)?, batch)).await
    }

    pub async fn conversation_began(&self, generation: &Generation, conversation: Uuid) -> Result<()> {
        let token = generation.hash();
        self.synced(move |work| {
            work.db.member_by_token(&token)?.map_or(Ok(()), |bot| work.db.set_conversation(bot.id, Some(conversation)))
        })
        .await
    }

    pub async fn warn_owner_of(&self, crew: String, warning: String) -> Result<()> {
        self.synced(move |work| {
            let crews = work.db.crews()?;
            crews.iter().filter(|known| known.name == crew).try_for_each(|crew| work.tell_owner(crew.id, &warning))
        })
        .await
    }

    pub async fn warn_owner(&self, bot: MemberId, warning: String) -> Result<()> {
        self.synced(move |work| {
            let bot = work.db.member(bot)?;
            work.tell_owner(bot.crew, &format!("@{}: {warning}", bot.handle))
        })
        .await
    }
}

impl Work<'_> {
    pub fn claude_start(&self, member: &Member, crew: &Crew) -> Result<ClaudeStart> {
        let conversation = self.db.conversation(member.id)?;
        if conversation.is_none() {
            self.db.start_waiting_mail_over(member.id)?;
        }
        Ok(ClaudeStart {
            id: member.id,
            handle: member.handle.clone(),
            crew: crew.name.clone(),
            bot: self.db.bot(member.id)?,
            readable: self.crewmates_worktrees(member)?,
            conversation,
            daily_cap_usd: crew.daily_cap_usd,
            budget_usd: self.left_today(crew)?,
        })
    }

    fn crewmates_worktrees(&self, member: &Member) -> Result<Vec<PathBuf>> {
        let mut dirs = Vec::new();
        for mate in self.db.bots(Filter::Only(member.crew))?.iter().filter(|mate| mate.id != member.id) {
            let bot = self.db.bot(mate.id)?;
            dirs.extend(bot.settings.worktree.map(|_| bot.dir));
        }
        Ok(dirs)
    }

    fn orders(&self, caller: &Caller, glance: Glance) -> Result<Option<Orders>> {
        let (me, crew, config) = (caller.member(), caller.crew(), self.db.config()?);
        if presence::hold(me, crew, self.now).is_some() {
            return Ok(None);
        }
        let cut = if glance.resting.is_none() { self.unwanted_from(me, &glance.assigned)? } else { None };
        if cut.is_some_and(|time| time <= self.now) {
            return Ok(None);
        }
        let (mut rulings, mut asking, mut times) = (Vec::new(), Vec::new(), Vec::from_iter(cut));
        for (id, since) in glance.asking {
            match self.take_ruling(id)? {
                Some(ruling) => rulings.push((id, ruling)),
                None if since + config.approval_wait <= self.now => rulings.push((id, Ruling::Deny(UNANSWERED.into()))),
                None => {
                    asking.push(id);
                    times.push(since + config.approval_wait);
                }
            }
        }
        let mut sleep_at = None;
        match &glance.resting {
            Some(rest) if rest.background && rest.since + config.sleep_after > self.now => {
                times.push(rest.since + config.sleep_after);
            }
            Some(rest) if rest.background => self.chase_stalls(me, Pause::Background)?,
            Some(rest) if rest.since > self.now => times.push(rest.since),
            Some(rest) => {
                self.chase_stalls(me, Pause::TurnEnded(&rest.last_words))?;
                if self.is_outdated(&glance.started_from, me, crew)? {
                    return Ok(None);
                }
                sleep_at = Some(rest.since + config.sleep_after);
            }
            None => {}
        }
        let takes_mail = glance.ready && !glance.mail_queued && !self.suspect_in_flight(me)?;
        let mail =
            if takes_mail { self.hand_out(&self.db.member(me.id)?, crew, CallId::fresh(), TURN_BYTES)? } else { None };
        if mail.is_none() && sleep_at.is_some_and(|time| time <= self.now) {
            return Ok(None);
        }
        times.extend(sleep_at.filter(|_| mail.is_none()));
        let state = if mail.is_some() && asking.is_empty() { BotState::Working } else { glance.state };
        self.live.bot(me.id, |live| (live.asking, live.mail_queued) = (asking, glance.mail_queued || mail.is_some()));
        self.live.set_activity(me.id, Some(state), self.now);
        let within = times.into_iter().min().map(|time| time.since(self.now));
        let mut assigned = Vec::new();
        for &id in mail.iter().flat_map(|mail| &mail.tasks) {
            let task = self.db.task(Filter::Everything, id)?;
            assigned.extend(task.filter(|task| task.assignee == me.id && task.status == TaskStatus::Open).map(|_| id));
        }
        Ok(Some(Orders { mail, assigned, rulings, bell: self.live.bell(Topic::Member(me.id)), within }))
    }

    /// When a turn about these tasks is to be cut, because nobody waits for it any more.
    fn unwanted_from(&self, me: &Member, tasks: &[TaskId]) -> Result<Option<Time>> {
        if tasks.is_empty() || self.db.open_task_count(me.id)? > 0 {
            return Ok(None);
        }
        let mut latest = None;
        for &id in tasks {
            let task = self.db.task(Filter::Everything, id)?;
            latest = latest.max(task.and_then(|task| cut_time(task.status, task.deadline, self.now)));
        }
        Ok(latest)
    }

    fn is_outdated(&self, start: &ClaudeStart, me: &Member, crew: &Crew) -> Result<bool> {
        Ok(start.daily_cap_usd != crew.daily_cap_usd
            || start.bot != self.db.bot(me.id)?
            || start.readable != self.crewmates_worktrees(me)?)
    }

    /// Mail that has failed many times keeps its turn to itself, so that a crash is blamed on the right message.
    fn suspect_in_flight(&self, me: &Member) -> Result<bool> {
        Ok(self.db.handed(me.id)?.iter().any(|delivery| delivery.failed_attempts > 1))
    }
}

fn cut_time(status: TaskStatus, deadline: Time, now: Time) -> Option<Time> {
    match status {
        TaskStatus::Cancelled => Some(now),
        TaskStatus::Expired => Some(deadline + EXPIRY_GRACE),
        TaskStatus::Open | TaskStatus::Done | TaskStatus::Failed => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expired_task_has_ten_minutes_and_a_cancelled_one_has_none() {
        let cut = |status| cut_time(status, Time(1000), Time(2000)).map(|time| time.0);
        let statuses = [TaskStatus::Cancelled, TaskStatus::Expired, TaskStatus::Done];
        assert_eq!(statuses.map(cut), [Some(2000), Some(601_000), None]);
    }
}

//! When the broker starts a bot's process, and what follows from how it ended.

mod commands;

use std::time::Duration;

pub use commands::Assignment;
use crewline_shared::ids::{CallId, Secret};
use crewline_shared::protocol::{BotState, Engine, Presence};
use crewline_shared::time::Time;

use super::Service;
use super::live::{Bell, Topic};
use super::queue::Work;
use super::sessions::ClaudeStart;
use super::stalls::Pause;
use crate::error::Result;
use crate::model::{Bot, Member, MemberId};
use crate::rules::arguments::Side;
use crate::rules::text::preview;
use crate::rules::{presence, retry};
use crate::secrets::{self, Hash};

/// How long a usage limit is waited out when its end is not known.
const QUOTA_GUESS: Duration = Duration::from_secs(60);
/// The owner is told once the model's service has failed this many turns in a row.
const OUTAGE_TURNS: u32 = 4;

pub struct Generation {
    pub bot: MemberId,
    pub token: Secret,
}

impl Generation {
    pub(super) fn hash(&self) -> Hash {
        secrets::hash(&self.token)
    }
}

/// What a bot's supervisor does next.
pub enum Run {
    Removed,
    Rest(Bell),
    /// Wait until `crewline run` lets go of this lock.
    InTerminal(CallId, Bell),
    Setup(Generation, Bot, String),
    Claude(Generation, ClaudeStart),
    Command(Generation, Assignment),
}

/// How a process ended. The text is for `bot watch`.
#[derive(Debug, PartialEq, thiserror::Error, strum::IntoStaticStr)]
pub enum Ending {
    /// It had finished, or was told to stop.
    #[error("asleep")]
    Quiet,
    #[error("{0}")]
    Crashed(String),
    /// It crashed before it could take mail.
    #[error("{0}")]
    FailedToStart(String),
    /// No later start would do better.
    #[error("{0}")]
    CannotStart(String),
    #[error("the conversation cannot be resumed, so a fresh one starts")]
    CannotResume,
    #[error("out of quota")]
    OutOfQuota(Option<Time>),
    #[error("{0}")]
    LoggedOut(String),
    /// The model's service failed, through no fault of the mail.
    #[error("{0}")]
    Outage(String),
    /// The model's service refused the request, perhaps because of the mail.
    #[error("{0}")]
    Rejected(String),
}

impl Service {
    /// For when the bot has no process.
    pub async fn next_run(&self, bot: MemberId) -> Result<Run> {
        self.unsynced(move |work| {
            let run = work.next_run(&work.db.member(bot)?)?;
            let running = matches!(run, Run::Setup(..) | Run::Claude(..) | Run::Command(..));
            work.live.bot(bot, |live| (live.running, live.mail_queued, live.asking) = (running, false, Vec::new()));
            if !matches!(run, Run::InTerminal(..)) {
                work.live.set_activity(bot, running.then_some(BotState::Working), work.now);
            }
            work.ring(Topic::Anything);
            Ok(run)
        })
        .await
    }

    /// `in_conversation` names batches that the model has although they were not confirmed.
    /// `failures` counts this ending and those before it since the bot last finished a turn.
    /// Returns whether the bot is now stopped.
    pub async fn run_ended(
        &self,
        bot: MemberId,
        ending: Ending,
        in_conversation: Vec<CallId>,
        failures: u32,
    ) -> Result<bool> {
        self.synced(move |work| {
            let bot = work.db.member(bot)?;
            let problem = match &ending {
                Ending::Crashed(problem) | Ending::Rejected(problem) => Some(problem.as_str()),
                _ => None,
            };
            let handed = work.db.handed(bot.id)?;
            for delivery in &handed {
                let known = delivery.batch.is_some_and(|batch| in_conversation.contains(&batch));
                work.release(&bot, delivery, problem, known)?;
            }
            // What the model refuses stays in the conversation, where it would take all later mail down too.
            let died = handed.iter().any(|delivery| delivery.failed_attempts + 1 >= retry::ATTEMPTS);
            if died && matches!(ending, Ending::Rejected(_)) {
                work.fresh_conversation(&bot)?;
            }
            let by_owner = bot.removed || bot.in_terminal || bot.hold.as_ref().is_some_and(|hold| hold.until.is_none());
            if by_owner { Ok(true) } else { work.after_ending(&bot, ending, failures) }
        })
        .await
    }
}

impl Work<'_> {
    fn next_run(&self, member: &Member) -> Result<Run> {
        if member.removed {
            return Ok(Run::Removed);
        }
        let bell = || self.live.bell(Topic::Member(member.id));
        if let Some(lock) = self.db.terminal(member.id)? {
            return Ok(Run::InTerminal(lock, bell()));
        }
        self.end_generation(member, None)?;
        let crew = self.db.crew(member.crew)?;
        if presence::hold(member, &crew, self.now).is_some() {
            return Ok(Run::Rest(bell()));
        }
        if member.engine == Some(Engine::Command) {
            self.drop_mail_before_next_task(member)?;
        } else {
            self.chase_stalls(member, Pause::NoProcess)?;
        }
        let Some(next) = self.db.first_waiting(member.id)? else { return Ok(Run::Rest(bell())) };
        let generation = Generation { bot: member.id, token: self.start_generation(member)? };
        let bot = self.db.bot(member.id)?;
        let done = self.db.setup_done(member.id)?;
        if let Some(command) = bot.settings.setup.clone().filter(|command| Some(command) != done.as_ref()) {
            return Ok(Run::Setup(generation, bot, command));
        }
        match (member.engine, next.task, next.sender) {
            (Some(Engine::Command), Some(task), Some(sender)) => {
                self.db.hand(next.message, member.id, CallId::fresh(), None)?;
                let (from, body) = (self.db.member(sender)?.handle, self.db.body(next.message)?);
                Ok(Run::Command(generation, Assignment { bot, task, from, body }))
            }
            _ => Ok(Run::Claude(generation, self.claude_start(member, &crew)?)),
        }
    }

    fn after_ending(&self, bot: &Member, ending: Ending, failures: u32) -> Result<bool> {
        let hold = |state, until, reason| self.set_hold(bot, Some(Presence { state, until, reason }));
        let retry_later =
            |why: &str| hold(BotState::Retrying, Some(self.now + retry::back_off(failures)), Some(preview(why, 200)));
        let tell = |text: String| self.tell_owner(bot.crew, &format!("@{} {text}", bot.handle));
        match ending {
            Ending::Quiet => {}
            Ending::CannotResume => self.fresh_conversation(bot)?,
            Ending::CannotStart(why) => return self.stop_broken(bot, &why).map(|()| true),
            Ending::FailedToStart(problem) if failures >= retry::FAILED_STARTS => {
                return self
                    .stop_broken(bot, &format!("it failed to start {failures} times; {problem}"))
                    .map(|()| true);
            }
            Ending::Crashed(problem) | Ending::Rejected(problem) if failures >= retry::CRASHES => {
                return self
                    .stop_broken(bot, &format!("it failed {failures} times in a row; {problem}"))
                    .map(|()| true);
            }
            Ending::FailedToStart(problem) | Ending::Crashed(problem) | Ending::Rejected(problem) => {
                retry_later(&problem)?
            }
            Ending::Outage(problem) => {
                retry_later(&problem)?;
                if failures == OUTAGE_TURNS {
                    tell(format!("cannot reach its model, and keeps trying: {}", preview(&problem, 300)))?;
                }
            }
            Ending::OutOfQuota(reset) => {
                let soonest = self.now + retry::back_off(failures);
                let until = reset.unwrap_or(self.now + QUOTA_GUESS).max(soonest);
                hold(BotState::OutOfQuota, Some(until), None)?;
                if (reset.is_some() && until > soonest) || failures == OUTAGE_TURNS {
                    tell(format!("is out of quota until {until}. Its mail waits until then."))?;
                }
            }
            Ending::LoggedOut(problem) => {
                hold(BotState::LoggedOut, None, None)?;
                tell(format!(
                    "is logged out ({}), and its mail waits. Run `claude auth login`, then `crewline bot start {}`. \
                     To use another API key, `crewline stop` and start the broker from a shell that has it.",
                    preview(&problem, 200),
                    self.address_for_owner(bot)?
                ))?;
            }
        }
        Ok(false)
    }

    /// Nothing will happen until the owner acts, so everyone who waits for this bot is told now.
    fn stop_broken(&self, bot: &Member, why: &str) -> Result<()> {
        let why = preview(why, 600);
        self.set_hold(bot, Some(Presence { reason: Some(why.clone()), ..presence::plain(BotState::Stopped) }))?;
        for task in self.db.open_tasks(bot.id, Side::Assigned)? {
            self.fail(&task, &format!("@{} cannot run, and the owner has been told: {why}", bot.handle))?;
        }
        let start = format!("crewline bot start {}", self.address_for_owner(bot)?);
        let text = format!(
            "@{} was stopped: {why}\nIts open tasks failed; other mail waits. Once it is fixed: `{start}`.",
            bot.handle
        );
        self.tell_owner(bot.crew, &text)
    }
}

//! A bot in the owner's terminal. Its shim carries the mail, and its hooks confirm it.

use std::time::Duration;

use crewline_shared::ids::{CallId, Secret};
use crewline_shared::protocol::{BotRef, BotState, Engine, Launch, TerminalEvent};

use super::Service;
use super::auth::{Caller, Owner};
use super::live::Topic;
use super::queue::{Step, Work};
use super::runs::Generation;
use crate::engines::claude::launch;
use crate::error::{Result, refuse};
use crate::model::MemberId;
use crate::secrets::{self, Hash};

/// Claude Code's inbox drops a line of over 1,048,576 characters, and JSON can make six of one byte.
const POST_BYTES: usize = 170_000;
/// An idle session takes a post within milliseconds, and drops an identical one for about this long.
const RECEIPT_WAIT: Duration = Duration::from_secs(35);
/// The report of a turn's end can be lost, so mail waits for it only this long, and then joins the turn.
const TURN_WAIT: Duration = Duration::from_secs(120);

impl Service {
    pub(super) async fn attach(&self, owner: Owner, bot: BotRef, lock: CallId) -> Result<Launch> {
        let id = self
            .synced(move |work| {
                let bot = work.bot_named(owner, &bot)?;
                if bot.engine != Some(Engine::Claude) {
                    refuse!("@{} is not a claude bot, so it has no conversation to open.", bot.handle);
                }
                if work.db.terminal(bot.id)?.is_some_and(|held| held != lock) {
                    refuse!("@{} is already open in another terminal. Leave it there first.", bot.handle);
                }
                work.db.set_terminal(bot.id, Some(lock))?;
                work.db.set_token(bot.id, None)?;
                work.ring(Topic::Member(bot.id));
                Ok(bot.id)
            })
            .await?;
        self.process_gone(id).await?;
        let (generation, start) = self
            .synced(move |work| {
                let bot = work.db.member(id)?;
                if work.db.terminal(id)? != Some(lock) {
                    refuse!("@{} was taken back before it could open.", bot.handle);
                }
                work.end_generation(&bot, None)?;
                // The owner is there to see what held it up; only their own stop stands.
                if bot.hold.as_ref().is_some_and(|hold| hold.state != BotState::Stopped || hold.reason.is_some()) {
                    work.set_hold(&bot, None)?;
                }
                work.live.set_activity(id, Some(BotState::Idle), work.now);
                let generation = Generation { bot: id, token: work.start_generation(&bot)? };
                Ok((generation, work.claude_start(&bot, &work.db.crew(bot.crew)?)?))
            })
            .await?;
        launch::in_terminal(self.home(), &generation, &start)
    }

    /// The broker has the bot back.
    pub async fn detach(&self, bot: MemberId, lock: CallId) -> Result<()> {
        self.synced(move |work| {
            if work.db.terminal(bot)? == Some(lock) {
                work.db.set_terminal(bot, None)?;
                work.db.forget_reminders(bot)?;
                work.end_generation(&work.db.member(bot)?, None)?;
                work.ring(Topic::Member(bot));
            }
            Ok(())
        })
        .await
    }

    pub async fn next_mail(&self, token: &Secret, batch: CallId) -> Result<String> {
        let token = secrets::hash(token);
        self.until(move |work| work.next_post(&work.terminal_caller(&token)?, batch)).await
    }

    pub async fn terminal_event(&self, token: &Secret, event: TerminalEvent) -> Result<()> {
        let token = secrets::hash(token);
        self.unsynced(move |work| {
            let caller = work.terminal_caller(&token)?;
            let me = caller.member();
            let state = match event {
                TerminalEvent::TurnEnded => BotState::Idle,
                TerminalEvent::TurnStarted { batch, conversation } => {
                    // After /clear or /resume.
                    if work.db.conversation(me.id)?.is_some_and(|before| before != conversation) {
                        work.fresh_conversation(me)?;
                    }
                    work.db.set_conversation(me.id, Some(conversation))?;
                    batch.map_or(Ok(()), |batch| work.confirm(me, batch))?;
                    BotState::Working
                }
            };
            work.live.set_activity(me.id, Some(state), work.now);
            work.ring(Topic::Member(me.id));
            Ok(())
        })
        .await
    }
}

impl Work<'_> {
    fn terminal_caller(&self, token: &Hash) -> Result<Caller> {
        let caller = self.caller(token)?;
        if !caller.member().in_terminal {
            refuse!("This bot is not open in a terminal.");
        }
        Ok(caller)
    }

    /// One batch is in flight at a time: the inbox drops a burst without a word.
    fn next_post(&self, caller: &Caller, batch: CallId) -> Result<Step<String>> {
        let me = caller.member();
        let bell = || self.live.bell(Topic::Member(me.id));
        let (state, since) = self.live.bot(me.id, |live| *live.activity.get_or_insert((BotState::Idle, self.now)));
        let in_flight = self.db.handed(me.id)?;
        if !in_flight.is_empty() {
            match (state, (since + RECEIPT_WAIT).since(self.now)) {
                (BotState::Working, _) => return Ok(Step::Wait(bell())),
                (_, Duration::ZERO) => {
                    let problem = Some("Claude Code in the terminal did not confirm it");
                    in_flight.iter().try_for_each(|delivery| self.release(me, delivery, problem, false))?;
                }
                (_, left) => return Ok(Step::WaitAtMost(bell(), left)),
            }
        }
        let mut oldest = None;
        self.db.each_waiting(me.id, |mail| oldest.replace(mail.sent).is_some())?;
        let held = oldest.filter(|_| state == BotState::Working).map(|sent| (sent + TURN_WAIT).since(self.now));
        if let Some(left) = held.filter(|left| !left.is_zero()) {
            return Ok(Step::WaitAtMost(bell(), left));
        }
        let Some(mail) = self.hand_out(me, caller.crew(), batch, POST_BYTES)? else { return Ok(Step::Wait(bell())) };
        self.live.set_activity(me.id, Some(state), self.now);
        Ok(Step::Done(mail.text))
    }
}

//! A headless bot that has ended its turn with an open task, and waits for nobody.

use super::queue::Work;
use crate::error::Result;
use crate::model::{Member, Task};
use crate::rules::arguments::Side;
use crate::rules::stall;
use crate::rules::text::{block_quote, quoted};

const LAST_WORDS_BYTES: usize = 8000;
const AWAITS_NOBODY: &str = ", and you are waiting for nobody. Finish it and call complete_task, with status \
    \"failed\" if you cannot. If you need something first, ask for it in a task. If this turn ends with neither, it fails.";
const AWAITS_BACKGROUND: &str = ". If it needs your background work to end first, end your turn. \
    Otherwise finish it and call complete_task.";

/// Why a bot is not in a turn.
#[derive(Clone, Copy)]
pub enum Pause<'a> {
    /// It chose to stop, with these last words.
    TurnEnded(&'a str),
    /// It has long been waiting for background work, which may be a build or a server that never ends.
    Background,
    /// Its process is gone, perhaps in mid-work.
    NoProcess,
}

impl Work<'_> {
    /// Reminds the bot of each such task. Only a bot that has been reminded and then chooses to stop fails it.
    pub fn chase_stalls(&self, bot: &Member, pause: Pause) -> Result<()> {
        let busy = self.db.member(bot.id)?.pending > 0;
        if busy || self.db.working_on(bot.id)?.is_none() || self.blocked_by_approval(bot.id)? {
            return Ok(());
        }
        let open = self.db.open_tasks_of_crew(bot.crew)?;
        for task in stall::stalled(bot.id, self.db.owner_of(bot.crew)?.id, &open) {
            match (pause, task.reminded) {
                (Pause::TurnEnded(last_words), true) => self.give_up_on(bot, task, last_words)?,
                (Pause::Background, true) => {}
                (Pause::Background, false) => self.remind(bot, task, AWAITS_BACKGROUND)?,
                _ => self.remind(bot, task, AWAITS_NOBODY)?,
            }
        }
        Ok(())
    }

    fn remind(&self, bot: &Member, task: &Task, advice: &str) -> Result<()> {
        self.db.set_reminded(task, true)?;
        let text = format!("Reminder: {} ({}) is still open{advice}", task.id, quoted(&self.db.body(task.message)?));
        self.notice(bot, Some(task.id), &text).map(drop)
    }

    fn give_up_on(&self, bot: &Member, task: &Task, last_words: &str) -> Result<()> {
        let words = last_words[..last_words.floor_char_boundary(LAST_WORDS_BYTES)].trim();
        let words = if words.is_empty() { String::new() } else { format!(" Its last words:\n{}", block_quote(words)) };
        self.fail(task, &format!("@{} ended its turn without a result, even after a reminder.{words}", bot.handle))
    }

    /// The bot will remember nothing, so it is given its open tasks.
    pub fn fresh_conversation(&self, bot: &Member) -> Result<()> {
        self.db.set_conversation(bot.id, None)?;
        self.db.forget_reminders(bot.id)?;
        let mut known = !self.db.open_tasks(bot.id, Side::Requested)?.is_empty();
        for task in self.db.open_tasks(bot.id, Side::Assigned)? {
            known |=
                self.db.delivery_state(task.message, bot.id)? == crewline_shared::protocol::DeliveryState::Received;
        }
        if known {
            let text = format!(
                "This is a fresh conversation, and you have open tasks; my_tasks with a role gives them in full.\n{}",
                block_quote(&self.short_listing(bot)?)
            );
            self.notice(bot, None, &text)?;
        }
        Ok(())
    }
}

//! A headless bot that has ended its turn with an open task, and waits for nobody.

use super::queue::Work;
use crate::error::Result;
use crate::model::Member;
use crate::rules::arguments::Side;
use crate::rules::stall;
use crate::rules::text::{block_quote, quoted};

const LAST_WORDS_BYTES: usize = 8000;

impl Work<'_> {
    /// Reminds the bot once of each such task; the next time, the task fails. For a bot that is not in a turn.
    pub fn chase_stalls(&self, bot: &Member, last_words: &str) -> Result<()> {
        let busy = self.db.member(bot.id)?.pending > 0;
        if busy || self.db.working_on(bot.id)?.is_none() || self.awaits_approval(bot.id)? {
            return Ok(());
        }
        let open = self.db.open_tasks_of_crew(bot.crew)?;
        for task in stall::stalled(bot.id, self.db.owner_of(bot.crew)?.id, &open) {
            if task.reminded {
                let words = last_words[..last_words.floor_char_boundary(LAST_WORDS_BYTES)].trim();
                let words =
                    if words.is_empty() { String::new() } else { format!(" Its last words:\n{}", block_quote(words)) };
                self.fail(
                    task,
                    &format!("@{} ended its turn without a result, even after a reminder.{words}", bot.handle),
                )?;
            } else {
                self.db.set_reminded(task, true)?;
                let text = format!(
                    "Reminder: {} ({}) is still open, and you are waiting for nobody. Finish it and call complete_task, \
                     with status \"failed\" if you cannot. If you need something first, ask for it in a task. \
                     If this turn ends with neither, it fails.",
                    task.id,
                    quoted(&self.db.body(task.message)?)
                );
                self.notice(bot, Some(task.id), &text)?;
            }
        }
        Ok(())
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

//! Deliveries on their way out: handed, then confirmed, offered again, or given up.

use std::time::Duration;

use crewline_shared::ids::{CallId, MessageId, TaskId};
use crewline_shared::limits;
use crewline_shared::protocol::{Engine, MessageKind, TaskStatus};

use super::auth::Owner;
use super::live::{Receipt, Topic};
use super::queue::Work;
use super::sessions::Handout;
use crate::error::{Result, refuse};
use crate::model::{Crew, Filter, Member, Task};
use crate::rules::envelope::Batch;
use crate::rules::text::quoted;
use crate::rules::{presence, retry};
use crate::secrets;
use crate::store::Handed;

/// After this, a cancellation or a reset says nothing about a reply that was confirmed.
const REVOCABLE_FOR: Duration = Duration::from_secs(60);

impl Work<'_> {
    /// Hands over as much of a bot's waiting mail as fits in `room` bytes.
    pub fn hand_out(&self, bot: &Member, crew: &Crew, id: CallId, room: usize) -> Result<Option<Handout>> {
        if bot.pending == 0 || presence::hold(bot, crew, self.now).is_some() || self.db.has_part_in_flight(bot.id)? {
            return Ok(None);
        }
        let mut batch = Batch::with_room(room);
        let mut tasks: Vec<TaskId> = Vec::new();
        self.db.each_waiting(bot.id, |mail| {
            // Its engine runs a command bot's tasks; the running program may pull the rest.
            if bot.engine == Some(Engine::Command) && mail.kind == MessageKind::Task {
                return true;
            }
            // Mail that may have crashed its bot goes alone, so that it takes no other mail down with it.
            let suspect = mail.failed_attempts > 0 && bot.engine == Some(Engine::Claude);
            let handed = batch.parts.len();
            if suspect && handed > 0 {
                return false;
            }
            let more = batch.add(&mail, &crew.name, self.now) && !suspect;
            if let Some(task) = mail.task.filter(|_| batch.parts.len() > handed) {
                tasks.extend(if mail.kind == MessageKind::Result { task.parent } else { Some(task.id) });
            }
            more
        })?;
        for &(message, part_end) in &batch.parts {
            self.db.hand(message, bot.id, id, part_end)?;
        }
        Ok((!batch.parts.is_empty()).then_some(Handout { id, text: batch.text, tasks }))
    }

    pub fn confirm(&self, bot: &Member, batch: CallId) -> Result<()> {
        let (messages, unfinished): (Vec<_>, Vec<_>) = self.db.confirm_batch(bot.id, batch)?.into_iter().unzip();
        if unfinished.contains(&true) {
            self.ring(Topic::Member(bot.id));
        }
        if !messages.is_empty() {
            self.live.bot(bot.id, |live| {
                live.receipts.drain(..live.receipts.len().saturating_sub(limits::REVOCABLE_REPLIES - 1));
                live.receipts.push_back(Receipt { batch, time: self.now, messages });
            });
        }
        Ok(())
    }

    /// The call that confirmed a batch may have run beside the one that carried it, whose reply was then dropped.
    pub fn revoke_receipt(&self, bot: &Member, batch: CallId, problem: Option<&str>) -> Result<()> {
        let revocable = |receipt: &&Receipt| receipt.batch == batch && self.now.since(receipt.time) < REVOCABLE_FOR;
        let messages = self.live.bot(bot.id, |live| live.receipts.iter().find(revocable).map(|r| r.messages.clone()));
        for message in messages.unwrap_or_default() {
            if let Some(delivery) = self.db.forget_receipt(message, bot.id)?
                && self.task_carried_by(&delivery)?.is_none_or(|task| task.status == TaskStatus::Open)
            {
                self.release(bot, &delivery, problem, false)?;
            }
        }
        Ok(())
    }

    /// Offers handed mail again. With a problem it counts as a failed attempt, and after the last it is dead.
    pub fn release(&self, bot: &Member, delivery: &Handed, problem: Option<&str>, in_conversation: bool) -> Result<()> {
        self.db.release(delivery, problem, in_conversation)?;
        self.ring(Topic::Member(bot.id));
        let task = self.task_carried_by(delivery)?;
        match (task, problem) {
            (Some(task), _) if task.status != TaskStatus::Open => {
                self.db.kill(delivery.message, bot.id, &format!("withdrawn: the task is {}", task.status), true)
            }
            (_, Some(problem)) if delivery.failed_attempts + 1 >= retry::ATTEMPTS => {
                self.give_up(bot, delivery, &format!("{} attempts failed; the last time, {problem}", retry::ATTEMPTS))
            }
            _ => Ok(()),
        }
    }

    /// Ends a bot's generation: its token stops working, and its unconfirmed mail waits for the next.
    pub fn end_generation(&self, bot: &Member, problem: Option<&str>) -> Result<()> {
        self.db.set_token(bot.id, None)?;
        self.db.handed(bot.id)?.iter().try_for_each(|delivery| self.release(bot, delivery, problem, false))
    }

    /// Marks a delivery dead, and tells its sender and the owner.
    pub fn give_up(&self, bot: &Member, delivery: &Handed, why: &str) -> Result<()> {
        let id = delivery.message;
        self.db.kill(id, bot.id, why, false)?;
        let text = self.tell_sender(bot, delivery, why)?;
        self.tell_owner(
            bot.crew,
            &format!("{text} Send it again with `crewline retry {id}`, or `crewline dismiss {id}`."),
        )
    }

    /// Returns what the owner should be told. The owner as a sender is left to the caller.
    pub fn tell_sender(&self, bot: &Member, delivery: &Handed, why: &str) -> Result<String> {
        let start = quoted(&self.db.body(delivery.message)?);
        let text = format!(
            "The {} {} ({start}) was not delivered to @{}: {why}.",
            delivery.kind, delivery.message, bot.handle
        );
        let sender = delivery.sender.map(|sender| self.db.member(sender)).transpose()?;
        match (self.task_carried_by(delivery)?, sender) {
            (Some(task), _) if task.status == TaskStatus::Open => self.fail(&task, &text)?,
            (None, Some(sender)) if !matches!(sender.engine, None | Some(Engine::Command)) => {
                self.notice(&sender, delivery.task, &text)?;
            }
            _ => {}
        }
        Ok(text)
    }

    fn task_carried_by(&self, delivery: &Handed) -> Result<Option<Task>> {
        let id = delivery.task.filter(|_| delivery.kind == MessageKind::Task);
        id.map(|id| self.task_in(Filter::Everything, id)).transpose()
    }

    /// A task that failed for want of delivery has ended for good, so it goes again as a new task.
    pub fn retry(&self, _: Owner, message: MessageId) -> Result<Vec<String>> {
        let mut handles = Vec::new();
        for delivery in self.dead_deliveries(message)? {
            let bot = self.db.member(delivery.member)?;
            if bot.removed {
                continue;
            }
            if let Some(task) = self.task_carried_by(&delivery)? {
                let id = secrets::task_id();
                let origin = if task.parent.is_some() { task.origin } else { id };
                let deadline = self.now + task.deadline.since(task.created);
                let again = Task { id, origin, created: self.now, deadline, ..task };
                self.open_task(again, &bot, &self.db.body(message)?)?;
                self.db.dismiss(&delivery)?;
            } else {
                self.db.revive(&delivery)?;
                self.ring(Topic::Member(bot.id));
            }
            handles.push(bot.handle);
        }
        if handles.is_empty() {
            refuse!("The bot that {message} was for has been removed. Clear it with `crewline dismiss {message}`.");
        }
        Ok(handles)
    }

    pub fn dismiss(&self, _: Owner, message: MessageId) -> Result<()> {
        self.dead_deliveries(message)?.iter().try_for_each(|delivery| self.db.dismiss(delivery))
    }

    fn dead_deliveries(&self, message: MessageId) -> Result<Vec<Handed>> {
        let dead = self.db.dead(message)?;
        if dead.is_empty() {
            refuse!(
                "{message} is not dead, or was withdrawn or dealt with already. `crewline inbox` lists those that wait for you."
            );
        }
        Ok(dead)
    }
}

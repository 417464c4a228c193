//! Storing a message and waking its receivers.

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{MessageKind, Presence};
use crewline_shared::time::Time;

use super::live::Topic;
use super::queue::Work;
use crate::error::Result;
use crate::model::{CrewId, Member};
use crate::store::NewMessage;

impl Work<'_> {
    pub fn post(&self, message: &NewMessage, to: &[&Member]) -> Result<MessageId> {
        let id = self.db.add_message(message, self.now)?;
        for receiver in to {
            self.db.add_delivery(id, receiver.id)?;
            if receiver.removed {
                self.db.kill(id, receiver.id, "the bot was removed", true)?;
            }
            self.ring(if receiver.is_owner() { Topic::Owner } else { Topic::Member(receiver.id) });
        }
        Ok(id)
    }

    pub fn notice(&self, to: &Member, task: Option<TaskId>, body: &str) -> Result<MessageId> {
        self.post(&NewMessage { crew: to.crew, sender: None, kind: MessageKind::Notice, task, body }, &[to])
    }

    pub fn tell_owner(&self, crew: CrewId, body: &str) -> Result<()> {
        self.notice(&self.db.owner_of(crew)?, None, body).map(drop)
    }

    /// How the owner names this bot in a command.
    pub fn address_for_owner(&self, bot: &Member) -> Result<String> {
        let crew = crate::rules::names::handle(&self.db.crew(bot.crew)?.name);
        Ok(format!("@{} --crew {crew}", bot.handle))
    }

    pub fn set_hold(&self, bot: &Member, hold: Option<Presence>) -> Result<()> {
        self.db.set_hold(bot.id, hold.as_ref())?;
        hold.and_then(|hold| hold.until).inspect(|&until| self.wake_courier_by(until));
        self.ring(Topic::Member(bot.id));
        Ok(())
    }

    pub fn wake_courier_by(&self, time: Time) {
        if self.live.courier_wakes().is_none_or(|planned| time < planned) {
            self.ring(Topic::Courier);
        }
    }
}

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::MessageKind;
use crewline_shared::time::Time;

use super::Store;
use super::columns::{plain, typed, word};
use crate::error::Result;
use crate::model::{CrewId, MemberId};

pub struct NewMessage<'a> {
    pub crew: CrewId,
    /// None for the broker.
    pub sender: Option<MemberId>,
    pub kind: MessageKind,
    pub task: Option<TaskId>,
    pub body: &'a str,
}

impl Store {
    /// The id is the time in microseconds, or the next free number if the clock has stepped back.
    pub fn add_message(&self, message: &NewMessage, now: Time) -> Result<MessageId> {
        let id = (self.last_message()?.0 + 1).max(now.0 * 1000);
        let NewMessage { crew, sender, kind, task, body } = *message;
        let row = (id, crew.0, sender.map(|id| id.0), word(kind), task.map(|id| id.0), now.0, body);
        self.run("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
        Ok(MessageId(id))
    }

    pub fn last_message(&self) -> Result<MessageId> {
        self.one("SELECT coalesce(max(id), 0) FROM messages", [], typed)
    }

    pub fn body(&self, id: MessageId) -> Result<String> {
        self.one("SELECT body FROM messages WHERE id = ?", [id.0], plain)
    }
}

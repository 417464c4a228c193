//! The event log, as its followers read it.

use serde::{Deserialize, Serialize};

use super::views::words;
use crate::ids::{MessageId, TaskId};
use crate::time::Time;

words!(EventKind {
    ConfigChanged,
    /// A crew was added, changed, paused, capped or removed.
    CrewChanged,
    /// A bot was added or removed, or its settings or grants changed.
    BotChanged,
    /// What a bot is doing has changed, or what holds it up.
    StateChanged,
    /// Any message: a note, a task, a result, a notice, a request for approval or a proposal.
    MessageSent,
    /// Mail was handed over, confirmed, offered again, given up or dismissed.
    DeliveryChanged,
    /// A task has ended, or has another deadline.
    TaskChanged,
    /// The owner has answered, or the question was withdrawn.
    ApprovalAnswered,
    /// A change was added, has another state, or has a comment or a check.
    BacklogChanged,
    Spent,
    SpecsChanged,
    RoutineChanged,
    Pruned,
});

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    /// Rises with each event, also across restarts, so a follower can resume from it.
    pub number: u64,
    pub time: Time,
    pub kind: EventKind,
    pub crew: Option<String>,
    pub bot: Option<String>,
    pub task: Option<TaskId>,
    pub message: Option<MessageId>,
    pub cause: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct EventPage {
    pub items: Vec<Event>,
    /// The number to ask after next.
    pub next: u64,
}

//! The records that the store keeps and the rules judge.

use std::path::PathBuf;

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{BotSettings, Engine, MessageKind, Presence, TaskStatus};
use crewline_shared::time::Time;

/// The sender of notices.
pub const BROKER: &str = "crewline";
pub const OWNER: &str = "owner";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CrewId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(pub i64);

/// "Everything", or exactly these, perhaps none.
#[derive(Clone, Copy, Debug)]
pub enum Filter<T> {
    Everything,
    Only(T),
}

#[derive(Clone, Debug)]
pub struct Crew {
    pub id: CrewId,
    pub name: String,
    pub max_hops: u32,
    pub note_budget: u32,
    pub sends_per_minute: u32,
    pub daily_cap_usd: f64,
    pub paused_since: Option<Time>,
    /// The end of the day on which the cap was reached.
    pub capped_until: Option<Time>,
    pub specs: bool,
    pub file: Option<String>,
}

/// A bot, or the owner as seen from one crew.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: MemberId,
    pub crew: CrewId,
    pub handle: String,
    pub name: String,
    /// The owner has none.
    pub engine: Option<Engine>,
    /// Why it takes no mail. A hold with an end lapses by itself.
    pub hold: Option<Presence>,
    /// Deliveries that are waiting or handed.
    pub pending: u32,
    pub notes: NoteRun,
    pub in_terminal: bool,
    pub removed: bool,
}

impl Member {
    pub fn is_owner(&self) -> bool {
        self.engine.is_none()
    }
}

/// How a bot is run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bot {
    pub role: String,
    pub dir: PathBuf,
    pub program: Vec<String>,
    pub settings: BotSettings,
}

/// The notes in a row that end at the last one that a member was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NoteRun {
    pub length: u32,
    /// The first of them.
    pub opener: Option<MessageId>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: TaskId,
    pub crew: CrewId,
    pub requester: MemberId,
    pub assignee: MemberId,
    /// The message that holds the task's text. It also orders tasks.
    pub message: MessageId,
    pub status: TaskStatus,
    pub hops: u32,
    pub origin: TaskId,
    pub parent: Option<TaskId>,
    pub created: Time,
    pub deadline: Time,
    pub reminded: bool,
    /// The last message that told the requester how it ended.
    pub report: Option<MessageId>,
}

/// A message, with what its envelope needs.
#[derive(Clone, Debug)]
pub struct Mail {
    pub id: MessageId,
    pub sent: Time,
    /// A handle; none for the broker.
    pub from: Option<String>,
    pub kind: MessageKind,
    pub task: Option<MailTask>,
    pub body: String,
    /// How many bytes of the body were confirmed in earlier parts.
    pub read_bytes: usize,
    pub repeat: bool,
    /// The model has the text, but its turn was cut short.
    pub in_conversation: bool,
    pub failed_attempts: u32,
}

#[derive(Clone, Debug)]
pub struct MailTask {
    pub id: TaskId,
    pub status: TaskStatus,
    pub deadline: Time,
    pub late: bool,
    pub parent: Option<TaskId>,
    /// The branch and the commit that hold the work.
    pub work: Option<(String, String)>,
}

/// Where a bot's worktree stood when it settled a task.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    pub branch: String,
    pub commit: String,
    /// A git tree of its files, committed or not.
    pub files: String,
    pub uncommitted: bool,
}

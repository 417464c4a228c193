//! What can be asked of the broker. Each request's comment names its reply.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Engine, Verdict};
use crate::ids::{CallId, MessageId, TaskId};
use crate::mcp::ToolCall;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Bot(BotRequest),
    Owner(OwnerRequest),
    /// Made with a bot's token.
    AsBot(MemberRequest),
    /// Made with the owner's key.
    AsOwner(MemberRequest),
}

#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BotRequest {
    /// `ToolReply`. `read` names earlier calls whose mail reached the client.
    Tool { call: ToolCall, read: Vec<CallId> },
    /// Ends a call's wait, and takes back any mail that it carried.
    Cancel(CallId),
    /// The shim is leaving. These calls' mail reached its client; the bot's next call confirms it.
    PassedOn(Vec<CallId>),
}

/// What the owner and a bot can both do from the command line, each within its own reach.
#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MemberRequest {
    /// `Sent`. With a deadline it is a task.
    Send { to: BotRef, body: String, deadline: Option<Duration> },
    /// A `Page` of `TaskView`, oldest first.
    Tasks { crew: Option<String>, all: bool, after: Option<MessageId> },
    /// `TaskView`.
    Task(TaskId),
    /// `TaskView`, once the task has settled.
    WaitForTask(TaskId),
    /// The caller has shown this task's result, so it need not wait as mail.
    ResultRead(TaskId),
    /// `Completed`.
    Complete { task: TaskId, result: String, verdict: Verdict },
    /// `TaskView`.
    CancelTask(TaskId),
}

#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OwnerRequest {
    /// `Status`.
    Status,
    /// The broker's process id.
    Stop,
    /// `CrewView`.
    AddCrew { name: String, change: CrewChange },
    /// `CrewView`.
    SetCrew { crew: String, change: CrewChange },
    /// `CrewView`.
    RemoveCrew(String),
    /// A list of `CrewView`.
    Crews,
    /// `BotView`.
    AddBot { name: String, crew: Option<String>, engine: Engine, change: BotChange },
    /// `BotView`.
    SetBot { bot: BotRef, change: BotChange },
    /// `BotView`.
    ControlBot { bot: BotRef, control: BotControl },
    /// A list of `BotView`.
    Bots { crew: Option<String> },
    /// `NewToken`.
    BotToken(BotRef),
    /// A `Page` of `LogLine`, oldest first.
    Log(LogQuery),
    /// A `Page` of `LogLine`: unread mail, open tasks and dead deliveries.
    Inbox { crew: Option<String>, after: Option<MessageId> },
    /// The owner has seen these messages.
    InboxRead(Vec<MessageId>),
    /// The handles of the bots for which the message is queued again.
    Retry(MessageId),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BotRef {
    pub handle: String,
    pub crew: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CrewChange {
    pub max_hops: Option<u32>,
    pub note_budget: Option<u32>,
    pub sends_per_minute: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BotChange {
    pub role: Option<String>,
    pub dir: Option<PathBuf>,
    pub program: Option<Vec<String>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BotControl {
    Start,
    Stop,
    Restart,
    Remove,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LogQuery {
    pub crew: Option<String>,
    pub search: Option<String>,
    pub from: LogStart,
    /// With nothing new, wait until there is.
    pub wait: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogStart {
    /// This many of the newest messages.
    Last(u32),
    After(MessageId),
}

//! What can be asked of the broker. Each request's comment names its reply.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{BotChange, Config, CrewChange, Engine, Routine, SpecRequest, Verdict};
use crate::ids::{CallId, MessageId, TaskId};
use crate::mcp::ToolCall;
use crate::time::Time;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Bot(BotRequest),
    Owner(Box<OwnerRequest>),
    /// Made with a bot's token.
    AsBot(MemberRequest),
    /// Made with the owner's key.
    AsOwner(MemberRequest),
}

impl Request {
    /// All that is ever logged of a request.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Bot(BotRequest::Tool { call, .. }) => call.tool.into(),
            Self::Bot(request) => request.into(),
            Self::Owner(request) => (&**request).into(),
            Self::AsBot(request) | Self::AsOwner(request) => request.into(),
        }
    }
}

#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BotRequest {
    /// `ToolReply`. `read` names earlier calls whose mail reached the client.
    /// `unwakeable` comes from a terminal session that has no inbox, and so must pull its mail.
    Tool {
        call: ToolCall,
        read: Vec<CallId>,
        #[serde(default)]
        unwakeable: bool,
    },
    /// Ends a call's wait, and takes back any mail that it carried.
    Cancel(CallId),
    /// The shim is leaving. These calls' mail reached its client; the bot's next call confirms it.
    PassedOn(Vec<CallId>),
    /// The text of a terminal bot's next batch of mail, once there is one. The call's id names the batch.
    NextMail,
    /// Whether the bot's crew has specs, and so five more tools.
    HasSpecs,
    Terminal(TerminalEvent),
}

/// What the hooks of a terminal session report.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalEvent {
    /// A prompt entered a turn: this batch of mail, or else something that the owner typed.
    TurnStarted {
        batch: Option<CallId>,
        conversation: uuid::Uuid,
    },
    TurnEnded,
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
    /// `TaskView`, with its deadline this much later.
    ExtendTask { task: TaskId, by: Duration },
    /// `Sent`: more words for the assignee of an open task.
    ReplyToTask { task: TaskId, body: String },
    /// A list of `TaskView`: this task's whole chain, oldest first, with bodies and results shortened.
    Chain(TaskId),
    /// The one `TaskId` that starts with this text.
    FindTask(String),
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
    AddCrew {
        name: String,
        change: CrewChange,
    },
    /// `CrewView`.
    SetCrew {
        crew: String,
        change: CrewChange,
    },
    /// `CrewView`.
    RemoveCrew(String),
    /// A list of `CrewView`.
    Crews,
    /// `BotView`.
    AddBot {
        name: String,
        crew: Option<String>,
        engine: Engine,
        change: BotChange,
    },
    /// `BotView`.
    SetBot {
        bot: BotRef,
        change: BotChange,
    },
    /// `BotView`.
    ControlBot {
        bot: BotRef,
        control: BotControl,
    },
    /// A list of `BotView`.
    Bots {
        crew: Option<String>,
    },
    /// `BotView`.
    Bot(BotRef),
    /// `NewToken`.
    BotToken(BotRef),
    /// A `Page` of `LogLine`, oldest first.
    Log(LogQuery),
    /// A `Page` of `LogLine`: unread mail, open tasks, open approvals and dead deliveries.
    Inbox {
        crew: Option<String>,
        after: Option<MessageId>,
    },
    /// The owner has seen these messages.
    InboxRead(Vec<MessageId>),
    /// The handles of the bots for which the message is queued again.
    Retry(MessageId),
    /// Takes a dead message out of the inbox.
    Dismiss(MessageId),
    /// `Answered`.
    Answer {
        approval: MessageId,
        answer: Answer,
    },
    /// `BotView`, without this grant.
    Revoke {
        bot: BotRef,
        rule: String,
    },
    /// `Launch`, once the headless process has ended. The bot stays in the terminal for as long as
    /// the caller keeps the file `Home::terminal_lock(lock)` locked.
    Attach {
        bot: BotRef,
        lock: CallId,
    },
    /// A list of `WatchLine` numbered above `after`, once there is one.
    Watch {
        bot: BotRef,
        after: u64,
    },
    /// `SpendReport`.
    Spend {
        crew: Option<String>,
        days: u32,
    },
    /// `TaskDiff`.
    TaskDiff(TaskId),
    /// `Config`.
    Config,
    /// `Config`.
    SetConfig(Config),
    /// `RoutineView`. Without `replace`, a routine of this name is refused.
    AddRoutine {
        routine: Routine,
        crew: Option<String>,
        replace: bool,
    },
    /// A list of `RoutineView`.
    Routines {
        crew: Option<String>,
    },
    /// `RoutineView`.
    RemoveRoutine {
        name: String,
        crew: Option<String>,
    },
    /// A list of `Finding`: the database, Claude Code and each bot, as the broker sees them.
    Checkup,
    /// `BackedUp`. The path is absolute, and nothing may be there yet.
    Backup(PathBuf),
    /// `Pruned`: settled history from before this time.
    Prune {
        before: Time,
        dry_run: bool,
    },
    /// The bot's `BotSettings` with nothing left out, to compare with a file's.
    BotSettings(BotRef),
    Spec {
        crew: Option<String>,
        request: SpecRequest,
    },
    /// A number that differs from this one, once anything has changed. Start with 0.
    Changed(u64),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve,
    ApproveAlways,
    Deny { reason: Option<String> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BotRef {
    pub handle: String,
    pub crew: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BotControl {
    Start,
    Stop,
    Restart,
    /// Starts a fresh conversation.
    Reset,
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

//! What a supervisor and a driver say to each other. It is plain data, so a driver can be tested on a
//! recorded stream, and could run on another machine.

use std::path::PathBuf;

use crewline_shared::bot::Definition;
use crewline_shared::ids::{CallId, Secret, TaskId};
use crewline_shared::protocol::{Engine, Usage, Verdict, WatchKind};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Failure;
use crate::workspaces::Site;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Always the first.
    Start(Box<Start>),
    Deliver(Delivery),
    Answer {
        question: String,
        ruling: Ruling,
    },
    /// The answer to `WantsRequest`.
    Proceed(String),
    /// The other answer to `WantsRequest`: the turn is over, and makes no such request.
    EndTurn(String),
    /// Something that the model is to read with its next tool results.
    Remark(String),
    /// Cuts any turn short, and ends the process.
    Interrupt,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub engine: Engine,
    pub token: Secret,
    /// For generated files and the keeper's lock. The bot is denied it.
    pub private: PathBuf,
    pub profile: Profile,
    /// The conversation to resume, if the run has one.
    pub conversation: Option<Uuid>,
    /// What the crew may still spend today.
    pub budget_usd: Option<f64>,
    /// For `doctor`: it is ended once it is ready, and keeps no conversation.
    pub trial: bool,
}

/// The settings that a process keeps for as long as it lives.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub handle: String,
    pub crew: String,
    pub bot: Definition,
    pub site: Site,
    /// What its model is told about the crew's changes, and its own part in them.
    pub about_changes: String,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub batch: CallId,
    pub text: String,
    /// For an engine that takes one task a process. Its text then has no envelope.
    pub task: Option<TaskFacts>,
}

#[derive(Serialize, Deserialize)]
pub struct TaskFacts {
    pub id: TaskId,
    pub from: String,
    /// An earlier process was given this task, and may have done some of it.
    pub repeat: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Allow,
    AllowAlways,
    Deny(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// It has the crew's tools, and can take mail.
    Ready,
    /// A new conversation exists from now on, and can be resumed.
    ConversationBegan(Uuid),
    /// The batch has entered a turn.
    Taken(CallId),
    /// The batch is in the saved conversation.
    Received(CallId),
    TurnStarted,
    /// Whether the agent is trying its model again after an error.
    Retrying(bool),
    /// How many commands or subagents now run in the background.
    Background(usize),
    Step(WatchKind, String),
    /// `request` is what the owner is shown, and `rules` what `approve --always` would grant.
    Question {
        id: String,
        request: String,
        rules: Vec<String>,
    },
    QuestionWithdrawn(String),
    /// It is about to make a model request, and waits for `Proceed` with this id. What it has spent so far came first.
    WantsRequest(String),
    /// That request has been answered, and the last totals hold its cost.
    RequestCounted(String),
    /// The first comes before any model request.
    Totals(Totals),
    /// Something in the bot's settings that the owner should mend.
    Warning(String),
    /// What every bot in this place goes without, by design.
    Omission(String),
    /// Something outside crewline takes the bot's rules or hooks away.
    Restriction(String),
    TurnEnded(TurnEnd),
    /// The process cannot go on, for a cause that is not the end of a turn.
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnd {
    /// The model chose to stop.
    Finished {
        last_words: String,
    },
    /// The model was never asked, as can happen when a conversation is resumed.
    Empty,
    /// A program has exited, which settles its task. `broken`: it could not run or was killed.
    Result {
        verdict: Verdict,
        text: String,
        broken: bool,
    },
    /// The process has used up its budget.
    OverBudget,
    Failed(Failure),
}

/// All that a conversation has used, by its agent's own count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub conversation: Uuid,
    pub usage: Usage,
    /// It runs on a subscription, where cost is not a bill.
    pub estimated: bool,
}

//! What the broker answers with. The command line's `--json` prints these, so the names are public.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::{BotSettings, Engine, Routine};
use crate::ids::{ChangeId, MessageId, ProposalId, Secret, TaskId};
use crate::time::Time;

/// An enum that is spelled the same in JSON, in the store and on the command line.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$word_doc:meta])* $word:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$word_doc])* $word),+ }
    };
}
pub(super) use words;

words!(MessageKind { Note, Task, Result, Notice, Approval, Proposal, Change });
words!(DeliveryState { Waiting, Handed, Received, Dead });
words!(ApprovalAnswer { Approved, Always, Denied, Withdrawn });
words!(TaskStatus { Open, Done, Failed, Expired, Cancelled });
words!(
    /// How an assignee says that a task ended. A change's review is done with one of the last two.
    Verdict { Done, Failed, Approve, Revise }
);
words!(BotState {
    Working,
    Idle,
    Asleep,
    WaitingForApproval,
    /// It has mail, and waits for a place among the `max-runs` processes.
    Queued,
    /// An external bot that is not waiting for mail just now.
    Away,
    /// Pausing after a crash or an error of the model's service.
    Retrying,
    OutOfQuota,
    LoggedOut,
    /// Its crew has reached the daily cap.
    OverBudget,
    /// Its crew is paused.
    Paused,
    Stopped,
});

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolReply {
    pub text: String,
    pub carries_mail: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sent {
    pub id: MessageId,
    pub task: Option<TaskId>,
    /// The ids and the truth about the receiver, in words.
    pub summary: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Completed {
    pub id: TaskId,
    pub status: TaskStatus,
    pub summary: String,
}

/// Part of a long list. Ask again after `next` until `more` is false.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: MessageId,
    pub more: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub home: PathBuf,
    pub socket: PathBuf,
    pub http: Option<String>,
    /// Why `/mcp` does not listen although it should.
    pub http_problem: Option<String>,
    /// Where the web page listens, or why it does not although it should.
    pub web: Option<String>,
    pub web_problem: Option<String>,
    /// Which account Claude Code bots are billed to.
    pub billing: String,
    /// Why bots that should be confined are not, and how to mend that.
    pub sandbox_problem: Option<String>,
    /// How many model processes may run at once.
    pub max_runs: u32,
    pub bots: Vec<BotView>,
    /// How many things wait in the owner's inbox.
    pub inbox: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CrewView {
    pub name: String,
    pub max_hops: u32,
    pub note_budget: u32,
    pub sends_per_minute: u32,
    pub daily_cap_usd: f64,
    /// For a chain that has no budget of its own; 0 for none.
    pub chain_budget_usd: f64,
    pub spent_today_usd: f64,
    pub paused: bool,
    pub specs: bool,
    /// The branch that its changes land on, if it takes any.
    pub target: Option<String>,
    pub file: Option<PathBuf>,
    pub bots: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BotView {
    pub handle: String,
    pub name: String,
    pub crew: String,
    pub role: String,
    pub engine: Engine,
    pub dir: PathBuf,
    pub program: Vec<String>,
    /// The values of its environment and the entries of its MCP servers are left out: they may be secrets.
    pub settings: BotSettings,
    /// It runs in the owner's terminal.
    pub terminal: bool,
    #[serde(flatten)]
    pub presence: Presence,
    pub open_tasks: u32,
    pub waiting_mail: u32,
    /// Its process is busy, and still has earlier settings.
    pub settings_pending: bool,
    /// Its commands are confined: the owner wants that, and the sandbox works here.
    pub sandboxed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub state: BotState,
    /// When a pause ends.
    pub until: Option<Time>,
    /// Why the bot is not taking mail.
    pub reason: Option<String>,
}

impl std::fmt::Display for Presence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.state.to_string().replace('_', " "))?;
        if let Some(until) = self.until {
            write!(f, " until {until}")?;
        }
        self.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NewToken {
    pub handle: String,
    pub crew: String,
    pub token: Secret,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskView {
    pub id: TaskId,
    pub crew: String,
    pub from: String,
    pub to: String,
    pub body: String,
    pub status: TaskStatus,
    pub result: Option<String>,
    /// What its requester was told, if it expired or someone else cancelled it.
    pub notice: Option<String>,
    /// The result came after the deadline.
    pub late: bool,
    pub hops: u32,
    /// The first task of the chain.
    pub origin: TaskId,
    pub parent: Option<TaskId>,
    /// The change that it serves.
    pub change: Option<ChangeId>,
    pub created: Time,
    pub deadline: Time,
    /// Why its work cannot go on, and since when. Its deadline moves along meanwhile.
    pub held_up: Option<String>,
    pub held_since: Option<Time>,
    /// What its chain may spend, if the owner gave it a budget.
    pub budget_usd: Option<f64>,
    pub settled: Option<Time>,
    /// Where an assignee with a worktree left its work.
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Whether that commit holds the work.
    pub work: Option<WorkState>,
    /// Its bot worked on other tasks meanwhile, whose changes cannot be told from this one's.
    pub mixed: bool,
    pub cost_usd: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkState {
    Committed,
    /// The bot's folder holds changes that the commit does not.
    Uncommitted,
    /// The files are as they were before the task.
    Unchanged,
}

/// One message on its way to one member.
#[derive(Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub id: MessageId,
    pub time: Time,
    pub crew: String,
    pub from: String,
    pub to: String,
    pub kind: MessageKind,
    pub task: Option<TaskId>,
    pub body: String,
    pub delivery: DeliveryState,
    pub failed_attempts: u32,
    /// Why the last attempt failed, or why the message was withdrawn.
    pub problem: Option<String>,
    /// For a request for approval that is no longer open.
    pub answer: Option<ApprovalAnswer>,
    /// What the owner said with a denial.
    pub reason: Option<String>,
}

impl LogLine {
    /// The proposal that it announces.
    pub fn proposal(&self) -> Option<ProposalId> {
        self.body.split(' ').next().filter(|_| self.kind == MessageKind::Proposal)?.parse().ok()
    }

    /// The change that it says is waiting.
    pub fn change(&self) -> Option<ChangeId> {
        self.body.split(' ').next().filter(|_| self.kind == MessageKind::Change)?.parse().ok()
    }

    /// The path of the web page on which the owner deals with it.
    pub fn web_path(&self) -> String {
        let change = self.change().map(|id| format!("/changes/{id}"));
        change.or(self.proposal().map(|id| format!("/proposals/{id}"))).unwrap_or(format!("/mail/{}", self.id))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Answered {
    pub id: MessageId,
    pub bot: String,
    /// The rules that the bot has from now on.
    pub granted: Vec<String>,
    pub summary: String,
}

/// How to start a bot's Claude Code.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub dir: PathBuf,
    /// Added to the caller's environment. It holds the token.
    pub env: BTreeMap<String, String>,
    /// The names of the caller's variables that it does not get.
    pub without: Vec<String>,
}

words!(WatchKind { Mail, Text, Tool, ToolResult, Event });

/// One step of a headless bot's work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchLine {
    pub number: u64,
    pub time: Time,
    pub kind: WatchKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub cost_usd: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpendLine {
    pub crew: String,
    /// A crew's name, a bot's handle, a task's id, or the id of a chain's first task.
    pub name: String,
    /// The start of that task's text.
    pub title: Option<String>,
    pub created: Option<Time>,
    pub settled: Option<Time>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// Each list has the dearest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct SpendReport {
    pub since: Time,
    /// Some of it was spent under a subscription, where cost is Claude Code's estimate and not a bill.
    pub estimated: bool,
    pub crews: Vec<SpendLine>,
    pub bots: Vec<SpendLine>,
    pub chains: Vec<SpendLine>,
    pub tasks: Vec<SpendLine>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskDiff {
    pub id: TaskId,
    pub base: String,
    /// Absent while the task is open: the diff then ends at the worktree's files.
    pub commit: Option<String>,
    /// There is no record of the uncommitted files at one end, so a commit stands in for it.
    pub commits_only: bool,
    /// As for a task.
    pub mixed: bool,
    /// The submodules and nested repositories that hold changes which the diff lacks.
    pub not_shown: Vec<String>,
    #[serde(flatten)]
    pub diff: DiffText,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DiffText {
    diff: String,
    /// The exact bytes, where they are not UTF-8.
    diff_base64: Option<String>,
}

impl From<Vec<u8>> for DiffText {
    fn from(bytes: Vec<u8>) -> Self {
        let diff_base64 = str::from_utf8(&bytes).is_err().then(|| BASE64_STANDARD.encode(&bytes));
        Self { diff: String::from_utf8_lossy_owned(bytes), diff_base64 }
    }
}

impl DiffText {
    pub fn text(&self) -> &str {
        &self.diff
    }

    pub fn exact_bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.diff_base64.as_ref()?).ok()
    }
}

/// How a crew's set-up and tests went in a fresh worktree.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "outcome")]
pub enum Proof {
    Passed,
    /// They passed before, with the same settings.
    Earlier,
    /// They were not run, since they could not be confined.
    NoSandbox,
    /// `stage` is `worktree`, `setup` or `test`.
    Failed {
        stage: String,
        how: String,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RoutineView {
    #[serde(flatten)]
    pub routine: Routine,
    pub crew: String,
    pub next_run: Option<Time>,
    pub last_task: Option<TaskId>,
}

/// The outcome of one of `doctor`'s checks.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub ok: bool,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    /// The outcome's text or its error is the detail. `fix` is kept only for an error.
    pub fn of(check: &str, outcome: Result<String, impl ToString>, fix: &str) -> Self {
        let ok = outcome.is_ok();
        Self {
            check: check.into(),
            ok,
            detail: outcome.unwrap_or_else(|error| error.to_string()),
            fix: (!ok).then(|| fix.into()),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pruned {
    pub messages: u64,
    pub tasks: u64,
    pub changes: u64,
    /// What `bot watch` shows.
    pub steps: u64,
    /// How much smaller the database became; 0 in a dry run.
    pub freed_bytes: u64,
    /// A sentence about each worktree that a removed bot had left.
    pub worktrees: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackedUp {
    pub bytes: u64,
    /// The repositories that could not be read, and so are not in the copy.
    pub damaged_specs: Vec<String>,
}

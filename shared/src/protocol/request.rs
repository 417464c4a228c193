//! All that can be asked of the broker, each with the type of its reply.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::answerable::requests;
use super::{
    Answered, BackedUp, BotChange, BotControl, BotRef, BotView, CommentOn, Completed, CrewChange, CrewView, Engine,
    Finding, Launch, LogLine, LogQuery, NewToken, Page, ProposalDiff, ProposalView, Pruned, Routine, RoutineView, Sent,
    SpecHits, SpecText, SpecsMoved, SpendReport, TaskView, TerminalEvent, ThreadView, ToolReply, Verdict, WatchLine,
};
use crate::ids::{CallId, ChangeId, MessageId, ProposalId, TaskId, ThreadId};
use crate::mcp::ToolCall;
use crate::time::Time;

requests! {
    /// What the shim asks for its bot.
    enum BotRequest;

    /// `read` names earlier calls whose mail reached the client.
    /// `unwakeable` comes from a terminal session that has no inbox, and so must pull its mail.
    /// `reader` names this shim, so that the parts of a long message all go to one client.
    Tool { call: ToolCall, read: Vec<CallId>, unwakeable: bool, reader: Option<uuid::Uuid> } -> ToolReply;
    /// Ends a call's wait, and takes back any mail that it carried.
    Cancel(CallId) -> ();
    /// The shim is leaving. These calls' mail reached its client; the bot's next call confirms it.
    PassedOn(Vec<CallId>) -> ();
    /// The text of a terminal bot's next batch of mail, once there is one. The call's id names the batch.
    NextMail -> String;
    Toolset -> crate::mcp::Toolset;
    Terminal(TerminalEvent) -> ();
    /// What a conversation in a terminal has cost so far. The reply is the text of its status line.
    TerminalCost { conversation: uuid::Uuid, cost_usd: f64 } -> String;
    /// Asked before a turn in a terminal makes another model request. The reply says why it must not.
    MayGoOn -> Option<String>;
}

requests! {
    /// What the owner and a bot can both do from the command line, each within its own reach.
    enum MemberRequest;

    /// With terms it is a task.
    Send { to: BotRef, body: String, terms: Option<super::Terms> } -> Sent;
    /// Oldest first.
    Tasks { crew: Option<String>, all: bool, after: Option<MessageId> } -> Page<TaskView>;
    Task(TaskId) -> TaskView;
    /// Answered once the task has settled.
    WaitForTask(TaskId) -> TaskView;
    /// The caller has shown this task's result, so it need not wait as mail.
    ResultRead(TaskId) -> ();
    Complete { task: TaskId, result: String, verdict: Verdict } -> Completed;
    CancelTask(TaskId) -> TaskView;
    /// Moves the task's deadline this much later.
    ExtendTask { task: TaskId, by: Duration } -> TaskView;
    /// More words for the assignee of an open task.
    ReplyToTask { task: TaskId, body: String } -> Sent;
    /// This task's whole chain, oldest first, with bodies and results shortened.
    Chain(TaskId) -> Vec<TaskView>;
    /// The one id that starts with this text.
    FindTask(String) -> TaskId;
}

requests! {
    /// What only the owner can do.
    enum OwnerRequest;

    Status -> super::Status;
    /// The reply is the broker's process id.
    Stop -> u32;
    Config -> super::Config;
    SetConfig(super::Config) -> super::Config;
    /// Makes these variables the account that bots use. The reply says who is billed.
    UseAccount(BTreeMap<String, String>) -> String;
    /// Of these variables, the broker takes only the account's secrets that it lacks.
    OfferSecrets(BTreeMap<String, String>) -> ();
    /// The database, Claude Code and each bot, as the broker sees them.
    Checkup -> Vec<Finding>;
    /// The path is absolute, and nothing may be there yet.
    Backup(PathBuf) -> BackedUp;
    /// Removes settled history from before this time.
    Prune { before: Time, dry_run: bool } -> Pruned;
    /// The events numbered above `after`, once there are any. With no number, it tells at once where the log ends.
    Events { crew: Option<String>, after: Option<u64> } -> super::EventPage;
    /// Where the logs end: at once, or else when that is no longer here.
    Moved(Option<super::Position>) -> super::Position;

    /// Has the web page listen. `public` asks for a link through `web-url`.
    OpenWeb { public: bool } -> super::WebLink;
    WebSessions -> Vec<super::WebSession>;
    /// The session whose id starts so, or else all sessions and unused links. The reply has those that ended.
    EndWebSessions(Option<String>) -> Vec<super::WebSession>;

    AddCrew { name: String, change: CrewChange } -> CrewView;
    SetCrew { crew: String, change: CrewChange } -> CrewView;
    RemoveCrew(String) -> CrewView;
    Crews -> Vec<CrewView>;
    /// With nothing left out, so it may hold secrets.
    CrewSetup(String) -> super::CrewSetup;
    /// Tries the crew's set-up and tests in the repository that holds this path. `Home::proof_stage` has its progress.
    Prove { crew: String, repository: PathBuf } -> super::Proof;

    AddBot { name: String, crew: Option<String>, engine: Engine, change: BotChange } -> BotView;
    SetBot { bot: BotRef, change: BotChange } -> BotView;
    ControlBot { bot: BotRef, control: BotControl } -> BotView;
    Bots { crew: Option<String> } -> Vec<BotView>;
    Bot(BotRef) -> BotView;
    BotToken(BotRef) -> NewToken;
    /// The bot's settings with nothing left out, to compare with a file's.
    BotSettings(BotRef) -> super::BotSettings;
    /// Answered once the headless process has ended. The bot stays in the terminal for as long as
    /// the caller keeps the file `Home::terminal_lock(lock)` locked.
    /// `variables` are the names in the caller's environment.
    Attach { bot: BotRef, lock: CallId, variables: Vec<String> } -> Launch;
    /// The steps numbered above `after`, once there is one.
    Watch { bot: BotRef, after: u64 } -> Vec<WatchLine>;
    /// Of all its runs that have not ended, newest first.
    RecentSteps { bot: BotRef, most: u32 } -> Vec<super::BotStep>;

    /// Oldest first.
    Log(LogQuery) -> Page<LogLine>;
    /// With long bodies shortened.
    RecentLog { crew: Option<String>, search: Option<String>, before: Option<MessageId> } -> super::Recent<LogLine>;
    RecentTasks { crew: Option<String>, before: Option<MessageId> } -> super::Recent<TaskView>;
    CountInbox { crew: Option<String> } -> super::InboxCount;
    Summarise { crew: Option<String>, since: Time } -> super::Digest;
    /// Unread mail, open tasks, open approvals and dead deliveries.
    Inbox { crew: Option<String>, after: Option<MessageId> } -> Page<LogLine>;
    /// The owner has seen these messages.
    InboxRead(Vec<MessageId>) -> ();
    /// The reply holds the handles of the bots for which the message is queued again.
    Retry(MessageId) -> Vec<String>;
    /// Takes a dead message out of the inbox.
    Dismiss(MessageId) -> ();
    Answer { approval: MessageId, answer: super::Answer } -> Answered;
    /// Takes a grant away.
    Revoke { bot: BotRef, rule: String } -> BotView;
    Spend { crew: Option<String>, days: u32 } -> SpendReport;
    SpendByDay { crew: Option<String>, days: u32 } -> super::DailySpend;
    TaskDiff(TaskId) -> super::TaskDiff;

    /// All of them, or none.
    AddChanges { crew: Option<String>, changes: Vec<super::NewChange>, terms: super::ChangeTerms } -> super::ChangesAdded;
    /// Oldest first.
    Changes { crew: Option<String>, all: bool, after: Option<MessageId> } -> Page<super::ChangeView>;
    /// The one id that starts with this text.
    FindChange(String) -> ChangeId;
    Change(ChangeId) -> super::ChangeView;
    /// Those that have merged or were dropped, by the time of that.
    SettledChanges { crew: Option<String>, before: Option<super::Settling>, most: u32 } -> super::Recent<super::ChangeView, super::Settling>;
    /// `mark_seen` records that the owner has now seen this revision.
    ShowChange { change: ChangeId, mark_seen: bool } -> super::ChangeDetail;
    /// Of its latest revision, which the owner has now seen.
    DiffChange { change: ChangeId, since_review: bool } -> super::ChangeDiff;
    /// Of any revision, and from an earlier one if that is given.
    DiffRevision { change: ChangeId, revision: super::Revision, since: Option<super::Revision>, whole_files: bool } -> super::DiffText;
    /// The end of its log, or only the checks in it.
    RecentChangeLog { change: ChangeId, only_checks: bool, before: Option<u64> } -> super::Recent<super::ChangeLogLine, u64>;
    /// Some of the lines numbered above `after`. None once there are no more.
    ChangeLog { change: ChangeId, after: u64 } -> Vec<super::ChangeLogLine>;
    /// For a merged change, the reply is its follow-up.
    CommentOnChange { change: ChangeId, comment: super::NewComment } -> super::ChangeView;
    /// On all of them, or on none.
    ActOnChanges { changes: Vec<ChangeId>, action: super::ChangeAction } -> Vec<super::ChangeView>;

    /// Without `replace`, a routine of this name is refused.
    AddRoutine { routine: Routine, crew: Option<String>, replace: bool } -> RoutineView;
    Routines { crew: Option<String> } -> Vec<RoutineView>;
    RemoveRoutine { name: String, crew: Option<String> } -> RoutineView;

    SpecList { crew: Option<String>, rev: Option<String> } -> super::SpecList;
    SpecRead { crew: Option<String>, path: String, rev: Option<String> } -> SpecText;
    /// The approved commits that changed this document, newest first.
    SpecHistory { crew: Option<String>, path: String } -> Vec<super::SpecVersion>;
    /// With no `paths` it covers everything; an empty list covers nothing.
    SpecSearch { crew: Option<String>, query: String, paths: Option<Vec<String>> } -> SpecHits;
    /// `force` replaces approved changes that the files lack.
    SpecImport { crew: Option<String>, dir: PathBuf, force: bool } -> SpecsMoved;
    SpecExport { crew: Option<String>, dir: PathBuf } -> SpecsMoved;
    SpecRemove { crew: Option<String>, path: String } -> SpecsMoved;
    /// Oldest first.
    SpecProposals { crew: Option<String>, all: bool } -> Vec<ProposalView>;
    /// `mark_seen` records that the owner has now seen this revision.
    SpecDiff { crew: Option<String>, proposal: ProposalId, mark_seen: bool } -> ProposalDiff;
    /// `commit` is as for `SpecApprove`.
    SpecComment { crew: Option<String>, proposal: ProposalId, commit: Option<String>, on: CommentOn, body: String } -> ThreadView;
    SpecResolve { crew: Option<String>, thread: ThreadId } -> ProposalView;
    /// With no `commit`, it applies to the revision that the owner was last shown.
    SpecApprove { crew: Option<String>, proposal: ProposalId, commit: Option<String> } -> ProposalView;
    SpecReject { crew: Option<String>, proposal: ProposalId, reason: Option<String> } -> ProposalView;
    /// The patterns of the paths whose proposals merge by themselves, after setting them if given.
    SpecPolicy { crew: Option<String>, patterns: Option<Vec<String>> } -> Vec<String>;
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::Request;

    #[test]
    fn the_request_to_stop_is_the_same_in_every_release() {
        assert_eq!(json!(Request::Owner(Box::new(Stop.into()))), json!({"owner": "stop"}));
    }
}

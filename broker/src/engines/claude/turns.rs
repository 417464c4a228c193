//! What one headless process is doing, as its events tell it.

use std::time::Duration;

use crewline_shared::frames::Frame;
use crewline_shared::ids::{CallId, MessageId, TaskId};
use crewline_shared::protocol::{BotState, WatchKind};
use crewline_shared::time::Time;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;
use uuid::Uuid;

use super::events::{self, ControlResponse, Event, McpServer, System, Totals, TurnResult};
use super::meter::Meter;
use super::permissions::Permission;
use crate::engines::{Report, Warnings};
use crate::error::Result;
use crate::rules::text::preview;
use crate::service::{ClaudeStart, Ending, Generation, Glance, Handout, Question, Rest, Ruling, Service};

/// How soon after a reply of the model its cost is read, so that the crew's cap holds during a turn.
const METER_AFTER: Duration = Duration::from_secs(5);
/// Background work that ends starts a turn of its own, and no event says that one is coming.
const FOLLOW_UP_WITHIN: Duration = Duration::from_secs(5);
/// A process that has lived this long is in no crash loop.
const STEADY_AFTER: Duration = Duration::from_secs(600);
const TOOLS_PAUSE: Duration = Duration::from_millis(100);

pub struct Turns<'a> {
    service: &'a Service,
    generation: &'a Generation,
    warnings: &'a Warnings,
    start: ClaudeStart,
    conversation: Uuid,
    /// None once the process is being ended.
    input: Option<mpsc::UnboundedSender<Value>>,
    tools_connected: bool,
    /// Written, but not yet in a turn.
    queued: Option<CallId>,
    /// In a turn, but not yet confirmed.
    started: Vec<CallId>,
    /// Those of them that joined this turn. Confirmed only at its end, so that a turn that is cut short resumes.
    joined: Vec<CallId>,
    turn: Option<Turn>,
    /// The tasks that the latest mail was about.
    about: Vec<TaskId>,
    /// Those of them that it was given while they were its own and open.
    assigned: Vec<TaskId>,
    asking: Vec<Asking>,
    background_tasks: usize,
    /// Background work has ended since the last turn began.
    follow_up_due: bool,
    last_turn_ended: Time,
    last_words: String,
    meter: Meter,
    meter_at: Option<Instant>,
    subscription: bool,
    born: Instant,
    progressed: bool,
    ending: Option<Ending>,
}

#[derive(Default)]
struct Turn {
    /// A resumed process can report a turn in which the model was never asked.
    replied: bool,
    retrying: bool,
    error: Option<String>,
    quota_resets: Option<Time>,
}

struct Asking {
    request_id: String,
    approval: MessageId,
    since: Time,
    permission: Permission,
}

impl<'a> Turns<'a> {
    pub fn new(
        service: &'a Service,
        generation: &'a Generation,
        warnings: &'a Warnings,
        start: ClaudeStart,
        conversation: Uuid,
        input: mpsc::UnboundedSender<Value>,
    ) -> Self {
        let turns = Self {
            service,
            generation,
            warnings,
            start,
            conversation,
            input: Some(input),
            tools_connected: false,
            queued: None,
            started: Vec::new(),
            joined: Vec::new(),
            turn: None,
            about: Vec::new(),
            assigned: Vec::new(),
            asking: Vec::new(),
            background_tasks: 0,
            follow_up_due: false,
            last_turn_ended: service.now(),
            last_words: String::new(),
            meter: Meter::default(),
            meter_at: None,
            subscription: false,
            born: Instant::now(),
            progressed: false,
            ending: None,
        };
        turns.say(events::usage_request());
        turns.say(events::request(events::MCP_STATUS));
        turns
    }

    /// Mail waits for this, so that no turn starts without the crew's tools.
    pub fn is_ready(&self) -> bool {
        self.tools_connected && self.meter.has_baseline()
    }

    pub fn glance(&self) -> Glance {
        let has_mail = self.queued.is_some() || !self.started.is_empty();
        let busy = !self.is_ready() || self.turn.is_some() || has_mail || !self.asking.is_empty();
        let background = self.background_tasks > 0;
        let grace = if self.follow_up_due { FOLLOW_UP_WITHIN } else { Duration::ZERO };
        let state = match &self.turn {
            _ if !self.asking.is_empty() => BotState::WaitingForApproval,
            Some(turn) if turn.retrying => BotState::Retrying,
            _ if busy || background => BotState::Working,
            _ => BotState::Idle,
        };
        Glance {
            state,
            ready: self.is_ready(),
            mail_queued: self.queued.is_some(),
            resting: (!busy).then(|| Rest {
                since: self.last_turn_ended + grace,
                background,
                last_words: self.last_words.clone(),
            }),
            asking: self.asking.iter().map(|asking| (asking.approval, asking.since)).collect(),
            assigned: self.assigned.clone(),
            started_from: self.start.clone(),
        }
    }

    pub fn obey(&mut self, mail: Option<Handout>, assigned: Vec<TaskId>, rulings: Vec<(MessageId, Ruling)>) {
        for (approval, ruling) in rulings {
            if let Some(place) = self.asking.iter().position(|asking| asking.approval == approval) {
                let asking = self.asking.remove(place);
                self.say(events::response(&asking.request_id, asking.permission.answer(ruling)));
            }
        }
        if let Some(Handout { id, text, tasks }) = mail {
            self.show(WatchKind::Mail, &text);
            self.say(events::user_line(id, &text));
            self.queued = Some(id);
            if self.turn.is_none() && self.started.is_empty() {
                self.about.clear();
                self.assigned.clear();
            }
            self.assigned.extend(assigned);
            self.about.extend(tasks);
        }
    }

    /// When `read_meter` is due.
    pub fn meter_at(&self) -> Option<Instant> {
        self.meter_at
    }

    pub fn read_meter(&mut self) {
        self.meter_at = None;
        self.say(events::usage_request());
    }

    /// Closes stdin, on which Claude Code saves its conversation and exits.
    pub fn wind_down(&mut self) {
        if self.turn.is_some() || self.queued.is_some() || !self.started.is_empty() {
            self.say(events::interrupt());
        }
        self.input = None;
    }

    /// Set when the process has to be ended.
    pub fn take_ending(&mut self) -> Option<Ending> {
        self.ending.take()
    }

    pub fn crash(&self, problem: String) -> Ending {
        if self.is_ready() { Ending::Crashed(problem) } else { Ending::FailedToStart(problem) }
    }

    /// Only a turn that ended by itself has surely saved its mail. After any other end, mail is repeated in full.
    pub fn report(self, ending: Ending) -> Report {
        let saved = !matches!(ending, Ending::Crashed(_) | Ending::Quiet);
        Report { ending, progressed: self.progressed, in_conversation: if saved { self.started } else { Vec::new() } }
    }

    /// Returns whether the service should look again.
    pub async fn hear(&mut self, frame: Frame) -> Result<bool> {
        let Frame::Line(line) = frame else { return Ok(false) };
        let Some(event) = events::read(&line) else {
            events::unreadable_request(&line).inspect(|id| self.say(events::unsupported(id)));
            return Ok(false);
        };
        match event {
            Event::CommandLifecycle { command_uuid, state } => self.on_lifecycle(command_uuid, &state).await?,
            Event::System(system) => self.on_system(system).await?,
            Event::Assistant { message, error, parent_tool_use_id } => {
                return Ok(self.on_assistant(&message.content, error, parent_tool_use_id.is_none()));
            }
            Event::User { message } => {
                self.on_tool_results(&message.content);
                return Ok(false);
            }
            Event::Result(result) => self.on_result(result).await?,
            Event::RateLimit { rate_limit_info: limit } => {
                if let Some(turn) = self.turn.as_mut().filter(|_| limit.status == "rejected") {
                    turn.quota_resets = limit.resets_at.map(|seconds| Time((seconds * 1000.0) as i64));
                }
            }
            Event::ControlRequest { request_id, request } => self.on_question(request_id, &request).await?,
            Event::ControlCancelRequest { request_id } => self.asking.retain(|asking| asking.request_id != request_id),
            Event::ControlResponse { response } => self.on_response(response).await?,
        }
        Ok(true)
    }

    async fn on_lifecycle(&mut self, batch: CallId, state: &str) -> Result<()> {
        match state {
            "started" => self.started.extend(self.queued.take_if(|queued| *queued == batch)),
            "completed" if self.turn.is_some() && self.started.contains(&batch) => self.joined.push(batch),
            "completed" => self.confirm(batch).await?,
            "queued" => {}
            // Dropped, with no failed turn to say why. The mail must not be left in its hands.
            _ if self.queued == Some(batch) || self.started.contains(&batch) => {
                self.ending.get_or_insert(Ending::Rejected(format!("Claude Code reported the mail as {state}")));
            }
            _ => {}
        }
        Ok(())
    }

    async fn confirm(&mut self, batch: CallId) -> Result<()> {
        self.queued.take_if(|queued| *queued == batch);
        self.service.confirm(self.start.id, batch).await?;
        self.started.retain(|started| *started != batch);
        Ok(())
    }

    async fn on_system(&mut self, system: System) -> Result<()> {
        match system {
            System::Init { api_key_source, mcp_servers } => {
                self.report_missing_servers(&mcp_servers).await;
                self.turn = Some(Turn::default());
                self.follow_up_due = false;
                self.subscription = api_key_source.is_none_or(|source| source == "none");
                if self.start.conversation.replace(self.conversation).is_none() {
                    self.service.conversation_began(self.generation, self.conversation).await?;
                }
            }
            System::ApiRetry { error } => {
                self.show(WatchKind::Event, &format!("retrying the model: {}", error.unwrap_or_default()));
                self.turn.iter_mut().for_each(|turn| turn.retrying = true);
            }
            System::BackgroundTasksChanged { tasks } => {
                self.follow_up_due |= tasks.len() < self.background_tasks;
                self.background_tasks = tasks.len();
                self.last_turn_ended = self.service.now();
            }
        }
        Ok(())
    }

    /// Claude Code goes on without them, and tells nobody.
    async fn report_missing_servers(&self, servers: &[McpServer]) {
        for name in self.start.bot.settings.mcp_servers.keys() {
            let status = servers.iter().find(|server| server.name == *name).map_or("invalid", |server| &server.status);
            if !matches!(status, "connected" | "pending") {
                let text = format!(
                    "Claude Code works without the MCP server {name} ({status}). Check its --mcp-server entry."
                );
                self.warnings.give(text).await;
            }
        }
    }

    fn on_assistant(&mut self, content: &Value, error: Option<String>, is_main_agent: bool) -> bool {
        self.meter_at.get_or_insert_with(|| Instant::now() + METER_AFTER);
        for block in content.as_array().into_iter().flatten() {
            match (block["text"].as_str(), block["name"].as_str()) {
                (Some(text), _) => {
                    self.show(WatchKind::Text, text);
                    if is_main_agent && !text.trim().is_empty() {
                        self.last_words = text.to_owned();
                    }
                }
                (_, Some(tool)) => self.show(WatchKind::Tool, &format!("{tool} {}", block["input"])),
                _ => {}
            }
        }
        let Some(turn) = self.turn.as_mut().filter(|_| is_main_agent) else { return false };
        (turn.replied, turn.error) = (true, error);
        std::mem::take(&mut turn.retrying)
    }

    fn on_tool_results(&self, content: &Value) {
        for block in content.as_array().into_iter().flatten().filter(|block| block["type"] == "tool_result") {
            let content = &block["content"];
            self.show(WatchKind::ToolResult, content.as_str().or(content[0]["text"].as_str()).unwrap_or("(no text)"));
        }
    }

    async fn on_result(&mut self, result: TurnResult) -> Result<()> {
        let turn = self.turn.take();
        self.meter_at = None;
        self.last_turn_ended = self.service.now();
        if result.is_error {
            self.ending = Some(failure(&result, turn));
        } else if turn.is_some_and(|turn| turn.replied) {
            // What a turn leaves running may be the very thing that crashes each process.
            self.progressed |= self.background_tasks == 0 || self.born.elapsed() > STEADY_AFTER;
            self.show(WatchKind::Event, "the turn ended");
        }
        for batch in std::mem::take(&mut self.joined).into_iter().filter(|_| !result.is_error) {
            self.confirm(batch).await?;
        }
        self.meter(&result.totals).await
    }

    async fn on_question(&mut self, request_id: String, request: &Value) -> Result<()> {
        if request["subtype"] != "can_use_tool" || self.input.is_none() {
            self.say(events::unsupported(&request_id));
            return Ok(());
        }
        let permission = Permission::of(request);
        let question =
            Question { request: permission.request.clone(), rules: permission.rules(), about: self.about.clone() };
        let approval = self.service.ask_owner(self.generation, question).await?;
        self.show(WatchKind::Event, &format!("asking the owner ({approval}): {}", permission.request));
        self.asking.push(Asking { request_id, approval, since: self.service.now(), permission });
        Ok(())
    }

    async fn on_response(&mut self, ControlResponse { request_id, response }: ControlResponse) -> Result<()> {
        if request_id.starts_with(events::GET_USAGE) {
            return self.meter(&Totals::deserialize(&response["session"]).unwrap_or_default()).await;
        }
        if request_id.starts_with(events::MCP_STATUS) {
            let ours =
                response["mcpServers"].as_array().into_iter().flatten().find(|server| server["name"] == "crewline");
            match ours.and_then(|server| server["status"].as_str()).unwrap_or("missing") {
                "connected" => self.tools_connected = true,
                "pending" => {
                    tokio::time::sleep(TOOLS_PAUSE).await;
                    self.say(events::request(events::MCP_STATUS));
                }
                status => {
                    self.ending =
                        Some(Ending::FailedToStart(format!("Claude Code reports the crew's tools as {status}.")))
                }
            }
        }
        Ok(())
    }

    async fn meter(&mut self, totals: &Totals) -> Result<()> {
        match self.meter.read(totals) {
            Some(usage) => self.service.record_spend(self.start.id, self.about.clone(), usage, self.subscription).await,
            None => Ok(()),
        }
    }

    fn say(&self, line: Value) {
        // If the process has gone, the end of its stdout says so.
        let _ = self.input.as_ref().map(|input| input.send(line));
    }

    fn show(&self, kind: WatchKind, text: &str) {
        self.service.live().show(self.start.id, kind, text);
    }
}

/// What a turn that ended in an error means for the bot.
fn failure(result: &TurnResult, turn: Option<Turn>) -> Ending {
    let (error, quota_resets) = turn.map_or((None, None), |turn| (turn.error, turn.quota_resets));
    let text = result.result.as_deref().or(result.errors.first().and_then(Value::as_str)).unwrap_or(&result.subtype);
    let problem = preview(text, 300);
    match (result.api_error_status, error.as_deref()) {
        _ if text.starts_with("No conversation found") => Ending::CannotResume,
        // The crew's cap decides whether the next process starts.
        _ if result.subtype == "error_max_budget_usd" => Ending::Quiet,
        (Some(401), _) | (_, Some("authentication_failed")) => Ending::LoggedOut(problem),
        (Some(402 | 429), _) | (_, Some("rate_limit" | "billing_error")) => Ending::OutOfQuota(quota_resets),
        (Some(403 | 404), _) => Ending::CannotStart(problem),
        (Some(408 | 500..), _) => Ending::Outage(problem),
        (None, _) if result.terminal_reason.as_deref() == Some("api_error") => Ending::Outage(problem),
        _ => Ending::Rejected(problem),
    }
}

//! Claude Code's stream protocol, as a state machine: commands and lines in, events and lines out.
//! It has no process and no clock; `driver` supplies those.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use crewline_shared::ids::CallId;
use crewline_shared::protocol::{BotSettings, Usage, WatchKind};
use crewline_shared::time::Time;
use serde_json::Value;
use uuid::Uuid;

use super::lines::{self, ControlResponse, Line, McpServer, System, TurnResult};
use super::meter::{self, AFTER, BASELINE, Meter};
use super::permissions::Permission;
use super::{causes, policies};
use crate::engines::{Cause, Command, Event, Ruling, Totals, TurnEnd};
use crate::sandbox::hints;

/// A reply's cost is known just after its last block.
const USAGE_AFTER: Duration = Duration::from_millis(50);
const TOOLS_PAUSE: Duration = Duration::from_millis(100);
const BLIND: &str = "This Claude Code does not tell its cost during a turn, so spend is counted when a turn ends, \
    and each bot can pass the daily cap by what was left of it at its start. Upgrade crewline.";

#[derive(Debug, PartialEq)]
pub enum Output {
    Event(Event),
    /// A line for Claude Code's stdin, to be written after this long.
    Line(Value, Duration),
    /// Lets the request with this id go ahead, with the instructions for the files that its agent has just touched.
    ProceedAfter {
        id: String,
        touched: Touched,
    },
    /// It will never be ready.
    FailedToStart(String),
    /// On the end of its stdin, Claude Code saves its conversation and exits.
    CloseStdin,
}

#[derive(Debug, Default, PartialEq)]
pub struct Touched {
    /// Empty for the main agent.
    pub agent: String,
    pub files: Vec<PathBuf>,
    /// What else it is to read.
    pub remarks: String,
}

/// What the protocol needs to know of its process.
#[derive(Default)]
pub struct Setup {
    pub conversation: Uuid,
    /// The conversation exists only once its first turn has begun.
    pub is_new: bool,
    pub settings: BotSettings,
    pub may_be_subscription: bool,
    pub trial: bool,
    /// Its commands run in a sandbox.
    pub is_confined: bool,
    pub runs_any_command: bool,
}

/// What Claude Code owes an answer to, so that the driver can stop waiting for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Cost,
    Start,
    Turn,
}

#[derive(Default)]
pub struct Protocol {
    setup: Setup,
    output: Vec<Output>,
    tools_connected: bool,
    ready: bool,
    /// Those that were written. Each is confirmed only at the end of its turn, so that one which is cut short resumes.
    batches: Vec<Batch>,
    /// The prompt of the turn that is about to start.
    prompt: String,
    turn: Option<Turn>,
    questions: HashMap<String, Permission>,
    /// Each with whether it follows tool calls, since only then can it take more text.
    held_requests: HashMap<String, (Touched, bool)>,
    remarks: String,
    /// What the model has been told of the sandbox's settings.
    hints: HashSet<&'static str>,
    /// For each agent, the request that has had leave and is not answered yet.
    under_way: HashMap<String, String>,
    has_background: bool,
    last_words: String,
    meter: Meter,
    interrupted: bool,
}

struct Batch {
    id: CallId,
    text: String,
    /// It has entered a turn.
    taken: bool,
}

#[derive(Default)]
struct Turn {
    replied: bool,
    retrying: bool,
    error: Option<String>,
    quota_resets: Option<Time>,
}

impl Protocol {
    pub fn new(setup: Setup) -> Self {
        let mut protocol = Self { setup, ..Self::default() };
        protocol.write(lines::initialize());
        if protocol.setup.is_new {
            protocol.report(Usage::default());
        }
        protocol.await_cost(BASELINE);
        for subtype in [lines::GET_SETTINGS, lines::LIST_RULES, lines::MCP_STATUS] {
            protocol.write(lines::request(subtype));
        }
        protocol
    }

    /// What has come of the commands and lines since the last call.
    pub fn take_output(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.output)
    }

    /// It has the crew's tools and a baseline for its cost. No turn may start without them.
    pub fn is_ready(&self) -> bool {
        self.ready
    }

    pub fn awaited(&self) -> Option<Awaited> {
        match () {
            () if self.meter.is_waiting() && self.tools_connected => Some(Awaited::Cost),
            () if !self.ready => Some(Awaited::Start),
            () if self.turn.is_none() && !self.batches.is_empty() && self.held_requests.is_empty() => {
                Some(Awaited::Turn)
            }
            () => None,
        }
    }

    pub fn on_timeout(&mut self, awaited: Awaited) {
        match awaited {
            Awaited::Cost => self.on_usage("", &Value::Null),
            Awaited::Start => self.fail_to_start("Claude Code did not start and connect its tools in time.".into()),
            Awaited::Turn => {
                self.batches.clear();
                self.emit(Event::Failed(Cause::Unknown.because("Claude Code did not say that it had taken the mail")));
            }
        }
    }

    pub fn on_command(&mut self, command: Command) {
        match command {
            Command::Start(_) => {}
            Command::Deliver(delivery) => {
                self.write(lines::user_line(delivery.batch, &delivery.text));
                self.batches.push(Batch { id: delivery.batch, text: delivery.text, taken: false });
            }
            Command::Answer { question, ruling } => {
                if let Some(permission) = self.questions.remove(&question) {
                    self.write(lines::response(&question, permission.answer(ruling)));
                }
            }
            Command::Proceed(id) => {
                let Some((mut touched, follows_tools)) = self.held_requests.remove(&id) else {
                    return self.emit(Event::RequestCounted(id));
                };
                if follows_tools {
                    touched.remarks = std::mem::take(&mut self.remarks);
                }
                let earlier = self.under_way.insert(touched.agent.clone(), id.clone());
                self.output.extend(earlier.map(Event::RequestCounted).map(Output::Event));
                match touched.files.is_empty() {
                    true => self.write(lines::proceed(&id, &touched.remarks)),
                    false => self.output.push(Output::ProceedAfter { id, touched }),
                }
            }
            Command::EndTurn(id) => {
                if self.held_requests.remove(&id).is_some() {
                    self.write(lines::end_turn(&id));
                }
            }
            Command::Remark(text) => self.remarks += &format!("{text}\n"),
            Command::Interrupt => {
                if self.turn.is_some() || !self.batches.is_empty() || self.has_background {
                    self.write(lines::interrupt());
                    // Background work has no result to tell its cost.
                    self.write(lines::usage_request(""));
                }
                self.interrupted = true;
                self.output.push(Output::CloseStdin);
            }
        }
    }

    pub fn on_line(&mut self, line: &[u8]) {
        match lines::read(line) {
            None => lines::unreadable_request(line).iter().for_each(|id| self.write(lines::unsupported(id))),
            Some(Line::System(system)) => self.on_system(system),
            Some(Line::Assistant { message, error, parent_tool_use_id, agent_id }) => {
                // A call of a tool is the last block of a reply, or nearly so.
                let calls_tool = message
                    .content
                    .as_array()
                    .is_some_and(|blocks| blocks.iter().any(|block| block["type"] == "tool_use"));
                self.read_cost(calls_tool.then(|| agent_id.as_deref().unwrap_or_default()), USAGE_AFTER);
                self.on_assistant(&message.content, error, parent_tool_use_id.is_none());
            }
            Some(Line::User { message, uuid }) => {
                self.mark_taken(|batch| uuid == Some(batch.id.0.to_string()));
                self.on_tool_results(&message.content);
            }
            Some(Line::Result(result)) => self.on_result(&result),
            Some(Line::RateLimit { rate_limit_info: limit }) => {
                if let Some(turn) = self.turn.as_mut().filter(|_| limit.status == "rejected") {
                    turn.quota_resets = limit.resets_at.map(|seconds| Time((seconds * 1000.0) as i64));
                }
            }
            Some(Line::ControlRequest { request_id, request }) => match request["subtype"].as_str() {
                Some("hook_callback") => self.on_hook(request_id, &request["input"]),
                Some("can_use_tool") if !self.interrupted => self.on_question(request_id, &request),
                _ => self.write(lines::unsupported(&request_id)),
            },
            Some(Line::ControlCancelRequest { request_id }) => {
                self.questions.remove(&request_id);
                self.held_requests.remove(&request_id);
                self.emit(Event::QuestionWithdrawn(request_id));
            }
            Some(Line::ControlResponse { response }) => self.on_response(response),
        }
    }

    fn mark_taken(&mut self, is_meant: impl Fn(&Batch) -> bool) {
        for batch in self.batches.iter_mut().filter(|batch| !batch.taken && is_meant(batch)) {
            batch.taken = true;
            self.output.push(Output::Event(Event::Taken(batch.id)));
        }
    }

    fn on_system(&mut self, system: System) {
        match system {
            // The empty turn that gives a baseline.
            System::Init { .. } if !self.ready => {}
            System::Init { api_key_source, mcp_servers, tools } => {
                self.warn_of_missing_servers(&mcp_servers);
                self.turn = Some(Turn::default());
                self.setup.may_be_subscription &= api_key_source.is_none_or(|source| source == "none");
                if std::mem::take(&mut self.setup.is_new) {
                    self.emit(Event::ConversationBegan(self.setup.conversation));
                }
                self.emit(Event::TurnStarted);
                // The echo of a prompt comes only with the first reply.
                let prompt = std::mem::take(&mut self.prompt);
                self.mark_taken(|batch| prompt.contains(&batch.text));
                if let Some(problem) = tools.and_then(|tools| policies::missing_tool(&tools, &self.setup.settings.deny))
                {
                    self.emit(Event::Failed(Cause::FailedToStart.because(problem)));
                }
            }
            System::ApiRetry { error } => {
                self.emit(Event::Step(WatchKind::Event, format!("retrying the model: {}", error.unwrap_or_default())));
                if let Some(turn) = &mut self.turn {
                    turn.retrying = true;
                    self.emit(Event::Retrying(true));
                }
            }
            System::BackgroundTasksChanged { tasks } => {
                self.has_background = !tasks.is_empty();
                self.emit(Event::Background(tasks.len()));
            }
        }
    }

    /// Claude Code goes on without them, and tells nobody.
    fn warn_of_missing_servers(&mut self, listed: &[McpServer]) {
        for name in self.setup.settings.mcp_servers.keys() {
            let status = listed.iter().find(|server| server.name == *name).map_or("invalid", |server| &server.status);
            if !matches!(status, "connected" | "pending") {
                let text = format!(
                    "Claude Code works without the MCP server {name} ({status}). Check its --mcp-server entry."
                );
                self.output.push(Output::Event(Event::Warning(text)));
            }
        }
    }

    fn on_assistant(&mut self, content: &Value, error: Option<String>, is_main_agent: bool) {
        for block in content.as_array().into_iter().flatten() {
            match (block["text"].as_str(), block["name"].as_str()) {
                (Some(text), _) => {
                    self.emit(Event::Step(WatchKind::Text, text.into()));
                    if is_main_agent && !text.trim().is_empty() {
                        self.last_words = text.to_owned();
                    }
                }
                (_, Some(tool)) => self.emit(Event::Step(WatchKind::Tool, format!("{tool} {}", block["input"]))),
                _ => {}
            }
        }
        let Some(turn) = self.turn.as_mut().filter(|_| is_main_agent) else { return };
        (turn.replied, turn.error) = (true, error);
        if std::mem::take(&mut turn.retrying) {
            self.emit(Event::Retrying(false));
        }
    }

    fn on_tool_results(&mut self, content: &Value) {
        for block in content.as_array().into_iter().flatten().filter(|block| block["type"] == "tool_result") {
            let content = &block["content"];
            let text = content.as_str().or(content[0]["text"].as_str()).unwrap_or("(no text)");
            self.emit(Event::Step(WatchKind::ToolResult, text.into()));
        }
    }

    fn on_result(&mut self, result: &TurnResult) {
        // The zeros of a start that failed are no baseline.
        if self.ready || !result.is_error {
            self.report(result.totals.usage());
        }
        if !self.ready && !result.is_error {
            return self.become_ready();
        }
        let turn = self.turn.take().unwrap_or_default();
        self.output.extend(self.under_way.remove("").map(Event::RequestCounted).map(Output::Event));
        self.mark_taken(|batch| result.user_message_uuids.contains(&batch.id.0.to_string()));
        let has_mail = self.batches.iter().any(|batch| batch.taken);
        let end = match (result.is_error, turn.replied) {
            _ if result.subtype == "error_max_budget_usd" => TurnEnd::OverBudget,
            (false, true) => TurnEnd::Finished { last_words: self.last_words.clone() },
            (false, false) if !has_mail => TurnEnd::Empty,
            // Mail that the model never saw, as when a hook blocks it, has not arrived.
            _ => TurnEnd::Failed(causes::of(result, turn.error.as_deref(), turn.quota_resets)),
        };
        if let TurnEnd::Finished { .. } = end {
            let taken = self.batches.extract_if(.., |batch| batch.taken);
            self.output.extend(taken.map(|batch| Output::Event(Event::Received(batch.id))));
        }
        self.emit(Event::TurnEnded(end));
    }

    fn on_question(&mut self, id: String, request: &Value) {
        let permission = Permission::of(request);
        // It asks about these only where managed settings void the rule that allows them.
        let is_crews = request["tool_name"].as_str().is_some_and(|tool| tool.starts_with(policies::TOOL_PREFIX));
        // It asks about some commands whatever the rules say, such as `rm -r $DIR/*`.
        let is_confined = request["tool_name"] == "Bash" && self.setup.runs_any_command;
        let is_owners_wish = !request["matched_ask_rule"].is_null() || request["decision_reason_type"] == "rule";
        if (is_crews || is_confined) && !is_owners_wish {
            return self.write(lines::response(&id, permission.answer(Ruling::Allow)));
        }
        self.emit(Event::Question { id: id.clone(), request: permission.request.clone(), rules: permission.rules() });
        self.questions.insert(id, permission);
    }

    fn on_hook(&mut self, id: String, input: &Value) {
        // A prompt that joins a turn rides on a request that has had its leave.
        if !self.ready || (input["hook_event_name"] == "UserPromptSubmit" && self.turn.is_some()) {
            return self.write(lines::proceed(&id, ""));
        }
        if input["hook_event_name"] == "SubagentStop" {
            self.read_cost(input["agent_id"].as_str(), Duration::ZERO);
            return self.write(lines::proceed(&id, ""));
        }
        if let Some(prompt) = input["prompt"].as_str() {
            self.prompt = prompt.into();
        }
        let calls = input["tool_calls"].as_array().into_iter().flatten();
        let files = calls.filter_map(|call| call["tool_input"]["file_path"].as_str().map(PathBuf::from)).collect();
        let commands = input["tool_calls"].as_array().into_iter().flatten().filter(|call| call["tool_name"] == "Bash");
        for hint in commands
            .filter(|_| self.setup.is_confined)
            .flat_map(|call| hints::for_output(&call["tool_response"].to_string()))
        {
            self.remarks.extend(self.hints.insert(hint).then(|| format!("{hint}\n")));
        }
        let touched =
            Touched { agent: input["agent_id"].as_str().unwrap_or_default().into(), files, remarks: String::new() };
        self.held_requests.insert(id.clone(), (touched, input["hook_event_name"] == "PostToolBatch"));
        if self.meter.blind { self.emit(Event::WantsRequest(id)) } else { self.await_cost(&id) }
    }

    fn on_response(&mut self, ControlResponse { request_id, response }: ControlResponse) {
        match request_id.split(' ').next().unwrap_or_default() {
            lines::GET_USAGE => self.on_usage(&request_id, &response),
            lines::GET_SETTINGS => {
                let events = policies::restrictions(&response, self.setup.settings.repo_hooks, self.setup.trial);
                self.output.extend(events.into_iter().map(Output::Event));
            }
            lines::LIST_RULES => policies::denial(&response, &self.setup.settings.deny)
                .into_iter()
                .for_each(|rule| self.fail_to_start(rule)),
            lines::MCP_STATUS => {
                let ours =
                    response["mcpServers"].as_array().into_iter().flatten().find(|server| server["name"] == "crewline");
                match ours.and_then(|server| server["status"].as_str()).unwrap_or("missing") {
                    "connected" => self.tools_connected = true,
                    "pending" => self.output.push(Output::Line(lines::request(lines::MCP_STATUS), TOOLS_PAUSE)),
                    "missing" => self.fail_to_start(
                        "Claude Code has dropped the crew's tools, as the managed settings allowedMcpServers and \
                         deniedMcpServers make it do unless they admit the server \"crewline\"."
                            .into(),
                    ),
                    status => self.fail_to_start(format!("Claude Code reports the crew's tools as {status}.")),
                }
            }
            _ => {}
        }
        self.become_ready();
    }

    /// `answered` is an agent whose request has been answered.
    fn read_cost(&mut self, answered: Option<&str>, delay: Duration) {
        match (answered.and_then(|agent| self.under_way.remove(agent)), self.meter.blind) {
            (request, true) => self.output.extend(request.map(Event::RequestCounted).map(Output::Event)),
            (request, false) => {
                let tag = request.map_or(String::new(), |request| format!("{AFTER}{request}"));
                self.output.push(Output::Line(lines::usage_request(&tag), delay));
            }
        }
    }

    fn await_cost(&mut self, tag: &str) {
        self.meter.await_reading(tag);
        self.write(lines::usage_request(tag));
    }

    fn on_usage(&mut self, answer_id: &str, answer: &Value) {
        let totals = Meter::in_answer(answer);
        self.meter.blind = totals.is_none();
        match totals {
            Some(totals) => self.report(totals.usage()),
            None => self.emit(Event::Omission(BLIND.into())),
        }
        if let Some(request) = meter::tag_of(answer_id).strip_prefix(AFTER) {
            self.emit(Event::RequestCounted(request.into()));
        }
        for tag in self.meter.settled_by(answer_id) {
            if tag != BASELINE {
                self.emit(Event::WantsRequest(tag));
            } else if !self.meter.has_baseline() {
                self.write(lines::empty_turn());
            }
        }
        self.become_ready();
    }

    fn become_ready(&mut self) {
        if self.tools_connected
            && self.meter.has_baseline()
            && !self.interrupted
            && !std::mem::replace(&mut self.ready, true)
        {
            self.emit(Event::Ready);
        }
    }

    fn fail_to_start(&mut self, problem: String) {
        self.interrupted = true;
        self.output.push(Output::FailedToStart(problem));
    }

    fn report(&mut self, usage: Usage) {
        if let Some(usage) = self.meter.read(usage) {
            let Setup { conversation, may_be_subscription: estimated, .. } = self.setup;
            self.emit(Event::Totals(Totals { conversation, usage, estimated }));
        }
    }

    fn write(&mut self, line: Value) {
        self.output.push(Output::Line(line, Duration::ZERO));
    }

    fn emit(&mut self, event: Event) {
        self.output.push(Output::Event(event));
    }
}

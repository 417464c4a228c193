//! The lines that headless Claude Code reads and writes. Whatever is not known here is passed over.

use std::collections::BTreeMap;

use crewline_shared::ids::CallId;
use crewline_shared::protocol::Usage;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line {
    System(System),
    Assistant {
        message: Message,
        error: Option<String>,
        parent_tool_use_id: Option<String>,
        agent_id: Option<String>,
    },
    /// Tool results, or the echo of a line of ours that has entered a turn.
    User {
        message: Message,
        uuid: Option<String>,
    },
    Result(TurnResult),
    #[serde(rename = "rate_limit_event")]
    RateLimit {
        rate_limit_info: RateLimit,
    },
    ControlRequest {
        request_id: String,
        request: Value,
    },
    ControlCancelRequest {
        request_id: String,
    },
    ControlResponse {
        response: ControlResponse,
    },
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum System {
    /// Starts every turn.
    Init {
        #[serde(rename = "apiKeySource")]
        api_key_source: Option<String>,
        #[serde(default)]
        mcp_servers: Vec<McpServer>,
        tools: Option<Vec<String>>,
    },
    ApiRetry {
        error: Option<String>,
    },
    BackgroundTasksChanged {
        tasks: Vec<serde::de::IgnoredAny>,
    },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct McpServer {
    pub name: String,
    pub status: String,
}

#[derive(Debug, Deserialize)]
pub struct Message {
    #[serde(default)]
    pub content: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TurnResult {
    pub subtype: String,
    pub is_error: bool,
    pub api_error_status: Option<u16>,
    pub terminal_reason: Option<String>,
    pub stop_reason: Option<String>,
    pub startup_failure_reason: Option<String>,
    /// The lines of ours that the turn took.
    pub user_message_uuids: Vec<String>,
    pub result: Option<String>,
    pub errors: Vec<Value>,
    #[serde(flatten)]
    pub totals: Totals,
}

/// Running totals for the conversation.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub total_cost_usd: f64,
    #[serde(alias = "modelUsage")]
    pub model_usage: BTreeMap<String, Tokens>,
}

impl Totals {
    pub fn usage(&self) -> Usage {
        let sum = |count: fn(&Tokens) -> u64| self.model_usage.values().map(count).fold(0, u64::saturating_add);
        Usage {
            input_tokens: sum(|tokens| tokens.input_tokens),
            output_tokens: sum(|tokens| tokens.output_tokens),
            cache_read_tokens: sum(|tokens| tokens.cache_read_input_tokens),
            cache_write_tokens: sum(|tokens| tokens.cache_creation_input_tokens),
            cost_usd: self.total_cost_usd,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_input_tokens: u64,
    pub cache_creation_input_tokens: u64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    pub status: String,
    /// In seconds.
    pub resets_at: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct ControlResponse {
    pub request_id: String,
    #[serde(default)]
    pub response: Value,
}

pub const MCP_STATUS: &str = "mcp_status";
pub const GET_USAGE: &str = "get_usage";
pub const LIST_RULES: &str = "list_permission_rules";
pub const GET_SETTINGS: &str = "get_settings";
/// How Claude Code begins to say that it cannot resume, in a result or on stderr.
pub const NO_CONVERSATION: &str = "No conversation found";

/// An output line may hold half of a surrogate pair, which JavaScript allows and Rust does not.
pub fn read(line: &[u8]) -> Option<Line> {
    let mended = || String::from_utf8_lossy(line).replace("\\ud", "\\u2").replace("\\uD", "\\u2");
    let without_pairs = || serde_json::from_str(&mended()).ok().filter(|line| matches!(line, Line::Result(_)));
    serde_json::from_slice(line).ok().or_else(without_pairs)
}

/// The id of a question that could not be read, which must still be answered.
pub fn unreadable_request(line: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Head {
        r#type: String,
        request_id: String,
    }
    serde_json::from_slice::<Head>(line)
        .ok()
        .filter(|head| head.r#type == "control_request")
        .map(|head| head.request_id)
}

/// Without `client_composed`, `@path` in the text would inline a file and a leading `/command` would run.
pub fn user_line(batch: CallId, text: &str) -> Value {
    json!({"type": "user", "uuid": batch, "client_composed": true, "message": {"role": "user", "content": text}})
}

/// The response's id starts with `subtype`.
pub fn request(subtype: &str) -> Value {
    let id = format!("{subtype} {}", CallId::fresh().0);
    json!({"type": "control_request", "request_id": id, "request": {"subtype": subtype}})
}

/// Has Claude Code ask before each prompt, around each subagent, and after each round of tool calls. Unlike the hooks of
/// a settings file, these still fire where hooks are turned off.
pub fn initialize() -> Value {
    let (mut line, ask) = (request("initialize"), json!([{"hookCallbackIds": ["crewline"], "timeout": 3600}]));
    line["request"]["hooks"] =
        json!({"UserPromptSubmit": ask, "SubagentStart": ask, "SubagentStop": ask, "PostToolBatch": ask});
    line
}

/// Lets a request go ahead, with more for the model to read if there is any.
pub fn proceed(request_id: &str, context: &str) -> Value {
    let more = json!({"hookSpecificOutput": {"hookEventName": "PostToolBatch", "additionalContext": context}});
    response(request_id, if context.is_empty() { json!({}) } else { more })
}

/// The other answer to a hook: the turn ends there, as if the model had nothing more to say.
pub fn end_turn(request_id: &str) -> Value {
    response(request_id, json!({"continue": false}))
}

/// The response's id ends with `tag`. Without the flags, Claude Code first scans the owner's transcripts and asks
/// its service for the plan's limits.
pub fn usage_request(tag: &str) -> Value {
    let request = json!({"subtype": GET_USAGE, "skip_behaviors": true, "skip_rate_limits": true, "detached": true});
    json!({"type": "control_request", "request_id": format!("{GET_USAGE} {} {tag}", CallId::fresh().0), "request": request})
}

/// A turn that asks the model nothing. Its result has the conversation's totals.
pub fn empty_turn() -> Value {
    let mut line = user_line(CallId::fresh(), "");
    line["shouldQuery"] = false.into();
    line
}

pub fn interrupt() -> Value {
    let mut line = request("interrupt");
    line["request"]["cancel_queued"] = true.into();
    line
}

pub fn response(request_id: &str, response: Value) -> Value {
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": request_id, "response": response}})
}

pub fn unsupported(request_id: &str) -> Value {
    json!({"type": "control_response", "response": {"subtype": "error", "request_id": request_id, "error": "unsupported"}})
}

/// For a line of stderr.
pub fn is_ignored_rule_warning(line: &str) -> bool {
    let line = line.to_lowercase();
    (line.contains("ignor") || line.contains("invalid") || line.contains("skip")) && line.contains("permission")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_hides_neither_the_end_of_a_turn_nor_a_question() {
        assert!(matches!(read(br#"{"type":"result","result":"cut \ud83d"}"#), Some(Line::Result(_))));
        let question = br#"{"type":"control_request","request_id":"r","request":{"input":"\ud83d"}}"#;
        assert!(read(question).is_none());
        assert_eq!(unreadable_request(question).as_deref(), Some("r"));
    }
}

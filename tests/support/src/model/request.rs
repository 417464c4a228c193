//! What Claude Code sent to the model.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// The handle that the system prompt gives the bot, or nothing.
    pub bot: String,
    /// All text since the model's last reply: mail, tool results and Claude Code's reminders.
    pub shown: String,
    /// The tool results among that.
    pub tool_results: Vec<String>,
    /// All text of the conversation so far.
    pub conversation: String,
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Request {
    /// Whether this opens a turn, as opposed to bringing tool results.
    pub fn opens_turn(&self) -> bool {
        self.tool_results.is_empty()
    }

    /// The tool that the model's last reply called, if any.
    pub fn last_tool(&self) -> Option<&str> {
        let reply = list(&self.body["messages"]).iter().rfind(|message| message["role"] == "assistant")?;
        list(&reply["content"]).iter().rev().find_map(|block| block["name"].as_str())
    }

    /// The id of the last task that the bot was given.
    pub fn last_task(&self) -> String {
        let is_heading = |line: &&str| line.contains("[crewline] from") && line.contains("· task ");
        crate::task_id(self.conversation.lines().rfind(is_heading).expect("it has a task"))
    }

    pub(super) fn read(stream: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default().to_owned();
        let headers: HashMap<String, String> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut bytes = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut bytes)?;
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();

        let messages = list(&body["messages"]);
        let news = messages.rsplit(|message| message["role"] == "assistant").next().unwrap_or_default();
        let blocks = news.iter().flat_map(|message| list(&message["content"]));
        let system = text_in(&body["system"]);
        let after_greeting = system.split_once("You are @").map_or("", |(_, rest)| rest);
        Ok(Self {
            bot: after_greeting.chars().take_while(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect(),
            shown: text_in_all(news),
            tool_results: blocks.filter(|block| block["type"] == "tool_result").map(text_in).collect(),
            conversation: text_in_all(messages),
            tools: list(&body["tools"]).iter().map(|tool| text_in(&tool["name"])).collect(),
            system,
            path,
            headers,
            body,
        })
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a message, a block, or a list of either.
fn text_in(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => text_in_all(parts),
        Value::Object(part) => part.get("text").or_else(|| part.get("content")).map(text_in).unwrap_or_default(),
        _ => String::new(),
    }
}

fn text_in_all(parts: &[Value]) -> String {
    parts.iter().map(text_in).collect::<Vec<_>>().join("\n")
}

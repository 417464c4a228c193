//! Reads a tool's arguments as models really write them.

use std::time::Duration;

use crewline_shared::ids::TaskId;
use crewline_shared::limits;
use crewline_shared::mcp::{Tool, ToolCall};
use crewline_shared::protocol::{Terms, Verdict};
use serde_json::{Map, Value};

use super::spec_arguments;
use crate::error::{Result, refuse};
use crate::specs::tools::SpecAction;
use crate::tasks::{Side, no_such_task};
use crate::text::quoted;

#[derive(Debug, PartialEq)]
pub enum Action {
    Roster,
    /// With terms it is a task.
    Send {
        to: String,
        body: String,
        terms: Option<Terms>,
    },
    Change {
        to: String,
        body: String,
        after: Vec<String>,
        for_task: Option<TaskId>,
    },
    Complete {
        task: TaskId,
        result: String,
        verdict: Verdict,
    },
    Cancel {
        task: TaskId,
        why: Option<String>,
    },
    MyTasks {
        side: Option<Side>,
        wait: Duration,
    },
    Spec(SpecAction),
}

pub fn read(call: ToolCall) -> Result<Action> {
    let mut given = Arguments::of(call)?;
    match given.tool {
        Tool::CrewRoster => Ok(Action::Roster),
        Tool::SendMessage => {
            let (to, body) = (given.text("to")?, given.text("body")?);
            let is_change = given
                .arguments
                .get("kind")
                .and_then(Value::as_str)
                .is_some_and(|kind| kind.trim().eq_ignore_ascii_case("change"));
            let is_task = if is_change { None } else { given.choice("kind", [("note", false), ("task", true)])? };
            let minutes = given.number("deadline_minutes", 1, limits::DEADLINE_MINUTES)?;
            let for_task = given.optional("for_task").map(|id| task_id(&id)).transpose()?;
            let after = given.list("after").unwrap_or_default();
            let after: Vec<_> = after
                .iter()
                .flat_map(|ids| ids.split([',', ' ']))
                .filter(|id| !id.is_empty())
                .map(String::from)
                .collect();
            if is_change {
                return Ok(Action::Change { to, body, after, for_task });
            }
            if !after.is_empty() {
                refuse!("Only a change comes after others; nothing was sent. Use kind \"change\", or leave out after.");
            }
            let span = match (is_task, minutes) {
                (Some(false), Some(_)) => refuse!(
                    "A note has no deadline; nothing was sent. Use kind \"task\", or leave out deadline_minutes."
                ),
                (None, None) if for_task.is_some() => {
                    refuse!("With for_task, say whether this is a task or a note; nothing was sent. Give kind.")
                }
                (Some(true), None) => Some(Terms::DEFAULT_SPAN),
                (_, minutes) => minutes.map(|minutes| Duration::from_secs_f64(minutes * 60.0)),
            };
            Ok(Action::Send { to, body, terms: span.map(|span| Terms { span, for_task, ..Terms::default() }) })
        }
        Tool::CompleteTask => {
            let id = given.text("task_id")?;
            let statuses = [("done", Some(Verdict::Done)), ("failed", Some(Verdict::Failed)), ("cancelled", None)];
            match given.choice("status", statuses)?.unwrap_or(Some(Verdict::Done)) {
                Some(Verdict::Done) => {
                    let verdict =
                        given.choice("verdict", [("approve", Verdict::Approve), ("revise", Verdict::Revise)])?;
                    Ok(Action::Complete {
                        result: given.text("result")?,
                        task: task_id(&id)?,
                        verdict: verdict.unwrap_or(Verdict::Done),
                    })
                }
                Some(verdict) => Ok(Action::Complete { result: given.text("result")?, task: task_id(&id)?, verdict }),
                None => Ok(Action::Cancel { task: task_id(&id)?, why: given.optional("result") }),
            }
        }
        Tool::SpecList | Tool::SpecRead | Tool::SpecSearch | Tool::SpecPropose | Tool::SpecComment => {
            spec_arguments::read(given).map(Action::Spec)
        }
        Tool::MyTasks => {
            let sides = [("assigned", Some(Side::Assigned)), ("requested", Some(Side::Requested)), ("both", None)];
            let side = given.choice("role", sides)?.flatten();
            let seconds = given.number("wait_seconds", 0, limits::WAIT_SECONDS)?.unwrap_or(0.0);
            Ok(Action::MyTasks { side, wait: Duration::from_secs_f64(seconds) })
        }
    }
}

fn task_id(text: &str) -> Result<TaskId> {
    text.parse().map_err(|_| no_such_task(text))
}

pub struct Arguments {
    pub tool: Tool,
    arguments: Map<String, Value>,
}

impl Arguments {
    fn of(ToolCall { tool, arguments }: ToolCall) -> Result<Self> {
        if let Some(unknown) = arguments
            .keys()
            .find(|name| !tool.argument_names().chain(tool.argument_for_changes()).any(|known| known == *name))
        {
            let known = tool.argument_names().collect::<Vec<_>>().join(", ");
            let known = if known.is_empty() { "no arguments" } else { &known };
            refuse!("{tool} has no argument {}; nothing was done. It takes {known}.", quoted(unknown));
        }
        Ok(Self { tool, arguments })
    }

    /// A number or an object given as text counts as its JSON: a result may well be `42`.
    pub fn text(&mut self, name: &str) -> Result<String> {
        match self.arguments.remove(name) {
            Some(Value::String(text)) => Ok(text),
            None | Some(Value::Null) => {
                refuse!("{} needs {name}; nothing was done. Call it again with {name}.", self.tool)
            }
            Some(Value::Array(_)) if name == "to" => {
                refuse!("to takes one handle; nothing was sent. Send to each in turn, or a note to \"all\".")
            }
            Some(other) => Ok(other.to_string()),
        }
    }

    pub fn optional(&mut self, name: &str) -> Option<String> {
        let text = match self.arguments.remove(name)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        (!text.trim().is_empty() && !text.trim().eq_ignore_ascii_case("null")).then_some(text)
    }

    /// One text counts as a list of one, and a list may come as its JSON.
    pub fn list(&mut self, name: &str) -> Option<Vec<String>> {
        self.optional(name).map(|text| serde_json::from_str(&text).unwrap_or_else(|_| vec![text]))
    }

    fn choice<T: Copy, const N: usize>(&mut self, name: &str, choices: [(&str, T); N]) -> Result<Option<T>> {
        let Some(word) = self.optional(name) else { return Ok(None) };
        match choices.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim())) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                let words = choices.map(|(known, _)| format!("\"{known}\"")).join(" or ");
                refuse!("{name} cannot be {}; nothing was done. Use {words}.", quoted(&word))
            }
        }
    }

    pub fn number(&mut self, name: &str, least: u32, most: u32) -> Result<Option<f64>> {
        let Some(text) = self.optional(name) else { return Ok(None) };
        match text.trim().parse() {
            Ok(number) if (f64::from(least)..=f64::from(most)).contains(&number) => Ok(Some(number)),
            _ => refuse!(
                "{name} cannot be {}; nothing was done. Give a number from {least} to {most}, or leave it out.",
                quoted(&text)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deadline(extra: Value) -> Result<Option<u64>> {
        let mut arguments = Map::from_iter([("to".into(), json!("b")), ("body".into(), json!("x"))]);
        arguments.extend(extra.as_object().unwrap().clone());
        match read(ToolCall { tool: Tool::SendMessage, arguments })? {
            Action::Send { terms, .. } => Ok(terms.map(|terms| terms.span.as_secs() / 60)),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn loose_arguments_read_as_clean_ones() {
        assert_eq!(deadline(json!({"kind": "Task", "deadline_minutes": "30"})), Ok(Some(30)));
        assert_eq!(deadline(json!({"deadline_minutes": 30.0})), Ok(Some(30)));
        assert_eq!(deadline(json!({"kind": "task", "deadline_minutes": "null"})), Ok(Some(120)));
        assert_eq!(deadline(json!({"kind": "", "deadline_minutes": null})), Ok(None));
    }

    #[test]
    fn a_deadline_out_of_range_or_on_a_note_is_refused() {
        for minutes in [json!(0), json!(-5), json!(10081), json!("soon"), json!("NaN"), json!([1])] {
            assert!(deadline(json!({"deadline_minutes": minutes})).unwrap_err().to_string().contains("1 to 10080"));
        }
        assert!(deadline(json!({"kind": "note", "deadline_minutes": 5})).is_err());
    }

    #[test]
    fn arguments_are_read_or_refused_by_name() {
        let read =
            |tool, arguments| super::read(ToolCall { tool, arguments: serde_json::from_value(arguments).unwrap() });
        let refusal = |tool, arguments| read(tool, arguments).unwrap_err().to_string();
        assert!(refusal(Tool::MyTasks, json!({"side": "both"})).contains("no argument \"side\""));
        assert!(refusal(Tool::SendMessage, json!({"to": ["a", "b"], "body": "x"})).contains("one handle"));
        assert!(refusal(Tool::SendMessage, json!({"to": "a"})).contains("needs body"));
        assert_eq!(
            read(Tool::CompleteTask, json!({"task_id": "tsk_0000000001", "result": [42]})),
            Ok(Action::Complete { task: TaskId(1), result: "[42]".into(), verdict: Verdict::Done })
        );
        assert_eq!(
            read(Tool::MyTasks, json!({"role": " Assigned", "wait_seconds": " 2"})),
            Ok(Action::MyTasks { side: Some(Side::Assigned), wait: Duration::from_secs(2) })
        );
    }

    #[test]
    fn a_list_may_come_as_a_list_as_its_json_or_as_one_text() {
        for paths in [json!(["a.md"]), json!("[\"a.md\"]"), json!("a.md")] {
            let arguments = serde_json::from_value(json!({"query": "x", "paths": paths})).unwrap();
            let search = SpecAction::Search { query: "x".into(), paths: Some(vec!["a.md".into()]) };
            assert_eq!(super::read(ToolCall { tool: Tool::SpecSearch, arguments }), Ok(Action::Spec(search)));
        }
    }
}

//! Which values a setting takes. A check returns the value as it is stored.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use crate::text::quoted;

const ROLE_CHARS: usize = 500;
const MOST_WORKERS: u32 = 256;

/// A `Mistake` whose key is not yet known.
pub struct Problem {
    pub entry: Option<String>,
    pub text: String,
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self { entry: None, text }
    }
}

pub fn anything<T>(value: T) -> Result<T, String> {
    Ok(value)
}

/// A role stands on one line of every crewmate's roster.
pub fn check_role(role: &str) -> Result<String, String> {
    if role.chars().count() > ROLE_CHARS {
        return Err(format!(
            "A role holds at most {ROLE_CHARS} characters. Put longer text in the bot's instructions."
        ));
    }
    let words = role.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Ok(words.collect::<Vec<_>>().join(" "))
}

pub fn workers(number: u32) -> Result<u32, String> {
    if !(1..=MOST_WORKERS).contains(&number) {
        return Err(format!("A bot has 1 to {MOST_WORKERS} workers. To hold its work, use `crewline bot stop`."));
    }
    Ok(number)
}

/// Words that start with an empty one name no program.
pub fn program(words: Vec<String>) -> Result<Vec<String>, String> {
    words.iter().try_for_each(|word| without_nul(word))?;
    Ok(if words.first().is_some_and(String::is_empty) { Vec::new() } else { words })
}

/// Text that is passed on a command line.
pub fn argument(text: Option<String>) -> Result<Option<String>, String> {
    without_nul(text.as_deref().unwrap_or_default()).map(|()| text)
}

fn without_nul(text: &str) -> Result<(), String> {
    if text.contains('\0') {
        return Err("A program's arguments and environment cannot hold a NUL character.".into());
    }
    Ok(())
}

pub fn variables(variables: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, Problem> {
    each_entry(variables, |name, value| {
        let is_variable = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_variable || name.starts_with("CREWLINE_") {
            let name = quoted(name);
            return Err(format!(
                "{name} cannot be set: a variable's name is letters, digits and _, and not CREWLINE_…."
            ));
        }
        without_nul(value)
    })
}

pub fn mcp_servers(servers: BTreeMap<String, Value>) -> Result<BTreeMap<String, Value>, Problem> {
    each_entry(servers, |name, entry| {
        let need = if name.trim().is_empty() || name == "crewline" {
            "a name other than \"crewline\""
        } else if !entry.is_object() {
            "a JSON object as its entry"
        } else if !(entry["command"].is_string() || entry["url"].is_string()) {
            "a `command` or a `url`, as text"
        } else {
            return Ok(());
        };
        Err(format!("The MCP server {} needs {need}.", quoted(name)))
    })
}

fn each_entry<T>(
    table: BTreeMap<String, T>,
    check: fn(&str, &T) -> Result<(), String>,
) -> Result<BTreeMap<String, T>, Problem> {
    for (name, value) in &table {
        check(name, value).map_err(|text| Problem { entry: Some(name.clone()), text })?;
    }
    Ok(table)
}

/// A rule that is repeated is kept once.
pub fn rules(mut rules: Vec<String>) -> Result<Vec<String>, String> {
    rules.iter().try_for_each(|rule| check_rule(rule))?;
    let mut seen = HashSet::new();
    rules.retain(|rule| seen.insert(rule.clone()));
    Ok(rules)
}

/// Refuses the shapes that Claude Code would silently ignore.
pub fn check_rule(rule: &str) -> Result<(), String> {
    let (tool, pattern) = rule.split_once('(').unwrap_or((rule, ")"));
    let named = tool.starts_with("mcp__") || tool.starts_with(|c: char| c.is_ascii_uppercase());
    if !named || tool.contains(char::is_whitespace) || !pattern.ends_with(')') {
        return Err(format!(
            "Claude Code would ignore the rule {}. Write a tool's name, as in WebFetch, \"Bash(cargo test:*)\" or mcp__server.",
            quoted(rule)
        ));
    }
    // One tool's path rules stand for all that edit, and another's for all that read.
    let instead = match tool {
        "Write" | "MultiEdit" | "NotebookEdit" => Some("Edit"),
        "Glob" => Some("Read"),
        _ => None,
    };
    if let Some(instead) = instead.filter(|_| !matches!(pattern, ")" | "*)")) {
        return Err(format!(
            "The rule {} would match nothing. Write {instead}({pattern}, which covers {tool}.",
            quoted(rule)
        ));
    }
    if matches!(tool, "Read" | "Edit") && pattern.starts_with('/') && !pattern.starts_with("//") {
        return Err(format!(
            "The rule {} would match nothing: an absolute path needs two slashes, as in {tool}(/{pattern}.",
            quoted(rule)
        ));
    }
    Ok(())
}

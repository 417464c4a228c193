//! Which settings a crew and a bot can have.

use crewline_shared::protocol::{BotChange, BotSettings, CrewChange, Engine};

use super::names::check_role;
use super::text::quoted;
use crate::error::{Result, refuse};
use crate::model::Bot;

const MOST_HOPS: u32 = 100;

pub fn check_crew(change: &CrewChange) -> Result<()> {
    if change.max_hops.is_some_and(|hops| !(1..=MOST_HOPS).contains(&hops)) {
        refuse!("The hop limit lies between 1 and {MOST_HOPS}; it cannot be lifted.");
    }
    if change.daily_cap_usd.is_some_and(|cap| !(cap.is_finite() && cap >= 0.0)) {
        refuse!("The daily cap is an amount in US dollars, or 0 for none.");
    }
    Ok(())
}

/// Everything but the folder, which has to be prepared first.
pub fn changed(mut bot: Bot, engine: Engine, change: BotChange) -> Result<Bot> {
    let text = |new: Option<String>, old: Option<String>| new.or(old).filter(|text| !text.trim().is_empty());
    let old = bot.settings;
    bot.role = change.role.map_or(Ok(bot.role), |role| check_role(&role))?;
    bot.program = change.program.unwrap_or(bot.program);
    bot.settings = BotSettings {
        model: text(change.model, old.model),
        instructions: text(change.instructions, old.instructions),
        allow: change.allow.unwrap_or(old.allow),
        deny: change.deny.unwrap_or(old.deny),
        mcp_servers: change.mcp_servers.unwrap_or(old.mcp_servers),
        env: change.env.unwrap_or(old.env),
        repo_hooks: change.repo_hooks.unwrap_or(old.repo_hooks),
        setup: text(change.setup, old.setup),
        propose: change.propose.unwrap_or(old.propose),
        comment: change.comment.unwrap_or(old.comment),
        ..old
    };
    check(&bot, engine).map(|()| bot)
}

fn check(Bot { program, settings, .. }: &Bot, engine: Engine) -> Result<()> {
    match (engine == Engine::Command, program.first().is_some_and(|name| !name.is_empty())) {
        (true, false) => refuse!("A command bot needs a program: end the command with `-- PROGRAM ARGUMENTS…`."),
        (false, true) => refuse!("Only a command bot has a program. Use --engine command, or leave the program out."),
        _ => {}
    }
    let (env, setup) = (settings.env.clone(), settings.setup.clone());
    let (worktree, propose, comment) = (settings.worktree.clone(), settings.propose, settings.comment);
    let common = BotSettings { worktree, propose, comment, ..BotSettings::default() };
    if engine == Engine::External && *settings != common {
        refuse!(
            "You run an external bot's client yourself, so its model, rules, environment and set-up are set there."
        );
    }
    if engine == Engine::Command && *settings != (BotSettings { env, setup, ..common }) {
        refuse!("A model, instructions, tool rules, MCP servers and hooks are for claude bots only.");
    }
    if let Some(name) = settings.env.keys().find(|name| !is_variable(name) || name.starts_with("CREWLINE_")) {
        refuse!("{} cannot be set: a variable's name is letters, digits and _, and not CREWLINE_….", quoted(name));
    }
    if program
        .iter()
        .chain(settings.env.values())
        .chain(&settings.model)
        .chain(&settings.setup)
        .any(|text| text.contains('\0'))
    {
        refuse!("A program's arguments and environment cannot hold a NUL character.");
    }
    if let Some((name, _)) = settings.mcp_servers.iter().find(|(name, entry)| *name == "crewline" || !entry.is_object())
    {
        refuse!(
            "The MCP server {} needs a name other than \"crewline\", and a JSON object as its entry.",
            quoted(name)
        );
    }
    settings.allow.iter().chain(&settings.deny).try_for_each(|rule| check_rule(rule))
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Refuses the shapes that Claude Code would silently ignore.
fn check_rule(rule: &str) -> Result<()> {
    let (tool, pattern) = rule.split_once('(').unwrap_or((rule, ")"));
    let named = tool.starts_with("mcp__") || tool.starts_with(|c: char| c.is_ascii_uppercase());
    if !named || tool.contains(char::is_whitespace) || !pattern.ends_with(')') {
        refuse!(
            "Claude Code would ignore the rule {}. Write a tool's name, as in WebFetch, \"Bash(cargo test:*)\" or mcp__server.",
            quoted(rule)
        );
    }
    if matches!(tool, "Read" | "Edit" | "Write") && pattern.starts_with('/') && !pattern.starts_with("//") {
        refuse!(
            "The rule {} would match nothing: an absolute path needs two slashes, as in {tool}(/{pattern}.",
            quoted(rule)
        );
    }
    Ok(())
}

/// Whether the bot may now do less. That cannot wait for the end of a turn.
pub fn narrows(old: &BotSettings, new: &BotSettings) -> bool {
    old.allow.iter().any(|rule| !new.allow.contains(rule))
        || new.deny.iter().any(|rule| !old.deny.contains(rule))
        || (old.repo_hooks && !new.repo_hooks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_would_do_nothing_is_refused() {
        for rule in ["Bash(git add:*)", "WebFetch", "mcp__db", "Read(//etc/**)", "Edit(~/x)", "Read(src/**)"] {
            assert!(check_rule(rule).is_ok(), "{rule}");
        }
        for rule in ["git add", "bash(ls)", "Bash(ls", "Read(/etc/**)", "", "Bash (ls)"] {
            assert!(check_rule(rule).is_err(), "{rule}");
        }
    }
}

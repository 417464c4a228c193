//! What Claude Code is started with. The files under `claude/` are the fixed part; values are added
//! to them as JSON, never pasted into text.

pub mod service;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crewline_shared::protocol::BotSettings;
use serde_json::{Value, json};

/// The settings that a bot takes over from its owner alone: how they log in, and what Claude Code keeps.
const OWNERS: &str = "apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh proxyAuthHelper otelHeadersHelper \
    forceLoginMethod forceLoginOrgUUID attributionProject env modelOverrides cleanupPeriodDays skipWebFetchPreflight \
    fastMode disableBundledSkills disableWorkflows disableRemoteControl enableArtifact theme editorMode";

/// Those that it takes from its folder too. None runs a program or redirects a key, and a key that is not listed stays out.
const PREFERENCES: &str = "model fallbackModel availableModels modelSettings effortLevel maxEffortLevel \
    alwaysThinkingEnabled advisorModel switchModelsOnFlag promptCacheTtl subagentPromptCacheTtl autoCompactEnabled \
    autoCompactWindow attribution includeCoAuthoredBy includeGitInstructions language outputStyle respectGitignore \
    bashOutputMaxChars skillOverrides";

/// The rules that only take away, and so are safe to take from anyone.
const NARROWING: [&str; 2] = ["deny", "ask"];

/// A settings file of the bot's folder.
#[derive(Clone)]
pub struct FolderSettings {
    pub file: PathBuf,
    /// Where its rules' paths start.
    pub root: PathBuf,
    pub content: Value,
}

impl FolderSettings {
    /// What a bot that has these `allowed` rules goes without, if Claude Code does not load the file.
    pub fn ignored_keys(&self, allowed: &[String]) -> Vec<String> {
        let is_taken = |key: &str| {
            ["$schema", "permissions"].contains(&key) || PREFERENCES.split_whitespace().any(|taken| taken == key)
        };
        let top = keys(&self.content).filter(|key| !is_taken(key)).map(String::from);
        let permissions = &self.content["permissions"];
        let has_all = |key: &str| {
            let rules = permissions[key].as_array();
            rules.is_some_and(|rules| rules.iter().all(|rule| key == "allow" && allowed.iter().any(|own| rule == own)))
        };
        let widening = keys(permissions).filter(|key| !NARROWING.contains(key) && !has_all(key));
        widening.map(|key| format!("permissions.{key}")).chain(top).collect()
    }
}

/// What the owner's own settings would run, and a bot's Claude Code does not.
pub fn owners_programs(settings: &Value) -> Option<String> {
    let has = |key: &str| keys(&settings[key]).next().is_some();
    let kinds = [has("hooks").then_some("hooks"), has("enabledPlugins").then_some("plugins")];
    Some(kinds.into_iter().flatten().collect::<Vec<_>>().join(" and ")).filter(|kinds| !kinds.is_empty())
}

pub struct Surroundings<'a> {
    /// The broker's private folder, by each of its paths.
    pub private: &'a [PathBuf],
    /// Folders that the bot may read besides its own.
    pub readable: &'a [PathBuf],
    /// A folder that it may not change, though part of it is one of its working folders.
    pub read_only: &'a Path,
    /// The owner's Claude Code folder, usually `~/.claude`.
    pub owner_config: &'a Path,
    /// The owner's user settings, which Claude Code is told not to load.
    pub owner_settings: &'a Value,
    /// The weakest first.
    pub folder_settings: &'a [FolderSettings],
    /// Claude Code loads those itself.
    pub loads_folder: bool,
    /// For a bot in the owner's terminal: the shell command that is told its cost.
    pub status_line: Option<String>,
}

/// The file for `--settings`.
/// `variables` are the bot's own.
pub fn settings(around: &Surroundings, bot: &BotSettings, variables: &BTreeMap<String, String>) -> Value {
    let mut settings = template(include_str!("../claude/settings.json"));
    let of_folder = around.folder_settings.iter().map(|folder| (PREFERENCES, &folder.content));
    for (taken, source) in
        [(OWNERS, around.owner_settings), (PREFERENCES, around.owner_settings)].into_iter().chain(of_folder)
    {
        for (key, value) in taken.split_whitespace().filter_map(|key| Some((key, source.get(key)?))) {
            settings[key] = value.clone();
        }
    }
    // Settings beat the environment, so the bot's own values go here too.
    for (name, value) in variables {
        if let Some(owners) = settings.get_mut("env").and_then(|env| env.get_mut(name)) {
            *owners = value.as_str().into();
        }
    }
    settings["disableSkillShellExecution"] = (!around.loads_folder).into();
    if let Some(command) = &around.status_line {
        let terminal = template(include_str!("../claude/terminal.json"));
        terminal.as_object().into_iter().flatten().for_each(|(key, value)| settings[key] = value.clone());
        settings["statusLine"]["command"] = command.as_str().into();
    } else if bot.repo_hooks {
        settings["disableAllHooks"] = false.into();
    }
    let readable = around.readable.iter().map(|folder| folder_rule("Read", folder));
    extend(&mut settings["permissions"]["allow"], readable.chain(bot.allow.clone()).chain(bot.grants.clone()));
    let owners_denials = copied_rules(around.owner_settings, "deny", around.owner_config);
    let private = around.private.iter().flat_map(|folder| ["Read", "Edit"].map(|tool| folder_rule(tool, folder)));
    extend(
        &mut settings["permissions"]["deny"],
        private.chain([folder_rule("Edit", around.read_only)]).chain(owners_denials).chain(bot.deny.clone()),
    );
    extend(&mut settings["permissions"]["ask"], copied_rules(around.owner_settings, "ask", around.owner_config));
    for FolderSettings { root, content, .. } in around.folder_settings.iter().filter(|_| !around.loads_folder) {
        for kind in NARROWING {
            extend(&mut settings["permissions"][kind], copied_rules(content, kind, root));
        }
    }
    // The owner's memory loads as project memory when the bot's folder is under the owner's home.
    let config = glob_literal(around.owner_config);
    settings["claudeMdExcludes"] = json!([format!("{config}/CLAUDE.md"), format!("{config}/rules/**")]);
    settings
}

/// The file for `--mcp-config`. The shim inherits its token from Claude Code, so none is written here.
pub fn mcp_config(shim: &Path, arguments: &[&str], others: &BTreeMap<String, Value>) -> Value {
    let mut config = template(include_str!("../claude/mcp.json"));
    config["mcpServers"]["crewline"]["command"] = shim.to_string_lossy().into();
    config["mcpServers"]["crewline"]["args"] = arguments.into();
    others.iter().for_each(|(name, entry)| config["mcpServers"][name] = entry.clone());
    config
}

/// The file for `--append-system-prompt-file`. `more` are further paragraphs of crewline's own.
pub fn rules(handle: &str, crew: &str, more: &[&str], role: &str, instructions: Option<&str>) -> String {
    let rules = include_str!("../claude/rules.md").replace("{handle}", handle).replace("{crew}", crew);
    let role = if role.is_empty() { String::new() } else { format!("Your role: {role}\n") };
    let more: String = more.iter().filter(|text| !text.is_empty()).map(|text| format!("{text}\n")).collect();
    format!("{rules}{more}{role}{}", instructions.unwrap_or_default())
}

fn template(text: &str) -> Value {
    serde_json::from_str(text).expect("the templates are JSON")
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

fn copied_rules(settings: &Value, kind: &str, root: &Path) -> Vec<String> {
    let rules = settings["permissions"][kind].as_array().into_iter().flatten();
    rules.filter_map(Value::as_str).map(|rule| rooted_at(root, rule)).collect()
}

fn extend(list: &mut Value, items: impl IntoIterator<Item = String>) {
    list.as_array_mut().expect("the template has this list").extend(items.into_iter().map(Value::from));
}

/// An absolute path needs two leading slashes; with one, the rule silently matches nothing.
pub fn folder_rule(tool: &str, folder: &Path) -> String {
    format!("{tool}(/{}/**)", glob_literal(folder))
}

/// A path with one leading slash starts at its settings file's folder, so a copied rule must name that folder.
fn rooted_at(folder: &Path, rule: &str) -> String {
    match rule.split_once("(/") {
        Some((tool @ ("Read" | "Edit" | "Write"), rest)) if !rest.starts_with('/') => {
            format!("{tool}(/{}/{rest}", glob_literal(folder))
        }
        _ => rule.to_owned(),
    }
}

fn glob_literal(path: &Path) -> String {
    let mut pattern = String::new();
    for c in path.to_string_lossy().chars() {
        if matches!(c, '*' | '?' | '[' | ']' | '\\') {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bot_keeps_the_owners_login_and_denials_and_nothing_that_widens() {
        let owner_settings = json!({
            "apiKeyHelper": "get-key",
            "hooks": {"Stop": []},
            "permissions": {"allow": ["Bash"], "deny": ["WebFetch", "Read(/keys/**)", "Read(//etc/**)"]},
        });
        let around = Surroundings {
            private: &["/data/private".into()],
            readable: &[],
            read_only: Path::new("/data/copies"),
            owner_config: Path::new("/home/o/.claude"),
            owner_settings: &owner_settings,
            folder_settings: &[],
            loads_folder: false,
            status_line: None,
        };
        let settings = settings(&around, &BotSettings::default(), &BTreeMap::new());
        assert_eq!(settings["apiKeyHelper"], "get-key");
        assert_eq!(settings["hooks"], Value::Null);
        assert_eq!(settings["permissions"]["allow"], json!(["mcp__crewline"]));
        let denied = settings["permissions"]["deny"].as_array().unwrap();
        for rule in ["Read(//data/private/**)", "WebFetch", "Read(//home/o/.claude/keys/**)", "Read(//etc/**)"] {
            assert!(denied.contains(&json!(rule)), "{rule}");
        }
    }
}

//! The checks of `crewline doctor` that need the broker's own environment.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crewline_shared::home::Home;
use crewline_shared::protocol::{BotState, BotView, Engine, Finding};
use crewline_shared::vars;
use serde_json::Value;
use tokio::process::Command;

use crate::engines::claude::{account, launch};
use crate::engines::process;
use crate::error::{Result, refuse};
use crate::model::Bot;
use crate::rules::names;
use crate::{folders, worktree};

/// The oldest Claude Code that the tests have run.
const TESTED_CLAUDE: [u32; 3] = [2, 1, 358];
const PATIENCE: Duration = Duration::from_secs(30);

fn finding(check: &str, outcome: Result<String>, fix: &str) -> Finding {
    let ok = outcome.is_ok();
    let detail = outcome.unwrap_or_else(|error| error.to_string());
    Finding { check: check.into(), ok, detail, fix: (!ok).then(|| fix.into()) }
}

pub fn database(home: &Home, outcome: Result<()>) -> Finding {
    let sound = outcome.map(|()| format!("{} is sound", home.database().display()));
    finding("database", sound, "Put a backup in its place with `crewline restore FILE`; the damaged file is kept.")
}

pub fn damaged_specs(name: &str) -> Finding {
    let fix =
        "Restore an older backup. Or make a new one and restore that: it keeps all else, and the specs start empty.";
    Finding {
        check: "specs".into(),
        ok: false,
        detail: format!("the specs of {name} are damaged"),
        fix: Some(fix.into()),
    }
}

pub async fn bots(home: &Home, bots: &[(BotView, Bot)]) -> Vec<Finding> {
    let mut findings = claude_code().await;
    // A crew of other engines works without Claude Code.
    if !bots.is_empty() && bots.iter().all(|(view, _)| view.engine != Engine::Claude) {
        for finding in findings.iter_mut().filter(|finding| !finding.ok) {
            (finding.ok, finding.fix) = (true, None);
            finding.detail.push_str(" (no bot needs it)");
        }
    }
    for (view, bot) in bots {
        let address = format!("@{} --crew {}", view.handle, names::handle(&view.crew));
        let cure = match bot.settings.worktree.as_ref().filter(|_| !bot.dir.exists()) {
            Some(tree) => format!(
                "Make its worktree again with `crewline up`, or with `crewline bot set {address} --worktree` in {}",
                tree.repo.display()
            ),
            None => format!("Mend that, or change it with `crewline bot set {address}`"),
        };
        let fix = format!("{cure}; then `crewline bot start {address}`.");
        findings.push(finding(&format!("@{} in {}", view.handle, view.crew), one_bot(home, view, bot).await, &fix));
    }
    findings
}

async fn claude_code() -> Vec<Finding> {
    let install = "Install or update Claude Code (`claude update`), or set CREWLINE_CLAUDE; then `crewline stop`.";
    let program = match launch::program(&Bot::default()) {
        Ok(program) => program,
        Err(missing) => return vec![finding("Claude Code", Err(missing), install)],
    };
    let (version, login) = tokio::join!(version(&program), login(&program));
    let settings = account::settings().map(|_| "your deny rules and login settings can be read".into());
    vec![
        finding("Claude Code", version, install),
        finding(
            "login",
            login,
            "Run `claude auth login`, or `crewline stop` and start the broker from a shell that has your API key.",
        ),
        finding("your Claude Code settings", settings, "Mend that file; no bot starts without your deny rules."),
    ]
}

async fn version(program: &Path) -> Result<String> {
    let said = ask(program, &["--version"]).await?;
    let version = said.split_whitespace().next().unwrap_or("no version");
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers[..] < TESTED_CLAUDE[..] {
        let [major, minor, patch] = TESTED_CLAUDE;
        refuse!("{} reports {version}; crewline needs {major}.{minor}.{patch} or later", program.display());
    }
    Ok(format!("{version} at {}", program.display()))
}

async fn login(program: &Path) -> Result<String> {
    let status: Value = serde_json::from_str(&ask(program, &["auth", "status"]).await?).unwrap_or_default();
    if status["loggedIn"] != true {
        refuse!("Claude Code is not logged in, as the broker runs it");
    }
    Ok(format!("bots are billed to {}", account::billing()))
}

async fn ask(program: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    for name in vars::withheld_from_bots() {
        command.env_remove(name);
    }
    match tokio::time::timeout(PATIENCE, command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output()).await
    {
        Ok(output) => Ok(String::from_utf8_lossy(&output?.stdout).into_owned()),
        Err(_) => refuse!("{} did not answer in {} s", program.display(), PATIENCE.as_secs()),
    }
}

async fn one_bot(home: &Home, view: &BotView, bot: &Bot) -> Result<String> {
    folders::checked(home, &bot.dir)?;
    if let Some(program) = bot.program.first() {
        process::find(program.as_ref(), bot, &bot.dir)?;
    }
    if let Some(tree) = &bot.settings.worktree {
        worktree::checkpoint(tree, &bot.dir).await?;
    }
    for command in bot.settings.mcp_servers.values().filter_map(|server| server["command"].as_str()) {
        process::find(command.as_ref(), bot, &bot.dir)?;
    }
    let presence = &view.presence;
    if presence.state == BotState::LoggedOut || (presence.state == BotState::Stopped && presence.reason.is_some()) {
        refuse!("it is {presence}");
    }
    Ok(format!("{} bot, {presence}", view.engine))
}

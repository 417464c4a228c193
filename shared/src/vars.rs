//! The environment variables that crewline reads.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::account;

pub const HOME: &str = "CREWLINE_HOME";
pub const TOKEN: &str = "CREWLINE_TOKEN";
pub const SOCKET: &str = "CREWLINE_SOCKET";
pub const CLAUDE: &str = "CREWLINE_CLAUDE";
pub const LOG: &str = "CREWLINE_LOG";
pub const CLAUDE_CONFIG: &str = "CLAUDE_CONFIG_DIR";
/// Set for the shim of a bot that runs in the owner's terminal.
pub const TERMINAL: &str = "CREWLINE_TERMINAL";
/// Claude Code's inbox, as it names it to its MCP servers.
pub const INBOX_SOCKET: &str = "CLAUDE_CODE_MESSAGING_SOCKET";
pub const INBOX_TOKEN: &str = "CLAUDE_CODE_MESSAGING_TOKEN";
/// The task that a command bot runs for, and who asked.
pub const TASK: &str = "CREWLINE_TASK";
pub const FROM: &str = "CREWLINE_FROM";
/// The change that a command bot builds or reviews.
pub const CHANGE: &str = "CREWLINE_CHANGE";
/// Set if an earlier run of the program was given the same task.
pub const REPEAT: &str = "CREWLINE_REPEAT";
/// Set for a broker that a service manager or a bot starts, whose variables are not the owner's choice.
pub const UNATTENDED: &str = "CREWLINE_UNATTENDED";

/// How the variables begin by which a running Claude Code describes itself to what it starts.
const SESSION_STATE: &str = "CLAUDECODE CLAUDE_PID CLAUDE_EFFORT CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE CLAUDE_JOB_DIR \
    CLAUDE_PLUGIN_ CLAUDE_SESSION_ CLAUDE_AGENT_SDK_VERSION CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH \
    CLAUDE_CODE_SESSION_ CLAUDE_CODE_CHILD_ CLAUDE_CODE_MESSAGING_ CLAUDE_CODE_STARTER_ CLAUDE_CODE_PERSONS_ \
    CLAUDE_CODE_SSE_PORT CLAUDE_CODE_REMOTE CLAUDE_CODE_BRIDGE_ CLAUDE_CODE_TEAM_NAME CLAUDE_CODE_AGENT_ \
    CLAUDE_CODE_RESUME_ CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST";

/// This process's variables that are text and not empty.
pub fn all() -> impl Iterator<Item = (String, String)> {
    let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(text).filter(|(_, value)| !value.is_empty())
}

/// This process's variables that a bot must not inherit: those of a Claude Code or a bot that started it, and any
/// account's. `given` is what the bot gets on top, and has the account that the owner set up.
pub fn withheld_from_bots(given: &BTreeMap<String, String>) -> impl Iterator<Item = OsString> {
    let cloud = account::uses_cloud(given);
    std::env::vars_os().map(|(name, _)| name).filter(move |name| {
        let name = &*name.to_string_lossy();
        SESSION_STATE.split_whitespace().any(|start| name.starts_with(start))
            || (name.starts_with("CLAUDE") && name.ends_with("_FILE_DESCRIPTOR"))
            || [TOKEN, TERMINAL, TASK, FROM, CHANGE, REPEAT, UNATTENDED, "CLAUDE_CODE_SIMPLE"].contains(&name)
            || account::part_of(name, cloud).is_some()
    })
}

/// A variable's value; an empty one counts as unset.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The owner's Claude Code folder.
pub fn claude_config_dir() -> PathBuf {
    get(CLAUDE_CONFIG).map_or_else(default_claude_config_dir, PathBuf::from)
}

pub fn default_claude_config_dir() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".claude")
}

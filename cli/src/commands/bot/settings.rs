//! The flags of `bot add` and `bot set`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use crewline_shared::protocol::BotChange;

use crate::input::{absolute, switches};

#[derive(clap::Args)]
#[command(mut_args(switches))]
pub struct Settings {
    /// What the bot is for; it and its crewmates are told
    #[arg(long, value_name = "TEXT")]
    role: Option<String>,
    /// The folder that it works in (a new bot gets a fresh one)
    #[arg(long, value_name = "PATH")]
    dir: Option<PathBuf>,
    /// Give it its own git worktree and branch of the repository that holds REPO, --dir or the current folder
    #[arg(long, value_name = "REPO", require_equals = true)]
    worktree: Option<Option<PathBuf>>,
    /// A shell command that is run once in its folder, before its first work
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The model, as Claude Code names it
    #[arg(long)]
    model: Option<String>,
    /// Text to add to its system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instructions: Option<String>,
    /// What it may do without asking, such as 'Bash(cargo test:*)'; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Option<Vec<String>>,
    /// What it may never do, such as WebFetch; may be repeated
    #[arg(long, value_name = "RULE")]
    deny: Option<Vec<String>>,
    /// Another MCP server, with its entry as in Claude Code's mcpServers; may be repeated
    #[arg(long, value_name = "NAME=JSON")]
    mcp_server: Option<Vec<String>>,
    /// A variable for its environment; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    env: Option<Vec<String>>,
    /// Apply its folder's Claude Code settings, hooks included, although the bot can edit what they run
    #[arg(long, value_name = "BOOL")]
    repo_hooks: Option<bool>,
    /// Let it propose changes to its crew's specs (a new bot may)
    #[arg(long, value_name = "BOOL")]
    propose: Option<bool>,
    /// Let it read and answer comments on proposals (a new bot may)
    #[arg(long, value_name = "BOOL")]
    comment: Option<bool>,
    /// A command bot's program: it gets each task on stdin, and its stdout is the result
    #[arg(last = true)]
    program: Vec<String>,
}

impl Settings {
    /// Paths are made absolute, because the broker does not share our working folder.
    pub fn into_change(self) -> Result<BotChange> {
        let mut program = self.program;
        if let Some(path) = program.first_mut().filter(|path| path.contains('/')) {
            *path = absolute(path.as_ref())?.to_str().context("the program's path is not UTF-8")?.to_owned();
        }
        let mut dir = self.dir;
        let repo = self.worktree.map(|repo| repo.or_else(|| dir.take()).unwrap_or_else(|| ".".into()));
        let server = |json: &str| serde_json::from_str(json).context("the entry of an --mcp-server is not JSON");
        Ok(BotChange {
            role: self.role,
            dir: dir.as_deref().map(absolute).transpose()?,
            program: Some(program).filter(|program| !program.is_empty()),
            model: self.model,
            instructions: self.instructions,
            allow: self.allow.map(filled),
            deny: self.deny.map(filled),
            mcp_servers: self.mcp_server.map(|all| pairs(all, "--mcp-server takes NAME=JSON", server)).transpose()?,
            env: self.env.map(|all| pairs(all, "--env takes NAME=VALUE", |value| Ok(value.into()))).transpose()?,
            repo_hooks: self.repo_hooks,
            worktree_of: repo.as_deref().map(absolute).transpose()?,
            setup: self.setup,
            propose: self.propose,
            comment: self.comment,
        })
    }
}

fn filled(mut values: Vec<String>) -> Vec<String> {
    values.retain(|value| !value.trim().is_empty());
    values
}

/// An error does not repeat the argument, which may be a secret.
fn pairs<T>(
    arguments: Vec<String>,
    usage: &'static str,
    read: impl Fn(&str) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let pair = |argument: &String| {
        let (name, value) = argument.split_once('=').filter(|(name, _)| !name.trim().is_empty()).context(usage)?;
        Ok((name.trim().to_owned(), read(value)?))
    };
    filled(arguments).iter().map(pair).collect()
}

//! Every setting of a bot, declared once.
//!
//! An entry's comment is the help of its flag and its description in `crew.schema.json`. After `default` and `check`
//! come any fields of `Setting`. A setting that lets a bot do more also belongs in `permissions.rs`.

use std::collections::BTreeMap;

use super::declaring::settings;
use super::{Kind, checks};
use crate::protocol::Engine;

settings! {
    Definition {
        /// What the bot is for. It and its crewmates are told.
        role: String {
            default: String::new(),
            check: |role| checks::check_role(&role),
            label: "Role",
        }
        /// A command bot's program and arguments. It gets each task on stdin, and its stdout is the result.
        program: Vec<String> {
            default: Vec::new(),
            check: checks::program,
            engines: |engine| engine.capabilities().takes_program,
            kind: Kind::Program,
            label: "Program",
            value_name: "PROGRAM",
            warning: Some("runs its program as you"),
        }
    }

    BotSettings {
        /// A shell command that is run in its folder before its first work, after that of the crew's workspace.
        setup: Option<String> {
            default: None,
            check: checks::argument,
            engines: Engine::is_supervised,
            label: "Set-up",
            value_name: "COMMAND",
        }
        /// Environment variables for its process.
        env: BTreeMap<String, String> {
            default: BTreeMap::new(),
            check: checks::variables,
            engines: Engine::is_supervised,
            label: "Variable",
            value_name: "NAME=VALUE",
        }
        /// Its commands are confined to its workspace. By default a claude bot's are, and a command bot is not.
        sandbox: bool {
            default: true,
            check: checks::anything,
            engines: Engine::is_supervised,
            label: "Sandbox",
        }
        /// How many changes it works on at once.
        workers: u32 {
            default: 4,
            check: checks::workers,
            engines: Engine::is_supervised,
            label: "Workers",
            value_name: "N",
        }
        /// The model, as for `claude --model`.
        model: Option<String> {
            default: None,
            check: checks::argument,
            engines: has_model,
            label: "Model",
            value_name: "MODEL",
        }
        /// Text to add to its system prompt.
        instructions: Option<String> {
            default: None,
            check: checks::anything,
            engines: has_model,
            kind: Kind::Prose,
            label: "Instructions",
        }
        /// Rules for what it may do unasked, such as 'Bash(cargo test:*)'.
        allow: Vec<String> {
            default: Vec::new(),
            check: checks::rules,
            engines: has_model,
            label: "Allowed",
            value_name: "RULE",
        }
        /// Rules for what it may never do, such as WebFetch.
        deny: Vec<String> {
            default: Vec::new(),
            check: checks::rules,
            engines: has_model,
            label: "Denied",
            value_name: "RULE",
        }
        /// More MCP servers, by name, each as in Claude Code's `mcpServers`.
        mcp_servers: BTreeMap<String, serde_json::Value> {
            default: BTreeMap::new(),
            check: checks::mcp_servers,
            engines: has_model,
            name: "mcp_server",
            label: "MCP server",
            value_name: "NAME=JSON",
            warning: Some("starts or calls an MCP server as you"),
        }
        /// Its folder's Claude Code settings apply, hooks included. The bot can edit what they run.
        repo_hooks: bool {
            default: false,
            check: checks::anything,
            engines: has_model,
            label: "Repo hooks",
            warning: Some("lets its folder's Claude Code settings run programs as you, outside the sandbox"),
        }
        /// It may propose changes to the crew's specs.
        propose: bool {
            default: true,
            check: checks::anything,
            label: "Spec proposals",
        }
        /// It may read and answer the owner's comments on proposals.
        comment: bool {
            default: true,
            check: checks::anything,
            label: "Spec comments",
        }
    }
}

fn has_model(engine: Engine) -> bool {
    engine.capabilities().takes_model_settings
}

//! Ready MCP configurations for an external bot's client.

use std::io;

use crewline_shared::client::Endpoint;
use crewline_shared::ids::Secret;
use crewline_shared::vars;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Serialize)]
pub struct ClientConfigs {
    /// The `mcpServers` file that most clients read.
    pub stdio: Value,
}

impl ClientConfigs {
    pub fn new(endpoint: &Endpoint, token: &Secret) -> io::Result<Self> {
        let this = std::env::current_exe()?;
        let shim = this.with_file_name("crewline-mcp");
        let (command, args) = if shim.exists() { (shim, vec![]) } else { (this, vec!["mcp"]) };
        // Clients pass on little of their environment, so the home is named even when it is the default.
        let mut env = json!({vars::TOKEN: token, vars::HOME: endpoint.home.root().to_string_lossy()});
        if let Some(socket) = &endpoint.given_socket {
            env[vars::SOCKET] = std::path::absolute(socket)?.to_string_lossy().into();
        }
        let server = json!({"command": command.to_string_lossy(), "args": args, "env": env});
        Ok(Self { stdio: json!({"mcpServers": {"crewline": server}}) })
    }
}

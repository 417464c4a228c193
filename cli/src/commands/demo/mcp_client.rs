//! Just enough of an MCP client to call tools through a real shim.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use crewline_shared::home::Home;
use crewline_shared::ids::Secret;
use crewline_shared::{VERSION, vars};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

pub struct McpClient {
    shim: Child,
    replies: Lines<BufReader<ChildStdout>>,
    last_id: u32,
}

impl McpClient {
    pub async fn start(home: &Home, token: &Secret) -> Result<Self> {
        let mut command = super::stage::crewline(home)?;
        command.arg("mcp").env(vars::TOKEN, token.expose()).env(vars::SOCKET, home.socket());
        let mut shim = command.stdin(Stdio::piped()).spawn().context("cannot start the shim")?;
        let replies = BufReader::new(shim.stdout.take().expect("piped")).lines();
        let mut client = Self { shim, replies, last_id: 0 };
        let us = json!({"name": "crewline-demo", "version": VERSION});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": us});
        client.request("initialize", hello).await?;
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
        Ok(client)
    }

    pub async fn call(&mut self, tool: &str, arguments: &Value) -> Result<String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments})).await?;
        let text = result["content"][0]["text"].as_str().context("the tool's result holds no text")?;
        ensure!(result["isError"] != true, "{tool} was refused: {text}");
        Ok(text.to_owned())
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})).await?;
        let mut reply: Value = serde_json::from_str(&self.replies.next_line().await?.context("the shim has ended")?)?;
        ensure!(reply["error"].is_null(), "{method} failed: {}", reply["error"]);
        Ok(reply["result"].take())
    }

    async fn write(&mut self, message: Value) -> Result<()> {
        Ok(self.shim.stdin.as_mut().expect("piped").write_all(format!("{message}\n").as_bytes()).await?)
    }
}

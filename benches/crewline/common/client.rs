//! An MCP client for making load. It parses no tool result, so that it leaves the cores to the server.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{PATIENCE, excerpt};

/// One request is in flight at a time. The server is killed on drop.
pub struct Client {
    server: Child,
    stdin: UnixStream,
    stdout: BufReader<UnixStream>,
    last_id: u64,
    line: String,
    /// The result of `initialize`.
    pub opening: Value,
}

impl Client {
    /// The server's streams are socket pairs, as under Claude Code, and not pipes.
    pub fn start(mut command: Command) -> Self {
        let [(stdin, its_stdin), (stdout, its_stdout)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        stdout.set_read_timeout(Some(PATIENCE)).unwrap();
        command.stdin(OwnedFd::from(its_stdin)).stdout(OwnedFd::from(its_stdout)).stderr(Stdio::null());
        let server = command.spawn().unwrap();
        drop(command);
        let stdout = BufReader::new(stdout);
        let mut client = Self { server, stdin, stdout, last_id: 0, line: String::new(), opening: Value::Null };
        let us = json!({"name": "crewline-bench", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": us});
        client.opening = client.request("initialize", &hello);
        client.stdin.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n").unwrap();
        client
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    pub fn tools(&mut self) -> Value {
        let tools = self.request("tools/list", &json!({}))["tools"].take();
        assert!(tools.is_array(), "no tools were listed");
        tools
    }

    /// `arguments` is JSON.
    pub fn begin(&mut self, tool: &str, arguments: &str) {
        self.write("tools/call", &format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#));
    }

    /// The response as JSON. Asserts that it is a success, and skips notifications.
    pub fn finish(&mut self) -> &str {
        while self.next_line().contains(r#""method":"notifications/"#) {}
        let succeeded = self.line.contains(r#""result":"#) && !self.line.contains(r#""isError":true"#);
        assert!(succeeded, "the call failed: {}", excerpt(&self.line));
        &self.line
    }

    pub fn call(&mut self, tool: &str, arguments: &str) -> &str {
        self.begin(tool, arguments);
        self.finish()
    }

    pub fn next_line(&mut self) -> &str {
        self.line.clear();
        assert!(self.stdout.read_line(&mut self.line).expect("the server answers") > 0, "the server has ended");
        &self.line
    }

    fn request(&mut self, method: &str, params: &Value) -> Value {
        self.write(method, &params.to_string());
        serde_json::from_str::<Value>(self.finish()).unwrap()["result"].take()
    }

    fn write(&mut self, method: &str, params: &str) {
        self.last_id += 1;
        let id = self.last_id;
        let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n");
        self.stdin.write_all(line.as_bytes()).expect("the server reads its stdin");
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// The arguments of crewline's `send_message`, for text that needs no escapes.
pub fn note(to: &str, body: &str) -> String {
    format!(r#"{{"to":"{to}","body":"{body}"}}"#)
}

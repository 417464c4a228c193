//! claude-peers (MIT): an MCP server for each bot and an HTTP broker, on bun. It runs from a copy that you provide.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use rusqlite::Connection;

use crate::common::client::Client;
use crate::common::{body, disk, output_of};
use crate::support::{Running, eventually, processes};
use crate::system::{Bot, Crew, Sandbox, System, mcp_context};

const BUN: &str = "1.5.0";

#[derive(Clone)]
pub struct ClaudePeers {
    bun: PathBuf,
    folder: PathBuf,
}

impl ClaudePeers {
    pub fn find() -> Option<Self> {
        let folder = std::path::absolute(std::env::var_os("CLAUDE_PEERS_DIR")?).unwrap();
        for part in ["server.ts", "node_modules"] {
            assert!(folder.join(part).exists(), "CLAUDE_PEERS_DIR is not a working copy: it has no {part}");
        }
        let prefix = disk().join(format!("bun-{BUN}"));
        let bun = prefix.join("node_modules/.bin/bun");
        if !bun.exists() {
            output_of(Command::new("npm").args(["install", &format!("bun@{BUN}"), "--prefix"]).arg(prefix));
        }
        Some(Self { bun, folder })
    }

    /// bun is not on `PATH`, so a server cannot start a broker that we could not end.
    fn script(&self, sandbox: &Sandbox, port: u16, name: &str) -> Command {
        let mut command = sandbox.program(&self.bun);
        command.arg("--no-install").arg(self.folder.join(name));
        command.env("CLAUDE_PEERS_PORT", port.to_string()).env("DO_NOT_TRACK", "1");
        // Inside a repository, its server would start more slowly.
        command.env("GIT_CEILING_DIRECTORIES", disk());
        command
    }
}

impl System for ClaudePeers {
    fn name(&self) -> String {
        let package = std::fs::read_to_string(self.folder.join("package.json")).unwrap();
        let package: serde_json::Value = serde_json::from_str(&package).unwrap();
        format!("claude-peers {}", package["version"].as_str().unwrap())
    }

    fn start(&self, sandbox: Sandbox) -> Box<dyn Crew> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let broker = Running::start(&mut self.script(&sandbox, port, "broker.ts"));
        eventually("claude-peers' broker listens", || broker.stderr().contains("listening on"));
        Box::new(Network { broker, copy: self.clone(), port, sandbox })
    }

    fn polls_every(&self) -> Duration {
        Duration::from_secs(1)
    }
}

struct Network {
    broker: Running,
    copy: ClaudePeers,
    port: u16,
    sandbox: Sandbox,
}

impl Network {
    fn script(&self, name: &str) -> Command {
        self.copy.script(&self.sandbox, self.port, name)
    }

    fn database(&self) -> Connection {
        Connection::open(self.sandbox.fx.owner_home().join(".claude-peers.db")).unwrap()
    }
}

impl Crew for Network {
    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn broker(&self) -> Option<u32> {
        Some(self.broker.pid())
    }

    fn join(&mut self, _name: &str) -> Box<dyn Bot> {
        let client = Client::start(self.script("server.ts"));
        let id = self.database().query_row("SELECT id FROM peers WHERE pid = ?", [client.pid()], |row| row.get(0));
        Box::new(Server { id: id.unwrap(), client })
    }

    fn mcp_server(&self, _name: &str) -> Option<Command> {
        Some(self.script("server.ts"))
    }

    fn send_command(&self, to: &str, body: &str) -> Command {
        let mut command = self.script("cli.ts");
        command.args(["send", to, body]);
        command
    }

    fn context(&self, _name: &str) -> String {
        mcp_context(self.script("server.ts"))
    }

    fn add_history(&mut self, from: &str, to: &str, messages: usize) {
        let sql = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
                   INSERT INTO messages (from_id, to_id, text, sent_at, delivered)
                   SELECT ?, ?, ?, strftime('%FT%TZ', 'now', '-1 day'), 1 FROM numbers";
        self.database().execute(sql, (messages, from, to, body(200))).unwrap();
    }
}

struct Server {
    id: String,
    client: Client,
}

impl Bot for Server {
    fn address(&self) -> String {
        self.id.clone()
    }

    fn pid(&self) -> u32 {
        self.client.pid()
    }

    fn begin_send(&mut self, to: &str, body: &str) {
        self.client.begin("send_message", &format!(r#"{{"to_id":"{to}","message":"{body}"}}"#));
    }

    fn finish_send(&mut self) {
        self.client.finish();
    }

    fn hear(&mut self) -> String {
        self.client.next_line().into()
    }

    fn read(&mut self) -> String {
        self.client.call("check_messages", "{}").into()
    }

    /// Its polling has no switch, and would cost the broker a sync for each message.
    fn look_away(&mut self) {
        processes::signal(self.pid(), Signal::SIGSTOP);
    }
}

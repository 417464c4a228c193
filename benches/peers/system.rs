//! What the measurements need of a system. Everything goes through the interfaces that its users call.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::common::client::Client;
use crate::common::disk;
use crate::support::Fixture;

pub trait System: Sync {
    fn name(&self) -> String;
    /// With a fresh store, and its broker running.
    fn start(&self, sandbox: Sandbox) -> Box<dyn Crew>;
    /// How often an idle receiver looks for mail, if it is not told of it.
    fn polls_every(&self) -> Duration {
        Duration::ZERO
    }
}

/// Declare it before its bots, so that they end first.
pub trait Crew {
    fn sandbox(&self) -> &Sandbox;
    fn broker(&self) -> Option<u32>;
    fn join(&mut self, name: &str) -> Box<dyn Bot>;
    /// Starts a bot again after its process was killed.
    fn rejoin(&mut self, name: &str) -> Box<dyn Bot> {
        self.join(name)
    }
    /// The command that runs a bot's MCP server, for a bot that has joined.
    fn mcp_server(&self, name: &str) -> Option<Command>;
    fn send_command(&self, to: &str, body: &str) -> Command;
    /// What the system puts in the context of a bot that has joined.
    fn context(&self, name: &str) -> String;
    /// Stores messages that have been read, between two bots that have joined.
    fn add_history(&mut self, from: &str, to: &str, messages: usize);
}

/// Its processes end on drop.
pub trait Bot: Send {
    /// What others send to.
    fn address(&self) -> String;
    /// The process that lives for as long as the bot waits for mail.
    fn pid(&self) -> u32;
    fn begin_send(&mut self, to: &str, body: &str);
    /// Returns once the send is acknowledged.
    fn finish_send(&mut self);
    /// Starts to wait for mail.
    fn listen(&mut self) {}
    /// Returns once the mail that it waits for has come.
    fn hear(&mut self) -> String;
    /// Fetches the mail that is there.
    fn read(&mut self) -> String;
    /// From now on it takes no mail, so that only the sending is measured.
    fn look_away(&mut self) {}

    fn send(&mut self, to: &str, body: &str) {
        self.begin_send(to, body);
        self.finish_send();
    }
}

/// A throw-away `HOME` and a cleared environment.
pub struct Sandbox {
    pub fx: Fixture,
    /// With it, programs run under strace, which adds this delay before each sync.
    sync_delay: Option<Duration>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { fx: Fixture::under(disk()), sync_delay: None }
    }

    pub fn counting_syncs(delay: Duration) -> Self {
        Self { sync_delay: Some(delay), ..Self::new() }
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let Some(delay) = self.sync_delay else { return self.fx.program(program) };
        let mut command = self.fx.program("/usr/bin/strace");
        // -D keeps the program our own child, so that it ends with its handle.
        command.args(["-D", "-f", "-qq", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-e", "signal=none"]);
        if !delay.is_zero() {
            command.args(["-e", &format!("inject=fsync,fdatasync:delay_enter={}", delay.as_micros())]);
        }
        command.args(["-A", "-o"]).arg(self.trace()).arg(program);
        command
    }

    /// How many syncs have finished, in all of its processes.
    pub fn syncs(&self) -> usize {
        fs::read_to_string(self.trace()).unwrap().matches("= 0").count()
    }

    fn trace(&self) -> PathBuf {
        self.fx.path("syncs.trace")
    }
}

/// An MCP server's instructions, and its tools as compact JSON.
pub fn mcp_context(server: Command) -> String {
    let mut client = Client::start(server);
    client.tools().to_string() + client.opening["instructions"].as_str().unwrap_or_default()
}

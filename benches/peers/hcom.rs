//! hcom (MIT): one program on a shared database, driven by `send` and `listen`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rusqlite::Connection;

use crate::common::{body, disk, output_of};
use crate::support::{eventually, write_file};
use crate::system::{Bot, Crew, Sandbox, System};

const VERSION: &str = "0.7.31";

pub struct Hcom(PathBuf);

impl Hcom {
    pub fn install() -> Self {
        let folder = disk().join(format!("hcom-{VERSION}"));
        let program = folder.join("bin/hcom");
        if !program.exists() {
            let pip = ["-m", "pip", "install", "--only-binary=:all:", &format!("hcom=={VERSION}"), "--target"];
            output_of(Command::new("python3").args(pip).arg(folder));
        }
        Self(program)
    }
}

impl System for Hcom {
    fn name(&self) -> String {
        format!("hcom {VERSION}")
    }

    fn start(&self, sandbox: Sandbox) -> Box<dyn Crew> {
        let folder = sandbox.fx.owner_home().join(".hcom");
        // A fresh record of its daily check for updates keeps it off the network.
        write_file(&folder.join(".tmp/flags/update_check"), "");
        Box::new(Folder { program: self.0.clone(), folder, sandbox })
    }
}

struct Folder {
    program: PathBuf,
    folder: PathBuf,
    sandbox: Sandbox,
}

impl Folder {
    /// With nothing on `PATH`, it can start no other program.
    fn command(&self) -> Command {
        let mut command = self.sandbox.program(&self.program);
        command.env("HCOM_DIR", &self.folder).env("PATH", self.sandbox.fx.path("no-programs"));
        command
    }

    fn start_as(&self, name: &str) -> String {
        output_of(self.command().args(["start", "--as", name]))
    }
}

impl Crew for Folder {
    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn broker(&self) -> Option<u32> {
        None
    }

    fn join(&mut self, name: &str) -> Box<dyn Bot> {
        self.start_as(name);
        self.rejoin(name)
    }

    fn rejoin(&mut self, name: &str) -> Box<dyn Bot> {
        let database = self.folder.join("hcom.db");
        Box::new(Agent {
            name: name.into(),
            hcom: self.command(),
            database,
            sending: None,
            listening: None,
            leaving: None,
        })
    }

    fn mcp_server(&self, _name: &str) -> Option<Command> {
        None
    }

    fn send_command(&self, to: &str, body: &str) -> Command {
        let mut command = self.command();
        command.args(["send", "--from", "owner", &format!("@{to}"), "--", body]);
        command
    }

    fn context(&self, name: &str) -> String {
        self.start_as(name)
    }

    fn add_history(&mut self, from: &str, to: &str, messages: usize) {
        let database = Connection::open(self.folder.join("hcom.db")).unwrap();
        let sql = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
                   INSERT INTO events (timestamp, type, instance, data)
                   SELECT strftime('%FT%T+00:00', 'now', '-1 day'), 'message', ?2,
                          json_object('delivered_to', json_array(?3), 'from', ?2, 'mentions', json_array(?3),
                                      'scope', 'mentions', 'sender_kind', 'instance', 'text', ?4) FROM numbers";
        database.execute(sql, (messages, from, to, body(200))).unwrap();
        database.execute("UPDATE instances SET last_event_id = (SELECT max(id) FROM events)", []).unwrap();
    }
}

struct Agent {
    name: String,
    /// The pattern for its commands.
    hcom: Command,
    database: PathBuf,
    sending: Option<Child>,
    listening: Option<Child>,
    /// A listener that has printed its mail.
    leaving: Option<Child>,
}

impl Agent {
    fn spawn(&self, verb: &str, arguments: &[&str]) -> Child {
        let mut command = Command::new(self.hcom.get_program());
        command.env_clear().envs(self.hcom.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(self.hcom.get_current_dir().unwrap()).args(self.hcom.get_args());
        command.args([verb, "--name", &self.name]).args(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap()
    }

    fn await_listener(&mut self) {
        self.leaving.take().map(|mut listener| listener.wait());
    }
}

impl Bot for Agent {
    fn address(&self) -> String {
        self.name.clone()
    }

    fn pid(&self) -> u32 {
        self.listening.as_ref().unwrap().id()
    }

    fn begin_send(&mut self, to: &str, body: &str) {
        self.sending = Some(self.spawn("send", &[&format!("@{to}"), "--", body]));
    }

    fn finish_send(&mut self) {
        let output = self.sending.take().unwrap().wait_with_output().unwrap();
        assert!(output.status.success() && output.stdout.starts_with(b"Sent to"), "{output:?}");
    }

    /// Returns once senders know where to reach it.
    fn listen(&mut self) {
        self.await_listener();
        self.listening = Some(self.spawn("listen", &["--json", "--timeout", "50"]));
        let database = Connection::open(&self.database).unwrap();
        let mut endpoint = database.prepare("SELECT 1 FROM notify_endpoints WHERE instance = ?").unwrap();
        eventually("hcom listens", || endpoint.exists([&self.name]).unwrap());
    }

    /// The mail counts as there once it is printed, before the listener has exited.
    fn hear(&mut self) -> String {
        self.leaving = self.listening.take();
        BufReader::new(self.leaving.as_mut().unwrap().stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }

    fn read(&mut self) -> String {
        let output = self.spawn("listen", &["--json", "--timeout", "1"]).wait_with_output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.listening.take().map(|mut listener| listener.kill().and_then(|()| listener.wait()));
        self.await_listener();
    }
}

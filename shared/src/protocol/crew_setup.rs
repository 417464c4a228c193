//! What a crew has from its `[workspace]`, `[sandbox]` and `[changes]`. The comments on fields are the descriptions in `crew.schema.json`.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bot::{Mistake, check_variables};
use crate::text::quoted;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrewSetup {
    pub workspace: WorkspaceSettings,
    pub sandbox: SandboxSettings,
    pub changes: Option<super::Backlog>,
}

impl CrewSetup {
    /// The command that a change must pass.
    pub fn check(&self) -> Option<&str> {
        self.changes.as_ref()?.settings.check.as_deref().or(self.workspace.test.as_deref())
    }
}

/// What makes a fresh worktree ready to work in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct WorkspaceSettings {
    /// A shell command that is run in each worktree before its first work, and again when it or a lock file changes.
    pub setup: Option<String>,
    /// A shell command that runs the tests. `crewline up` tries it once.
    pub test: Option<String>,
    /// The folder of the repository in which bots start, such as one package of a monorepo.
    pub dir: Option<PathBuf>,
    /// Environment variables for every bot, as in PATH = ".venv/bin:$PATH".
    pub env: BTreeMap<String, String>,
}

/// What confined commands may reach besides their own workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct SandboxSettings {
    /// With false, nothing of this crew is confined.
    pub enabled: bool,
    /// Hosts such as "docs.rs" or "*.example.com", besides the package registries of the project's tool chains.
    pub domains: Vec<String>,
    /// Files and folders that may be read.
    pub read: Vec<PathBuf>,
    /// Files and folders that may be read and written.
    pub write: Vec<PathBuf>,
    /// true lets commands use Unix sockets of their own. A list of sockets opens those too.
    pub sockets: Sockets,
    /// Ports of services on this machine's loopback address.
    pub ports: Vec<u16>,
    /// The names of environment variables that are passed on.
    pub pass_env: Vec<String>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        let (domains, read, write, ports, pass_env) = Default::default();
        Self { enabled: true, domains, read, write, sockets: Sockets::Own(false), ports, pass_env }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false or a list of paths")]
#[schemars(inline)]
pub enum Sockets {
    Own(bool),
    Also(Vec<PathBuf>),
}

impl Sockets {
    pub fn are_allowed(&self) -> bool {
        *self == Self::Own(true) || !self.paths().is_empty()
    }

    pub fn paths(&self) -> &[PathBuf] {
        if let Self::Also(paths) = self { paths } else { &[] }
    }
}

pub(super) fn mistake(key: &'static str, problem: String) -> Result<(), Mistake> {
    Err(Mistake { key, entry: None, problem })
}

impl WorkspaceSettings {
    pub fn check(&self) -> Result<(), Mistake> {
        let leaves =
            |dir: &&PathBuf| !dir.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if let Some(dir) = self.dir.as_ref().filter(leaves) {
            return mistake("dir", format!("{} is not a path down from the repository's top.", dir.display()));
        }
        for (key, command) in [("setup", &self.setup), ("test", &self.test)] {
            if command.as_ref().is_some_and(|command| command.contains('\0')) {
                return mistake(key, "A command cannot hold a NUL character.".into());
            }
        }
        check_variables(&self.env)
    }
}

impl SandboxSettings {
    /// The broker also checks the paths against its home.
    pub fn check(&self) -> Result<(), Mistake> {
        let is_host = |entry: &str| {
            let (host, port) = entry.split_once(':').unwrap_or((entry, "1"));
            let mut labels = host.strip_prefix("*.").unwrap_or(host).split('.');
            port.parse::<u16>().is_ok()
                && labels.all(|label| {
                    !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
                })
        };
        if let Some(entry) = self.domains.iter().find(|entry| !is_host(entry)) {
            return mistake("domains", format!("{} is not a host, such as docs.rs or *.example.com.", quoted(entry)));
        }
        if self.ports.contains(&0) {
            return mistake("ports", "A port lies between 1 and 65535.".into());
        }
        let names = self.pass_env.iter().map(|name| (name.clone(), String::new())).collect();
        check_variables(&names).or_else(|wrong| mistake("pass_env", wrong.problem))
    }

    /// Each path, with its key.
    pub fn paths(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let lists = [("read", &self.read[..]), ("write", &self.write), ("sockets", self.sockets.paths())];
        lists.into_iter().flat_map(|(key, paths)| paths.iter().map(move |path| (key, path)))
    }

    /// These settings, without anything that `later` does not allow.
    pub fn limited_to(mut self, later: &Self) -> Self {
        self.enabled |= later.enabled;
        self.domains.retain(|entry| later.domains.contains(entry));
        self.read.retain(|entry| later.read.contains(entry));
        self.write.retain(|entry| later.write.contains(entry));
        self.ports.retain(|entry| later.ports.contains(entry));
        self.pass_env.retain(|entry| later.pass_env.contains(entry));
        if self.sockets != later.sockets {
            self.sockets = Sockets::Own(self.sockets.are_allowed() && later.sockets.are_allowed());
        }
        self
    }
}

//! Where the broker keeps things.

use std::io;
use std::path::{Path, PathBuf};

use crate::ids::{CallId, ChangeId};
use crate::vars;

/// Always beside its database.
pub const SPECS_FOLDER: &str = "specs";

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn at(root: &Path) -> io::Result<Self> {
        std::path::absolute(root).map(Self)
    }

    pub fn from_env() -> io::Result<Self> {
        let root = vars::get(vars::HOME)
            .map(PathBuf::from)
            .or_else(|| Some(directories::BaseDirs::new()?.data_dir().join("crewline")))
            .ok_or_else(|| io::Error::other("this user has no home folder: set CREWLINE_HOME"))?;
        Self::at(&root)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The bots' default folders.
    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    /// Everything that bots are denied.
    pub fn private(&self) -> PathBuf {
        self.0.join("private")
    }

    pub fn socket(&self) -> PathBuf {
        self.private().join("broker.sock")
    }

    pub fn lock(&self) -> PathBuf {
        self.private().join("broker.lock")
    }

    pub fn database(&self) -> PathBuf {
        self.private().join("crewline.db")
    }

    /// Made from the database when the owner searches, and never backed up.
    pub fn search_index(&self) -> PathBuf {
        self.private().join("search.db")
    }

    pub fn owner_key(&self) -> PathBuf {
        self.private().join("owner.key")
    }

    /// The browsers that are signed in. Apart from the database, so that no restore brings a revoked one back.
    pub fn web_sessions(&self) -> PathBuf {
        self.private().join("web-sessions.json")
    }

    /// A git repository for each crew that has specs.
    pub fn specs(&self) -> PathBuf {
        self.private().join(SPECS_FOLDER)
    }

    pub fn logs(&self) -> PathBuf {
        self.private().join("logs")
    }

    /// Locked by `crewline run` for as long as it has its bot.
    pub fn terminal_lock(&self, lock: CallId) -> PathBuf {
        self.private().join(format!("terminal-{}.lock", lock.0))
    }

    /// The account that bots use, with its secrets only as digests.
    pub fn account(&self) -> PathBuf {
        self.private().join("account.json")
    }

    /// Exists while the broker lacks a secret of the account, so that the owner's next command hands it over.
    pub fn secrets_wanted(&self) -> PathBuf {
        self.private().join("secrets-wanted")
    }

    /// What bots are given of their projects' instructions, skills and subagents. Not private, since bots read it.
    pub fn project_copies(&self) -> PathBuf {
        self.0.join("project-copies")
    }

    /// The files that came with a change. Not private, since its bots read them.
    pub fn attachments(&self, change: ChangeId) -> PathBuf {
        self.0.join("attachments").join(change.to_string())
    }

    /// The `HOME` of each bot's confined commands.
    pub fn homes(&self) -> PathBuf {
        self.0.join("homes")
    }

    /// Each crew's downloads.
    pub fn caches(&self) -> PathBuf {
        self.0.join("caches")
    }

    /// What the broker keeps about each worktree.
    pub fn workspace_records(&self) -> PathBuf {
        self.private().join("workspaces")
    }

    /// Says what the trial of a crew's tests is doing. `crew` is its handle.
    pub fn proof_stage(&self, crew: &Path) -> PathBuf {
        self.workspace_records().join(crew).join("_stage")
    }

    /// Names the Claude Code whose sandbox has passed the self-test.
    pub fn sandbox_passed(&self) -> PathBuf {
        self.private().join("sandbox-passed")
    }

    /// The owner's `PATH` and the like, for a broker that a bot has to start.
    pub fn environment(&self) -> PathBuf {
        self.private().join("environment.json")
    }
}

//! Where the broker keeps things.

use std::io;
use std::path::{Path, PathBuf};

use crate::ids::CallId;
use crate::vars;

/// Always beside its database.
pub const SPECS_FOLDER: &str = "specs";

/// The longest socket path that both Linux and macOS take.
const SOCKET_PATH_BYTES: usize = 103;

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

    pub fn owner_key(&self) -> PathBuf {
        self.private().join("owner.key")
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

    /// The owner's `PATH` and the like, for a broker that a bot has to start.
    pub fn environment(&self) -> PathBuf {
        self.private().join("environment.json")
    }
}

/// A path to a socket that `bind` and `connect` accept, however long the real one is.
pub struct SocketPath {
    path: PathBuf,
    _link: Option<tempfile::TempDir>,
}

impl SocketPath {
    /// A long path is reached through a link to its folder, which lasts as long as this value.
    pub fn to(socket: &Path) -> io::Result<Self> {
        match (socket.parent(), socket.file_name()) {
            (Some(folder), Some(name)) if socket.as_os_str().len() > SOCKET_PATH_BYTES => {
                // Not TMPDIR, which may itself be long.
                let holder = tempfile::tempdir_in("/tmp")?;
                let link = holder.path().join("d");
                std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
                Ok(Self { path: link.join(name), _link: Some(holder) })
            }
            _ => Ok(Self { path: socket.to_owned(), _link: None }),
        }
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

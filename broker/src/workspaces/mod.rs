//! The folders that runs work in: making, checking and removing them, and running git and other programs there.

mod bounds;
mod clone;
mod commands;
mod convert;
mod git;
mod guarded;
mod making;
mod moving;
mod owners_repo;
mod pool;
mod refs;
mod removal;
pub mod self_test;
mod site;
mod snapshots;
mod variables;
mod work;

use std::fs;
use std::path::{Path, PathBuf};

use bounds::Bounds;
pub use clone::{SharedClone, lock};
pub use commands::{Finished, Reach, Sandbox, Shell};
use crewline_shared::bot::Mistake;
use crewline_shared::home::Home;
use crewline_shared::protocol::{SandboxSettings, Worktree};
pub use making::{check_branch, repository};
pub use owners_repo::OwnersRepo;
pub use pool::{Checkout, remove_pool};
pub use refs::is_object_id;
pub use removal::{Uncommitted, remove_cache_unused_since, remove_home};
use serde::{Deserialize, Serialize};
pub use site::{CHECKS_CACHE, Confinement, Site};
pub use work::{Base, Checkpoint, Diff, Point};

use crate::error::{Result, refuse};
use crate::host::account;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub dir: PathBuf,
    pub worktree: Option<Worktree>,
}

/// The folder that the owner asks for. With neither field, it is the bot's own under `work/`.
pub struct Wanted {
    pub dir: Option<PathBuf>,
    /// A path inside the repository of which the bot gets a worktree.
    pub worktree_of: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Prepared {
    pub workspace: Workspace,
    /// Where the worktree starts.
    pub commit: Option<String>,
    /// It was made just now, perhaps in the place of one that was deleted.
    pub is_new: bool,
}

/// Makes a bot's workspace and has `store` record it. If either fails, no new folder or branch is left.
pub async fn prepare<T, F: Future<Output = Result<T>>>(
    home: &Home,
    mut site: Site,
    wanted: Wanted,
    store: impl FnOnce(Prepared) -> F,
) -> Result<T> {
    let own = site.own_folder(home);
    let is_new = wanted.dir.is_none() && !own.exists();
    let attempt = async {
        site.workspace.dir = match (&wanted.dir, &wanted.worktree_of) {
            (Some(_), Some(_)) => refuse!("A bot with a worktree works in it, so it cannot have another folder too."),
            (Some(dir), None) => checked(home, dir)?,
            (None, _) => fs::create_dir_all(&own).map(|()| checked(home, &own))??,
        };
        if let Some(repo) = &wanted.worktree_of {
            site.workspace.worktree = Some(repository(repo, format!("crew/{}", site.name.display())).await?);
        }
        let prepared = |commit| Prepared { workspace: site.workspace.clone(), commit, is_new };
        let Some(mut clone) = SharedClone::without_folder(home, &site).await? else {
            return store(prepared(None)).await;
        };
        if own.join(".git").symlink_metadata().is_ok() {
            clone.take_over().await?;
            return store(prepared(Some(clone.publish().await?.commit))).await;
        }
        if own.read_dir()?.next().is_some() {
            refuse!("{} holds files, and a worktree needs it empty. Move them away first.", own.display());
        }
        let old_tip = clone.owners_tip().await;
        let making = async {
            clone.make(old_tip.as_deref().unwrap_or("HEAD")).await?;
            store(prepared(Some(clone.publish().await?.commit))).await
        };
        let outcome = making.await;
        if outcome.is_err() {
            let _ = clone.discard().await;
            if old_tip.is_none() {
                clone.owners().args(["branch", "-D", &clone.tree.branch]).succeeds().await;
            }
            fs::create_dir_all(&own)?;
        }
        outcome
    };
    let outcome = attempt.await;
    if outcome.is_err() && is_new {
        let _ = fs::remove_dir(&own);
    }
    outcome
}

/// A crew's settings are refused if they would open the broker's own files.
pub fn check_opened(home: &Home, sandbox: &SandboxSettings) -> Result<(), Mistake> {
    sandbox.check()?;
    let resolved = |path: &Path| path.canonicalize().unwrap_or(path.into());
    let root = resolved(home.root());
    let overlaps =
        |path: &Path| !path.is_absolute() || root.starts_with(resolved(path)) || resolved(path).starts_with(&root);
    sandbox.paths().find(|(_, path)| overlaps(path)).map_or(Ok(()), |(key, path)| {
        let problem = format!(
            "{} overlaps crewline's home {}, which holds your key. Name a narrower path.",
            path.display(),
            root.display()
        );
        Err(Mistake { key, entry: None, problem })
    })
}

/// The folder's real path, if a bot may work there. Checked at each start too, since links can change.
pub fn checked(home: &Home, dir: &Path) -> Result<PathBuf> {
    // A folder's mode gives another error. This one comes from the system's privacy rules.
    if dir.read_dir().is_err_and(|error| error.raw_os_error() == Some(nix::libc::EPERM)) {
        refuse!(
            "The system keeps the broker out of {}. macOS does so to a service for Documents, Desktop and Downloads: \
             move the folder, or give crewline Full Disk Access under Privacy & Security.",
            dir.display()
        );
    }
    let real = match fs::canonicalize(dir) {
        Ok(real) if real.is_dir() && real.to_str().is_some() => real,
        Ok(_) => refuse!("{} is not a folder with a UTF-8 name.", dir.display()),
        Err(error) => refuse!("The folder {} cannot be used: {error}.", dir.display()),
    };
    let resolved = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let owners_home = std::env::home_dir().map(resolved);
    let keys = owners_home.iter().map(|home| home.join(".ssh")).chain([account::claude_config_dir()]);
    let bounds = Bounds {
        private: &home.private().canonicalize()?,
        work: &resolved(home.work()),
        owners_home: owners_home.as_deref(),
        keys: &keys.map(resolved).collect::<Vec<_>>(),
    };
    bounds.check(&real)?;
    Ok(real)
}

//! Making, checking and tidying bots' folders.

use std::fs;
use std::path::{Path, PathBuf};

use crewline_shared::home::Home;
use crewline_shared::protocol::{BotChange, Worktree};
use crewline_shared::vars;

use crate::error::{Error, Result, refuse};
use crate::model::{Bot, MemberId};
use crate::rules::folders::Bounds;
use crate::rules::names;
use crate::worktree;

pub struct Folder {
    pub dir: PathBuf,
    pub worktree: Option<Worktree>,
    /// Where the worktree starts.
    pub commit: Option<String>,
    /// It was made just now, perhaps in the place of one that was deleted.
    pub is_new: bool,
}

pub async fn prepare(home: &Home, crew: &str, handle: &str, change: &BotChange) -> Result<Folder> {
    let crew = names::handle(crew);
    let own = home.work().join(&crew).join(handle);
    let is_new = change.dir.is_none() && !own.exists();
    let fresh = || fs::create_dir_all(&own).map_err(Error::from).and_then(|()| checked(home, &own));
    let plain = |dir| Folder { dir, worktree: None, commit: None, is_new };
    match (&change.worktree_of, &change.dir) {
        (Some(_), Some(_)) => refuse!("A bot with a worktree works in it, so it cannot have another folder too."),
        (Some(repo), None) => {
            let dir = fresh()?;
            let (worktree, commit) = worktree::create(repo, &dir, format!("crew/{crew}/{handle}")).await?;
            Ok(Folder { dir, worktree: Some(worktree), commit: Some(commit), is_new })
        }
        (None, Some(dir)) => checked(home, dir).map(plain),
        (None, None) => fresh().map(plain),
    }
}

/// The folder's real path, if a bot may work there. Checked at each start too, since links can change.
pub fn checked(home: &Home, dir: &Path) -> Result<PathBuf> {
    let real = match fs::canonicalize(dir) {
        Ok(real) if real.is_dir() && real.to_str().is_some() => real,
        Ok(_) => refuse!("{} is not a folder with a UTF-8 name.", dir.display()),
        Err(error) => refuse!("The folder {} cannot be used: {error}.", dir.display()),
    };
    let resolved = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let owners_home = std::env::home_dir().map(resolved);
    let keys = owners_home.iter().map(|home| home.join(".ssh")).chain([vars::claude_config_dir()]);
    let bounds = Bounds {
        private: &home.private().canonicalize()?,
        work: &resolved(home.work()),
        owners_home: owners_home.as_deref(),
        keys: &keys.map(resolved).collect::<Vec<_>>(),
    };
    bounds.check(&real)?;
    Ok(real)
}

/// The settings and the lock of a bot's process.
pub fn private_to(home: &Home, bot: MemberId) -> PathBuf {
    home.private().join("bots").join(bot.0.to_string())
}

/// Takes away only what holds no work: generated settings, and a clean worktree.
pub async fn tidy(home: &Home, id: MemberId, bot: &Bot) {
    let _ = fs::remove_dir_all(private_to(home, id));
    if let Some(tree) = &bot.settings.worktree {
        worktree::remove_if_clean(tree, &bot.dir).await;
    }
}

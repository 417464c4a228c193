//! Puts a backup in the database's place, while no broker runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crewline_shared::home::{Home, SPECS_FOLDER};

use crate::daemon::{ServeError, take_home};
use crate::error::Result;
use crate::store;

/// Checks the backup first, and only then calls `stop_broker`. Returns where the replaced database is kept, if there was one.
pub fn restore(home: &Home, backup: &Path, stop_broker: impl Fn()) -> Result<Option<PathBuf>, ServeError> {
    let failed = |error| ServeError::Failed(format!("cannot restore {}: {error}. Nothing was lost", backup.display()));
    store::check(backup).map_err(failed)?;
    // A bot's call starts a broker, so one may come up again in between.
    let mut attempts = (0..10).map(|_| {
        stop_broker();
        take_home(home)
    });
    let _lock =
        attempts.find(|lock| !matches!(lock, Err(ServeError::AlreadyRunning))).ok_or(ServeError::AlreadyRunning)??;
    replace(home, backup).map_err(failed)
}

/// A database is never left with another's write-ahead log, nor without its own: cut short, this leaves
/// the old one, the new one, or an empty file that no broker opens.
fn replace(home: &Home, backup: &Path) -> Result<Option<PathBuf>> {
    let database = home.database();
    let staging = tempfile::tempdir_in(home.private())?;
    let (staged, empty) = (staging.path().join("staged.db"), staging.path().join("empty"));
    store::restore(backup, &staged, &database)?;
    let files = ["db", "db-wal", "db-shm"].map(|extension| database.with_extension(extension));
    let old: Vec<&PathBuf> = files.iter().filter(|file| file.exists()).collect();
    let kept = (!old.is_empty() || home.specs().exists()).then(|| keep(home, &old)).transpose()?;
    let sync = || File::open(home.private())?.sync_all();
    File::create(&empty)?;
    fs::rename(empty, &database).and_then(|()| sync())?;
    old.into_iter().filter(|file| **file != database).try_for_each(fs::remove_file).and_then(|()| sync())?;
    if let Some(kept) = kept.as_ref().filter(|_| home.specs().exists()) {
        fs::rename(home.specs(), kept.with_file_name(SPECS_FOLDER))?;
    }
    fs::rename(staged.with_file_name(SPECS_FOLDER), home.specs())?;
    fs::rename(staged, database).and_then(|()| sync())?;
    Ok(kept)
}

/// The files are linked, not read, because they may be damaged.
fn keep(home: &Home, files: &[&PathBuf]) -> Result<PathBuf> {
    let stamp = jiff::Timestamp::now().strftime("replaced-%Y%m%d-%H%M%S-").to_string();
    let folder = tempfile::Builder::new().prefix(&stamp).tempdir_in(home.private())?.keep();
    let kept = folder.join("crewline.db");
    files.iter().try_for_each(|file| fs::hard_link(file, kept.with_extension(file.extension().unwrap_or_default())))?;
    File::open(&folder)?.sync_all()?;
    Ok(kept)
}

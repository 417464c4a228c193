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

fn replace(home: &Home, backup: &Path) -> Result<Option<PathBuf>> {
    let database = home.database();
    let staging = tempfile::tempdir_in(home.private())?;
    let staged = staging.path().join("staged.db");
    store::restore(backup, &staged, &database)?;
    let kept = (database.exists() || home.specs().exists()).then(|| keep(home)).transpose()?;
    fs::rename(staged.with_file_name(SPECS_FOLDER), home.specs())?;
    fs::rename(staged, database)?;
    File::open(home.private())?.sync_all()?;
    Ok(kept)
}

/// The files are linked, not read, because they may be damaged. The database itself stays until the rename replaces it.
fn keep(home: &Home) -> Result<PathBuf> {
    let stamp = jiff::Timestamp::now().strftime("replaced-%Y%m%d-%H%M%S-").to_string();
    let folder = tempfile::Builder::new().prefix(&stamp).tempdir_in(home.private())?.keep();
    let (database, kept) = (home.database(), folder.join("crewline.db"));
    if database.exists() {
        fs::hard_link(&database, &kept)?;
    }
    if home.specs().exists() {
        fs::rename(home.specs(), folder.join(SPECS_FOLDER))?;
    }
    for extension in ["db-wal", "db-shm"].into_iter().filter(|extension| database.with_extension(extension).exists()) {
        fs::rename(database.with_extension(extension), kept.with_extension(extension))?;
    }
    File::open(&folder)?.sync_all()?;
    Ok(kept)
}

//! Opening the database, and bringing it to the current format.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::backup::publish;
use super::{Durability, Store, back_up};
use crate::error::{Error, Result};

/// A format's number is its place in this list. A released entry never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/0001.sql")];
/// "crew" in ASCII.
const APPLICATION_ID: i32 = 0x6372_6577;

/// Only another program can hold the lock, and everyone waits while the broker does.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);

const WAYS_OUT: &str = "Use `crewline restore`, or move every crewline.db* file away to start afresh";

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, MIGRATIONS)
    }

    fn open_with(path: &Path, migrations: &[&str]) -> Result<Self> {
        let log = path.with_extension("db-wal");
        if log.exists() {
            // The last broker may have died between a write and its sync, and this one answers from what it wrote.
            File::open(&log)?.sync_all()?;
        } else if !path.exists() {
            create(path, migrations)?;
        }
        check_present(path).map_err(|error| Error::Fault(format!("{error}. {WAYS_OUT}")))?;
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(200);
        // Even closing would write to a database that is refused.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let format = format_of(&connection, migrations.len())?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        connection.execute_batch(
            "PRAGMA fullfsync = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 8388608; PRAGMA wal_autocheckpoint = 2000; PRAGMA cache_size = -512;
             PRAGMA temp_store = MEMORY;",
        )?;
        if format < migrations.len() {
            let copy = path.with_file_name(format!("format-{format}.backup.db"));
            // One that is there comes from an attempt that failed, and the database may have changed since.
            let _ = fs::remove_file(&copy);
            back_up(path, &copy)?;
            migrate(&mut connection, format, migrations)?;
        }
        Ok(Self { connection, durability: Cell::new(Durability::Synced), shrinking: Cell::new(false) })
    }
}

/// It appears whole, so an empty file is always a damaged database and never a new one.
fn create(path: &Path, migrations: &[&str]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let fresh = tempfile::NamedTempFile::new_in(folder)?;
    let mut connection = Connection::open(fresh.path())?;
    connection
        // A send changes a few bytes in each of six pages, and whole pages are written.
        .execute_batch("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    migrate(&mut connection, 0, migrations)?;
    drop(connection);
    publish(fresh, path).map(drop)
}

fn migrate(connection: &mut Connection, from: usize, migrations: &[&str]) -> Result<()> {
    let transaction = connection.transaction()?;
    migrations[from..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", migrations.len())?;
    Ok(transaction.commit()?)
}

/// SQLite would take a missing or empty file for a new database, and delete the write-ahead log beside it.
pub(super) fn check_present(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(file) if file.len() == 0 => Err(Error::Fault("it is empty".into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Fault("it is missing".into())),
        other => Ok(other.map(drop)?),
    }
}

/// One that this version cannot read is refused before anything is written.
fn format_of(connection: &Connection, newest: usize) -> Result<usize> {
    let sql = "SELECT user_version, application_id FROM pragma_user_version, pragma_application_id";
    match connection.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))? {
        (format, APPLICATION_ID) if format <= newest => Ok(format),
        (format, APPLICATION_ID) => Err(Error::Fault(format!(
            "it has format {format}, from a newer crewline; this one reads up to format {newest}. Upgrade crewline"
        ))),
        _ => Err(Error::Fault("it is not a crewline database".into())),
    }
}

pub(super) fn readable_format(connection: &Connection) -> Result<usize> {
    format_of(connection, MIGRATIONS.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_takes_a_backup_first_and_is_atomic() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("crewline.db");
        Store::open(&path).unwrap().add_crew("a", "A").unwrap();
        let with = |next| Store::open_with(&path, &[MIGRATIONS, &[next]].concat());
        let names = |store: Store| store.crews().unwrap().into_iter().map(|crew| crew.name).collect::<Vec<_>>();

        assert!(with("UPDATE crews SET name = 'half done'; SELECT nonsense").is_err());
        assert_eq!(names(Store::open(&path).unwrap()), ["A"]);

        assert_eq!(names(with("UPDATE crews SET name = 'B'").unwrap()), ["B"]);
        let backup = path.with_file_name(format!("format-{}.backup.db", MIGRATIONS.len()));
        assert_eq!(names(Store::open(&backup).unwrap()), ["A"]);
        assert!(Store::open(&path).err().unwrap().to_string().contains("newer crewline"));
    }
}

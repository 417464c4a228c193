//! Opening the database, and bringing it to the current format.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use super::{Durability, Store};
use crate::error::{Error, Result};

/// A format's number is its place in this list. A released entry never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/0001.sql")];

/// Only another program can hold the lock, and everyone waits while the broker does.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(200);
        let format: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format > MIGRATIONS.len() {
            return Err(Error::Fault(format!(
                "it has format {format}, from a newer crewline; this one reads up to format {}. Upgrade crewline",
                MIGRATIONS.len()
            )));
        }
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA journal_size_limit = 8388608; PRAGMA temp_store = MEMORY;",
        )?;
        if format < MIGRATIONS.len() {
            let transaction = connection.transaction()?;
            MIGRATIONS[format..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
            transaction.commit()?;
        }
        Ok(Self { connection, durability: Cell::new(Durability::Synced) })
    }
}

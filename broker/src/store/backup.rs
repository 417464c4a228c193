//! Whole-file work, each on a connection of its own, so that the broker goes on meanwhile.

use std::fs::File;
use std::path::Path;

use crewline_shared::home::SPECS_FOLDER;
use crewline_shared::protocol::BackedUp;
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use super::columns::plain;
use super::open::{check_present, readable_format};
use super::spec_packs::{self, pack_specs, unpack_specs};
use crate::error::{Error, Result};

fn read(path: &Path) -> Result<Connection> {
    check_present(path)?;
    Ok(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
}

/// Writes a consistent copy, private to the owner, whole or not at all.
pub fn back_up(database: &Path, to: &Path) -> Result<BackedUp> {
    let copy = NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    read(database)?.execute("VACUUM INTO ?", [copy.path().to_string_lossy()])?;
    let damaged_specs = pack_specs(copy.path(), &database.with_file_name(SPECS_FOLDER))?;
    Ok(BackedUp { bytes: publish(copy, to)?, damaged_specs })
}

/// Gives a finished file its name, on disk. Returns its size.
pub(super) fn publish(file: NamedTempFile, to: &Path) -> Result<u64> {
    file.as_file().sync_all()?;
    let size = file.persist_noclobber(to).map_err(|error| error.error)?.metadata()?.len();
    File::open(to.parent().unwrap_or(to))?.sync_all()?;
    Ok(size)
}

/// Names the repositories beside a database that lack something which it needs.
pub fn damaged_specs(database: &Path) -> Result<Vec<String>> {
    spec_packs::damaged_specs(&read(database)?, &database.with_file_name(SPECS_FOLDER))
}

/// Reads every page, and any specs that it carries.
pub fn check(database: &Path) -> Result<()> {
    let connection = read(database)?;
    readable_format(&connection)?;
    match connection.query_row("PRAGMA integrity_check(1)", [], plain::<String>)? {
        verdict if verdict == "ok" => spec_packs::unpack(&connection, tempfile::tempdir()?.path())
            .map_err(|error| Error::Fault(format!("the specs in it are damaged ({error})"))),
        verdict => Err(Error::Fault(format!("it is damaged: {}", verdict.replace('\n', " ")))),
    }
}

/// Makes `staged`, and the specs beside it, from a backup. Where `current` can still be read its tokens stand, so that none that was revoked comes back.
pub fn restore(backup: &Path, staged: &Path, current: &Path) -> Result<()> {
    back_up(backup, staged)?;
    unpack_specs(staged, &staged.with_file_name(SPECS_FOLDER))?;
    let tokens = read(current).and_then(|current| {
        let sql = "SELECT c.handle, m.handle, token_hash FROM members m JOIN crews c ON c.id = crew ORDER BY m.id";
        let mut rows = current.prepare(sql)?;
        let tokens = rows.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        Ok(tokens.collect::<rusqlite::Result<Vec<(String, String, Option<Vec<u8>>)>>>()?)
    });
    let mut staged = Connection::open(staged)?;
    let transaction = staged.transaction()?;
    for token in tokens.unwrap_or_default() {
        let sql = "UPDATE members SET token_hash = ?3 WHERE handle = ?2 AND NOT removed
                   AND crew = (SELECT id FROM crews WHERE handle = ?1 AND NOT removed)";
        transaction.execute(sql, token)?;
    }
    Ok(transaction.commit()?)
}
